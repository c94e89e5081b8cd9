import { expect, onTestFinished, test } from 'vitest';
import type { Manager } from '../../libs/engine/index.ts';
import { installCrds } from '../../libs/engine/client/install-crds.ts';
import { PauseSet } from '../../libs/resources/pause-set.ts';
import type { EmbeddedService } from '../../sandbox/embedded.ts';
import { createMaps, grant, names, ON_MAPS, onPauses, pausesOf } from '../libs/engine/limits/helpers.ts';
import { ConfigMap, unique, useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';

const cluster = await useCluster({ crds: false, users: ['denied', 'worker'] });
const installPauses = () => installCrds(cluster.transport, [PauseSet]);
await installPauses();
const { pause, resume } = pausesOf(cluster);
for (const user of ['denied', 'worker']) await grant(cluster, user, 'maps', ON_MAPS);

/** A controller that notes when it runs each key, and with `everyMs` runs it again and again. */
async function newController(everyMs?: number) {
  const [controller, namespace] = [unique('test'), await cluster.namespace()];
  const runs: { key: string; at: number }[] = [];
  const add = (manager: Manager) =>
    manager.controller(controller, ConfigMap, { namespace }).onChange('note', (key, _map, run) => {
      runs.push({ key, at: Date.now() });
      if (everyMs) run.enqueueAfter(key, everyMs);
    });
  return { controller, namespace, runs, add, keys: () => new Set(runs.map(({ key }) => key)).size };
}

const said = ({ lines }: EmbeddedService, text: string) => lines.filter((line) => line.includes(text));

test('without the CRD or the rights, controllers still run, and pausing says what it needs', async () => {
  await cluster.kubectl(['delete', `crd/${PauseSet.crd.metadata.name}`]);
  onTestFinished(installPauses);
  const instance = await startInstance(cluster);
  const { controller, namespace, add, keys } = await newController();
  const kubeconfig = cluster.kubeconfigFor('denied');
  instance.watcher({ kubeconfig });
  const worker = instance.worker(add, { kubeconfig });
  await createMaps(cluster, namespace, names(3));
  await expect.poll(keys).toBe(3);
  const status = await instance.cli('status', '--wait=10s');
  expect(status).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('watcher lacks the right to list and watch'),
  });
  expect(said(worker, 'cannot read the pauses')).toHaveLength(1);
  expect(await instance.cli('pause', controller)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('the CRD pausesets.tidelog.dev is not installed'),
  });
});

test('a pause reaches three workers within 2 s, with the watcher at work and just killed', async () => {
  const instance = await startInstance(cluster);
  await grant(cluster, 'worker', 'pauses', onPauses('get'));
  const { controller, namespace, runs, add, keys } = await newController(100);
  const watcher = await instance.spawn('watcher');
  const workers = [1, 2, 3].map(() => instance.worker(add, { kubeconfig: cluster.kubeconfigFor('worker') }));
  await createMaps(cluster, namespace, names(12));
  await Promise.all(workers.map((worker) => worker.ready()));
  for (const round of [1, 2]) {
    runs.length = 0;
    await expect.poll(keys).toBe(12);
    if (round === 2) await watcher.process.kill();
    await pause({ controller });
    const deadline = Date.now() + 2000;
    await expect.poll(Date.now).toBeGreaterThan(deadline + 500);
    expect(runs.filter(({ at }) => at > deadline)).toEqual([]);
    await resume({ controller });
  }
  // Without a watcher the controller is soon held for its stale source, paused or not.
  instance.watcher();
  runs.length = 0;
  await expect.poll(keys).toBe(12);
});

test('a pause made while all is down holds after a start on a wiped NATS, and resume catches up', async () => {
  const instance = await startInstance(cluster);
  const { controller, namespace, runs, add, keys } = await newController();
  const free = await newController();
  // One worker can learn the pauses only from the watcher.
  const start = () => [
    instance.worker([add, free.add]),
    instance.worker([add, free.add], { kubeconfig: cluster.kubeconfigFor('denied') }),
    instance.watcher(),
  ];
  const first = start();
  await createMaps(cluster, namespace, names(5));
  await expect.poll(keys).toBe(5);
  await Promise.all(first.map((service) => service.stop()));
  await instance.nats.kill();
  expect(await instance.cli('pause', controller)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('The workers could not be asked'),
  });
  await instance.nats.wipe();
  runs.length = 0;
  await createMaps(cluster, namespace, names(5, 'later'));
  await createMaps(cluster, free.namespace, names(10));
  await Promise.all(start().map((service) => service.ready()));
  await expect.poll(free.keys).toBe(10);
  expect(JSON.parse((await instance.cli('status', '-o', 'json')).stdout)).toMatchObject({ pauses: [{ controller }] });
  expect(runs).toEqual([]);
  expect(await instance.cli('resume', controller)).toMatchObject({ code: 0 });
  await expect.poll(keys).toBe(10);
});
