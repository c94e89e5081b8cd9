import { Registry } from 'prom-client';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { installCrds } from '../../../libs/engine/client/install-crds.ts';
import type { Resource } from '../../../libs/shared/kube/discovery.ts';
import { createLogger } from '../../../libs/shared/process/logger.ts';
import type { WitnessedRequest } from '../../../libs/shared/records/requests.ts';
import { sourceOf, type Narrowing } from '../../../libs/shared/records/sources.ts';
import { freePort } from '../../../sandbox/ports.ts';
import { WitnessRoute } from '../../../services/admission/witness/route.ts';
import { coverageIn, coverageOf, webhookOf } from '../../../services/admission/witness/webhooks.ts';
import { ConfigMap, Secret, useCluster } from '../../support/cluster.ts';
import { gatekeeperCrds, storeAsGatekeeper } from '../../support/gatekeeper.ts';
import { TestInstance } from '../../support/instance.ts';
import { INSTALL_NAMESPACE } from '../../support/policies.ts';
import { constraint, deployment } from './constraint-rig.ts';
import { POD, reviewOf } from './review-rig.ts';

// Each test goes on from the one before. The cluster has none of our CRDs, and no install namespace.

const cluster = await useCluster({ crds: false });
const { client } = cluster;
const home = await cluster.namespace();
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
const RECORDED = 'v1/ConfigMap,v1/Pod,v1/Event,apps/v1/Deployment,coordination.k8s.io/v1/Lease,example.com/v1/Unserved';
instance.watcher({ record: RECORDED, sourceLinger: '0' });
const witness = await instance.witness({ webhookSkipNamespace: 'private' });

const CONFIGURATION = 'validatingwebhookconfiguration/tidelog-witness-default';
const webhooks = async () => JSON.parse(await cluster.kubectl(['get', CONFIGURATION, '-o', 'json'])).webhooks ?? [];
const webhookFor = async (kind: string) =>
  (await webhooks()).find(({ name }: { name: string }) => name === `${kind}.witness.tidelog.dev`);
const asAnn = (args: string[], input?: string) =>
  cluster.kubectl([...args, '--as=ann', '--as-group=system:masters'], input);
const annsRequests = async () => (await instance.requests()).filter(({ user }) => user?.username === 'ann');

test('alone, it registers a webhook that cannot refuse for each recorded kind, and has nothing more recorded', async () => {
  const registered = await webhooks();
  expect(registered.map(({ name }: { name: string }) => name.split('.')[0])).toEqual([
    'configmap',
    'deployment',
    'lease',
    'pod',
  ]);
  for (const webhook of registered)
    expect(webhook).toMatchObject({ failurePolicy: 'Ignore', timeoutSeconds: 1, sideEffects: 'NoneOnDryRun' });
  expect((await webhookFor('lease.coordination.k8s.io')).rules[0].operations).toEqual(['CREATE', 'DELETE']);
  expect((await instance.status()).sources).toHaveLength(RECORDED.split(',').length);
  expect(await cluster.kubectl(['get', 'mutatingwebhookconfigurations,crds', '-o', 'name'])).toBe('');
});

test('it records who asked, through subresources and in system namespaces too, but no dry run and no content', async () => {
  await cluster.namespace({}, 'private');
  await client.create(deployment(home));
  await cluster.kubectl(['create', 'serviceaccount', 'default', '-n', home]);
  await cluster.kubectl(['run', 'cart', '--image=cart', '-n', home]);
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'cart' } };

  await asAnn(['create', 'configmap', 'tried', '-n', home, '--dry-run=server']);
  await asAnn(['create', 'configmap', 'skipped', '-n', 'private']);
  await asAnn(['create', 'secret', 'generic', 'unrecorded', '-n', home]);
  await asAnn(['create', 'configmap', 'dns', '-n', 'kube-system', '--from-literal=password=hunter2']);
  await asAnn(['scale', 'deployment/web', '-n', home, '--replicas=3']);
  await asAnn(
    ['create', '--raw', `/api/v1/namespaces/${home}/pods/cart/eviction`, '-f', '-'],
    JSON.stringify(eviction),
  );
  await asAnn(['delete', 'configmap', 'dns', '-n', 'kube-system']);

  await expect.poll(annsRequests).toMatchObject([
    { operation: 'CREATE', object: { name: 'dns' } },
    { operation: 'UPDATE', object: { name: 'web' }, subresource: 'scale' },
    { operation: 'CREATE', object: { name: 'cart' }, subresource: 'eviction' },
    { operation: 'DELETE', object: { name: 'dns' } },
  ]);
  expect((await annsRequests()).filter(({ authenticated }) => authenticated)).toEqual([]);
  expect(JSON.stringify([await instance.requests(), witness.lines])).not.toContain('hunter2');
});

test('Secrets are sent only while a controller reads them, and only those that it reads', async () => {
  const worker = instance.worker((manager) =>
    manager
      .controller('reader', ConfigMap)
      .reads(Secret, { namespace: home, selector: 'app=shop' })
      .onChange('idle', () => {}),
  );
  await expect.poll(() => webhookFor('secret')).toBeDefined();
  const { namespaceSelector, objectSelector } = await webhookFor('secret');
  expect(namespaceSelector.matchExpressions[0]).toMatchObject({ operator: 'In', values: [home] });
  expect(objectSelector.matchExpressions).toEqual([{ key: 'app', operator: 'In', values: ['shop'] }]);
  await worker.stop();
  await expect.poll(() => webhookFor('secret')).toBeUndefined();
});

test('beside policies that cannot load it still registers and answers, and says that its callers are restricted', async () => {
  await witness.stop();
  const listen = `127.0.0.1:${await freePort()}`;
  await cluster.namespace({}, 'unready');
  // The policies' own configuration belongs to someone else, so the pod never becomes ready.
  await client.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'gatekeeper-validating-webhook-configuration' },
  });
  const flags = { listen, webhookUrl: `https://${listen}`, podNamespace: 'unready', callersRestricted: 'true' };
  const beside = instance.admission({ ...flags, features: 'mutation,witness' });
  const touch = async () => {
    await asAnn(['annotate', 'deployment/web', '-n', home, '--overwrite', `at=${Date.now()}`]);
    return (await annsRequests()).at(-1);
  };
  await expect.poll(touch).toMatchObject({ object: { name: 'web' }, authenticated: true });
  expect(beside.readiness.describe().ready).toBe(false);
  await beside.stop();
});

test("retire removes one install's webhooks", async () => {
  const { stdout } = await instance.cli('retire', '--features=witness', '--pod-namespace=default');
  expect(stdout).toContain('Removed ValidatingWebhookConfiguration tidelog-witness-default');
  const left = await cluster.kubectl(['get', 'validatingwebhookconfigurations', '-o', 'name']);
  expect(left.match(/tidelog-witness-.*/g)).toEqual(['tidelog-witness-unready']);
});

test('a request that constraints deny is recorded once more with them, unless they only report', async () => {
  await installCrds(cluster.transport, gatekeeperCrds());
  await Promise.all([INSTALL_NAMESPACE, 'beside'].map((name) => cluster.namespace({}, name)));
  await storeAsGatekeeper(client, [constraint('Labelled', 'owner', home)]);
  await cluster.kubectl(['delete', 'validatingwebhookconfigurations', '--all']);
  const denials = async (gatekeeperMode: string) => {
    const flags = { features: 'constraints,witness', podNamespace: 'beside', admitTimeout: '10s', gatekeeperMode };
    const service = await instance.witness(flags);
    await asAnn(['create', 'configmap', gatekeeperMode, '-n', home]).catch(() => {});
    await service.stop();
    return (await annsRequests())
      .filter(({ object }) => object.name === gatekeeperMode)
      .map(({ deniedBy = [] }) => deniedBy.join());
  };
  expect(await denials('report')).toEqual(['']);
  expect((await denials('enforce')).sort()).toEqual(['', 'Labelled/owner']);
});

const coverage = (subresources: string[], ...sources: (Narrowing & { confinedTo?: string[] })[]) => {
  const resource: Resource = { ...ConfigMap, plural: 'things', namespaced: true, verbs: [], subresources };
  const markers = sources.map(({ confinedTo: namespaces, ...narrowing }) => ({
    ...({ type: 'state', state: 'complete', base: 0 } as const),
    source: sourceOf(ConfigMap, narrowing),
    namespaces,
  }));
  return coverageOf(resource, markers);
};

test("a kind's webhook covers all of its sources, and can be read back", () => {
  expect(coverage([], { namespace: 'b' }, { confinedTo: ['a', 'b'] }).namespaces).toEqual(['a', 'b']);
  expect(coverage([], { namespace: 'b' }, {}).namespaces).toBeUndefined();
  expect(coverage(['status'], { selector: 'a,b' }, { selector: 'b,c' }).labels).toEqual([
    { key: 'b', operator: 'Exists' },
  ]);
  expect(coverage(['scale', 'token'], { selector: 'a' })).toMatchObject({
    resources: ['things', 'things/scale'],
    labels: [],
  });
  const narrow = coverage(['status'], { namespace: 'a', selector: 'b=c' });
  const site = { target: { url: new URL('https://127.0.0.1') }, skippedNamespaces: ['nats'] };
  expect(coverageIn(webhookOf(narrow, site))).toEqual(narrow);
});

test('it answers before it reads, even what it cannot read or has no room for', async () => {
  const registry = new Registry();
  const recorded: string[] = [];
  const kinds = { isKnown: false, sourcesOf: () => [sourceOf(POD)] };
  const publisher = { publishRequest: ({ user }: WitnessedRequest) => void recorded.push(user?.username ?? '') };
  const logger = createLogger('silent', {});
  const route = new WitnessRoute({ kinds, publisher, authenticated: false, registry, logger });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  route.run(stop.signal).catch(() => {});
  const whole = (uid: string) => {
    const { apiVersion, kind, request } = reviewOf(POD, { uid, userInfo: { username: uid } });
    return JSON.stringify({ kind, apiVersion, request }).padEnd(7 * 2 ** 20);
  };
  const bodies = [whole('cut').slice(0, 100), ...['a', 'b', 'c', 'd', 'e'].map(whole)];
  const answers = await Promise.all(bodies.map((body) => route.answer(Buffer.from(body))));
  expect(answers.map((answer) => JSON.parse(answer).response)).toMatchObject(
    ['cut', 'a', 'b', 'c', 'd', 'e'].map((uid) => ({ uid, allowed: true })),
  );
  expect(recorded).toEqual([]);
  kinds.isKnown = true;
  await expect.poll(() => recorded).toEqual(['a', 'b', 'c', 'd']);
  expect(await registry.metrics()).toMatch(/"malformed"\} 1\n.*"dropped"\} 1/);
});
