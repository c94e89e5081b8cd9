import { TerminalError, type Manager } from 'tidelog';

const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' } as const;

/** Copies `settings` to `rendered`, whose own controller refuses a limit that is no number. */
export function addWith(manager: Manager, unit: string) {
  manager.controller('render', ConfigMap).onChange('render', async (_key, map, run) => {
    if (map?.metadata.name !== 'settings') return;
    const metadata = { namespace: map.metadata.namespace, name: 'rendered' };
    await run.client.apply({ ...ConfigMap, metadata, data: { ...map.data, unit } });
  });
  manager.controller('quota', ConfigMap).onChange('check', async (_key, map, run) => {
    if (map?.metadata.name !== 'rendered') return;
    const { limit } = map.data ?? {};
    run.log.info(`checking ${limit}`, { limit });
    await run.client.get(ConfigMap, `${map.metadata.namespace}/settings`);
    if (Number.isNaN(Number(limit))) throw new TerminalError(`${limit} is not a number`);
  });
}

export default function add(manager: Manager) {
  addWith(manager, 'pods');
}
