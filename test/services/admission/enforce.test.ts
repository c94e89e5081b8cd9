import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { createConstraintClient } from '../../../libs/policy/constraints/client.ts';
import { Delays } from '../../../libs/policy/constraints/delays.ts';
import { ProcessExcluder } from '../../../libs/policy/excluder.ts';
import { ExpansionSystem } from '../../../libs/policy/expansion/system.ts';
import { MutationSystem } from '../../../libs/policy/mutation/system.ts';
import { resolveSettings } from '../../../libs/shared/process/settings.ts';
import { endpointSettings } from '../../../services/admission/registration/settings.ts';
import { blueprintsOf } from '../../../services/admission/registration/webhooks.ts';
import { LoadShedder } from '../../../services/admission/webhooks/overload.ts';
import { serveWebhooks } from '../../../services/admission/webhooks/serve.ts';
import { reviewObjects } from '../../../services/audit/reviewer.ts';
import { constraint, deployment, NEEDS_LABEL, POD_EXPANSION, template } from './constraint-rig.ts';
import { POD, reviewOf, reviewRig } from './review-rig.ts';

const RUNAWAY = `violation[{"msg": "never"}] {
  r := numbers.range(1, 2000)
  r[_] + r[_] + r[_] < 0
}`;

const constraints = createConstraintClient();
afterAll(() => constraints.close());
for (const each of [
  template('Labelled', NEEDS_LABEL),
  template('Runaway', RUNAWAY),
  template('Numeric', 'violation[{"msg": 1}] { true }'),
])
  constraints.upsertTemplate(each);
for (const each of [
  constraint('Labelled', 'owner', 'shop'),
  constraint('Labelled', 'team', 'shop', { enforcementAction: 'warn', parameters: { label: 'team' } }),
  constraint('Labelled', 'owner-in-lab', 'lab'),
  constraint('Runaway', 'runaway', 'lab', { enforcementAction: 'warn' }),
  constraint('Numeric', 'numeric', 'odd', { enforcementAction: 'warn' }),
])
  constraints.upsertConstraint(each);
await constraints.settled();

const mapIn = (namespace: string, labels: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name: 'a', labels },
});

async function start(flags: Record<string, string> = {}, client = constraints) {
  const rig = reviewRig(flags);
  const findNamespace = vi.fn(async (name: string) => {
    if (name === 'gone') throw new Error('it does not exist');
    return { metadata: { name } };
  });
  const policies = { constraints: client, expansion: new ExpansionSystem(), excluder: new ProcessExcluder() };
  const shedder = new LoadShedder({ ...rig.options, providers: { callsInFlight: 0 } });
  const enforcing = { policies, shedder, findNamespace, logger: rig.options.logger, onReview: () => {} };
  const shared = { ...policies, namespace: 'policy', mutation: new MutationSystem({}), findNamespace };
  await rig.started(serveWebhooks({ ...rig.options, ...shared, enforcing }));
  const admit = (review: object, timeout = '30s') => rig.ask(`/v1/admit?timeout=${timeout}`, review);
  return { ...policies, admit, findNamespace };
}

test('denials are the message, warnings come with them too, and an allowed request that has some is 299', async () => {
  const { admit } = await start();
  const warnings = ['[team] needs team'];
  expect(await admit(reviewOf(mapIn('shop')))).toEqual({
    uid: 'u1',
    allowed: false,
    status: { code: 403, reason: 'Forbidden', message: '[owner] needs owner' },
    warnings,
  });
  const allowed = (code: number) => ({ uid: 'u1', allowed: true, status: { code } });
  expect(await admit(reviewOf(mapIn('shop', { owner: 'a' })))).toEqual({ ...allowed(299), warnings });
  expect(await admit(reviewOf(mapIn('shop', { owner: 'a', team: 'b' })))).toEqual(allowed(200));
  const userInfo = { username: 'system:serviceaccount:policy:gatekeeper-admin' };
  expect(await admit(reviewOf(mapIn('shop'), { userInfo }))).toEqual(allowed(200));
});

test('a runaway or faulty policy costs its own constraint a violation, under its own action', async () => {
  // Other tests keep the machine busy, and the review would be shed for that.
  const watch = vi.spyOn(Delays.prototype, 'watchCpu').mockImplementation((_pids, work) => work);
  onTestFinished(() => watch.mockRestore());
  const { admit } = await start();
  const slow = admit(reviewOf(mapIn('lab', { owner: 'a' })), '4s');
  expect(await admit(reviewOf(mapIn('shop', { team: 'a' })))).toMatchObject({
    status: { message: '[owner] needs owner' },
  });
  expect(await slow).toMatchObject({ allowed: true, warnings: [expect.stringMatching(/^\[runaway\] /)] });
  expect(await admit(reviewOf(mapIn('odd')))).toMatchObject({
    allowed: true,
    warnings: [expect.stringMatching(/^\[numeric\] /)],
  });
});

test('an audit stops asking a constraint that has run out of time too often, and asks the others', async () => {
  const reviewer = {
    constraints,
    expansion: undefined,
    excluder: new ProcessExcluder(),
    findNamespace: async (name: string) => ({ metadata: { name } }) as never,
    logger: reviewRig().options.logger,
    onFailure: () => {},
  };
  const timeouts = new Map([['Runaway/runaway', 16]]);
  const [found] = await reviewObjects(reviewer, [mapIn('lab') as never], timeouts, new AbortController().signal);
  expect(found?.violations.map(({ message }) => message)).toEqual([
    'needs owner',
    expect.stringContaining('too often'),
  ]);
  expect([...timeouts]).toEqual([['Runaway/runaway', 17]]);
});

test("only a constraint's CRD from an account of the install namespace escapes review", async () => {
  const review = vi.fn(async () => ({ violations: [], matched: 0 }));
  const { admit } = await start({}, { ...constraints, review, couldMatch: () => true } as never);
  const isReviewed = async (group: string, username: string) => {
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `w.${group}` },
    };
    review.mockClear();
    await admit(reviewOf({ ...crd, spec: { group } }, { userInfo: { username } }));
    return review.mock.calls.length > 0;
  };
  const worker = 'system:serviceaccount:policy:reconcilers';
  expect(await isReviewed('constraints.gatekeeper.sh', worker)).toBe(false);
  expect(await isReviewed('constraints.gatekeeper.sh', 'ann')).toBe(true);
  expect(await isReviewed('mine.constraints.gatekeeper.sh', worker)).toBe(true);
});

test('whatever keeps a request from being reviewed denies it, and one that nothing can match needs no Namespace', async () => {
  const { admit, expansion, findNamespace } = await start();
  expect(await admit(reviewOf(POD))).toMatchObject({ allowed: true });
  expect(findNamespace).not.toHaveBeenCalled();
  expansion.upsert(POD_EXPANSION);
  for (const [review, words] of [
    [reviewOf(mapIn('gone')), 'cannot read the namespace gone'],
    [reviewOf(mapIn('shop'), { operation: 'DELETE', object: null }), 'oldObject'],
    [reviewOf({ ...deployment('shop'), spec: {} }), 'needs an object at spec.template'],
  ] as const)
    expect(await admit(review)).toMatchObject({
      allowed: false,
      status: { code: 500, message: expect.stringContaining(words) },
    });
});

test('a template that cannot be checked is denied, and one that is not compiled in time gets a warning', async () => {
  const review = reviewOf(template('Other', NEEDS_LABEL));
  const without = createConstraintClient({ opa: '/nonexistent/opa' });
  const missing = await (await start({}, without)).admit(review);
  await without.close();
  expect(missing).toMatchObject({ allowed: false, status: { code: 500, message: expect.stringContaining('--opa') } });
  const stuck = await start({}, { ...constraints, checkTemplate: () => new Promise(() => {}) });
  expect(await stuck.admit(review, '300ms')).toMatchObject({
    allowed: true,
    warnings: [expect.stringContaining('not compiled')],
  });
});

test('a constraint with an unknown field is refused, whatever the flag for actions says', async () => {
  const { admit } = await start({ disableEnforcementactionValidation: 'true' });
  const answerTo = (spec: object) => admit(reviewOf(constraint('Labelled', 'new', 'shop', spec)));
  expect(await answerTo({ enforcementAction: 'explode' })).toMatchObject({ allowed: true });
  expect(await answerTo({ parameters: { lable: 'a' } })).toMatchObject({
    status: { code: 422, message: expect.stringContaining('lable') },
  });
});

test('constraints alone register /v1/admit for every resource, and no mutating webhook', () => {
  const settingsOf = (flags: object) => resolveSettings(endpointSettings, { features: 'constraints', ...flags }, {});
  const blueprints = blueprintsOf(
    settingsOf({ admitOperations: 'CREATE,UPDATE,CONNECT' }),
    { url: new URL('https://a') },
    'ns',
  );
  expect(blueprints.map(({ resource }) => resource)).toEqual(['validatingwebhookconfigurations']);
  expect(blueprints[0]?.webhooks[0]?.rules).toMatchObject([
    {
      apiGroups: ['*'],
      operations: ['CONNECT', 'CREATE', 'UPDATE'],
      resources: expect.arrayContaining(['*', 'pods/exec']),
    },
  ]);
  expect(() => settingsOf({ admitOperations: 'DELETE' })).toThrow('Give CREATE and UPDATE');
});
