import type { Manager } from 'tidelog';

export default function add(manager: Manager): void {
  const maps = manager.controller('expiry', { apiVersion: 'v1', kind: 'ConfigMap' });
  maps.onChange('expire', async (key, map, run) => {
    const expires = map?.metadata.annotations?.['example.com/expires'];
    if (!map || expires === undefined) return;
    const leftMs = Date.parse(expires) - run.now();
    if (Number.isNaN(leftMs)) return;
    if (leftMs > 0) return run.enqueueAfter(key, leftMs);
    run.log.info('expired', { expires });
    await run.client.delete(map);
  });
}
