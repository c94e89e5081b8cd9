// What admission really sees of each kind of write, and what the watcher then records.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, expect, test, vi } from 'vitest';
import { openLiveArchive } from '../../../../libs/history/archive/live-archive.ts';
import { readCredits } from '../../../../libs/history/witness/credits.ts';
import type { KindName, StoredObject } from '../../../../libs/shared/kube/objects.ts';
import type { ApiRequest } from '../../../../libs/shared/kube/transport.ts';
import { witnessedRequest } from '../../../../libs/shared/records/request-review.ts';
import { PendingRequest } from '../../../../libs/shared/records/requests.ts';
import { sourceId, sourceOf } from '../../../../libs/shared/records/sources.ts';
import { testCertificate } from '../../../support/certificates.ts';
import { useCluster } from '../../../support/cluster.ts';
import { TestInstance } from '../../../support/instance.ts';
import { all } from '../archive-rig.ts';
import { creditsIn, writesIn } from './helpers.ts';

const KINDS = {
  configmaps: 'v1/ConfigMap',
  secrets: 'v1/Secret',
  services: 'v1/Service',
  pods: 'v1/Pod',
  namespaces: 'v1/Namespace',
  deployments: 'apps/v1/Deployment',
  gadgets: 'example.com/v1/Gadget',
};
type Resource = keyof typeof KINDS;
const kindOf = (resource: Resource) => {
  const [, apiVersion = '', kind = ''] = /(.*)\/(.*)/.exec(KINDS[resource]) ?? [];
  return { apiVersion, kind };
};

const cluster = await useCluster();
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());

/** A second webhook denies `denied`, and holds `slow` until it is released. The witness misses `ghost`. */
let hold: { arrived: () => void; released: Promise<unknown> } | undefined;
const { ca, ...keys } = await testCertificate();
type Review = KindName & { request: { uid: string; userInfo: { username: string }; resource: { resource: Resource } } };
async function answer(incoming: IncomingMessage, outgoing: ServerResponse) {
  const { apiVersion, kind, request } = (await json(incoming)) as Review;
  const { username } = request.userInfo;
  const isGate = incoming.url?.startsWith('/gate');
  if (isGate && username === 'slow') {
    hold?.arrived();
    await hold?.released;
  }
  if (!isGate && username !== 'ghost') {
    const sources = [sourceOf(kindOf(request.resource.resource))];
    const seen = witnessedRequest(request, { sources, authenticated: true });
    if (seen) await new PendingRequest(seen).store(instance.log);
  }
  const response = { uid: request.uid, allowed: !isGate || username !== 'denied' };
  outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }));
}
const server = createServer(keys, (incoming, outgoing) => void answer(incoming, outgoing));
await once(server.listen(0, '127.0.0.1'), 'listening');
afterAll(() => server.close().closeAllConnections());

function call(user: string, method: ApiRequest['method'], path: string, body?: object, contentType?: string) {
  const [bare = '', query] = path.split('?');
  return cluster.transport.json<StoredObject>({
    method,
    path: bare,
    query: Object.fromEntries(new URLSearchParams(query)),
    body: body && JSON.stringify(body),
    contentType: contentType ?? (method === 'PATCH' ? 'application/merge-patch+json' : 'application/json'),
    as: { user, groups: ['system:masters'] },
    patienceMs: 0,
  });
}

function pathOf(resource: Resource, name = '') {
  const { apiVersion } = kindOf(resource);
  const within = resource === 'namespaces' ? '' : '/namespaces/default';
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${within}/${resource}${name && `/${name}`}`;
}

const create = (user: string, resource: Resource, name: string, { metadata = {}, ...rest } = {}) =>
  call(user, 'POST', pathOf(resource), { ...kindOf(resource), metadata: { name, ...metadata }, ...rest });
const refused = (attempt: Promise<unknown>, text = /denied the request/) => expect(attempt).rejects.toThrow(text);

async function expectCredits(resource: Resource, name: string, expected: string[]) {
  const key = resource === 'namespaces' ? name : `default/${name}`;
  const credits = async () => creditsIn(await openLiveArchive(instance.log), KINDS[resource], key);
  await expect.poll(async () => (await credits()).length).toBeGreaterThanOrEqual(expected.length);
  expect(await credits()).toEqual(expected);
}

const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
const subresources = { status: {}, scale: { specReplicasPath: '.spec.pool.size', statusReplicasPath: '.status.size' } };
await call('admin', 'POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
  metadata: { name: 'gadgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Gadget', plural: 'gadgets' },
    versions: ['v1', 'v2'].map((name) => ({ name, served: true, storage: name === 'v1', schema, subresources })),
  },
});
await vi.waitFor(() => call('admin', 'GET', pathOf('gadgets')), 30_000);
instance.watcher({ record: Object.values(KINDS).join() });
await vi.waitFor(async () => {
  const complete = (await instance.events()).flatMap((event) =>
    event.type === 'state' && event.state === 'complete' ? sourceId(event.source) : [],
  );
  expect(complete).toEqual(expect.arrayContaining(Object.values(KINDS)));
}, 60_000);
await call('admin', 'POST', '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations', {
  metadata: { name: 'test' },
  webhooks: ['witness', 'gate'].map((name) => ({
    name: `${name}.example.com`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    matchPolicy: 'Exact',
    timeoutSeconds: 30,
    clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/${name}`, caBundle: btoa(ca) },
    rules: [Object.keys(KINDS), Object.keys(KINDS).map((resource) => `${resource}/*`)].map((resources) => ({
      apiGroups: ['*'],
      apiVersions: ['*'],
      operations: ['CREATE', 'UPDATE', 'DELETE'],
      resources,
    })),
  })),
});
await vi.waitFor(() => refused(create('denied', 'configmaps', '', { metadata: { generateName: 'probe-' } })), 30_000);

const template = { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'app', image: 'app:1' }] } };

test('credits a create with a generated name, an update, a patch, an apply and a delete', async () => {
  const made = await create('alice', 'configmaps', '', { metadata: { generateName: 'made-' }, data: { a: '1' } });
  const { name } = made.metadata;
  const path = pathOf('configmaps', name);
  await call('bob', 'PUT', path, { ...made, data: { a: '2' } });
  await call('dry', 'PATCH', `${path}?dryRun=All`, { data: { b: 'é'.repeat(500) } });
  await call('idle', 'PATCH', path, { data: { a: '2' } });
  await call('carol', 'PATCH', path, { data: { b: 'é'.repeat(500) } });
  const applied = { ...kindOf('configmaps'), metadata: { name }, data: { c: '3' } };
  await call('dave', 'PATCH', `${path}?fieldManager=ci`, applied, 'application/apply-patch+yaml');
  await call('erin', 'PATCH', path, { data: { a: null } });
  await call('frank', 'DELETE', path);

  await expectCredits('configmaps', name, ['alice', 'bob', 'carol', 'dave', 'erin', 'frank']);
  const requests = (await all((await openLiveArchive(instance.log)).requests!({ key: `default/${name}` }))).flat();
  expect(requests.map(({ fieldManager }) => fieldManager ?? '-').join(' ')).toBe('- - - ci - -');
  expect(requests[0]?.user?.groups).toContain('system:masters');
});

test('credits kinds that the API server fills in, and their status and scale', async () => {
  await create('alice', 'services', 'web', { spec: { ports: [{ port: 80 }] } });
  await call('bob', 'PATCH', pathOf('services', 'web'), { spec: { type: 'NodePort' } });
  await expectCredits('services', 'web', ['alice', 'bob']);

  const path = pathOf('deployments', 'web');
  await create('alice', 'deployments', 'web', { spec: { selector: { matchLabels: { app: 'web' } }, template } });
  await call('bob', 'PATCH', path, { spec: { template: { spec: { volumes: [{ name: 'v', emptyDir: {} }] } } } });
  await call('manager', 'PATCH', `${path}/status`, { status: { replicas: 1 } });
  await call('carol', 'PATCH', `${path}/scale`, { spec: { replicas: 3 } });
  await refused(call('denied', 'PATCH', `${path}/scale`, { spec: { replicas: 9 } }));
  await call('dave', 'PUT', `${path}/scale`, { metadata: { name: 'web' }, spec: { replicas: 0 } });
  await refused(call('denied', 'PATCH', `${path}/scale`, { spec: { replicas: 9 } }));
  await call('ghost', 'PATCH', `${path}/scale`, { spec: { replicas: 2 } });
  await expectCredits('deployments', 'web', ['alice', 'bob', 'manager', 'carol', 'dave', '(unseen)']);
});

test('credits a custom kind through its scale and at another version', async () => {
  const path = pathOf('gadgets', 'g');
  await create('alice', 'gadgets', 'g', { spec: { pool: { size: 1 }, empty: [], none: null } });
  await call('bob', 'PATCH', `${path}/scale`, { spec: { replicas: 4 } });
  await call('carol', 'PATCH', path.replace('/v1/', '/v2/'), { spec: { colour: 'red' } });
  await call('dave', 'PATCH', path, { spec: { colour: 'blue', share: 0.1, large: 2 ** 62 } });
  await expectCredits('gadgets', 'g', ['alice', 'bob', 'carol', 'dave']);
});

test('never credits a denied request with a different write, seen or missed', async () => {
  const path = pathOf('configmaps', 'guarded');
  await refused(create('denied', 'configmaps', 'guarded'));
  await create('ghost', 'configmaps', 'guarded');
  for (const user of ['ghost', 'bob']) {
    await refused(call('denied', 'PATCH', path, { data: { a: 'wanted' } }));
    await refused(call('denied', 'DELETE', path));
    await call(user, 'PATCH', path, { data: { a: user } });
  }
  await refused(call('denied', 'DELETE', path));
  await call('carol', 'DELETE', path);
  await expectCredits('configmaps', 'guarded', ['(unseen)', '(unseen)', 'bob', 'carol|denied']);

  const archive = await openLiveArchive(instance.log);
  const credits = await readCredits(archive, { key: 'default/guarded' });
  for (const write of await writesIn(archive)) credits.of(write);
  expect(credits.unwritten()).toMatchObject(
    ['UPDATE', 'DELETE'].map((operation) => ({ operation, user: { username: 'denied' } })),
  );
});

test('credits a patch that lost a race only with its second try', async () => {
  const path = pathOf('configmaps', 'raced');
  await create('alice', 'configmaps', 'raced');
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  const held = new Promise<void>((arrived) => (hold = { arrived, released }));
  const slow = call('slow', 'PATCH', path, { data: { a: '1' } });
  await held;
  await call('bob', 'PATCH', path, { data: { b: '2' } });
  release();
  await slow;
  await expectCredits('configmaps', 'raced', ['alice', 'bob', 'slow']);
});

test("credits a Secret's writers by the keys that they set", async () => {
  await create('alice', 'secrets', 's', { stringData: { password: 'first', token: 'first' } });
  await call('bob', 'PATCH', pathOf('secrets', 's'), { stringData: { password: 'second' } });
  await refused(call('denied', 'PATCH', pathOf('secrets', 's?fieldManager=m'), { stringData: { password: 'third' } }));
  await call('ghost', 'PATCH', pathOf('secrets', 's?fieldManager=m'), { stringData: { token: 'other' } });
  await expectCredits('secrets', 's', ['alice', 'bob', '(unseen)']);
});

test('credits deletions of a collection, with finalizers, and in the foreground', async () => {
  const metadata = { labels: { batch: 'x' } };
  await create('alice', 'configmaps', 'plain', { metadata });
  await create('alice', 'configmaps', 'held', { metadata: { ...metadata, finalizers: ['example.com/hold'] } });
  await call('bob', 'DELETE', `${pathOf('configmaps')}?labelSelector=batch`);
  await call('impatient', 'DELETE', pathOf('configmaps', 'held'));
  await call('operator', 'PATCH', pathOf('configmaps', 'held'), { metadata: { finalizers: null } });
  await expectCredits('configmaps', 'plain', ['alice', 'bob']);
  await expectCredits('configmaps', 'held', ['alice', 'bob', 'operator']);

  for (const propagationPolicy of ['Foreground', 'Orphan']) {
    const name = propagationPolicy.toLowerCase();
    await create('alice', 'configmaps', name);
    await refused(call('denied', 'DELETE', pathOf('configmaps', name), { propagationPolicy: 'Background' }));
    await call('bob', 'DELETE', pathOf('configmaps', name), { propagationPolicy });
    await call('collector', 'PATCH', pathOf('configmaps', name), { metadata: { finalizers: null } });
    await expectCredits('configmaps', name, ['alice', 'bob', 'collector']);
  }

  await create('alice', 'namespaces', 'doomed');
  const doomed = await call('bob', 'DELETE', pathOf('namespaces', 'doomed'));
  await call('manager', 'PUT', pathOf('namespaces', 'doomed/finalize'), { ...doomed, spec: { finalizers: [] } });
  await expectCredits('namespaces', 'doomed', ['alice', 'bob', 'manager']);
});

async function runningPod(name: string) {
  const path = pathOf('pods', name);
  await create('alice', 'pods', name, { ...template, metadata: { labels: { pod: name } } });
  await call('scheduler', 'POST', `${path}/binding`, { metadata: { name }, target: { name: 'node-1' } });
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  await call('kubelet', 'PATCH', `${path}/status`, { status });
  return path;
}

const STARTED = ['alice', 'scheduler', 'kubelet'];
const evict = (user: string, name: string, deleteOptions = {}) =>
  call(user, 'POST', pathOf('pods', `${name}/eviction`), {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name },
    deleteOptions,
  });

test('credits a binding, a graceful deletion and its end', async () => {
  const path = await runningPod('graceful');
  await call('bob', 'DELETE', path);
  await call('kubelet', 'DELETE', path, { gracePeriodSeconds: 0 });
  await expectCredits('pods', 'graceful', [...STARTED, 'bob', 'kubelet', 'kubelet']);

  await create('alice', 'pods', 'pending', { spec: template.spec });
  await call('bob', 'DELETE', pathOf('pods', 'pending'));
  await expectCredits('pods', 'pending', ['alice', 'bob', 'bob']);
});

test('credits an eviction, but neither a dry run nor one that a budget refused', async () => {
  const path = await runningPod('evicted');
  await evict('dry', 'evicted', { dryRun: ['All'] });
  await evict('drainer', 'evicted');
  await call('kubelet', 'PATCH', `${path}/status`, { status: { phase: 'Failed' } });
  await call('kubelet', 'DELETE', path, { gracePeriodSeconds: 0 });
  await expectCredits('pods', 'evicted', [...STARTED, 'drainer', 'drainer', 'kubelet', 'kubelet', 'kubelet']);

  await create('alice', 'pods', 'unplaced', { spec: template.spec });
  await evict('drainer', 'unplaced');
  await expectCredits('pods', 'unplaced', ['alice', 'drainer', 'drainer', 'drainer']);

  const guarded = await runningPod('budgeted');
  const budgets = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
  const spec = { minAvailable: 1, selector: { matchLabels: { pod: 'budgeted' } } };
  await call('admin', 'POST', budgets, { metadata: { name: 'b' }, spec });
  await call('admin', 'PATCH', `${budgets}/b/status`, { status: { observedGeneration: 1 } });
  await refused(evict('drainer', 'budgeted'), /disruption budget/);
  await call('ghost', 'DELETE', guarded);
  await expectCredits('pods', 'budgeted', [...STARTED, '(unseen)']);
});
