import type { Manager, Run } from '../../../libs/engine/index.ts';

const { STEADY_NAMESPACE, UNRULY_NAMESPACE, LARGE_NAMESPACE, HUGE_NAMESPACE } = process.env;
const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
const HOUR_MS = 3_600_000;

function times(count: number, act: (index: number) => unknown) {
  return Array.from({ length: count }, (_, index) => act(index));
}

function forever(act: (index: number) => unknown) {
  for (let index = 0; ; index++) act(index);
}

/** Each is a controller, which misbehaves while there is a ConfigMap of its name. The first run has that map's key. */
const FAULTS: Record<string, (run: Run, isFirst: boolean) => unknown> = {
  throws(run, isFirst) {
    if (!isFirst) throw new Error('broken');
    times(2000, (index) => run.enqueue(`key-${index}`));
  },
  hangs: (run, isFirst) => (isFirst ? times(50, (index) => run.enqueue(`key-${index}`)) : new Promise(() => {})),
  requeues: (run) => forever((index) => run.enqueueAfter(`key-${index}`, HOUR_MS)),
  'long-keys': (run) => forever((index) => run.enqueueAfter(String(index % 10).padEnd(8000), HOUR_MS)),
  'fan-out': (run) => times(240_000, (index) => run.enqueueAfter(`key-${index}`, HOUR_MS)),
  async effects(run) {
    for (;;) await run.effect('nothing', () => 1);
  },
  logs(run) {
    const object = { ...ConfigMap, metadata: { namespace: UNRULY_NAMESPACE, name: 'logs' } };
    for (let index = 0; index < 3_000_000; index++) run.log.debug('again');
    for (let index = 0; index < 1_000_000; index++) run.event(object, 'Normal', 'Again', 'again');
  },
  calls: (run) =>
    Promise.all(times(21_000, () => run.client.get(ConfigMap, { namespace: UNRULY_NAMESPACE ?? '', name: 'calls' }))),
  async records(run, isFirst) {
    if (isFirst) return void times(40, (index) => run.enqueue(`key-${index}`));
    await run.effect('large', () => 'x'.repeat(10_000_000));
  },
  lists: (run) => run.client.list(ConfigMap, { namespace: HUGE_NAMESPACE }),
  timers(run) {
    times(500, (index) => run.enqueueAfter(`${run.now()}-${index}`.padEnd(8000, 'x'), HOUR_MS));
    run.enqueue(`${UNRULY_NAMESPACE}/timers`);
  },
};

/** A replica's own timers pass NATS by, so they fill the heap in a fraction of the time. */
const OPTIONS: Record<string, object> = { hangs: { timeoutMs: 200 }, timers: { everyReplica: true } };

export default function add(manager: Manager) {
  // An answer takes an event, a timer, a requeue for another controller, and a call.
  manager.controller('asks', ConfigMap, { namespace: STEADY_NAMESPACE }).onChange('ask', (key, map, run) => {
    if (!map) return run.enqueue(`answer ${key.replace('timer ', '')}`, { controller: 'answers' });
    if (!map.data?.answer) run.enqueueAfter(`timer ${map.metadata.name}`, 10);
  });
  manager.controller('answers', ConfigMap, { namespace: STEADY_NAMESPACE }).onChange('answer', async (key, _, run) => {
    const [, name] = key.split(' ');
    const map = { ...ConfigMap, metadata: { namespace: STEADY_NAMESPACE, name: name ?? '' } };
    if (name) await run.client.patch(map, { merge: { data: { answer: 'yes' } } });
  });

  for (const [name, fault] of Object.entries(FAULTS)) {
    const options = { namespace: UNRULY_NAMESPACE, ...OPTIONS[name] };
    manager.controller(name, ConfigMap, options).onChange('misbehave', async (key, map, run) => {
      const isOn = run.cache.find(ConfigMap, { namespace: UNRULY_NAMESPACE ?? '', name });
      if (isOn && (map === isOn || !key.includes('/'))) await fault(run, map === isOn);
    });
  }

  const broken = (): never => {
    throw new Error('broken');
  };
  manager
    .controller('routes', ConfigMap, { namespace: STEADY_NAMESPACE, when: broken })
    .watches(ConfigMap, broken)
    .onChange('nothing', () => {});
  manager.controller('large', ConfigMap, { namespace: LARGE_NAMESPACE }).onChange('nothing', () => {});
  const Nest = { apiVersion: 'example.com/v1', kind: 'Nest' };
  manager.controller('nested', Nest, { optional: true }).onChange('nothing', () => {});
  manager.controller('misspelt', { apiVersion: 'v1', kind: 'ConfigMapp' }).onChange('nothing', () => {});
}
