import { cp, rename, rm } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { readStatus } from '../../libs/history/status.ts';
import { isStreamFull } from '../../libs/shared/log/errors.ts';
import { requeueFilter, storeRequeue } from '../../libs/shared/log/requeues.ts';
import { ANSWER_MS } from '../checks/admission.ts';
import { comesTrue } from '../clock.ts';
import { ConfigMap } from '../controllers/kinds.ts';
import { CELLAR, mapFor } from '../furniture.ts';
import { during } from '../history.ts';
import type { World } from '../world/world.ts';
import { insist, type Fault } from './fault.ts';

export const EVENTS_MIB = 16;

async function onEvery(world: World, act: 'start' | 'kill' | 'stop'): Promise<void> {
  await Promise.all(world.nats.map((server) => server[act]()));
}

export const restart: Fault = async ({ world, random }) => {
  await onEvery(world, random.pick(['kill', 'stop']));
  await onEvery(world, 'start');
};

export const outage: Fault = async ({ world, last, tryNewAdmissionPod }) => {
  await onEvery(world, 'kill');
  await Promise.all([last(), delay(1.5 * ANSWER_MS), tryNewAdmissionPod()]);
  await onEvery(world, 'start');
};

export const wipe: Fault = ({ world, history }) =>
  during(history.natsLosses, { isWipe: true }, async () => {
    await onEvery(world, 'kill');
    await Promise.all(world.nats.map((server) => server.wipe()));
  });

export const restore: Fault = ({ world, history, last }) =>
  during(history.natsLosses, { isWipe: false }, async () => {
    const stores = world.nats.map(({ storeDirectory }) => storeDirectory);
    await onEvery(world, 'stop');
    for (const store of stores) await cp(store, `${store}.backup`, { recursive: true });
    await onEvery(world, 'start');
    await last();
    await onEvery(world, 'kill');
    for (const store of stores) {
      await rm(store, { recursive: true });
      await rename(`${store}.backup`, store);
    }
    await onEvery(world, 'start');
  });

export const killLeader: Fault = async ({ world, random, last }) => {
  const stream = random.pick(['tidelog_EVENTS', 'tidelog_REQUEUES', 'KV_tidelog_MEMBERS']);
  await insist(`kill the leader of ${stream}`, async () => {
    const { cluster } = await world.withLog(({ manager }) => manager.streams.info(stream));
    return world.nats.find(({ name }) => name === cluster?.leader)?.kill() ?? false;
  });
  await last();
  await onEvery(world, 'start');
};

/** With live objects, for which compaction can make no room. Then they are deleted, and nobody raises the limit. */
export const fillEvents: Fault = async ({ world, last }) => {
  const { client } = world;
  const data = { ballast: 'x'.repeat(2 ** 19) };
  const isFull = async (): Promise<boolean> => {
    const { sources } = await world.withLog((log) => readStatus(log, log.link));
    return sources.some(({ cause }) => cause?.includes('do not fit'));
  };
  await insist('fill EVENTS', async () => {
    for (let index = 0; index < 2 * EVENTS_MIB + 2; index++)
      await client.apply(mapFor('ballast', CELLAR, `ballast-${index}`, data));
    return comesTrue(isFull, 15_000);
  });
  await last();
  await insist('delete the ballast', () => client.deleteCollection(ConfigMap, { namespace: CELLAR }));
};

export const fillRequeues: Fault = async ({ world, last }) => {
  const ballast = { controller: 'ballast', reason: 'timer', dueAt: Date.now() + 86_400_000 } as const;
  await insist('fill REQUEUES', () =>
    world.withLog(async (log) => {
      // Smaller and smaller ones, until no real one fits.
      for (const length of [8000, 500, 1]) {
        const store = (): Promise<number | false> =>
          storeRequeue(log, { ...ballast, key: 'x'.repeat(length) }).catch((error: unknown) =>
            isStreamFull(error) ? false : Promise.reject(error),
          );
        while (await store());
      }
    }),
  );
  await last();
  await insist('empty REQUEUES', () =>
    world.withLog(({ manager, names }) =>
      manager.streams.purge(names.stream('requeues'), { filter: requeueFilter(names, ballast.controller) }),
    ),
  );
};

export const leaveHalfOpen: Fault = async ({ world }) => {
  for (const { natsLinks } of world.pods()) for (const link of natsLinks) link.leaveHalfOpen();
};
