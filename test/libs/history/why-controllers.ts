import { TerminalError, type Manager } from '../../../libs/engine/index.ts';
import { ConfigMap, Secret } from '../../support/cluster.ts';
import { ESCAPE } from '../../cli/helpers.ts';

export const LAB = 'lab';
export const HOSTILE = `a${ESCAPE}[2J\u009b\u202e\nb`;
export const DENIAL = `admission webhook "validation.gatekeeper.sh" denied the request: [labels] ${'no team; '.repeat(400)}[images] too new`;
export const ServiceAccount = { apiVersion: 'v1', kind: 'ServiceAccount' } as const;

export function inLab(name: string) {
  return { ...ConfigMap, metadata: { namespace: LAB, name } };
}

/** Each ConfigMap in the lab says in `data.do` what is to happen to it. */
export function addLabControllers(manager: Manager) {
  const turns = new Map<string, number>();
  manager
    .controller('lab', ConfigMap, { namespace: LAB })
    .onChange('do', async (key, map, run) => {
      if (!map || map.metadata.deletionTimestamp) return;
      const { name } = map.metadata;
      const turn = turns.set(key, (turns.get(key) ?? 0) + 1).get(key) ?? 0;
      switch (map.data?.do ?? '') {
        case 'expire':
          if (turn < 5) run.enqueueAfter(key, 5);
          else await run.client.delete(map);
          return;
        case 'stumble':
          if (turn < 2) throw new Error('the disk is full');
          await run.client.apply({ ...inLab(`${name}-child`), data: { made: 'yes' } });
          return;
        case 'fail':
          await run.client.apply({ ...inLab(`${name}-child`), data: { turn: String(turn) } });
          throw new TerminalError(DENIAL);
        case 'breed':
          for (let child = 0; child < Number(map.data?.count); child++)
            await run.client.create(inLab(`${name}-${child}`));
          return;
        case 'idle':
          await run.client.patch(map, { merge: { data: { do: 'idle' } } });
          return;
        case 'sweep':
          await run.client.deleteCollection(ConfigMap, { namespace: LAB, selector: 'litter' });
          return;
        case 'account':
          await run.client.apply({
            ...Secret,
            metadata: { namespace: LAB, name },
            stringData: { password: 'hunter2' },
          });
          await run.client.apply({ ...ServiceAccount, metadata: { namespace: LAB, name } });
          return;
        case 'shout':
          run.log.warn(HOSTILE, { [HOSTILE]: HOSTILE });
          await run.effect('lookup', () => ({ address: '10.0.0.1' }));
          await run.client.apply({ ...inLab(`${name}-child`), data: { text: HOSTILE } });
          throw new TerminalError(HOSTILE);
        default:
      }
    })
    .onRemove('tidy', () => {}, { filter: (map) => map.data?.do === 'tidy' });

  // Each undoes the other's work, until they tire.
  for (const color of ['red', 'blue']) {
    manager.controller(color, ConfigMap, { namespace: LAB }).onChange('paint', async (_key, map, run) => {
      const { do: task, color: now, round = '0' } = map?.data ?? {};
      const isMyTurn = color === 'red' ? now !== 'red' : now === 'red';
      if (!map || task !== 'fight' || !isMyTurn || Number(round) >= Number(map.data?.rounds)) return;
      await run.client.update({ ...map, data: { ...map.data, color, round: String(Number(round) + 1) } });
    });
  }
}
