import { appendFileSync } from 'node:fs';
import type { Manager } from '../../../libs/engine/index.ts';

/** Writes down what each run saw. */
export default function add(manager: Manager): void {
  const { TRACE_FILE: file = '', POD_NAME: worker } = process.env;
  manager
    .controller('sharded', { apiVersion: 'v1', kind: 'ConfigMap' }, { shardBy: 'namespace', selector: 'traced' })
    .onChange('trace', (key, map, run) => {
      const { n = 'deleted', timerMs } = map?.data ?? {};
      if (timerMs) run.enqueueAfter(`${key}-timer`, Number(timerMs));
      appendFileSync(file, `${JSON.stringify({ key, n, worker })}\n`);
    });
}
