import { afterAll, describe, expect, test } from 'vitest';
import { TerminalError, type Manager } from '../../libs/engine/index.ts';
import { readCurrentFights } from '../../libs/history/live/current-fights.ts';
import { readFindings } from '../../libs/history/live/findings.ts';
import { problemsOf } from '../../libs/history/live/problems.ts';
import { unhostedIn } from '../../libs/history/live/unhosted.ts';
import { nameOf } from '../../libs/history/why/fights.ts';
import { partiesOf } from '../../libs/history/why/parties.ts';
import type { Writer } from '../../libs/history/why/writers.ts';
import type { Entry } from '../../libs/shared/nats/bucket.ts';
import { ConfigMap, useCluster } from '../support/cluster.ts';
import { startInstance, TestInstance } from '../support/instance.ts';

const ClusterConfigMap = { apiVersion: 'extensions.toolkit.fluxcd.io/v1alpha1', kind: 'ClusterConfigMap' } as const;
const Deployment = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
const Lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' } as const;
const Node = { apiVersion: 'v1', kind: 'Node' } as const;
const ROUNDS = 4;

const cluster = await useCluster();
const { client } = cluster;
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
const record = [ConfigMap, Deployment, Lease, Node].map(({ apiVersion, kind }) => `${apiVersion}/${kind}`).join();
await instance.watcher({ record, lease: '4s' }).ready();

async function summaries() {
  const problems = problemsOf(await instance.status(), await readFindings(instance.log));
  return problems.map(({ summary }) => summary);
}

const judged = () => expect.poll(summaries, { interval: 250 });

test('a recorder is well without workers', async () => {
  await judged().toEqual([]);
  const { stdout } = await instance.cli('status');
  expect(stdout).toContain('All is well. This instance only records');
  expect(stdout).toMatch(/History reaches back .*, and --retention allows 1d\. It is too early/);
});

test('an object that is not ready is listed until it is, though no key fails', async () => {
  const worker = instance.worker();
  const namespace = await cluster.namespace({ team: 'a' });
  const foreign = await client.create({ ...ConfigMap, metadata: { namespace, name: 'info' } });
  const spec = { generateTo: { namespaceSelectors: { matchLabels: { team: 'a' } } }, data: { a: 'b' } };
  await client.create({ ...ClusterConfigMap, metadata: { name: 'info' }, spec });
  await judged().toEqual(['1 object is not ready.']);
  const { code, stdout } = await instance.cli('status', '--wait=30s');
  expect(code).toBe(0);
  expect(stdout).toMatch(/^info +ClusterConfigMap +Ready=False +Conflict /m);
  expect(stdout).not.toContain('All is well');
  await client.delete(foreign);
  await judged().toEqual([]);

  await worker.stop();
  await judged().toEqual([expect.stringMatching(/^No worker is running, .* cluster-config-map/)]);
});

test('the keys of a controller that is switched off are left out, but not when no worker is left', async () => {
  const add = (name: string) => (manager: Manager) =>
    manager.controller(name, ConfigMap, { namespace: 'default' }).onChange('check', (_key, map) => {
      if (map?.data?.fails === name) throw new TerminalError('no');
    });
  const failing = async () => (await instance.status()).failing.map(({ controller }) => controller);
  for (const name of ['kept', 'dropped'])
    await client.create({ ...ConfigMap, metadata: { namespace: 'default', name }, data: { fails: name } });
  const old = instance.worker([add('kept'), add('dropped')]);
  await expect.poll(failing).toEqual(['dropped', 'kept']);
  await old.stop();
  expect(await failing()).toEqual(['dropped', 'kept']);

  const fresh = instance.worker(add('kept'));
  await judged().toEqual(['1 key is failing.']);
  const { stdout } = await instance.cli('status');
  expect(stdout).toMatch(/^Switched off, .* dropped/m);
  expect(stdout).not.toContain('default/dropped');
  await fresh.stop();
});

describe('a controller that nobody runs', () => {
  const [HOUR, NOW] = [3_600_000, 10 ** 12];
  const worker = (name: string) => [{ name, role: 'reconcilers' }];
  test.for([
    ['was handed over, beside other workers', null, 0, worker('other'), 'off'],
    ['lost its worker, beside other workers', 'pod-1-0a1b', 0, worker('other'), 'lost'],
    ['lost its worker, which is back without it', 'pod-1-0a1b', 0, worker('pod.1'), 'off'],
    ['lost its worker days ago', 'pod-1-0a1b', 48 * HOUR, worker('other'), 'off'],
    ['left with the last worker', null, HOUR, [{ name: 'pod', role: 'admission' }], 'lost'],
    ['left days ago, and nothing is recorded since', null, 48 * HOUR, [], 'lost'],
  ] as const)('and that %s', ([, owner, ageMs, members, state]) => {
    const entry: Entry = {
      key: 'assignment.a',
      revision: 1,
      value: { controller: 'a', owners: [owner] },
      writtenAt: NOW - ageMs,
    };
    const present = { members: [...members], controllers: [], isRecording: members.length > 0, now: NOW };
    const rateLimit = { ...entry, key: `${entry.key}.rate`, value: {} };
    const entries = new Map([entry, rateLimit].map((each) => [each.key, each]));
    expect(unhostedIn(entries, present)).toMatchObject([{ name: 'a', state }]);
  });
});

test('a fight between outside writers is listed, and writers that only take turns are not', async () => {
  const namespace = await cluster.namespace();
  const named = (kind: object, name: string) => ({ ...ConfigMap, ...kind, metadata: { namespace, name } });
  const write = (path: string, fieldManager: string, patch: object) =>
    cluster.transport.json({
      method: 'PATCH',
      path,
      query: { fieldManager },
      contentType: 'application/merge-patch+json',
      body: JSON.stringify(patch),
    });
  const maps = `/api/v1/namespaces/${namespace}/configmaps`;
  const deployments = `/apis/apps/v1/namespaces/${namespace}/deployments`;
  const labels = { app: 'web' };
  const spec = {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'web' }] } },
  };
  for (const name of ['fought', 'scaled']) await client.create({ ...named(Deployment, name), spec });
  for (const name of ['leader', 'toggled']) await client.create(named(ConfigMap, name));
  await client.create(named(Lease, 'leader'));
  await client.create({ ...Node, metadata: { name: 'flapping' } });

  for (let round = 0; round < 2 * ROUNDS; round++) {
    const [isFirst, holder] = [round % 2 === 0, `replica-${round % 2}`];
    const annotations = { 'control-plane.alpha.kubernetes.io/leader': holder };
    await write(`${maps}/leader`, holder, { metadata: { annotations } });
    await write(`/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases/leader`, holder, {
      spec: { holderIdentity: holder },
    });
    const conditions = [{ type: 'Ready', status: isFirst ? 'True' : 'Unknown' }];
    await write('/api/v1/nodes/flapping/status', isFirst ? 'kubelet' : 'kube-controller-manager', {
      status: { conditions },
    });
    await write(`${maps}/toggled`, 'script', { metadata: { labels: { on: isFirst ? 'yes' : null } } });
    await (isFirst ? client.create(named(ConfigMap, 'scratch')) : client.delete(named(ConfigMap, 'scratch')));
    await write(`${deployments}/scaled/scale`, 'kube-controller-manager', { spec: { replicas: isFirst ? 2 : 5 } });
    await write(`${deployments}/scaled`, 'pipeline', {
      spec: { template: { metadata: { annotations: { build: `${round}` } } } },
    });

    await write(`${deployments}/fought`, isFirst ? 'gitops' : 'autoscaler', {
      spec: { replicas: isFirst ? 2 : 5 + round },
    });
    for (let replicas = 1; replicas <= 10; replicas++)
      await write(`${deployments}/fought/status`, 'kube-controller-manager', { status: { replicas } });
  }
  await client.create(named(ConfigMap, 'last'));
  await expect.poll(async () => JSON.stringify((await instance.events()).slice(-5))).toContain('"last"');

  const why = `tidelog why deployment.apps/fought -n ${namespace} --field spec.replicas`;
  expect(await readCurrentFights(instance.log, Date.now())).toMatchObject([
    {
      key: `${namespace}/fought`,
      fields: ['spec.replicas'],
      parties: [{ manager: 'autoscaler' }, { manager: 'gitops' }],
      why,
    },
  ]);
  const { stdout } = await instance.cli('status');
  expect(stdout).toMatch(/^\S+\/fought +Deployment +spec\.replicas +autoscaler and gitops /m);
  expect(stdout).toContain(why);
  expect((await instance.cli(...why.split(' ').slice(1))).stdout).toContain('autoscaler and gitops keep overwriting');
  expect(await readCurrentFights(instance.log, Date.now() + 300_000)).toEqual([]);
});

test('parties are told apart by their users, and a write that the witness missed is no further party', () => {
  const by = (user: string, manager?: string): Writer => ({
    certainty: 'witnessed',
    user,
    manager,
    isAuthenticated: true,
  });
  const missed: Writer = { certainty: 'inferred', manager: 'manager', time: undefined };
  const names = (...writers: Writer[]) => partiesOf(writers).map((party) => party && nameOf(party));
  expect(names(by('a', 'manager'), by('b', 'manager'), missed)).toEqual(['a (manager)', 'b (manager)', undefined]);
  expect(names(by('a', 'manager'), missed, by('a'))).toEqual(Array(3).fill('a (manager)'));
});

test('with the witness, two programs that share a field manager are two parties', async () => {
  const own = await startInstance(cluster);
  own.watcher({ record: 'v1/ConfigMap' });
  const witness = await own.witness();
  await cluster.kubectl([
    'create',
    'clusterrolebinding',
    'rivals',
    '--clusterrole=cluster-admin',
    '--user=blue',
    '--user=red',
  ]);
  await client.create({ ...ConfigMap, metadata: { namespace: 'default', name: 'shared' }, data: { color: 'grey' } });
  for (let round = 0; round < 2 * ROUNDS; round++) {
    const color = round % 2 === 0 ? 'blue' : 'red';
    await cluster.transport.json({
      method: 'PATCH',
      path: '/api/v1/namespaces/default/configmaps/shared',
      query: { fieldManager: 'manager' },
      as: { user: color },
      contentType: 'application/merge-patch+json',
      body: JSON.stringify({ data: { color } }),
    });
  }
  await expect.poll(() => readCurrentFights(own.log, Date.now()), { interval: 250 }).toHaveLength(1);
  const [status, why] = await Promise.all([own.cli('status'), own.cli('why', 'cm/shared')]);
  for (const { stdout } of [status, why]) {
    expect(stdout).toContain('blue (manager) and red (manager)');
    expect(stdout).toContain('not authenticated');
  }
  await witness.stop();
  expect((await own.status()).unhosted).toEqual([]);
});
