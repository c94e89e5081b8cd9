import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import type { Finding } from '../../../libs/history/policy/findings.ts';
import { awaitWebhooksInForce } from '../../../sandbox/webhooks.ts';
import { freePort } from '../../../sandbox/ports.ts';
import {
  config,
  constraint,
  constraintRig,
  deployment,
  NEEDS_LABEL,
  POD_EXPANSION,
  service,
  syncSet,
  template,
} from '../../services/admission/constraint-rig.ts';
import { useCluster } from '../../support/cluster.ts';
import { readersShell, steady, stepsOf } from '../../support/guide.ts';
import { TestInstance } from '../../support/instance.ts';
import { INSTALL_NAMESPACE, namespaceForPods, podNamed, SPEC } from '../../support/policies.ts';

const cluster = await useCluster();
const { client } = cluster;
await namespaceForPods(cluster, INSTALL_NAMESPACE);
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
const record = [
  'v1/Namespace,v1/ConfigMap,v1/ConfigMap:metadata.name!=x,v1/Pod,v1/Service,v1/ReplicationController',
  'apps/v1/Deployment,apps/v1/ReplicaSet,apps/v1/StatefulSet',
  'admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration',
].join();
await instance.watcher({ record }).ready();
const listen = `127.0.0.1:${await freePort()}`;
const webhookUrl = `https://${listen}`;
const pod = instance.admission({
  listen,
  webhookUrl,
  podName: 'web-0',
  features: 'constraints,witness',
  admitOperations: 'CREATE,UPDATE,DELETE',
  admitTimeout: '30s',
  exemptNamespace: 'ignored',
});
await Promise.all([pod, instance.aggregator(), instance.worker()].map((each) => each.ready()));
const registered = () => cluster.kubectl(['get', 'validatingwebhookconfigurations', '-o', 'json']);
await vi.waitFor(async () => expect(await registered()).toContain('"pod.witness.tidelog.dev"'), 60_000);
await awaitWebhooksInForce(cluster.transport, { webhookUrl });
const rig = constraintRig(cluster, instance, pod);
const openShell = () => readersShell({ kubeconfig: cluster.kubeconfig, natsUrl: instance.nats.url });

const mia = (args: string, input?: object) =>
  cluster.kubectl([...args.split(' '), '--as=mia', '--as-group=system:masters'], input && JSON.stringify(input));
const create = (object: object) => mia('create -f -', object);
const patch = (target: string, body: object) => mia(`patch ${target} --type=merge -p ${JSON.stringify(body)}`);

test('the guide prints what it shows, and its why command and its case work', async () => {
  const shell = await openShell();
  await namespaceForPods(cluster, 'shop');
  await mia('label namespace shop managed=true');
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: Awaited<ReturnType<typeof client.apply>>) => ({
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  });
  const web = await client.create(deployment('shop'));
  const metadata = { namespace: 'shop', name: 'web-7d', ...ownedBy(web) };
  const set = await client.create({ ...deployment('shop'), kind: 'ReplicaSet', metadata });
  await create({ ...podNamed('shop', ''), metadata: { namespace: 'shop', name: 'fine', labels: { owner: 'mia' } } });
  for (const name of ['web-7d-a', 'web-7d-b', 'web-7d-c'])
    await create({ ...podNamed('shop', name), metadata: { namespace: 'shop', name, ...ownedBy(set) } });
  await expect
    .poll(async () => (await instance.requests()).some(({ object }) => object.name === 'web-7d-c'))
    .toBe(true);

  const [replay, save] = stepsOf('docs/policy/replay.md');
  const plain = (text = '') =>
    steady(text)
      .replace(/--at \d+/, '')
      .replace(/\) (at|from TIME to) TIME/, ')');
  let output = '';
  await expect.poll(async () => plain((output = await shell.type(replay!.command)))).toContain(plain(replay?.shown));
  const [why = '', position = ''] = /tidelog why .* (\d+)/.exec(output) ?? [];
  expect(await shell.type(why)).toContain('mia');
  const saved = await shell.type(save!.command.replace(/\d+/, position));
  expect(saved).toBe(save?.shown);
  expect(await shell.type(`${saved.split('\n')[1]} && echo passed`)).toContain('passed');
});

const rule = (body: string) => `violation[{"msg": msg}] {\n${body}\n}`;
const kinds = (...names: string[]) => ({ kinds: [{ apiGroups: ['*'], kinds: names }] });
const TEMPLATES = [
  template('Labelled', NEEDS_LABEL),
  template(
    'Frozen',
    rule(`input.review.oldObject.data.tier != input.review.object.data.tier
      msg := sprintf("%v changed tier from %v", [input.review.userInfo.username, input.review.oldObject.data.tier])`),
  ),
  template(
    'Unique',
    rule(`other := data.inventory.namespace[_].v1.Service[name]
      name != input.review.name
      other.spec.externalName == input.review.object.spec.externalName
      msg := sprintf("%v has that name", [name])`),
  ),
  // The finalizer's entry in managedFields goes with the last finalizer, and that version is never stored.
  template(
    'Echo',
    rule(`seen := [object.get(input.review, "operation", ""), object.get(input.review, "name", ""), input.review.kind,
        input.review.resource, object.get(input.review, "subResource", ""), input.review.dryRun,
        json.remove({"new": input.review.object, "old": input.review.oldObject}, ["new/metadata/managedFields"])]
      msg := json.marshal(seen)`),
  ),
  template('Brief', rule('msg := json.marshal([input.review.operation, input.review.kind, input.review.subResource])')),
];
const dryrun = (kind: string, name: string, match: object) =>
  constraint(kind, name, '', { enforcementAction: 'dryrun', match });
const CONSTRAINTS = [
  dryrun('Frozen', 'tier', kinds('ConfigMap')),
  dryrun('Labelled', 'in-prod', { ...kinds('ConfigMap'), namespaceSelector: { matchLabels: { stage: 'prod' } } }),
  dryrun('Labelled', 'pods', kinds('Pod')),
  dryrun('Unique', 'names', kinds('Service')),
  dryrun('Echo', 'whole', kinds('ConfigMap', 'Pod', 'Service', 'Deployment', 'Scale', 'Namespace')),
  dryrun('Brief', 'subresources', kinds('Binding', 'Eviction')),
];

async function workload() {
  const map = (namespace: string, metadata: object) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace, ...metadata },
    data: { tier: 'gold' },
  });
  await create({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'ignored', labels: { 'admission.gatekeeper.sh/ignore': 'y' } },
  });
  for (const namespace of ['ignored', 'excluded', INSTALL_NAMESPACE, 'shop'])
    await create(map(namespace, { name: 'a' }));
  await create(map('shop', { generateName: 'made-' }));
  await mia('label namespace shop stage=prod');
  await expect.poll(() => rig.attempt('shop').then(async () => (await found(true)).join())).toContain('in-prod');
  await patch('configmap/a -n shop', { data: { tier: 'tin' }, metadata: { finalizers: ['example.com/hold'] } });
  await mia('delete configmap/a -n shop --wait=false');
  await patch('configmap/a -n shop', { metadata: { finalizers: null } });

  await create(service('shop', 'first'));
  const tryService = () => client.create(service('shop', 'try'), { dryRun: true });
  await expect.poll(() => tryService().then(async () => (await found(true)).join())).toContain('first has that name');
  await create(service('shop', 'second'));
  await patch('service/second -n shop --subresource=status', {
    status: {
      conditions: [{ type: 'A', status: 'True', reason: 'A', message: '', lastTransitionTime: '2026-01-01T00:00:00Z' }],
    },
  });

  await patch('deployment/web -n shop', { spec: { replicas: 2 } });
  await mia('scale deployment/web -n shop --replicas=3');
  await patch('deployment/web -n shop --subresource=status', { status: { replicas: 3 } });
  await mia('scale deployment/web -n shop --replicas=0');
  await mia('delete deployment/web -n shop');

  await create(podNamed('shop', 'cart'));
  const post = (subresource: string, body: object) =>
    mia(`create --raw /api/v1/namespaces/shop/pods/cart/${subresource} -f -`, { ...body, metadata: { name: 'cart' } });
  await post('binding', { apiVersion: 'v1', kind: 'Binding', target: { kind: 'Node', name: 'n' } });
  await patch('pod/cart -n shop --subresource=status', { status: { phase: 'Running' } });
  const running = JSON.parse(await mia('get pod/cart -n shop -o json'));
  const ephemeralContainers = [{ ...SPEC.containers[0], name: 'debug' }];
  await mia('replace --raw /api/v1/namespaces/shop/pods/cart/ephemeralcontainers -f -', {
    ...running,
    spec: { ...running.spec, ephemeralContainers },
  });
  await post('eviction', { apiVersion: 'policy/v1', kind: 'Eviction' });
  await create(map('shop', { name: 'last' }));
}

/** What the webhook recorded, of dry runs or of real requests. */
async function found(ofDryRuns: boolean) {
  const { stdout } = await instance.cli('policy', 'violations', '--source=admission', '--since=1h', '-o', 'json');
  const records =
    stdout.trim() === ''
      ? []
      : stdout
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line));
  return records
    .filter(({ request }) => Boolean(request.dryRun) === ofDryRuns)
    .map(({ constraint: { kind, name }, object, request, message }) =>
      [`${kind}/${name}`, request.operation, object.name, message].join(' '),
    )
    .sort();
}

test('a replay finds the violations that the webhook recorded, with the witness and without', async () => {
  const shell = await openShell();
  await namespaceForPods(cluster, 'excluded');
  const exclusion = config({ match: [{ processes: ['webhook'], excludedNamespaces: ['excl*'] }] });
  await Promise.all(TEMPLATES.map(rig.install));
  await Promise.all(
    [exclusion, POD_EXPANSION, syncSet('services', { version: 'v1', kind: 'Service' })].map((each) => rig.store(each)),
  );
  await Promise.all(CONSTRAINTS.map(rig.enact));
  const since = new Date().toISOString();
  await workload();
  await expect.poll(async () => (await found(false)).join()).toContain('Labelled/in-prod CREATE last');
  const recorded = await found(false);
  for (const part of [
    'mia changed tier from gold',
    'first has that name',
    '[Implied by pods]',
    '"Scale"',
    '"Eviction"',
  ])
    expect(recorded.join()).toContain(part);

  writeFileSync(join(shell.cwd, 'policies.json'), JSON.stringify([...TEMPLATES, ...CONSTRAINTS, POD_EXPANSION]));
  const replay = async (flags = '') => {
    const report = JSON.parse(
      await shell.type(`tidelog policy replay -f policies.json --since ${since} -o json ${flags}`),
    );
    const lines = report.findings.map((each: Finding & { message?: string; reason?: string }) =>
      [each.policy, each.change.operation, each.change.object.name, each.reason ?? each.message].join(' '),
    );
    return { lines: lines.sort() as string[], blindSpots: report.blindSpots };
  };
  await expect.poll(async () => (await replay()).lines.join()).toContain('CREATE last');
  const { lines, blindSpots } = await replay();
  expect(lines).toEqual(recorded);
  expect(blindSpots).toEqual([]);

  await shell.type('tidelog export -f all.tidelog --without-users');
  const anonymous = (await replay('--bundle all.tidelog')).lines;
  const readsUser = (line: string) => line.startsWith('Frozen/');
  expect(anonymous.filter((line) => !readsUser(line))).toEqual(recorded.filter((line) => !readsUser(line)));
  for (const line of anonymous.filter(readsUser)) expect(line).toContain('it reads the user');
}, 180_000);
