import { copyFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, beforeEach, expect, onTestFailed, test } from 'vitest';
import { ConfigMap, Secret, StatefulSet } from '../../examples/database/children.ts';
import { Database } from '../../examples/database/kind.ts';
import { manifest } from '../../libs/engine/index.ts';
import { parseYamlDocuments } from '../../libs/shared/yaml/parse.ts';
import { helm } from '../deploy/chart.ts';
import { EXAMPLE, writeVariant, type Edit } from '../examples/database/variants.ts';
import { tidelog } from '../support/cli.ts';
import { during } from './jobs.ts';
import {
  cli,
  client,
  imageOf,
  kubeconfig,
  kubectl,
  namespace,
  NAMESPACE,
  podsOf,
  restrictedPod,
  useCleanCluster,
} from './rig.ts';

// The life of the Database example's packaged chart at a customer's. Each test goes on from the one before.

const Old = Database.versions.v1alpha1;
const CRD = 'databases.example.com';
const WAIT = ['--wait', '--timeout=4m'];
const FIRST_RELEASE: Edit[] = [
  ['children.ts', 'spec.replicas', 'spec.size'],
  ['children.ts', 'resources: spec.resources,', ''],
  ['controller.ts', 'const { retentionDays } = spec.backups;', 'const retentionDays = spec.backupDays;'],
];

const folder = mkdtempSync(join(tmpdir(), 'database-'));
afterAll(() => rmSync(folder, { recursive: true }));
const call = (...args: string[]) => helm([...args, `--namespace=${NAMESPACE}`], undefined, { kubeconfig });

async function removeOperator() {
  await call('uninstall', 'database', '--ignore-not-found', ...WAIT);
  if (!(await kubectl('get', 'crd', CRD, '--ignore-not-found'))) return;
  for (const each of (await client.list(Old)).items)
    await client.patch(each, { merge: { metadata: { finalizers: null } } });
  await kubectl('delete', 'crd', CRD);
}

await removeOperator();
await useCleanCluster();
afterAll(removeOperator);

/** Builds a project's image and chart, as its author would. */
async function publish(version: string, edits: Edit[] = [], kind = join(EXAMPLE, 'kind.ts')) {
  const project = join(folder, version, 'database');
  expect(await tidelog(['init', project])).toMatchObject({ code: 0 });
  const module = writeVariant(join(project, 'src'), ...edits);
  copyFileSync(kind, join(project, 'src/kind.ts'));
  const { repository, tag } = await imageOf(project);
  const chart = join(project, 'chart');
  const flags = ['--controllers', module, '--output-dir', chart, '--name=database', `--chart-version=${version}`];
  expect(await tidelog(['package', ...flags])).toMatchObject({ code: 0, stderr: '' });
  const args = ['database', chart, `--set=image.repository=${repository},image.tag=${tag}`, ...WAIT];
  return { module, args, image: `${repository}:${tag}` };
}

const first = await publish('1.0.0', FIRST_RELEASE, join(import.meta.dirname, 'database-first-kind.ts'));
const second = await publish('2.0.0');

const serveBackups = "(await import('/app/src/mock-backups.ts')).startMockBackups(8080, '0.0.0.0')";
const mock = {
  image: second.image,
  command: ['node', '--input-type=module', '--eval', serveBackups],
  readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
};
await client.create(restrictedPod(NAMESPACE, 'backups', mock, { terminationGracePeriodSeconds: 0 }));
await kubectl('expose', 'pod/backups', '-n', NAMESPACE, '--port=80', '--target-port=8080');
await kubectl('wait', 'pod/backups', '-n', NAMESPACE, '--for=condition=Ready', '--timeout=2m');
const schedules = async () =>
  JSON.parse(await kubectl('get', '--raw', `/api/v1/namespaces/${NAMESPACE}/services/backups:80/proxy/schedules/`));

// The namespace is `restricted`, so it admits none of the servers' pods, and no image is pulled for them.
const shop = await namespace();
for (const object of parseYamlDocuments(readFileSync(join(EXAMPLE, 'sample.yaml'), 'utf8')).slice(0, 2))
  await client.create({ ...object, metadata: { ...object.metadata, namespace: shop } });
const common = { postgres: 17, configMapName: 'tuning', secretName: 'environment' };
const resources = { limits: { memory: '2Gi' } };
const named = (name: string) => ({ namespace: shop, name });
const create = (name: string, spec = {}) =>
  client.create(manifest(Old, { metadata: named(name), spec: { ...common, size: 0, ...spec } }));
const editOld = (name: string, spec: object) =>
  client.patch(manifest(Old, { metadata: named(name) }), { merge: { spec } });
const badEdit = () => editOld('orders', { postgres: 16 });

beforeEach(() =>
  onTestFailed(async () => {
    const logs = ['logs', '-n', NAMESPACE, '-l', 'app.kubernetes.io/name=database', '--prefix', '--tail=40'];
    console.error(
      await kubectl('get', 'pods', '-n', NAMESPACE),
      await kubectl(...logs, '--max-log-requests=30').catch(String),
    );
  }),
);

/** What each Database had when it was first seen complete. */
const kept = new Map<string, object>();

/** Waits until every Database has been reconciled, and checks that none has lost anything since the last call. */
async function expectNothingLost() {
  const pending = async () =>
    (await client.list(Old, { namespace: shop })).items
      .filter(
        ({ metadata, status }) =>
          status?.observedGeneration !== metadata.generation || status?.scheduledGeneration !== metadata.generation,
      )
      .map(({ metadata, status }) => ({ name: metadata.name, status }));
  await expect.poll(pending).toEqual([]);
  const { items } = await client.list(Old, { namespace: shop });
  expect(items.map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining([...kept.keys()]));
  expect(await schedules()).toEqual(
    Object.fromEntries(items.map(({ metadata, spec }) => [metadata.uid, { retentionDays: spec.backupDays }])),
  );
  for (const { metadata, spec } of items) {
    const { name, uid } = metadata;
    const [password, server] = await Promise.all([
      client.get(Secret, named(`${name}-password`)),
      client.get(StatefulSet, metadata),
    ]);
    const now = {
      uids: [uid, password.metadata.uid, server.metadata.uid],
      spec: name === 'busy' ? { ...spec, backupDays: 0 } : spec,
      password: password.data,
      checksum: server.spec?.template.metadata?.annotations,
    };
    expect(now, name).toEqual(kept.get(name) ?? now);
    expect(server.spec?.replicas, name).toBe(spec.size);
    kept.set(name, now);
  }
}

let writes = 0;

/** No good write may fail meanwhile, and no bad one pass. */
async function whileWriting(work: () => Promise<unknown>) {
  const faults: string[] = [];
  let backupDays = 0;
  const write = async () => {
    backupDays = 1 + (++writes % 35);
    await editOld('busy', { backupDays });
    if (writes % 40 === 0) await create(`new-${writes}`);
    await expect(badEdit()).rejects.toThrow('cannot read the data');
  };
  await during(work, async () => {
    await write().catch((error: unknown) => faults.push(`${new Date().toISOString()} ${String(error)}`));
    await delay(200);
  });
  expect(faults).toEqual([]);
  expect((await client.get(Old, named('busy'))).spec.backupDays).toBe(backupDays);
  await expectNothingLost();
}

/** A new Service reaches its first pod up to a second after that is ready, and the webhook fails closed until then. */
async function install(args: string[]) {
  await call('install', ...args);
  const trial = manifest(Old, { metadata: named('trial'), spec: { ...common, size: 0 } });
  await expect.poll(() => client.create(trial, { dryRun: true }).catch(String)).toHaveProperty('spec.owner');
}

const podsLeft = async () =>
  (await kubectl('get', 'pods', '-n', NAMESPACE, '-l', 'app.kubernetes.io/name=database', '-o', 'name')).split('\n')
    .length - 1;
const served = () => kubectl('get', 'crd', CRD, '-o', 'jsonpath={.spec.versions[?(@.served==true)].name}');

/** A rollout is over only when the old pods have gone, and the versions that are served have followed. */
async function rollOut(args: string[], pods: number, versions: string[]) {
  await whileWriting(async () => {
    await call(...args);
    await expect.poll(podsLeft).toBe(pods);
    await expect.poll(async () => (await served()).split(' ').sort()).toEqual(versions);
  });
}

async function expectBothVersions() {
  const { items } = await client.list(Database, { namespace: shop });
  const specs = Object.fromEntries(items.map(({ metadata, spec }) => [metadata.name, spec]));
  expect(specs.orders).toMatchObject({ replicas: 2, backups: { retentionDays: 14 } });
  expect(specs.modern).toMatchObject({ replicas: 1, resources });
  const container = async () => (await client.get(StatefulSet, named('modern'))).spec?.template.spec?.containers[0];
  await expect.poll(container).toMatchObject({ resources });
}

test('the first release installs as one pod, and denies a bad edit', async () => {
  await install(first.args);
  expect(await podsLeft()).toBe(1);
  expect((await create('orders', { size: 2, backupDays: 14 })).spec.owner).toEqual(expect.any(String));
  await create('busy');
  await expect(badEdit()).rejects.toThrow('Another major version cannot read the data.');
  await expectNothingLost();
});

test('the second release adds a version, while writes go on', async () => {
  await rollOut(['upgrade', ...second.args], 1, ['v1', 'v1alpha1']);
  await client.apply(manifest(Database, { metadata: named('modern'), spec: { ...common, resources } }));
  await expectNothingLost();
  await expectBothVersions();
});

test('why and replay work against the one pod', async () => {
  const why = await cli('why', 'secret/modern-password', '-n', shop);
  expect(why, why.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining(`${shop}/modern`) });
  expect(why.stdout).toContain('Database');

  const { code, stdout, stderr } = await cli('replay', '--controllers', second.module, '-o', 'json');
  expect(code, stdout + stderr).toBe(0);
  const report = JSON.parse(stdout);
  expect(report, stdout).toMatchObject({ diverged: 0, notReplayable: 0 });
  expect(report.same).toBeGreaterThanOrEqual(kept.size);
});

test('a rollback keeps what only the new version has, through edits in the old one', async () => {
  await rollOut(['rollback', 'database', '1', ...WAIT], 1, ['v1alpha1']);
  await editOld('modern', { backupDays: 8 });
  await editOld('modern', { backupDays: 7 });
  // The garbage collector looks at the served versions every 30 s, and must not then take the children for orphans.
  await whileWriting(() => delay(35_000));

  await rollOut(['upgrade', ...second.args], 1, ['v1', 'v1alpha1']);
  await expectBothVersions();
});

test('one value scales it out to three workers', async () => {
  await rollOut(['upgrade', ...second.args, '--set=workers=3'], 5, ['v1', 'v1alpha1']);
  const workers = await podsOf('operator');
  expect(workers).toHaveLength(3);
  const partitionsOf = async (pod: string) => {
    const metrics = await kubectl('get', '--raw', `/api/v1/namespaces/${NAMESPACE}/pods/${pod}:9090/proxy/metrics`);
    return Number(/^tidelog_partitions_owned\{.*controller="database".*\} (\d+)/m.exec(metrics)?.[1]);
  };
  await expect.poll(async () => Math.min(...(await Promise.all(workers.map(partitionsOf))))).toBeGreaterThan(0);
  await expectBothVersions();

  const doomed = await create('doomed');
  await expect.poll(schedules).toHaveProperty(doomed.metadata.uid);
  await kubectl('delete', `databases.v1alpha1.example.com/doomed`, '-n', shop, '--timeout=2m');
  await expectNothingLost();
});

test('an uninstall leaves the objects, listable without the webhook, and nothing of its own', async () => {
  await call('uninstall', 'database', ...WAIT);
  await expect.poll(podsLeft).toBe(0);
  expect(await kubectl('get', 'crd', CRD, '-o', 'jsonpath={.spec.conversion.strategy}')).toBe('None');
  await delay(35_000);
  await expectNothingLost();
  expect(JSON.stringify((await client.get(Old, named('modern'))).metadata.annotations)).toContain('2Gi');

  const kinds =
    'clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,pausesets';
  expect(await kubectl('get', kinds, '-o', 'name')).not.toContain('database');
  const own = 'deployments,jobs,services,secrets,leases,roles,serviceaccounts';
  expect(await kubectl('get', own, '-n', NAMESPACE, '-o', 'name')).not.toContain('database');
  expect((await client.list(ConfigMap, { namespace: NAMESPACE, selector: 'tidelog.dev/inventory' })).items).toEqual([]);
});

test('a new install takes the objects up again, with the fields of both versions', async () => {
  await install(second.args);
  await expect.poll(served).toContain(' ');
  await whileWriting(expectBothVersions);
});
