import { describe, expect, test } from 'vitest';
import { printExplanation } from '../../../cli/commands/inspect/why.ts';
import { Terminal } from '../../../cli/output/terminal.ts';
import { keyOfEvent, type Archive, type Extent, type RecordedEvent } from '../../../libs/history/archive/archive.ts';
import { readHistory } from '../../../libs/history/archive/object-history.ts';
import { findRun } from '../../../libs/history/archive/run-list.ts';
import { compareOutcome } from '../../../libs/history/replay/compare.ts';
import { explain, type Question } from '../../../libs/history/why/explain.ts';
import { graphOfChange } from '../../../libs/history/why/graph.ts';
import type { Explanation } from '../../../libs/history/why/links.ts';
import type { ObjectEvent, SourceEvent, SourceState } from '../../../libs/shared/records/events.ts';
import type { CallRecord, Cause, RunRecord } from '../../../libs/shared/records/results.ts';
import { gistOf } from './why-helpers.ts';

// Races and losses that a real cluster cannot be made to show on demand, written down as they would be recorded.

const KIND = { apiVersion: 'v1', kind: 'ConfigMap' };
const SOURCE = 'v1/ConfigMap';
const APP = { kind: 'cm', name: 'app', namespace: 'shop' };
const positionAt = (sequence: number) => ({ log: 'log', sequence, time: `${1_800_000_000 + sequence}000000000` });
const state = (entered: SourceState): SourceEvent => ({ type: 'state', state: entered, source: KIND, base: 0 });

/** Each field is `name: [value, owner, second of the owner's last write]`. */
function version(name: string, number: number, fields: Record<string, [string, string, number]>): SourceEvent {
  const entries = Object.entries(fields);
  const managedFields = entries.map(([field, [, manager, second]]) => ({
    manager,
    operation: 'Update',
    time: `2027-01-01T00:00:0${second}Z`,
    fieldsV1: { 'f:data': { [`f:${field}`]: {} } },
  }));
  const metadata = { namespace: 'shop', name, uid: name, resourceVersion: String(number), managedFields };
  const object = { ...KIND, metadata, data: Object.fromEntries(entries.map(([field, [value]]) => [field, value])) };
  return { type: number === 1 ? 'added' : 'modified', object };
}

function patch(controller: string, answeredWith: number, data: object): CallRecord {
  const wrote = { uid: 'app', resourceVersion: String(answeredWith) };
  const query = { fieldManager: `tidelog.dev/${controller}` };
  return { verb: 'patch', target: { ...KIND, ...APP }, code: 200, query, request: { data }, wrote };
}

function changeAt(name: string, sequence: number): Cause {
  return { type: 'event', change: 'modified', source: SOURCE, key: `shop/${name}`, uid: name, sequence };
}

function run(id: string, details: Partial<RunRecord>): RunRecord {
  const nothing = { calls: [], effects: [], requeues: [], events: [], logs: [], causes: [{ type: 'sweep' as const }] };
  const names = { id, seed: id, controller: 'paint', kind: KIND, codeVersion: '1', key: 'shop/app', worker: 'w' };
  const when = { attempt: 1, snapshot: { ...positionAt(1), sources: {} }, startedAt: 0, durationMs: 1 };
  return { ...names, ...nothing, ...when, outcome: { result: 'success' }, ...details };
}

/** The events are numbered from 1. An undefined one has been removed. */
function archiveOf(events: (SourceEvent | undefined)[], runs: RunRecord[], extent: Partial<Extent> = {}): Archive {
  const sourceOf = (event: SourceEvent) =>
    'object' in event ? `${event.object.apiVersion}/${event.object.kind}` : SOURCE;
  const recorded = events.flatMap((event, at): RecordedEvent[] =>
    event ? [{ ...positionAt(at + 1), source: sourceOf(event), event }] : [],
  );
  const whole = { horizon: positionAt(0), end: positionAt(events.length), sources: { [SOURCE]: KIND }, gaps: [] };
  return {
    extent: { ...whole, ...extent },
    async *events({ key } = {}) {
      yield* recorded.filter(
        ({ event }) => !key || ('object' in event && `shop/${event.object.metadata.name}` === key),
      );
    },
    async *unparsed({ through }) {
      yield recorded
        .filter(({ sequence }) => sequence <= through)
        .map(({ event, ...place }) => ({
          ...place,
          key: keyOfEvent(event),
          json: Buffer.from(JSON.stringify(event)),
          parse: () => event,
        }));
    },
    async *runs() {
      yield* runs;
    },
    sequenceAt: () => Promise.reject(new Error('these tests name no times')),
  };
}

async function chainIn(archive: Archive, question?: Question) {
  return (await explain(archive, APP, question)).links.map(gistOf);
}

function textOf(explanation: Explanation) {
  let text = '';
  printExplanation(
    explanation,
    new Terminal({ isTTY: false, hasColors: () => false, write: (line) => (text += line) }),
  );
  return text;
}

const RED = version('app', 1, { color: ['red', 'helm', 1], size: ['1', 'ann', 1] });
const PAINTED = version('app', 2, { color: ['blue', 'tidelog.dev/paint', 2], size: ['1', 'ann', 1] });
const PAINT = patch('paint', 2, { color: 'blue' });
const BY_PAINT = 'proven: patch by paint shop/app';

describe('a write that was answered with a version', () => {
  test('did not make it, if an outsider was a moment quicker with the same value', async () => {
    const edited = version('app', 2, { color: ['blue', 'kubectl-edit', 2], size: ['1', 'ann', 1] });
    const archive = archiveOf([RED, edited], [run('a', { calls: [PAINT] })]);
    expect((await readHistory(archive, APP)).versions[1]?.writer).toMatchObject({ manager: 'kubectl-edit' });
  });

  test('did not make it, if managedFields names another controller, whose record is lost', async () => {
    const idle = run('a', { controller: 'varnish', calls: [patch('varnish', 2, { color: 'blue' })] });
    expect(await chainIn(archiveOf([RED, PAINTED], [idle]))).toEqual(['inferred: by tidelog.dev/paint']);
  });

  test('did not make it, if it was the version on which the write was conditional', async () => {
    const idle = { ...PAINT, request: { metadata: { resourceVersion: '2' } } };
    expect(await chainIn(archiveOf([RED, PAINTED], [run('a', { calls: [idle] })]))).toEqual([
      'inferred: by tidelog.dev/paint',
    ]);
  });

  test('did not make it, if the run had already seen it', async () => {
    const later = run('a', { calls: [PAINT], snapshot: { ...positionAt(2), sources: {} } });
    const { links } = await explain(archiveOf([RED, PAINTED], [later]), APP);
    expect(links).toMatchObject([{ certainty: 'inferred', note: expect.stringContaining('was killed') }]);
  });

  test.each([
    [{ color: 'red' }, ['unknown: by nobody']],
    [{ size: null }, [BY_PAINT, 'proven: sweep']],
  ])('made a removal only if it reached that field: %j', async (data, chain) => {
    const events = [RED, version('app', 2, { color: ['red', 'helm', 1] })];
    expect(await chainIn(archiveOf(events, [run('a', { calls: [patch('paint', 2, data)] })]))).toEqual(chain);
  });

  test.each<[string, Partial<CallRecord>, boolean]>([
    ['an apply by another manager', { contentType: 'application/apply-patch+yaml' }, false],
    [
      "an apply by the field's manager",
      { contentType: 'application/apply-patch+yaml', query: { fieldManager: 'ann' } },
      true,
    ],
    ['a withheld call', { request: undefined, query: undefined }, false],
    ['a JSON patch of another field', { request: [{ op: 'replace', path: '/data/color', value: 'red' }] }, false],
    ['a JSON patch of that field', { request: [{ op: 'remove', path: '/data/size' }] }, true],
  ])('made a removal only if it could have: %s', async (_what, call, couldHave) => {
    const events = [RED, version('app', 2, { color: ['red', 'helm', 1] })];
    const [link] = await chainIn(archiveOf(events, [run('a', { calls: [{ ...PAINT, ...call }] })]));
    expect(link).toBe(couldHave ? BY_PAINT : 'unknown: by nobody');
  });

  test('is not chosen among those of two keys that raced', async () => {
    const runs = [run('a', { calls: [PAINT] }), run('b', { calls: [PAINT], key: 'shop/other' })];
    const { links } = await explain(archiveOf([RED, PAINTED], runs), APP);
    expect(links).toMatchObject([{ certainty: 'unknown', reason: expect.stringContaining('paint shop/other') }]);
  });
});

describe('the chain stops, and says why,', () => {
  const gaps = [{ source: SOURCE, key: 'shop/input', from: 1, until: 4 }];
  test.each<[string, Partial<RunRecord>, Partial<Extent>]>([
    ['from before history begins', {}, { horizon: positionAt(2) }],
    ['erased by "tidelog forget"', {}, { gaps }],
    ['only the namespaces shop', {}, { namespaces: ['shop'] }],
    ['an earlier log', { snapshot: { ...positionAt(1), log: 'wiped', sources: {} } }, {}],
    ['That run has no record', { causes: [{ type: 'requeue', reason: 'timer', run: 'gone' }] }, {}],
    ['names none', { causes: [], moreCauses: 3 }, {}],
  ])('at: %s', async (reason, details, extent) => {
    const painter = run('a', { calls: [PAINT], causes: [changeAt('input', 1)], ...details });
    const { links } = await explain(archiveOf([undefined, RED, PAINTED], [painter], extent), APP);
    expect(links).toMatchObject([
      { certainty: 'proven' },
      { certainty: 'unknown', reason: expect.stringContaining(reason) },
    ]);
  });
});

describe('where versions are missing', () => {
  const runs = [run('a', { calls: [PAINT] })];
  const gaps = [{ source: SOURCE, key: 'shop/app', from: 1, until: 2 }];

  test.each([
    ['horizon', archiveOf([undefined, PAINTED], runs, { horizon: positionAt(2) })],
    ['forgotten', archiveOf([undefined, PAINTED], runs, { gaps })],
    ['listed', archiveOf([state('listing'), PAINTED, state('complete')], runs)],
  ])('(%s), the run that wrote the next is not credited with each of its fields', async (missingBefore, archive) => {
    const { subject, links } = await explain(archive, APP);
    expect(subject).toMatchObject({ change: 'found', missingBefore, note: expect.any(String) });
    expect(links.map(gistOf)).toEqual([BY_PAINT, 'proven: sweep']);
    expect(await chainIn(archive, { field: ['data', 'size'] })).toEqual(['inferred: by ann']);
  });

  test('a list that finds the changes of two writers names neither alone', async () => {
    const both = version('app', 3, { color: ['blue', 'bob', 2], size: ['2', 'ann', 3] });
    const archive = archiveOf([RED, state('listing'), both, state('complete')], []);
    expect((await explain(archive, APP)).links).toMatchObject([{ reason: expect.stringContaining('bob, ann') }]);
    expect(await chainIn(archive, { field: ['data', 'color'] })).toEqual(['inferred: by bob']);
  });

  test('a point among them is refused', async () => {
    const at = { sequence: 1 };
    await expect(chainIn(archiveOf([undefined, PAINTED], runs, { gaps }), { at })).rejects.toThrow('was erased');
  });

  test('a source that has failed is said to be behind', async () => {
    const { notes } = await explain(archiveOf([RED, state('failed')], []), APP);
    expect(notes).toEqual([expect.stringContaining('later changes may be missing')]);
  });
});

test('of several causes, news is followed before an echo, and the others are listed', async () => {
  const input = [1, 2].map((number) => version('input', number, { color: [`${number}`, 'kubectl-edit', number] }));
  const again = version('app', 3, { color: ['green', 'tidelog.dev/paint', 3], size: ['1', 'ann', 1] });
  const causes = [changeAt('input', 3), changeAt('app', 4)];
  const runs = [run('a', { calls: [PAINT] }), run('b', { calls: [patch('paint', 3, {})], causes, moreCauses: 2 })];
  const { links } = await explain(archiveOf([RED, ...input, PAINTED, again], runs), APP);
  expect(links.map(gistOf)).toEqual([BY_PAINT, 'proven: ConfigMap shop/input modified', 'inferred: by kubectl-edit']);
  expect(links[1]).toMatchObject({ moreCauses: 2, others: [[{ key: 'shop/app' }, { run: { id: 'a' } }]] });
});

test('a day of timers is followed to its start, as one link', async () => {
  const ticks = Array.from({ length: 3000 }, (_, at) =>
    run(`${at + 1}`, {
      causes: [{ type: 'requeue', reason: 'timer', run: `${at}` }],
      calls: at === 2999 ? [PAINT] : [],
    }),
  );
  const { links } = await explain(archiveOf([RED, PAINTED], [run('0', {}), ...ticks]), APP);
  expect(links).toMatchObject([
    { type: 'write' },
    { reason: 'timer' },
    { pattern: 'timer', runs: 2999 },
    { type: 'sweep' },
  ]);
});

test('a prefix names a run only if no other has it', async () => {
  const archive = archiveOf([], [run('ab1', {}), run('ab2', {})]);
  expect((await findRun(archive, 'ab2')).id).toBe('ab2');
  await expect(findRun(archive, 'ab')).rejects.toThrow('such as ab1 and ab2');
});

test('a cause whose sequence was issued again after a restore is not taken for the later version', async () => {
  const causes = [{ ...changeAt('app', 1), resourceVersion: '0' }];
  const { links } = await explain(archiveOf([RED, PAINTED], [run('a', { calls: [PAINT], causes })]), APP);
  expect(links.at(-1)).toMatchObject({ type: 'missing', reason: 'A restore of NATS took that version back.' });
});

test('two changes of an owner that could account for a write are both shown, each where it differs', async () => {
  const long = (word: string) => `${'a'.repeat(300)}${word}`;
  const owned = (number: number, second: number) => {
    const event = version('app', number, { hash: [String(number), 'operator', second] }) as ObjectEvent;
    event.object.metadata.ownerReferences = [{ ...KIND, name: 'boss', uid: 'boss', controller: true }];
    return event;
  };
  const events = [
    version('boss', 1, { a: [long('old'), 'helm', 1], b: ['1', 'other', 1] }),
    { ...owned(2, 2), type: 'added' as const },
    version('boss', 3, { a: [long('new'), 'ann', 3], b: ['1', 'other', 1] }),
    version('boss', 4, { a: [long('new'), 'ann', 3], b: ['2', 'bob', 4] }),
    owned(5, 5),
  ];
  const explanation = await explain(archiveOf(events, []), APP);
  const verdict =
    'More than one change could account for it: bob, which changed ConfigMap shop/boss; or ann, which changed ConfigMap shop/boss.';
  const graph = graphOfChange(explanation);
  expect(graph.verdict).toBe(verdict);
  expect(graph.steps[1]?.alternatives[0]?.[0]?.node.fields).toEqual([
    { path: 'data.a', before: '…aaaaaaaaaaold"', after: '…aaaaaaaaaanew"' },
  ]);

  const text = textOf(explanation);
  expect(text).toMatch(/written by bob.*\nor, in place of ConfigMap shop\/boss [^]*old" → …a+new"[^]*written by ann/);
  expect(text).toContain(verdict);
});

test('an apply of the same values is not taken for the last change', async () => {
  const idle = version('app', 2, { color: ['red', 'helm', 1], size: ['1', 'ann', 1] }) as ObjectEvent;
  idle.object.metadata.managedFields.push({ manager: 'pipeline', operation: 'Apply', fieldsV1: { 'f:data': {} } });
  const first = version('app', 1, { color: ['red', 'helm', 2], size: ['1', 'ann', 1] }) as ObjectEvent;
  idle.object.metadata.managedFields[0] = first.object.metadata.managedFields[0];
  expect(textOf(await explain(archiveOf([first, idle], []), APP))).toMatch(
    /pipeline, which wrote ConfigMap shop\/app without changing a value[^]*someone meant[^]*helm, which created/,
  );
});

test("a controller's write without a known cause is not concluded with a person's name", async () => {
  const owned = (number: number, type: 'added' | 'modified') => {
    const { object } = version('app', number, { hash: [String(number), 'operator', number] }) as ObjectEvent;
    object.metadata.ownerReferences = [{ ...KIND, name: 'boss', uid: 'boss', controller: true }];
    return { type, object };
  };
  const events = [version('boss', 1, { a: ['1', 'ann', 1] }), owned(2, 'added'), owned(3, 'modified')];
  expect(textOf(await explain(archiveOf(events, []), APP))).toMatch(
    /written by ann.*\n\nThe trail ends at ConfigMap shop\/boss: history does not show what made a controller act.\n$/,
  );
});

test("the latest Warning Events of the object are listed, as of the version asked about, and no namesake's", async () => {
  const Event = { apiVersion: 'v1', kind: 'Event' };
  const warning = (reason: string, more = {}, uid = 'app'): SourceEvent => {
    const metadata = { namespace: 'shop', name: reason, uid: reason, resourceVersion: '9' };
    const involvedObject = { ...KIND, namespace: 'shop', name: 'app', uid };
    const object = { ...Event, metadata, involvedObject, type: 'Warning', reason, message: 'a\nb', ...more };
    return { type: 'added', object };
  };
  const events = [RED, ...['A', 'B', 'C'].map((reason) => warning(reason)), warning('D', { count: 2 })];
  const others = [warning('Fine', { type: 'Normal' }), warning('Old', {}, 'a namesake')];
  const archive = archiveOf([...events, ...others], [], { sources: { [SOURCE]: KIND, 'v1/Event': Event } });
  expect(textOf(await explain(archive, APP)).match(/^Warning.*/gm)).toEqual([
    expect.stringMatching(/^Warning D, 2 times, last at [\d: -]+: a\\nb$/),
    expect.stringMatching(/^Warning C at /),
    expect.stringMatching(/^Warning B at /),
  ]);
  expect((await explain(archive, APP, { at: { sequence: 1 } })).warnings).toEqual([]);
});

test('a name that is not authenticated is marked, even if only a fight has it', async () => {
  const explanation = await explain(archiveOf([RED], []), APP);
  const printed = (isAuthenticated: boolean) =>
    textOf({
      ...explanation,
      fight: { fields: [], parties: [{ certainty: 'witnessed', user: 'rob', isAuthenticated }] },
    });
  expect([true, false].map((each) => printed(each).includes('not authenticated'))).toEqual([false, true]);
});

test("a Pod's own family is read, and not the one that its name suggests or any other", async () => {
  const Pod = { apiVersion: 'v1', kind: 'Pod' };
  const ReplicaSet = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };
  let count = 0;
  const made = (kind: object, name: string, manager: string, owner?: string): SourceEvent => {
    const ownerReferences = owner ? [{ ...ReplicaSet, name: owner, uid: owner, controller: true }] : [];
    const managedFields = [{ manager, operation: 'Update' }];
    const metadata = { namespace: 'shop', name, uid: name, resourceVersion: String(++count) };
    const spec = owner ? {} : { replicas: 2 };
    return { type: 'added', object: { ...kind, metadata: { ...metadata, ownerReferences, managedFields }, spec } };
  };
  const events = [
    ...['web', 'old', 'db'].map((name) => made(ReplicaSet, name, `kubectl-${name}`)),
    ...[
      ['db-a', 'db'],
      ['stray', 'web'],
      ['old-a', 'web'],
    ].map(([name, owner]) => made(Pod, name, 'kube-controller-manager', owner)),
  ];
  const whole = archiveOf(events, [], { sources: { 'v1/Pod': Pod, 'apps/v1/ReplicaSet': ReplicaSet } });
  const read = new Set<string>();
  const archive: Archive = {
    ...whole,
    keys: async (source) => events.flatMap((each) => (source.endsWith(each.object.kind) ? keyOfEvent(each) : [])),
    events: (query) => (read.add(query.key), whole.events(query)),
    unparsed: () => expect.unreachable('No source needs a scan.'),
  };
  const { links } = await explain(archive, { kind: 'Pod', namespace: 'shop', name: 'old-a' });
  expect(links[1]).toMatchObject({ key: 'shop/web', evidence: 'ReplicaSet shop/web wanted 2 and had 1.' });
  expect(read).not.toContain('shop/db-a');
});

test('a long denial that an older record has cut short replays as the same', () => {
  const error = `denied the request: ${'no team; '.repeat(400)}`;
  const recorded = { result: 'error', error: `${error.slice(0, 1999)}…` } as const;
  expect(compareOutcome(recorded, { result: 'error', error })).toEqual([]);
  expect(compareOutcome(recorded, { result: 'error', error: `not ${error}` })).not.toEqual([]);
});
