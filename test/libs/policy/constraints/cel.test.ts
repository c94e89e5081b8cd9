import { afterAll, describe, expect, test } from 'vitest';
import { createCelEngine } from '../../../../libs/policy/constraints/cel/engine.ts';
import type { CelJob, CelSubject, Evaluation, Limits } from '../../../../libs/policy/constraints/engine.ts';
import type { Json, JsonObject } from '../../../../libs/shared/json/values.ts';
import { pod } from '../helpers.ts';

const engine = createCelEngine();
afterAll(() => engine.close());

const numbers = Array.from({ length: 20_000 }, (_, index) => index);
const spec = { nothing: null, count: 3, half: 0.5, huge: 2n ** 62n + 1n, constructor: { name: 'x' } };
const subjectOf = (object: JsonObject, operation = 'CREATE') => ({
  review: { operation, object, oldObject: operation === 'DELETE' ? object : null },
  namespace: { metadata: { name: 'shop', labels: { env: 'prod' } } },
});
const within = (ms: number) => ({ deadline: performance.now() + ms });
const checking = (...expressions: string[]) => ({ validations: expressions.map((expression) => ({ expression })) });

async function jobOf(source: Json, constraint: JsonObject = {}) {
  const compiled = await engine.compile(source);
  if (!('program' in compiled)) throw new Error(JSON.stringify(compiled));
  return { program: compiled.program, constraint };
}

const evaluate = (jobs: Omit<CelJob<string>, 'subject'>[], subject: CelSubject, limits: Limits) =>
  engine.evaluate(
    jobs.map((job) => ({ ...job, subject })),
    limits,
  );

async function outcomeOf(source: Json, subject = subjectOf(pod(spec)), constraint?: JsonObject) {
  return (await evaluate([await jobOf(source, constraint)], subject, within(60_000)))[0];
}

const found = (...messages: string[]): Evaluation => ({ found: messages.map((msg) => ({ msg })) });

test.each([
  'has(object.spec.nothing) && "nothing" in object.spec && !has(object.spec.absent) && !has(object.spec.toString)',
  'has(variables.params) && variables.params == null && !has(variables.params.limit)',
  'type(object.spec.count) == int && object.spec.count / 2 == 1 && object.spec.half < 1',
  'object.spec.huge - 1 == 4611686018427387904 && object.spec.constructor.name == "x"',
  'object.spec.absent == 1 || true',
  'variables.?params.hasValue() && variables.params.?limit.orValue(3) == 3 && object.?metadata.?namespace.hasValue()',
  '[1, // one\n ?optional.none()] == [1]',
  '"A/b".matches("(?i)^a/B$") && matches("ab", "b$")',
  '"a=b=c".split("=", 2) == ["a", "b=c"] && "a=b".split("=", 0) == [] && "a😀".split("") == ["a", "😀"]',
  '"aaa".replace("a", "$&", 2) == "$&$&a" && "aa".replace("a", "b", -1) == "bb" && "aa".replace("a", "b", 0) == "aa"',
  '"ab".replace("", "-") == "-a-b-" && "ab".replace("", "-", 1) == "-ab" && "%s:%d".format(["a", 1]) == "a:1"',
  'int("-12") == -12 && double("1.5e1") == 15.0 && timestamp(60) == timestamp("1970-01-01T00:01:00Z")',
  '[1, 2].map(a, [3, 4].map(b, a * b)) == [[3, 4], [6, 8]] && [1, 2, 3].filter(a, a > 1) + [9] == [2, 3, 9]',
  '[1, 2].exists_one(a, a == 2) && {"a": 1}.all(key, key == "a") && [{"x": 1}].all(variables, variables.x == 1)',
  '// why\n// and how\ntrue // the end',
  String.raw`"\"//" + r"\" + "//" + '''it's //''' == '"//\\//it\'s //' // isn't it`,
  'sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])',
  '[1, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3 && [2, 1, 3].min() == 1 && ["a", "b"].max() == "b"',
  '[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && "aba".lastIndexOf("a") == 2',
  'quantity("1Gi").isGreaterThan(quantity("1G")) && quantity("500m") == quantity("0.5") && !isQuantity("1 GB")',
  'quantity("1.5Ki").add(1).sub(quantity("1e3")).asInteger() == 537 && quantity("-1m").sign() == -1',
  'quantity("250m").asApproximateFloat() == 0.25 && !quantity("0.1n").isInteger() && quantity("1E").compareTo(quantity("1e18")) == 0',
])('as in Kubernetes: %s', async (expression) => {
  const negated = `!(${expression}\n)`;
  expect(await outcomeOf(checking(expression, negated))).toEqual(found(`failed expression: ${negated}`));
});

test.each([
  ['object.spec.absent == 1', 'no such key: absent'],
  ['object.spec.count', 'it is not a bool'],
  ['int("") == 0', 'not an int'],
  ['double("x") != 0.0', 'not a double'],
  ['quantity("lots").sign() == 1', 'not a quantity'],
])('the error in %s is a violation under Fail and nothing under Ignore', async (expression, reason) => {
  const source = checking(expression);
  expect(await outcomeOf(source)).toEqual({ failure: 'error', message: expect.stringContaining(reason) });
  expect(await outcomeOf({ ...source, failurePolicy: 'Ignore' })).toEqual(found());
});

test('an error hides no other validation', async () => {
  const error = "expression '1 / 0 == 1' resulted in error";
  expect(await outcomeOf(checking('1 / 0 == 1', 'false'))).toEqual({
    found: [{ msg: expect.stringContaining(error), failure: 'error' }, { msg: 'failed expression: false' }],
  });
});

test('a computed message is used only if it is one line of text', async () => {
  const computed = ['" made "', '" "', '"a\\nb"', '1', 'object.absent', `"${'x'.repeat(5200)}"`];
  const validations = computed.map((messageExpression) => ({
    expression: 'false',
    message: ' fixed\n',
    messageExpression,
  }));
  expect(await outcomeOf({ validations })).toEqual(found('made', 'fixed', 'fixed', 'fixed', 'fixed', 'fixed'));
});

test('variables are lazy, are worked out once, and their errors can be absorbed', async () => {
  const doubling = numbers.slice(0, 60).map((index) => ({
    name: `v${index + 1}`,
    expression: `variables.v${index} + variables.v${index}`,
  }));
  const variables = [
    { name: 'v0', expression: 'params.spec.parameters.start' },
    ...doubling,
    { name: 'bad', expression: '1 / 0' },
  ];
  const source = { variables, ...checking('variables.v60 == 1152921504606846976', 'variables.bad == 1 || true') };
  expect(await outcomeOf(source, undefined, { spec: { parameters: { start: 1 } } })).toEqual(found());
});

test('on DELETE, object is null and anyObject is the old one', async () => {
  const source = checking('object == null', 'variables.anyObject == oldObject', 'oldObject.kind == "Pod"');
  expect(await outcomeOf(source, subjectOf(pod(), 'DELETE'))).toEqual(found());
});

test('map and filter take long lists', async () => {
  const source = checking('object.spec.numbers.map(n, n * 2).filter(n, n % 4 == 0).sum() == 199980000');
  expect(await outcomeOf(source, subjectOf(pod({ numbers })))).toEqual(found());
});

describe('C10', () => {
  test('namespaceObject is the Namespace', async () => {
    expect(await outcomeOf(checking('namespaceObject.metadata.labels.env == "prod"'))).toEqual(found());
  });

  test.each(['matchCondition', 'matchConditions'])('%s decides whether the validations run', async (field) => {
    const when = (...expressions: string[]) => ({
      [field]: expressions.map((expression) => ({ name: 'c', expression })),
      ...checking('false'),
    });
    expect(await outcomeOf(when('true'))).toEqual(found('failed expression: false'));
    expect(await outcomeOf(when('object.absent', 'false'))).toEqual(found());
    expect(await outcomeOf(when('object.absent', 'true'))).toHaveProperty('failure', 'error');
    expect(await outcomeOf({ ...when('object.absent'), failurePolicy: 'Ignore' })).toEqual(found());
  });
});

test.each<[Json, string, string]>([
  [checking('true', 'true &&\ntrue &&\n(1 +'), 'validations[1].expression:2', 'syntax error'],
  [checking('"a".matches("(")'), 'validations[0].expression:1', 'missing closing )'],
  [checking('absent("x") == 1', '1 +'), 'validations[0].expression:1', 'no function absent'],
  [checking('true &&\n"a".findAll("(", 1) == []'), 'validations[0].expression:2', 'missing closing )'],
  [checking('[?object.?a, ?object.?b] 1'), 'validations[0].expression:1', 'column 26'],
  [checking('object.\n?a\n.all(a, a, true)'), 'validations[0].expression:3', 'variables are called a'],
  [checking('object.?spec.hostNetwork != true'), 'validations[0].expression:1', 'use orValue()'],
  [checking('('.repeat(30_000)), 'validations[0].expression:1', 'stack'],
  [checking(`"${'x'.repeat(100_000)}"`), 'source', 'longer than'],
  [{ variables: [{ name: 'gatekeeper_internal_x', expression: '1' }] }, 'variables[0].name', 'reserved'],
  [{ failurePolicy: 'Maybe' }, 'failurePolicy', 'Ignore'],
  [null, 'source', 'expected object'],
])('broken source %# is refused with its place', async (source, location, reason) => {
  const compiled = await engine.compile(source);
  expect(compiled).toHaveProperty('problems.0', { location, message: expect.stringContaining(reason) });
  expect(compiled).not.toHaveProperty('unsupported', true);
});

test.each([
  ['true || "a".reversed("a") == "a"', 'no method reversed with 1 argument'],
  ['object.?spec.optMap(spec, other).hasValue()', 'other is not defined'],
  ['[1].all(a, {"k": [authorizer]} == a)', 'authorizer is not defined'],
  ['format.absent().validate("a").hasValue()', 'no method absent with 0 arguments'],
  ['variables.later', 'variables.later is not defined'],
  ['params.spec == 1', 'use variables.params'],
])('%s needs what the engine lacks, even where no object leads there', async (expression, reason) => {
  const problems = [{ location: 'validations[0].expression:1', message: expect.stringContaining(reason) }];
  expect(await engine.compile(checking(expression))).toEqual({ problems, unsupported: true });
});

describe('C3', () => {
  const endless = checking(
    'object.spec.numbers.all(a, object.spec.numbers.all(b, object.spec.numbers.all(c, c >= 0)))',
  );
  const large = subjectOf(pod({ numbers: numbers.slice(0, 2000) }));

  test('a runaway costs its own constraint a violation, and the others of its review are answered', async () => {
    const [runaway, fine] = [await jobOf(endless), await jobOf(checking('false'))];
    const answer = found('failed expression: false');
    // A job that is descheduled for its slice starts again in the next lane, whose worker has yet to be started.
    const outcomes = await evaluate([fine, runaway, fine], large, within(6000));
    expect(outcomes).toEqual([answer, expect.objectContaining({ failure: 'timeout' }), answer]);
  });

  test('other reviews are answered while hundreds run away', async () => {
    const [runaway, fine] = [await jobOf(endless), await jobOf(checking('true'))];
    const stop = new AbortController();
    const running = numbers
      .slice(0, 200)
      .map(() => evaluate([runaway], large, { ...within(9500), signal: AbortSignal.any([stop.signal]) }));
    // Behind even the shortest slice of each, this would wait for ten seconds.
    expect(await evaluate([fine], large, within(8000))).toEqual([found()]);
    stop.abort(new Error('hung up'));
    for (const result of await Promise.allSettled(running)) expect(result).toHaveProperty('reason.message', 'hung up');
  });

  test('an expression that is slow but ends gets its answer', async () => {
    const source = checking('object.spec.numbers.all(a, object.spec.numbers.all(b, a + b >= 0))');
    expect(await outcomeOf(source, subjectOf(pod({ numbers: numbers.slice(0, 300) })))).toEqual(found());
  });

  test.each(['"xx"', '[1]', 'b"x"'])('doubling %s for ever is an error, and ends nothing else', async (seed) => {
    const variables = numbers.slice(0, 40).map((index) => ({
      name: `v${index}`,
      expression: index === 0 ? seed : `variables.v${index - 1} + variables.v${index - 1}`,
    }));
    const outcome = await outcomeOf({ variables, ...checking('size(variables.v39) > 0') });
    expect(outcome).toEqual({ failure: 'error', message: expect.stringContaining('longer than') });
  });

  test.each([
    'lists.range(1000000000000)',
    'object.spec.numbers.map(n, object.spec.numbers).flatten()',
    '"%s".format([object.spec.numbers.map(n, object.spec.text)])',
    'object.spec.numbers.map(n, "%s").join().format(object.spec.numbers.map(n, object.spec.text))',
    'strings.quote(strings.quote(object.spec.text))',
    'url("/" + object.spec.text).getEscapedPath()',
    `url("/?" + object.spec.numbers.map(n, "${'&'.repeat(60)}").join()).getQuery()`,
    'object.spec.text.findAll("")',
  ])('%s is an error before it is huge', async (expression) => {
    const subject = subjectOf(pod({ numbers, text: '"'.repeat(1_500_000) }));
    const outcome = await outcomeOf(checking(`size(${expression}) > 0`), subject);
    expect(outcome).toEqual({ failure: 'error', message: expect.stringContaining('longer than') });
  });

  test('find ends on a pattern that would make a backtracking engine run away', async () => {
    const source = checking('object.spec.text.find("(a*)*b") == ""');
    expect(await outcomeOf(source, subjectOf(pod({ text: 'a'.repeat(10_000) })))).toEqual(found());
  });

  test('an expression that fills the heap fails alone', async () => {
    const hog = await jobOf(checking('object.spec.numbers.map(n, [object.spec.text, string(n)].join("-")).size() > 0'));
    const subject = subjectOf(pod({ numbers, text: 'x'.repeat(2_000_000) }));
    const outcomes = await evaluate([hog, await jobOf(checking('true'))], subject, within(60_000));
    expect(outcomes).toEqual([{ failure: 'error', message: expect.stringContaining('memory') }, found()]);
  });
});
