import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { replayFiles } from '../../../cli/commands/policy/replay.ts';
import { replaySettings } from '../../../cli/commands/policy/settings.ts';
import { Terminal } from '../../../cli/output/terminal.ts';
import type { Extent } from '../../../libs/history/archive/archive.ts';
import { writeBundle } from '../../../libs/history/bundle/writer.ts';
import type { Finding, Report } from '../../../libs/history/policy/findings.ts';
import { asRecorded } from '../../../libs/shared/kube/projection.ts';
import { resolveSettings } from '../../../libs/shared/process/settings.ts';
import type { SourceEvent, SourceState } from '../../../libs/shared/records/events.ts';
import { sourceId, type Source } from '../../../libs/shared/records/sources.ts';
import { constraint, NEEDS_LABEL, template } from '../../services/admission/constraint-rig.ts';
import { tidelog } from '../../support/cli.ts';
import { folderWith } from '../project/helpers.ts';

const START_MS = Date.UTC(2026, 0, 1);
const core = (kind: string): Source => ({ apiVersion: 'v1', kind });
const [Maps, Secrets, Namespaces] = [core('ConfigMap'), core('Secret'), core('Namespace')];

type Step = [Source, SourceEvent];
let version = 0;
const state = (source: Source, state: SourceState): Step => [
  source,
  { type: 'state', state, source, base: 0, namespaced: source.kind !== 'Namespace' },
];
function put(source: Source, type: 'added' | 'modified', name: string, metadata: object = {}, rest: object = {}): Step {
  const place = source.kind === 'Namespace' ? {} : { namespace: 'shop' };
  const own = { ...place, name, uid: name, resourceVersion: String(++version), ...metadata };
  return [source, { type, object: asRecorded(source, { ...core(source.kind), metadata: own, ...rest }) }];
}

/** A folder with the files, and a bundle whose messages are `apartMs` apart. */
async function scene(files: Record<string, object[]>, steps: Step[], extent: Partial<Extent> = {}, apartMs = 10_000) {
  const folder = folderWith(
    Object.fromEntries(Object.entries(files).map(([name, all]) => [name, JSON.stringify(all)])),
  );
  const at = (sequence: number) => ({ log: 'a', sequence, time: `${START_MS + sequence * apartMs}000000` });
  const sources = Object.fromEntries(steps.map(([source]) => [sourceId(source), source]));
  await writeBundle(join(folder, 'a.tidelog'), async (sink) => {
    for (const [index, [source, event]] of steps.entries())
      await sink.addEvent({ source: sourceId(source), sequence: index + 1, time: at(index + 1).time, event });
    return { extent: { horizon: at(0), end: at(steps.length), sources, gaps: [], ...extent }, contents: {} };
  });
  return folder;
}

async function replay(folder: string, flags: Record<string, string> = {}, inForce: string[] = []) {
  let text = '';
  const out = new Terminal({ isTTY: false, hasColors: () => false, write: (part) => (text += part) });
  const typed = { output: 'json', bundle: join(folder, 'a.tidelog'), ...flags };
  const paths = { paths: [join(folder, 'new.json')], inForcePaths: inForce.map((name) => join(folder, name)) };
  const command = { ...resolveSettings(replaySettings, typed, {}), ...paths, denyOnly: false, typed };
  const code = await replayFiles(command, out, new Terminal({ isTTY: false, hasColors: () => false, write() {} }));
  const report: Report & { findings: Finding[] } = JSON.parse(text);
  const lines = report.findings.map((each) => {
    const what = 'fields' in each ? each.fields.map(({ path }) => path) : 'reason' in each ? each.reason : each.message;
    return `${each.type} ${each.policy} ${each.change.object.name}: ${String(what)}`;
  });
  return {
    ...report,
    code,
    lines,
    spots: report.blindSpots.map(({ policies, reason }) => `${policies.join()} ${reason}`),
  };
}

const on = (kind: string, name: string, target: string, spec: object = {}, match: object = {}) =>
  constraint(kind, name, '', { match: { kinds: [{ apiGroups: [''], kinds: [target] }], ...match }, ...spec });
const rego = (kind: string, body: string, more = '') =>
  template(kind, `violation[{"msg": "no"}] {\n${body}\n}\n${more}`);
function cel(kind: string, expression: string, variables: object[] = []) {
  const { spec, ...rest } = template(kind, '');
  const code = [{ engine: 'K8sNativeValidation', source: { variables, validations: [{ expression, message: 'no' }] } }];
  return { ...rest, spec: { ...spec, targets: [{ target: 'admission.k8s.gatekeeper.sh', code }] } };
}
const labelled = template('Labelled', NEEDS_LABEL);
const OWNED = { labels: { owner: 'mia' } };

test('only a rule that reads what history lacks is not checked, and it is never denied', async () => {
  const templates = [
    rego('Passes', 'is_update(input.review)', 'is_update(review) { review.operation == "UPDATE" }'),
    rego('User', 'not is_admin(input.review)', 'is_admin(r) { object.get(r, "userInfo", {}).username == "root" }'),
    rego('Dumps', 'contains(json.marshal(input), "root")'),
    rego('Value', 'secret.data.key != "c2FmZQ=="', 'secret = input.review.object'),
    rego('Type', 'secret := input.review.object\nsecret.type == "Opaque"'),
    rego('Provider', 'external_data({"provider": "p", "keys": ["a"]}).system_error != ""'),
    rego('Others', 'not data.inventory.namespace.shop.v1.Service.web'),
    rego('Twins', 'data.inventory.namespace[_].v1.Secret[_].data.key == "a"'),
    cel('CelUser', 'variables.r.?userInfo.username.orValue("") == "root"', [{ name: 'r', expression: 'request' }]),
    cel('CelType', 'request.operation == "CREATE" && has(variables.anyObject.type)'),
  ];
  const policies = templates.flatMap((each) => [each, on(each.spec.crd.spec.names.kind, 'a', 'Secret')]);
  const selecting = on('Passes', 'b', 'Secret', {}, { namespaceSelector: { matchLabels: { a: 'b' } } });
  const steps = [state(Secrets, 'complete'), put(Secrets, 'added', 's', {}, { type: 'Opaque', data: { key: 'a' } })];
  const { code, lines, totals } = await replay(await scene({ 'new.json': [...policies, selecting] }, steps));
  expect(lines.sort()).toEqual([
    'unchecked CelUser/a s: it reads the user, whom the witness did not name',
    'unchecked Dumps/a s: it reads the user, whom the witness did not name',
    'unchecked Others/a s: it reads v1/Service in the inventory, which is not recorded',
    'unchecked Passes/b s: it selects by the labels of the Namespace, which is not recorded',
    'unchecked Provider/a s: it reads a Provider',
    "unchecked Twins/a s: it reads a Secret's values",
    'unchecked User/a s: it reads the user, whom the witness did not name',
    "unchecked Value/a s: it reads a Secret's values",
    'violation Type/a s: no',
  ]);
  expect([code, totals]).toMatchObject([1, { reviewed: 1, denied: 1, unchecked: 1 }]);
});

test('it names each way in which history may lack changes, for the policies that it concerns', async () => {
  const Pods = { ...core('Pod'), labelSelector: 'app=web' };
  const Services = { ...core('Service'), namespace: 'shop' };
  const policies = [
    labelled,
    on('Labelled', 'maps', 'ConfigMap'),
    on('Labelled', 'nodes', 'Node'),
    on('Labelled', 'pods', 'Pod'),
    on('Labelled', 'web-pods', 'Pod', {}, { labelSelector: { matchLabels: { app: 'web' } } }),
    on('Labelled', 'services', 'Service'),
    on('Labelled', 'shop-services', 'Service', {}, { namespaces: ['shop'] }),
    constraint('Labelled', 'all', '', { match: {} }),
  ];
  const steps = [
    ...[Pods, Services, Maps].map((source) => state(source, 'complete')),
    state(Maps, 'listing'),
    put(Maps, 'added', 'found'),
    state(Maps, 'complete'),
  ];
  const gaps = [{ source: sourceId(Maps), key: 'shop/gone', from: 4, until: 6 }];
  const { code, lines, spots } = await replay(await scene({ 'new.json': policies }, steps, { gaps }), {
    since: '2025-01-01',
  });
  expect([code, lines]).toEqual([2, []]);
  expect(spots).toEqual(
    [
      /^ History begins at 2026-01-01/,
      /^Labelled\/all It matches every kind/,
      /^Labelled\/maps ConfigMap was not watched for a time before 2026-01-01T00:01:00/,
      /^Labelled\/maps "tidelog forget" has erased versions of ConfigMap/,
      /^Labelled\/nodes Node is not recorded/,
      /^Labelled\/pods History has only part of Pod: Pod with app=web/,
      /^Labelled\/services History has only part of Service: Service in shop/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

const NEEDS_OWNER = [cel('Owned', 'has(object.metadata.labels)'), on('Owned', 'a', 'ConfigMap')];

test('what a first list found is no change, and a narrowed bundle cannot pass', async () => {
  const steps = [
    state(Maps, 'listing'),
    put(Maps, 'added', 'old'),
    state(Maps, 'complete'),
    put(Maps, 'added', 'new', OWNED),
  ];
  expect(await replay(await scene({ 'new.json': NEEDS_OWNER }, steps))).toMatchObject({
    code: 0,
    totals: { reviewed: 1 },
  });
  const narrowed = await replay(await scene({ 'new.json': NEEDS_OWNER }, steps, { namespaces: ['shop'] }));
  expect(narrowed).toMatchObject({
    code: 2,
    spots: ['Owned/a History has only part of ConfigMap: ConfigMap in shop.'],
  });
});

test('a change is taken in the order of its commit, once, also when it crosses to an opposite source', async () => {
  const [Marked, Plain] = ['mark', '!mark'].map((labelSelector) => ({ ...Maps, labelSelector })) as [Source, Source];
  const Outlines = { ...Maps, metadataOnly: true };
  const namespace = put(Namespaces, 'added', 'shop', { labels: { stage: 'prod' } });
  const created = put(Plain, 'added', 'a');
  const outline = put(Outlines, 'added', 'a', { resourceVersion: String(version) });
  const crossed = put(Marked, 'added', 'a', { labels: { mark: 'y' } });
  const left: Step = [
    Plain,
    { type: 'deleted', namespace: 'shop', name: 'a', uid: 'a', resourceVersion: String(version) },
  ];
  const steps = [
    ...[Marked, Plain, Outlines, Namespaces].map((each) => state(each, 'complete')),
    outline,
    created,
    namespace,
    left,
    crossed,
  ];
  const policies = [
    cel('Never', 'false'),
    on('Never', 'a', 'ConfigMap', {}, { namespaceSelector: { matchLabels: { stage: 'prod' } } }),
  ];
  const folder = await scene({ 'new.json': policies }, steps, {}, 10);
  const { findings, spots } = await replay(folder, { admitOperations: 'CREATE,UPDATE,DELETE' });
  expect(findings.map(({ type, change }) => `${type} ${change.operation}`)).toEqual([
    'violation CREATE',
    'violation UPDATE',
  ]);
  expect(spots).toEqual([]);
});

const NEVER = cel('Never', 'false');

test('a change that is recorded late meets the Namespace of its commit', async () => {
  const stage = (type: 'added' | 'modified', stage: string) => put(Namespaces, type, 'shop', { labels: { stage } });
  const [prod, during, dev, later] = [
    stage('added', 'prod'),
    put(Maps, 'added', 'during'),
    stage('modified', 'dev'),
    put(Maps, 'added', 'later'),
  ];
  const policies = [
    NEVER,
    on('Never', 'a', 'ConfigMap', {}, { namespaceSelector: { matchLabels: { stage: 'prod' } } }),
  ];
  const steps = [state(Maps, 'complete'), state(Namespaces, 'complete'), prod, dev, during, later];
  expect((await replay(await scene({ 'new.json': policies }, steps))).lines).toEqual(['violation Never/a during: no']);
});

test('a watch that lags too far to be put in order never gives a silent verdict', async () => {
  const Services = core('Service');
  const policies = [
    rego('Served', 'not data.inventory.namespace.shop.v1.Service.web'),
    on('Served', 'a', 'ConfigMap'),
    NEVER,
    on('Never', 'a', 'ConfigMap', {}, { namespaceSelector: { matchLabels: { stage: 'prod' } } }),
  ];
  const start = [
    ...[Maps, Services, Namespaces].map((each) => state(each, 'complete')),
    put(Namespaces, 'added', 'shop'),
  ];
  const [early, service, served, prod, late] = [
    put(Maps, 'added', 'early'),
    put(Services, 'added', 'web'),
    put(Maps, 'added', 'served'),
    put(Namespaces, 'modified', 'shop', { labels: { stage: 'prod' } }),
    put(Maps, 'added', 'late'),
  ];
  const recorded = async (...steps: Step[]) => replay(await scene({ 'new.json': policies }, [...start, ...steps]));
  expect(await recorded(early, service, served, prod, late)).toMatchObject({
    lines: ['violation Served/a early: no', 'violation Never/a late: no'],
    spots: [],
  });
  expect(await recorded(service, early)).toMatchObject({
    code: 2,
    lines: [expect.stringMatching(/^unchecked Served\/a early: .*Service in the inventory, which had moved on/)],
  });
  expect((await recorded(served, service)).spots).toEqual([expect.stringContaining('Service was recorded late')]);
  expect(await recorded(service, late, prod)).toMatchObject({
    code: 2,
    spots: [expect.stringContaining('Namespace was recorded late')],
  });
});

test('an update that takes an object out of the recorded selection cannot pass', async () => {
  const Kept = { ...Maps, labelSelector: 'keep=yes' };
  const policies = [
    cel('Keeps', 'has(object.metadata.labels)'),
    on('Keeps', 'a', 'ConfigMap', {}, { labelSelector: { matchLabels: { keep: 'yes' } } }),
  ];
  const steps: Step[] = [
    state(Kept, 'complete'),
    put(Kept, 'added', 'a', { labels: { keep: 'yes' } }),
    [Kept, { type: 'deleted', namespace: 'shop', name: 'a', uid: 'a', resourceVersion: String(++version) }],
  ];
  const { code, lines } = await replay(await scene({ 'new.json': policies }, steps));
  expect([code, lines]).toEqual([2, [expect.stringContaining('unchecked Keeps/a a: the object left')]]);
});

test('a webhook that Namespaces opt into, or a lifted exclusion, hides no denial', async () => {
  const policies = [NEVER, on('Never', 'a', 'ConfigMap')];
  const steps = [state(Maps, 'complete'), put(Maps, 'added', 'a')];
  const optIn = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'ours' },
    webhooks: [{ name: 'validation.gatekeeper.sh', namespaceSelector: { matchLabels: { policy: 'on' } } }],
  };
  const unsure = await replay(await scene({ 'new.json': [...policies, optIn] }, steps));
  expect([unsure.code, unsure.lines]).toEqual([2, [expect.stringContaining('the Namespace is not known')]]);

  const config = {
    apiVersion: 'config.gatekeeper.sh/v1alpha1',
    kind: 'Config',
    metadata: { name: 'config' },
    spec: { match: [{ excludedNamespaces: ['shop'], processes: ['*'] }] },
  };
  const folder = await scene({ 'new.json': policies, 'old.json': [...policies, config] }, steps);
  expect(await replay(folder, {}, ['old.json'])).toMatchObject({ code: 2, spots: [expect.stringContaining('differ')] });
});

test('with the policies in force it gives the difference, and constraints see what mutators add', async () => {
  const needs = (label: string, enforcementAction: string) =>
    on('Labelled', label, 'ConfigMap', { enforcementAction, parameters: { label } });
  const mutator = {
    apiVersion: 'mutations.gatekeeper.sh/v1',
    kind: 'AssignMetadata',
    metadata: { name: 'team' },
    spec: {
      match: { kinds: [{ kinds: ['ConfigMap'] }] },
      location: 'metadata.labels.team',
      parameters: { assign: { value: 'a' } },
    },
  };
  const files = {
    'old.json': [labelled, needs('team', 'warn'), needs('tier', 'dryrun'), needs('cost', 'warn')],
    'new.json': [mutator, needs('team', 'warn'), needs('tier', 'deny'), needs('cost', 'warn')],
  };
  const folder = await scene(files, [state(Maps, 'complete'), put(Maps, 'added', 'a')]);
  const { code, lines, notes } = await replay(folder, {}, ['old.json']);
  expect(lines).toEqual([
    'mutation AssignMetadata/team a: /metadata/labels/team',
    'violation Labelled/tier a: needs tier',
    'resolved Labelled/team a: needs team',
  ]);
  expect([code, notes.join()]).toEqual([1, expect.stringContaining('already mutated')]);
});

test('a saved case passes with its inventory, and overwrites nothing; errors exit 2', async () => {
  const scopedEnforcementActions = [{ action: 'warn', enforcementPoints: [{ name: 'validation.gatekeeper.sh' }] }];
  const policies = [
    template(
      'Second',
      'violation[{"msg": sprintf("(%v)\\u001b[2J", [name])}] { data.inventory.namespace.shop.v1.Secret[name] }',
    ),
    on('Second', 'a', 'Secret', { enforcementAction: 'scoped', scopedEnforcementActions }),
  ];
  const secret = (name: string) => put(Secrets, 'added', name, {}, { data: { key: 'aHVudGVyMg==' } });
  const folder = await scene({ 'new.json': policies }, [state(Secrets, 'complete'), secret('a'), secret('b')]);
  const run = (args: string) => tidelog(['policy', ...args.split(' ')], {}, folder);
  const usual = 'replay -f new.json --bundle a.tidelog';
  const lenient = await run(`${usual} --deny-only`);
  expect(lenient).toMatchObject({ code: 0, stdout: expect.stringContaining('(a)\\u001b[2J') });
  expect(lenient.stdout).toContain('tidelog why secret/b -n shop --at 3 -f a.tidelog');

  const save = `${usual} --save-case 3 --output-dir case`;
  expect(await run(save)).toMatchObject({ code: 0, stderr: '' });
  const saved = readdirSync(join(folder, 'case')).map((name) => readFileSync(join(folder, 'case', name), 'utf8'));
  expect(saved.join()).toContain('violations: 1');
  expect(await run('verify case/suite.yaml')).toMatchObject({ code: 0 });
  expect(await run(save)).toMatchObject({ code: 2, stderr: expect.stringContaining('exists') });
  expect(await run(`${usual} --sinec 1h`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('unknown option'),
  });
});
