import type { Manager } from '../../libs/engine/index.ts';
import { preciseNow } from './meters.ts';

const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' } as const;

export const SENT_AT = 'sentAt';

/** Prints how long each change took to reach a handler, and to reach a watch of the worker's own. */
export default function add(manager: Manager): void {
  const note = (route: string, data: Readonly<Record<string, string>> | undefined): void => {
    if (data?.[SENT_AT]) console.log(`${route} ${preciseNow() - Number(data[SENT_AT])}`);
  };
  manager.controller('latency', ConfigMap).onChange('note', (_key, map) => note('handler', map?.data));
  void (async () => {
    for await (const event of manager.client.watch(ConfigMap)) if ('object' in event) note('watch', event.object.data);
  })();
}
