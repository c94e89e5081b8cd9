import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { covers } from '../../../../libs/policy/constraints/inventory-gaps.ts';
import { OpaServer } from '../../../../libs/policy/constraints/rego/server.ts';
import { POINTS, type Review, type ReviewTarget } from '../../../../libs/policy/constraints/types.ts';
import { expandTarget, reviewAllExpanded, reviewExpanded } from '../../../../libs/policy/expansion/review.ts';
import { ExpansionSystem } from '../../../../libs/policy/expansion/system.ts';
import { POD_EXPANSION } from '../../../services/admission/constraint-rig.ts';
import { constraintOf, load, POD, rule, startClient, templateOf } from './constraint-helpers.ts';

const point = POINTS.audit;
const podNamed = (name: string, rest: object = {}) => ({
  point,
  object: { ...POD, metadata: { name, namespace: 'shop' }, ...rest },
});
const pods = (count: number, rest?: object) => Array.from({ length: count }, (_, n) => podNamed(`p${n}`, rest));
const celTemplate = (kind: string, expression: string) =>
  templateOf(kind, '', {
    target: { code: [{ engine: 'K8sNativeValidation', source: { validations: [{ expression, message: 'no' }] } }] },
  });
const NAME = rule('msg := input.review.name');

function linesOf(result: PromiseSettledResult<Review>) {
  if (result.status === 'rejected') return result.reason.name;
  return result.value.violations
    .map(({ constraint, msg, failure }) => (failure ? `${constraint.name}! ${failure}` : msg))
    .join();
}

function spyOnQueries() {
  const spy = vi.spyOn(OpaServer.prototype, 'query');
  onTestFinished(() => spy.mockRestore());
  return () => spy.mock.calls.map(([body]) => body);
}

test('a batch gives exactly what single reviews give', async () => {
  const { client: constraints } = startClient();
  const expansion = new ExpansionSystem();
  expansion.upsert(POD_EXPANSION);
  const templates = [
    templateOf('Echo', rule('msg := json.marshal([input.review, input.parameters])')),
    // Were a rule's value kept from one review for the next, these would show it.
    templateOf(
      'Each',
      `${rule('msg := sprintf("%v", [over[_]])')}\nover[n] { n := input.review.object.ns[_]; n > input.parameters.n }`,
    ),
    templateOf('Conflict', `${rule('msg := sprintf("%v", [one])')}\none = n { n := input.review.object.ns[_]; n > 7 }`),
    templateOf('Numeric', rule('msg := input.review.object.ns[0]'), { target: { operations: ['UPDATE'] } }),
    templateOf('Taken', rule('data.inventory.namespace[msg].v1.Pod[input.review.name]')),
    celTemplate('Cel', 'object.ns[0] > variables.params.n && namespaceObject.metadata.name == "shop"'),
  ];
  for (const template of templates) constraints.upsertTemplate(template);
  constraints.upsertData(podNamed('a').object);
  await constraints.settled();

  const policy = fc.record({
    kind: fc.constantFrom(...templates.map(({ spec }) => spec.crd.spec.names.kind)),
    n: fc.nat(9),
    match: fc.constantFrom<object>(
      {},
      {},
      { kinds: [{ kinds: ['Pod'] }] },
      { source: 'Generated' },
      { name: 'a' },
      { namespaceSelector: { matchLabels: { stage: 'prod' } } },
    ),
  });
  const numbers = fc.array(fc.oneof({ weight: 20, arbitrary: fc.nat(9) }, fc.constant(2n ** 60n + 1n)), {
    maxLength: 3,
  });
  const object = fc
    .tuple(fc.constantFrom('Pod', 'Service', 'Deployment'), fc.constantFrom('a', 'b', '"é\n'), numbers, numbers)
    .map(([kind, name, ns, inner]) => ({
      apiVersion: kind === 'Deployment' ? 'apps/v1' : 'v1',
      kind,
      metadata: { name, namespace: 'shop' },
      ns,
      spec: { template: { ns: inner } },
    }));
  const operation = fc.constantFrom('CREATE', 'UPDATE', 'DELETE');
  const request = fc.record({ operation, namespace: fc.constant('shop'), object, oldObject: fc.option(object) });
  const namespace = fc.option(
    fc
      .constantFrom('prod', 'test')
      .map((stage) => ({ kind: 'Namespace', metadata: { name: 'shop', labels: { stage } } })),
    { nil: undefined },
  );
  const target = fc
    .tuple(fc.oneof(fc.record({ object }), fc.record({ request })), namespace)
    .map(([about, within]) => ({ ...about, namespace: within, point }) as ReviewTarget);

  let round = 0;
  const seen = new Set<string>();
  const lists = [
    fc.array(policy, { minLength: 2, maxLength: 6 }),
    fc.array(target, { minLength: 8, maxLength: 24 }),
  ] as const;
  const property = fc.asyncProperty(...lists, async (policies, targets) => {
    for (const earlier of constraints.constraints()) constraints.removeConstraint(earlier);
    // A constraint that has failed is kept out of batches for a while, so each round has new names.
    for (const { kind, n, match } of policies)
      constraints.upsertConstraint(constraintOf(kind, `c${round++}`, { match, parameters: { n } }));
    const expanded = await Promise.all(targets.map((each) => expandTarget(expansion, each)));
    const together = await reviewAllExpanded(constraints, expanded, { timeoutMs: 60_000 });
    const deadline = performance.now() + 60_000;
    const alone = targets.map((each) => reviewExpanded({ constraints, expansion }, { ...each, deadline }));
    expect(together).toEqual(await Promise.allSettled(alone));
    for (const result of together) {
      if (result.status === 'rejected') seen.add('rejected');
      else
        for (const { failure, impliedBy } of result.value.violations)
          seen.add(failure ?? (impliedBy ? 'implied' : 'own'));
    }
  });
  await fc.assert(property, { seed: 22, numRuns: 20, endOnFailure: true });
  expect([...seen].sort()).toEqual(['error', 'implied', 'own', 'rejected']);
});

test('a query has many reviews, parameters once, nothing that is not matched, and a bounded size', async () => {
  const { client } = startClient();
  await load(client, { Name: NAME });
  const spec = { match: { kinds: [{ kinds: ['Pod'] }] }, parameters: { word: 'parameter-value' } };
  client.upsertConstraint(constraintOf('Name', 'name', spec));
  const queries = spyOnQueries();
  const results = await client.reviewAll([podNamed('other', { kind: 'Service' }), ...pods(50)], { timeoutMs: 60_000 });
  expect(results.map(linesOf)).toEqual(['', ...pods(50).map(({ object }) => object.metadata.name)]);
  expect(queries().map((body) => body.match(/parameter-value|Service/g))).toEqual([['parameter-value']]);

  const large = await client.reviewAll(pods(12, { text: 'x'.repeat(100_000) }), { timeoutMs: 60_000 });
  expect(large.map(linesOf)).toEqual(pods(12).map(({ object }) => object.metadata.name));
  expect(Math.max(...queries().map((body) => body.length))).toBeLessThan(400_000);
});

test('an object on which policies run away, or that cannot be sent, costs no other its answer', async () => {
  const { client } = startClient();
  client.upsertTemplate(celTemplate('Cel', 'object.ns.all(a, object.ns.all(b, object.ns.all(c, c >= 0)))'));
  client.upsertConstraint(constraintOf('Cel', 'cel'));
  await load(client, { Name: NAME, Spin: rule('r := input.review.object.ns; r[a] + r[b] + r[c] < 0; msg := "never"') });
  const targets = [
    podNamed('first', { ns: [] }),
    podNamed('spin', { ns: Array.from({ length: 2000 }, (_, n) => n) }),
    podNamed('deep', { ns: [], deep: JSON.parse('['.repeat(12_000) + ']'.repeat(12_000)) }),
    podNamed('last', { ns: [] }),
  ];
  const timeouts = new Map<string, number>();
  const results = await client.reviewAll(targets, { timeoutMs: 3000, timeouts });
  expect(results.map(linesOf)).toEqual(['first', 'cel! timeout,spin,spin! timeout', 'RangeError', 'last']);
  expect(Object.fromEntries(timeouts)).toEqual({ 'Cel/cel': 1, 'Spin/spin': 1 });

  const caller = new AbortController();
  const reviewing = client.reviewAll(targets, { signal: caller.signal });
  caller.abort(new Error('gone'));
  await expect(reviewing).rejects.toThrow('gone');
});

test('a batch outlives its opa', async () => {
  const { client, children } = startClient();
  await load(client, { Name: NAME });
  const reviewing = client.reviewAll(pods(100), { timeoutMs: 60_000 });
  process.kill(children[0]!.opaPid, 'SIGKILL');
  expect((await reviewing).map(linesOf)).toEqual(pods(100).map(({ object }) => object.metadata.name));
});

test('the client says which constraints match, and which kinds they read', async () => {
  const { client } = startClient();
  await load(client, {
    Name: NAME,
    Hosts: rule('msg := data.inventory.namespace[_][_].Ingress[_].metadata.name'),
    Any: rule('msg := json.marshal(data.inventory.cluster)'),
  });
  client.upsertConstraint(constraintOf('Any', 'any', { match: { name: 'other' } }));
  expect(client.matching(podNamed('web')).map(({ name }) => name)).toEqual(['hosts', 'name']);
  const readersOf = (kind: string) =>
    ['Any', 'Hosts', 'Name'].filter((each) => covers(client.readsOf(each).inventory, { apiVersion: 'v1', kind }));
  expect([readersOf('Ingress'), readersOf('Pod')]).toEqual([['Any', 'Hosts'], ['Any']]);
});
