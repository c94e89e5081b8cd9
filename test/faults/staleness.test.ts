import { execFileSync } from 'node:child_process';
import { describe, test } from 'vitest';
import { problemsOf as judge } from '../../libs/history/live/problems.ts';
import { freeze } from '../../sandbox/freeze.ts';
import type { Manager } from '../../libs/engine/index.ts';
import { startRelay } from '../libs/shared/relay.ts';
import { ConfigMap, useCluster } from '../support/cluster.ts';
import { startGate } from '../services/watcher/gate.ts';
import { instanceFor, mapsIn, recorded } from '../services/watcher/helpers.ts';

const cluster = await useCluster({ crds: false });
const QUICK = { lease: '3s', watchTimeout: '1s' };

/** A controller for each namespace, which notes the value that each run read. */
async function observe(instance: Awaited<ReturnType<typeof instanceFor>>, namespaces: string[], flags = {}) {
  const seen: string[] = [];
  const controllers = new Map<string, { enqueueAfter(key: string, delayMs: number): void }>();
  const add = (manager: Manager) => {
    for (const namespace of namespaces) {
      const controller = manager.controller(namespace, ConfigMap, { namespace });
      controller.onChange('note', (key, map) => void seen.push(`${key} ${map?.data?.value}`));
      controllers.set(namespace, controller);
    }
  };
  const worker = instance.worker(add, flags);
  await worker.ready();
  return {
    seen,
    worker,
    setTimer: (namespace: string) => controllers.get(namespace)?.enqueueAfter(`${namespace}/a`, 1),
    problemsOf: async (namespace: string) =>
      (await instance.status()).controllers.find(({ name }) => name === namespace)?.problems.join(),
    waiting: async (namespace: string) =>
      new RegExp(`^workqueue_depth\\{name="${namespace}".*\\} 1$`, 'm').test(await worker.registry.metrics()),
  };
}

describe.concurrent('a due timer waits until its source is current again', () => {
  test('when no watcher is active', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster)];
    const { namespace } = maps;
    await maps.put('a', 'old');
    const watcher = instance.watcher();
    const { seen, setTimer, problemsOf, waiting } = await observe(instance, [namespace]);
    await expect.poll(() => seen).toEqual([`${namespace}/a old`]);

    await watcher.stop();
    await maps.put('a', 'new');
    const why = `ConfigMap in ${namespace} may be out of date: no watcher is active`;
    await expect.poll(() => problemsOf(namespace)).toBe(why);
    expect((await instance.status()).sources).toMatchObject([{ state: 'complete', stale: 'no watcher is active' }]);
    expect((await instance.cli('status')).stdout).toContain(why);
    setTimer(namespace);
    await expect.poll(() => waiting(namespace)).toBe(true);

    instance.watcher();
    await expect.poll(() => seen).toEqual([`${namespace}/a old`, `${namespace}/a new`]);
    await expect.poll(() => problemsOf(namespace)).toBe('');
  });

  test('when the watcher lives, but one watch does not; other controllers go on', async (context) => {
    const { expect } = context;
    const instance = await instanceFor(context, cluster);
    const [cut, other] = [await mapsIn(cluster), await mapsIn(cluster)];
    await Promise.all([cut.put('a', 'old'), other.put('a', 'old')]);
    const gate = await startGate(context, cluster);
    instance.watcher({ ...QUICK, kubeconfig: gate.kubeconfig });
    const { seen, setTimer, problemsOf, waiting } = await observe(instance, [cut.namespace, other.namespace]);
    await expect.poll(() => seen).toHaveLength(2);

    const release = gate.holdRenewals(cut.namespace);
    await expect.poll(() => problemsOf(cut.namespace)).toMatch(/out of date: the watcher is not hearing from the API/);
    await cut.put('a', 'new');
    setTimer(cut.namespace);
    await expect.poll(() => waiting(cut.namespace)).toBe(true);
    await other.put('a', 'new');
    await expect.poll(() => seen.slice(2)).toEqual([`${other.namespace}/a new`]);

    release();
    await expect.poll(() => seen.slice(3)).toEqual([`${cut.namespace}/a new`]);
  });

  test('when EVENTS refuses what the watcher has heard', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster)];
    const { namespace } = maps;
    await maps.put('a', 'old');
    instance.watcher({ ...QUICK, eventsSize: '1Mi' });
    const { seen, setTimer, problemsOf, waiting } = await observe(instance, [namespace]);
    await expect.poll(() => seen).toHaveLength(1);

    // The last message of a subject is never compacted.
    const { jetstream, manager, names } = instance.log;
    const filler = names.subject('events', 'filler', '0', '_', 'filler');
    await jetstream.publish(filler, Buffer.alloc(1_000_000));
    const value = 'x'.repeat(100_000);
    await maps.put('a', value);
    await expect.poll(() => problemsOf(namespace)).toMatch(/cannot write \(EVENTS is full|waiting for the watcher/);
    setTimer(namespace);
    await expect.poll(() => waiting(namespace)).toBe(true);

    await manager.streams.purge(names.stream('events'), { filter: filler });
    await expect.poll(() => seen.slice(1).map((line) => line.endsWith(value))).toEqual([true]);
  });

  test('when the watcher is cut off from NATS, and its heartbeat is still there', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster, 'a')];
    const relay = await startRelay(context, instance.nats.url);
    instance.watcher({ ...QUICK, natsUrl: relay.url });
    const { seen, worker, setTimer, waiting } = await observe(instance, [maps.namespace]);
    await expect.poll(() => seen).toHaveLength(1);

    relay.holdRequests();
    await maps.put('a', 'new');
    await expect.poll(() => worker.registry.metrics()).toMatch(/^tidelog_controller_held\{.*\} 1$/m);
    setTimer(maps.namespace);
    await expect.poll(() => waiting(maps.namespace)).toBe(true);
    relay.release();
    await expect.poll(() => seen[1]).toBe(`${maps.namespace}/a new`);
  });
});

test('a quiet source stays confirmed from one watch to the next, and leaves no marker for each', async (context) => {
  const { expect } = context;
  const [instance, maps, busy] = [await instanceFor(context, cluster), await mapsIn(cluster), await mapsIn(cluster)];
  const watcher = instance.watcher({ lease: '6s', watchTimeout: '3s' });
  const { worker } = await observe(instance, [maps.namespace]);
  const requests = async () => {
    // The cluster's version moves on, so that each bookmark has news.
    await busy.put('b', String(Math.random()));
    const { values = [] } = (await watcher.registry.getSingleMetric('rest_client_requests_total')?.get()) ?? {};
    return values.find(({ labels }) => labels.code === '200')?.value ?? 0;
  };
  const before = await requests();
  await expect.poll(requests, { interval: 200 }).toBeGreaterThan(before + 3);
  expect(worker.lines.join('')).not.toContain('holding the controller');
  expect((await recorded(instance.log, maps.source)).map(({ type }) => type)).toEqual(['state', 'state']);
});

test('a frozen API server is one problem, long before a long lease has run out', async (context) => {
  const { expect, onTestFinished } = context;
  const own = await instanceFor(context, cluster);
  await own.watcher({ record: 'v1/ConfigMap,v1/Pod', lease: '2m' }).ready();
  const problems = async () => judge(await own.status(), { unready: [], fights: [], unchecked: [] });
  await expect.poll(async () => (await own.status()).sources.length).toBeGreaterThan(0);
  await expect.poll(problems, { interval: 250 }).toEqual([]);
  const pid = Number(execFileSync('pgrep', ['-P', String(process.pid), 'kube-apiserver'], { encoding: 'utf8' }));
  onTestFinished(() => void process.kill(pid, 'SIGCONT'));
  await freeze(pid);
  await expect
    .poll(problems, { interval: 250 })
    .toMatchObject([{ severity: 'error', summary: expect.stringMatching(/^All 2 sources .* API server/) }]);
});
