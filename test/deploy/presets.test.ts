import { expect, test } from 'vitest';
import { named, preset, render, template, type Manifest } from './chart.ts';

const RECORDER = preset('recorder');
const BESIDE = preset('beside-gatekeeper');
const inMode = (mode: string, values: object = {}) => ({ ...BESIDE, gatekeeper: { mode }, ...values });
const withWitness = (values: { features?: object }) => ({
  ...values,
  features: { ...values.features, witness: { enabled: true } },
});
const [recorder, report, enforce, replace] = await Promise.all([
  render(RECORDER),
  render(BESIDE),
  render(inMode('enforce')),
  render(inMode('replace')),
]);

const namesOf = (manifests: Manifest[], kind: string) =>
  manifests.filter((each) => each.kind === kind).map(({ metadata }) => metadata.name);
const argsOf = (manifests: Manifest[], kind: string, name: string) =>
  named(manifests, kind, name).spec.template.spec.containers[0].args;

/** Each right of a bound role, hooks' included, that does more than read. */
function writesIn(manifests: Manifest[]) {
  const bound = manifests.flatMap(({ roleRef }) => (roleRef ? [named(manifests, roleRef.kind, roleRef.name)] : []));
  return bound.flatMap(({ kind, rules }) =>
    rules.flatMap(({ resources, resourceNames = ['*'], verbs }: Manifest) =>
      verbs
        .filter((verb: string) => !['get', 'list', 'watch'].includes(verb))
        .flatMap((verb: string) => resourceNames.map((name: string) => `${kind}: ${verb} ${resources} ${name}`)),
    ),
  );
}

test('the engine is two pods besides the workers, with one CRD and no webhook', async () => {
  const engine = await render({ ...preset('engine'), workers: [{ name: 'shop', image: { repository: 'shop' } }] });
  const pods = engine
    .filter(({ kind }) => ['Deployment', 'StatefulSet', 'DaemonSet'].includes(kind))
    .map(({ metadata, spec }) => [metadata.name, spec.replicas]);
  expect(Object.fromEntries(pods)).toEqual({ 'tidelog-nats': 1, 'tidelog-watcher': 1, 'tidelog-worker-shop': 2 });
  expect(namesOf(engine, 'CustomResourceDefinition')).toEqual(['pausesets.tidelog.dev']);
  const lasting = engine.filter(
    ({ kind, metadata }) => kind.endsWith('Role') && !metadata.annotations?.['helm.sh/hook'],
  );
  expect(JSON.stringify(lasting)).not.toMatch(/gatekeeper|redislabs|fluxcd|webhook/);
});

test('the recorder is the watcher and NATS, and its only write is to make its own passwords', () => {
  expect(namesOf(recorder, 'Deployment')).toEqual(['tidelog-watcher']);
  expect(namesOf(recorder, 'CustomResourceDefinition')).toEqual([]);
  expect(writesIn(recorder)).toEqual(['Role: create secrets *']);
  expect(JSON.stringify(recorder.filter(({ kind }) => kind === 'ClusterRole'))).not.toContain('secrets');
  expect(argsOf(recorder, 'Job', 'tidelog-retire')).toContain('--check');
  expect(named(recorder, 'Pod', 'tidelog-test').spec.automountServiceAccountToken).toBe(false);
});

test('one value adds the witness to a recorder, which may then also write its certificate and its own webhooks', async () => {
  const witnessing = await render(withWitness(RECORDER));
  expect(namesOf(witnessing, 'Deployment')).toEqual(['tidelog-admission', 'tidelog-watcher']);
  expect(namesOf(witnessing, 'CustomResourceDefinition')).toEqual([]);
  expect(argsOf(witnessing, 'Deployment', 'tidelog-admission')).toContain('--features=witness');
  expect(argsOf(witnessing, 'Deployment', 'tidelog-watcher')).toContain('--record=v1/Event:type=Warning');
  expect(writesIn(witnessing).map(String).sort()).toEqual([
    'ClusterRole: update validatingwebhookconfigurations tidelog-witness-tidelog',
    'Role: create secrets *',
    'Role: update secrets tidelog-admission-cert',
  ]);
  for (const kind of ['NetworkPolicy', 'PodDisruptionBudget', 'Service'])
    expect(namesOf(witnessing, kind)).toContain('tidelog-admission');
  // Helm removes the configuration, so no hook needs a right to.
  expect(namesOf(witnessing, 'ValidatingWebhookConfiguration')).toEqual(['tidelog-witness-tidelog']);
  expect(namesOf(witnessing, 'Job')).toEqual(namesOf(recorder, 'Job'));
  expect(namesOf(recorder, 'ValidatingWebhookConfiguration')).toEqual([]);
});

const FROM_CONTROL_PLANE = [{ ipBlock: { cidr: '10.0.0.0/28' } }];

test.for([
  [{}, false],
  [{ networkPolicy: { webhooksFrom: FROM_CONTROL_PLANE } }, true],
  [{ networkPolicy: { webhooksFrom: FROM_CONTROL_PLANE, enabled: false } }, false],
  [{ networkPolicy: { webhooksFrom: [{ ipBlock: { cidr: '0.0.0.0/0' } }] } }, false],
  [{ networkPolicy: { webhooksFrom: [...FROM_CONTROL_PLANE, { namespaceSelector: {} }] } }, false],
] as const)("with %j, that the witness's callers are restricted is %s", async ([values, isRestricted]) => {
  const args = argsOf(await render(withWitness(values)), 'Deployment', 'tidelog-admission');
  expect(args).toContain('--features=constraints,mutation,namespaced-webhooks,witness');
  expect(args.includes('--callers-restricted')).toBe(isRestricted);
});

test.for([
  ['report', report],
  ['enforce', enforce],
] as const)("under %s no role can write anything of Gatekeeper's", ([mode, manifests]) => {
  expect(namesOf(manifests, 'Deployment')).toEqual(['tidelog-admission', 'tidelog-audit', 'tidelog-watcher']);
  expect(namesOf(manifests, 'CustomResourceDefinition').filter((name) => name.includes('gatekeeper'))).toEqual([]);
  const writes = writesIn(manifests);
  expect(writes).toContain(
    'ClusterRole: update validatingwebhookconfigurations tidelog-validating-webhook-configuration',
  );
  expect(
    writes.filter((write) =>
      /gatekeeper-|customresourcedefinitions|(update|patch|delete) \w+webhookconfigurations \*/.test(write),
    ),
  ).toEqual([]);
  const onPolicies = manifests
    .flatMap(({ rules = [] }) => rules)
    .filter(({ apiGroups }) => /gatekeeper|\*/.test(apiGroups.join()));
  expect(new Set(onPolicies.flatMap(({ verbs }) => verbs))).toEqual(new Set(['list', 'watch']));
  for (const [kind, name] of [
    ['Deployment', 'admission'],
    ['Deployment', 'audit'],
    ['Job', 'uninstall'],
  ] as const)
    expect(argsOf(manifests, kind, `tidelog-${name}`)).toContain(`--gatekeeper-mode=${mode}`);
});

test("under replace the release has the CRDs and the statuses, and still keeps no configuration of Gatekeeper's name", () => {
  expect(namesOf(replace, 'CustomResourceDefinition')).toContain('constrainttemplates.templates.gatekeeper.sh');
  expect(namesOf(replace, 'Deployment')).toEqual(
    expect.arrayContaining(['tidelog-reconcilers', 'tidelog-status-aggregator']),
  );
  expect(writesIn(replace).filter((write) => /update .* gatekeeper-/.test(write))).toEqual([]);
  expect(argsOf(replace, 'Deployment', 'tidelog-admission')).toContain('--webhook-skip-namespace=gatekeeper-system');
});

test('values from a chart that had neither preset render as the defaults do', async () => {
  expect(await template({ gatekeeper: null, recorderOnly: null, features: { witness: null } })).toBe(await template());
});

test.for([
  [{ recorderOnly: true }, /recorderOnly allows no feature/],
  [{ ...RECORDER, workers: [{ name: 'a', image: { repository: 'a' } }] }, /no workers/],
  [{ gatekeeper: { mode: 'beside' } }, /mode/],
  [{ gatekeeper: { mode: 'report', namespace: '' } }, /set gatekeeper.namespace/],
  [{ gatekeeper: { mode: 'enforce', namespace: 'tidelog' } }, /another namespace/],
  [inMode('report', { features: { constraints: { events: 'object' } } }), /Events would tell of denials/],
] as const)('contradiction %# is refused', async ([values, reason]) => {
  await expect(template(values)).rejects.toMatchObject({ stderr: expect.stringMatching(reason) });
});
