import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { freeze } from '../../sandbox/freeze.ts';
import { freePort } from '../../sandbox/ports.ts';
import { startService, type SandboxService } from '../../sandbox/services.ts';
import { startUi } from '../../scripts/browser.ts';
import { readAddress } from '../../services/run/address-file.ts';
import type { Overview } from '../../ui/server/overview.ts';
import { startRelay } from '../libs/shared/relay.ts';
import { tidelog } from '../support/cli.ts';
import { ConfigMap, useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';

const cluster = await useCluster({ crds: false, users: ['operator'] });
const { client, supervisor } = cluster;
const MODULE = join(import.meta.dirname, 'modules', 'one-pod.ts');
const Lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' } as const;
/** No test can wait this out, so a takeover under it shows that there was no wait. */
const ENDLESS = ['--kube-lease', '10m'];
const SHORT = ['--kube-lease', '6s'];

function isAlive(pid: number) {
  return execFileSync('ps', ['-A', '-o', 'pid=,stat='], { encoding: 'utf8' })
    .split('\n')
    .some((line) => new RegExp(`^\\s*${pid} +[^Z ]`).test(line));
}

async function readyz({ url }: SandboxService) {
  return (await fetch(`${url}/readyz`)).text();
}

async function newOperator() {
  const namespace = await cluster.namespace();
  const folder = join(supervisor.directory, namespace);
  const traceFile = `${folder}.trace`;
  writeFileSync(traceFile, '');
  const env = { TRACE_FILE: traceFile, POD_NAMESPACE: namespace, TIDELOG_NAMESPACES: namespace };
  const started: SandboxService[] = [];
  onTestFinished(() => Promise.all(started.map((each) => each.process.kill())).then(() => {}));
  onTestFailed(() => console.error(started.map((each) => each.process.output().slice(-5000)).join('\n')));
  const put = (name: string, data: Record<string, string>) =>
    client.apply({ ...ConfigMap, metadata: { namespace, name }, data });
  await put('busy', { busy: 'yes' });
  /** The processes that have run the busy key, with each unbroken stretch once. Two at a time would alternate. */
  const turns = () =>
    readFileSync(traceFile, 'utf8')
      .split('\n')
      .slice(0, -1)
      .filter((name, index, all) => name !== all[index - 1]);
  let edits = 0;
  return {
    namespace,
    folder,
    env,
    turns,
    start: async (name: string, args: string[], { kubeconfig = cluster.kubeconfig, dataDir = folder } = {}) => {
      const all = ['--controllers', MODULE, '--data-dir', dataDir, ...args];
      const service = await startService(supervisor, 'run', { name, kubeconfig, args: all, env });
      started.push(service);
      await service.ready();
      return service;
    },
    reconciles: async (name = 'edited') => {
      const text = String(++edits);
      await put(name, { text });
      await expect.poll(async () => (await client.get(ConfigMap, { namespace, name })).data?.echo).toBe(text);
    },
  };
}

test('one process reconciles, and the commands find it by its folder, its address or its Lease', async () => {
  const { namespace, folder, start, reconciles } = await newOperator();
  const pod = await start('a', ENDLESS);
  await reconciles();
  const metrics = await (await fetch(`${pod.url}/metrics`)).text();
  expect(metrics).toMatch(/^tidelog_watcher_active 1/m);
  expect(metrics).toMatch(/^controller_runtime_reconcile_total/m);

  const env = { KUBECONFIG: cluster.kubeconfig };
  const why = await tidelog(['why', 'configmap/edited', '-n', namespace, '--data-dir', folder]);
  expect(why.stdout, why.stderr).toContain('echo');
  const address = ['--nats-url', `127.0.0.1:${readAddress(folder).port}`];
  const replay = await tidelog(['replay', '--controllers', MODULE, '--key', `${namespace}/edited`, ...address]);
  expect(replay, replay.stdout).toMatchObject({ code: 0, stderr: '' });
  const exported = await tidelog(['export', '-f', `${folder}.bundle`, '--install-namespace', namespace], env);
  expect(exported.code, exported.stderr).toBe(0);
  const pause = await tidelog(['pause', 'echo', `${namespace}/other`, '--install-namespace', namespace], env);
  expect(pause.stdout, pause.stderr).toContain('Confirmed by its worker');

  const status = async () => tidelog(['status', '--data-dir', folder]);
  expect((await status()).stdout).toContain('1 pause is in force.');
  const page = new URL((await startUi(supervisor, ['--data-dir', folder])).address);
  page.pathname = '/api/overview';
  const members = async () => {
    const { live } = (await (await fetch(page)).json()) as Partial<Overview>;
    return live?.stale ?? live?.members.map(({ name }) => name).join();
  };
  await expect.poll(members).toBe('a,a');

  await pod.process.stop();
  expect(await pod.process.exited).toEqual({ code: 0, signal: null });
  expect((await status()).stderr).toContain('No "tidelog run" is active');
  const next = await start('b', ENDLESS);
  await expect.poll(members, { interval: 250 }).toBe('b,b');
  await next.process.kill();
  await expect.poll(async () => (await status()).stderr).toContain('That process has died');
});

test('a standby serves webhooks, and takes over without a wait after SIGTERM and after SIGKILL', async () => {
  const { namespace, folder, start, turns } = await newOperator();
  const first = await start('a', ENDLESS);
  await expect.poll(turns).toEqual(['a']);
  const listen = `127.0.0.1:${await freePort()}`;
  const guarded = await cluster.namespace();
  const webhooks = ['--listen', listen, '--webhook-url', `https://${listen}`, '--webhook-namespace', guarded];
  const second = await start('b', [...ENDLESS, ...webhooks]);
  expect(await readyz(second)).toContain('[+] lease: standing by for a_');
  const bad = { ...ConfigMap, metadata: { namespace: guarded, name: 'bad' }, data: { bad: 'yes' } };
  await expect.poll(() => client.create(bad, { dryRun: true }).catch(String)).toContain('b says no');

  await first.process.stop();
  await expect.poll(turns).toEqual(['a', 'b']);
  const { pid } = readAddress(folder);
  await second.process.kill();
  await expect.poll(() => isAlive(pid)).toBe(false);
  await start('b2', ENDLESS);
  await expect.poll(turns).toEqual(['a', 'b', 'b2']);
  expect((await client.get(Lease, { namespace, name: 'tidelog' })).spec?.holderIdentity).toMatch(/^b2_/);
});

test('a frozen holder loses its NATS and its keys, and stands by when it wakes', async () => {
  const { folder, start, turns } = await newOperator();
  const first = await start('a', SHORT);
  await expect.poll(turns).toEqual(['a']);
  await start('b', SHORT, { dataDir: `${folder}-own` });
  const { pid } = readAddress(folder);
  await freeze(first.process.pid);
  await expect.poll(() => turns().at(-1)).toBe('b');
  expect(isAlive(pid)).toBe(false);
  first.process.signal('SIGCONT');
  await expect.poll(() => readyz(first)).toContain('standing by for b_');
  expect(turns()).toEqual(['a', 'b']);
});

test('it recovers from the death of NATS, a lost or corrupt folder, and an outage of the API server', async () => {
  const { folder, start, reconciles } = await newOperator();
  const relay = await startRelay({ onTestFinished }, cluster.url);
  const kubeconfig = `${folder}.kubeconfig`;
  writeFileSync(kubeconfig, readFileSync(cluster.kubeconfig, 'utf8').replace(cluster.url, relay.url));
  const pod = await start('a', SHORT, { kubeconfig });
  await reconciles();

  process.kill(readAddress(folder).pid, 'SIGKILL');
  await reconciles();
  rmSync(folder, { recursive: true, maxRetries: 5 });
  await expect.poll(() => readAddress(folder).pod).toBe('a');
  await reconciles();

  const { pid } = readAddress(folder);
  relay.cut();
  await expect.poll(() => isAlive(pid)).toBe(false);
  expect(await readyz(pod)).toContain('[-] lease');
  relay.release();
  await reconciles();

  await pod.process.stop();
  const blocks = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((name) =>
    /EVENTS.*\.blk$/.test(name),
  );
  expect(blocks).not.toEqual([]);
  for (const file of blocks.map((name) => join(folder, name))) {
    const { size } = statSync(file);
    writeFileSync(file, readFileSync(file).fill(0x55, size >> 2, size >> 1));
  }
  await start('b', SHORT);
  await reconciles('after-corruption');
});

test('it takes turns with the workers of a separate NATS, in both directions', async () => {
  const { env, start, turns } = await newOperator();
  const instance = await startInstance(cluster);
  await instance.spawn('watcher', [], env);
  const pod = await start('a', SHORT);
  await expect.poll(turns).toEqual(['a']);
  const args = ['--controllers', MODULE, ...SHORT];
  const workers = await Promise.all(
    [1, 2].map(() => instance.spawn('reconcilers', args, { ...env, TRACE_AS: 'worker' })),
  );
  for (const worker of workers) await worker.ready();
  expect(turns()).toEqual(['a']);

  await pod.process.stop();
  await expect.poll(turns).toEqual(['a', 'worker']);
  for (const worker of workers) await expect.poll(() => readyz(worker)).toContain('32 partitions');
  expect(await readyz(await start('b', SHORT))).toContain('standing by for workers');
  await Promise.all(workers.map((worker) => worker.process.kill()));
  await expect.poll(turns).toEqual(['a', 'worker', 'b']);
});

test('with --namespaces it needs only Roles, and a namespace that is lost or dropped does not look deleted', async () => {
  const { namespace, start, reconciles } = await newOperator();
  const [second, leaving, outside] = await Promise.all([1, 2, 3].map(() => cluster.namespace()));
  const rbac = 'rbac.authorization.k8s.io';
  const rules = [
    { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch', 'update'] },
    {
      apiGroups: ['coordination.k8s.io'],
      resources: ['leases'],
      resourceNames: ['tidelog'],
      verbs: ['get', 'create', 'patch'],
    },
  ];
  for (const metadata of [namespace, second, leaving].map((each) => ({ namespace: each, name: 'operator' }))) {
    await client.create({ apiVersion: `${rbac}/v1`, kind: 'Role', metadata, rules });
    const [roleRef, subject] = [
      { apiGroup: rbac, kind: 'Role', name: 'operator' },
      { kind: 'User', name: 'operator' },
    ];
    await client.create({ apiVersion: `${rbac}/v1`, kind: 'RoleBinding', metadata, roleRef, subjects: [subject] });
  }
  await cluster.kubectl(['create', 'clusterrole', leaving, '--verb=get', '--resource=namespaces']);
  await cluster.kubectl(['create', 'clusterrolebinding', leaving, `--clusterrole=${leaving}`, '--user=operator']);
  const put = (within: string, name: string, data: Record<string, string>) =>
    client.apply({ ...ConfigMap, metadata: { namespace: within, name }, data });
  const echoIn = async (within: string, name: string) =>
    (await client.get(ConfigMap, { namespace: within, name })).data?.echo;
  for (const each of [second, leaving, outside]) await put(each, 'early', { text: 'early' });

  const kubeconfig = cluster.kubeconfigFor('operator');
  const both = await start('a', [...ENDLESS, '--namespaces', `${namespace},${second},${leaving},${leaving}-later`], {
    kubeconfig,
  });
  await reconciles();
  await expect.poll(() => echoIn(second, 'early')).toBe('early');
  await put(second, 'lister', { text: 'list' });
  await expect
    .poll(async () => (await echoIn(second, 'lister'))?.split(' ').sort())
    .toEqual(['busy', 'early', 'early', 'edited', 'lister']);
  expect(await echoIn(outside, 'early')).toBeUndefined();

  await client.delete({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: leaving } });
  await client.delete({ apiVersion: `${rbac}/v1`, kind: 'Role', metadata: { namespace: leaving, name: 'operator' } });
  await expect.poll(() => both.process.output()).toContain(`in the namespace \\"${leaving}\\"`);
  await reconciles();
  expect(both.process.output()).not.toContain(`gone: ${leaving}`);

  await both.process.stop();
  const one = await start('b', ENDLESS, { kubeconfig });
  await reconciles();
  await client.delete({ ...ConfigMap, metadata: { namespace, name: 'edited' } });
  await expect.poll(() => one.process.output()).toContain(`gone: ${namespace}/edited`);
  expect(one.process.output()).not.toContain(`gone: ${second}`);
});
