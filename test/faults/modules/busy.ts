import { appendFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import type { Manager } from '../../../libs/engine/index.ts';

const { TRACE_FILE = '', TRACE_NAMESPACE = '', POD_NAME: worker } = process.env;

function trace(what: string, key: string, more = {}) {
  appendFileSync(TRACE_FILE, `${JSON.stringify({ what, key, worker, at: Date.now(), ...more })}\n`);
}

/** Keeps every key running without a break, and does what a ConfigMap's data tells it to. */
export default function add(manager: Manager) {
  const maps = manager.controller(
    'busy',
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { namespace: TRACE_NAMESPACE, concurrency: 32 },
  );
  maps.onChange('work', async (key, map, run) => {
    if (!map) return trace('no object', key);
    const { timerFor, timerMs, blocks, strays } = map.data ?? {};
    if (timerFor) return run.enqueueAfter(timerFor, Number(timerMs));
    if (strays) run.signal.addEventListener('abort', () => run.enqueue('too late'));
    if (strays) return void delay(1).then(() => Promise.reject(new Error('nobody awaited this')));
    if (blocks === worker) {
      trace('blocking', key);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6000);
      const refusal = await run.client.delete(map).then(() => 'none', String);
      return trace('woke', key, { refusal });
    }
    if (blocks) return;
    // Effects are refused once the worker has lost the key, so it still had it at a time taken just before one.
    const id = run.random();
    const step = (tick = Number(process.hrtime.bigint() / 1000n)) =>
      run.effect('step', () => trace('step', key, { id, tick }));
    await step();
    await delay(40);
    await step();
    run.enqueue(key);
  });
}
