import type { Pod, Role } from '../world/pod.ts';
import type { Fault, FaultContext } from './fault.ts';

function candidates(role: Role, { world }: FaultContext): Pod[] {
  return world.pods(role).filter(({ isSpared }) => !isSpared);
}

/** Among watchers it is the active one that matters. */
async function victim(role: Role, context: FaultContext): Promise<Pod> {
  const { random } = context;
  const pods = candidates(role, context);
  for (const pod of role === 'watcher' ? pods : []) {
    if ((await pod.read('/readyz').catch(() => '')).includes('watcher: active')) return pod;
  }
  return random.pick(pods);
}

export function kill(role: Role): Fault {
  return async (context) => {
    const { world, random, last } = context;
    const victims = random.oneIn(4) ? candidates(role, context) : [await victim(role, context)];
    await Promise.all(victims.map((pod) => pod.end('kill')));
    await last();
    for (const { name } of victims) await world.startPod(role, random.oneIn(2) ? name : undefined);
  };
}

export function pause(role: Role): Fault {
  return async (context) => (await victim(role, context)).pauseDuring(context.last);
}

/** From NATS, from the API server, or from both. */
export function cutOff(role: Role): Fault {
  return async (context) => {
    const { natsLinks, apiLink } = await victim(role, context);
    const links = context.random.pick([natsLinks, natsLinks, [apiLink], [...natsLinks, apiLink]]);
    const mends = links.map((link) => link.cut());
    await context.last();
    for (const mend of mends) mend();
  };
}

/** The watcher's commit of one version is held up in the network, until its successor has recorded the next. */
export const delayCommit: Fault = async (context) => {
  const { workload, last } = context;
  const mends = (await victim('watcher', context)).natsLinks.map((link) => link.cut());
  await workload.changeBait();
  await workload.changeBait();
  await last();
  for (const mend of mends) mend();
};

/** As a Deployment does: a new pod is ready before an old one is stopped. */
export const roll: Fault = async ({ world }) => {
  world.version = world.version === 'v1' ? 'v2' : 'v1';
  for (const old of world.pods('user-worker')) {
    await (await world.startPod('user-worker')).service.ready();
    await old.end('stop');
  }
};
