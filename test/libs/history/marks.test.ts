import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openLiveArchive } from '../../../libs/history/archive/live-archive.ts';
import { activityOf } from '../../../libs/history/timeline/activity.ts';
import { ArchiveMarks } from '../../../libs/history/timeline/archive-marks.ts';
import { LiveMarks } from '../../../libs/history/timeline/live-marks.ts';
import { Marks } from '../../../libs/history/timeline/marks.ts';
import { findRow } from '../../../libs/history/timeline/row-names.ts';
import { pageOfRows, type RowQuery } from '../../../libs/history/timeline/rows.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { GAPS_KEY } from '../../../libs/shared/records/gaps.ts';
import { eraseMessage } from '../../../libs/shared/nats/streams.ts';
import { whenAborted } from '../../../libs/shared/process/tasks.ts';
import { startNats } from '../../../sandbox/nats.ts';
import { useSupervisor, VERSIONS } from '../shared/nats.ts';
import { ConfigMap } from '../../support/cluster.ts';
import { eventsState } from '../../services/watcher/helpers.ts';
import { drivenLog, MAPS, mapOf, runOf, storeRun } from './archive-rig.ts';

const supervisor = await useSupervisor();
const WHOLE: RowQuery = { fromMs: 0, toMs: 100, bins: 10, order: 'name', offset: 0, limit: 100 };

function follow(log: LogConnection) {
  const [reader, stop] = [new LiveMarks(log), new AbortController()];
  const running = reader.run(stop.signal);
  onTestFinished(() => (stop.abort(), running));
  return reader;
}

function gistOf(marks: Marks) {
  return marks.rows.map((row) => ({
    key: row.key,
    versions: marks.versionsOf(row).toSorted((a, b) => a.sequence - b.sequence),
    runs: row.runs.map(({ id }) => id).sort(),
  }));
}

describe.for(VERSIONS)('the marks of a live log on $version', ({ oldest }) => {
  test('are, from subjects and headers alone, those that its whole messages give', async (context) => {
    const { log, begin, put, write } = await drivenLog(context, (await startNats(supervisor, { oldest })).url);
    const keys = ['shop/app', 'shop/a.b_c', 'shop/*', 'shop/日本', `shop/${'long.'.repeat(50)}`, 'shop/state'];
    await begin();
    await put(...keys.map((key, at) => mapOf(key, at + 1)));
    await storeRun(log, { id: 'early', key: 'shop/app' });
    const reader = follow(log);
    await expect.poll(() => reader.isLoaded).toBe(true);

    await put(...keys.map((key, at) => mapOf(key, at + 10)));
    await write(MAPS, [{ type: 'deleted', namespace: 'shop', name: 'app', uid: 'shop/app', resourceVersion: '20' }]);
    await begin({ apiVersion: 'v1', kind: 'Namespace' });
    const namespace = {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: 'shop', uid: 'n', resourceVersion: '21' },
    };
    await write('v1/Namespace', [{ type: 'added', object: namespace }]);
    await storeRun(log, { id: 'late', key: 'shop/*' });
    const whole = new ArchiveMarks(await openLiveArchive(log));
    await whole.run(log.link);
    expect(whole.marks.versionCount).toBe(2 * keys.length + 2);
    await expect.poll(() => gistOf(reader.marks)).toEqual(gistOf(whole.marks));
  });

  test('are first read only once more urgent work has ended, even badly', async (context) => {
    const { log, begin, put } = await drivenLog(context, (await startNats(supervisor, { oldest })).url);
    await begin();
    await put(mapOf('shop/app', 1));
    const [live, whole] = [follow(log), new ArchiveMarks(await openLiveArchive(log))];
    await expect.poll(() => live.isLoaded).toBe(true);
    const work = new AbortController();
    const held = [follow(log), whole];
    for (const reader of [live, ...held])
      reader.giveWayTo(whenAborted(work.signal).then(() => Promise.reject(new Error())));
    void whole.run(log.link);

    await put(mapOf('shop/app', 2));
    await expect.poll(() => live.marks.versionCount).toBe(2);
    expect(held.map(({ marks }) => marks.versionCount)).toEqual([0, 0]);
    work.abort();
    await expect.poll(() => held.map(({ marks }) => marks.versionCount)).toEqual([2, 1]);
  });

  test('lose an object that is forgotten, with the errors of its runs', async (context) => {
    const { log, begin, put, forget } = await drivenLog(context, (await startNats(supervisor, { oldest })).url);
    await begin();
    await put(mapOf('shop/app', 1, 'leak'), mapOf('shop/app', 2));
    await storeRun(log, { id: 'leaky', key: 'shop/app', outcome: { result: 'error', error: 'leak' } });
    const reader = follow(log);
    await expect.poll(() => reader.marks.runs).toMatchObject([{ error: 'leak' }]);
    await forget('shop/app');
    await expect.poll(() => [reader.marks.runs, reader.marks.versionCount]).toEqual([[], 1]);
  });

  test('lose what is erased only after its gap was seen, and go on past a record that cannot be read', async (context) => {
    const { log, session, begin, put } = await drivenLog(context, (await startNats(supervisor, { oldest })).url);
    await begin();
    await put(mapOf('shop/app', 1, 'leak'), mapOf('shop/app', 2));
    await storeRun(log, { id: 'leaky', key: 'shop/app' });
    await log.jetstream.publish(log.names.subject('results', 'maps', 'x', '_', '_'), 'not JSON');
    const { id, lastSequence } = await eventsState(log);
    const gaps = [{ source: MAPS, key: 'shop/app', from: lastSequence - 1, until: lastSequence }];
    await session.swap(GAPS_KEY, await session.bucket.get(GAPS_KEY), { log: id, gaps });
    const reader = follow(log);
    const counts = () => [reader.marks.runs.length, reader.marks.versionCount, reader.marks.unreadableCount];
    await expect.poll(() => reader.isLoaded && counts()).toEqual([1, 2, 1]);
    await eraseMessage(log, log.names.stream('results'), 1);
    await eraseMessage(log, log.names.stream('events'), lastSequence - 1);
    await expect.poll(counts).toEqual([0, 1, 1]);
  });

  test('name an outage, and start afresh on a log that was wiped', async (context) => {
    const nats = await startNats(supervisor, { oldest });
    const before = await drivenLog(context, nats.url);
    await before.begin();
    await before.put(mapOf('shop/old', 1));
    const reader = follow(before.log);
    const keys = () => reader.marks.rows.map(({ key }) => key);
    await expect.poll(keys).toEqual(['shop/old']);
    await nats.kill();
    await expect.poll(() => reader.problem).toBeDefined();
    expect(keys()).toEqual(['shop/old']);

    await nats.wipe();
    const after = await drivenLog(context, nats.url, undefined, before.log.names.instance);
    await after.begin();
    await after.put(mapOf('shop/new', 1), mapOf('shop/newer', 2));
    await expect.poll(() => [keys(), reader.problem]).toEqual([['shop/new', 'shop/newer'], undefined]);
  });
});

function marksWith(versions: [key: string, timeMs: number, isDeletion?: boolean][]) {
  const marks = new Marks();
  marks.setSource(MAPS, ConfigMap, false);
  for (const [at, [key, timeMs, isDeletion = false]] of versions.entries()) {
    marks.addVersion(MAPS, key, { sequence: at + 1, timeMs, isDeletion });
  }
  return marks;
}

test('every mark in the span is counted once, in one cluster, however the rows are paged', () => {
  const mark = fc.tuple(fc.constantFrom('a/1', 'a/2', 'b/1', 'c'), fc.integer({ min: -20, max: 120 }));
  const orders = fc.constantFrom('name', 'latest', 'busiest');
  const property = fc.property(
    fc.array(mark),
    fc.array(mark),
    fc.integer({ min: 1, max: 30 }),
    orders,
    (versions, runs, bins, order) => {
      const marks = marksWith(versions);
      for (const [at, [key, startedAt]] of runs.entries()) marks.addRun(runOf({ id: String(at), key, startedAt }));
      const inSpan = (all: [string, number][]) => all.filter(([, timeMs]) => timeMs >= 0 && timeMs <= 100).length;
      const sum = (counts: number[]) => counts.reduce((a, b) => a + b, 0);
      const query = { ...WHOLE, bins, order };
      const { rows, counts, total } = pageOfRows(marks, query);
      for (const [type, all] of [
        ['versions', versions],
        ['runs', runs],
      ] as const) {
        expect(sum(counts[type])).toBe(inSpan(all));
        expect(sum(rows.flatMap((row) => row[type].map(({ count }) => count)))).toBe(inSpan(all));
        for (const row of rows) expect(new Set(row[type].map(({ bin }) => bin)).size).toBe(row[type].length);
      }
      expect(
        Array.from({ length: total }, (_, offset) => pageOfRows(marks, { ...query, offset, limit: 1 }).rows[0]),
      ).toEqual(rows);
    },
  );
  fc.assert(property, { seed: 11, numRuns: 200 });
});

test('a cluster stands for its error or its deletion, and a life has a gap where the object had one', () => {
  const marks = marksWith([
    ['a/1', -5],
    ['a/1', 31],
    ['a/1', 32, true],
    ['a/1', 70],
    ['a/1', 71, true],
    ['a/1', 72],
  ]);
  for (const [startedAt, result] of [
    [1, 'conflict'],
    [2, 'error'],
    [3, 'success'],
  ] as const) {
    marks.addRun(runOf({ id: result, key: 'a/1', startedAt, outcome: { result } }));
  }
  expect(pageOfRows(marks, WHOLE).rows).toMatchObject([
    {
      lives: [
        [0, 32],
        [70, 100],
      ],
      versions: [
        { count: 2, mark: { timeMs: 32 } },
        { count: 3, mark: { timeMs: 71 } },
      ],
      runs: [{ count: 3, mark: { id: 'error' } }],
    },
  ]);
  expect(activityOf(marks, ['idle'], { ...WHOLE, bins: 2 })).toMatchObject([
    { controller: 'idle', runs: [0, 0] },
    { controller: 'maps', runs: [3, 0], errors: [1, 0], lastError: { id: 'error' } },
  ]);
});

test('a run is in the row of each object that it wrote, and counts once whichever of them are shown', () => {
  const marks = marksWith([['a/idle', -5]]);
  const wrote = (name: string) =>
    ({ verb: 'update', code: 200, target: { ...ConfigMap, namespace: 'b', name }, wrote: { uid: name } }) as const;
  marks.addRun(runOf({ id: 'fan', key: 'a/parent', startedAt: 5, calls: [wrote('1'), wrote('2')] }));
  const found = (query: Partial<RowQuery>) => {
    const { rows, counts } = pageOfRows(marks, { ...WHOLE, ...query });
    return [counts.runs[0], ...rows.map(({ key }) => key)];
  };
  expect(found({})).toEqual([1, 'a/parent', 'b/1', 'b/2']);
  expect(found({ namespace: 'b' })).toEqual([1, 'b/1', 'b/2']);
  expect(found({ search: 'IDLE' })).toEqual([0, 'a/idle']);
  expect(found({ outcomes: ['error'] })).toEqual([0]);
});

test('a run is in the rows of objects that only its answers name', () => {
  const marks = marksWith([]);
  const target = { ...ConfigMap, namespace: 'b' };
  const request = { metadata: { namespace: 'b', generateName: 'made-' } };
  const answer = { patch: [{ op: 'add', path: '/metadata/name', value: 'made-x' }] };
  const removed = { body: { items: [mapOf('b/gone', 1)] } };
  marks.addRun(
    runOf({
      id: 'run',
      key: 'a/parent',
      calls: [
        { verb: 'create', code: 201, target, request, answer, wrote: { uid: 'x' } },
        { verb: 'deletecollection', code: 200, target, answer: removed, wroteEach: [{ uid: 'b/gone' }] },
      ],
    }),
  );
  expect(marks.rows.map(({ key }) => key)).toEqual(['a/parent', 'b/gone', 'b/made-x']);
});

describe('rows are named as on the command line', () => {
  const marks = new Marks();
  for (const [apiVersion, kind, keys, aliases] of [
    ['v1', 'ConfigMap', ['shop/app-info', 'default/app-info', 'shop/other']],
    ['extensions.toolkit.fluxcd.io/v1alpha1', 'ClusterConfigMap', ['app-info']],
    ['v1', 'Namespace', ['shop', 'shop-2']],
    ['v1', 'Service', ['shop/web']],
    ['serving.example.com/v1', 'Service', ['shop/fn'], ['ksvc']],
  ] as const) {
    marks.setSource(kind + apiVersion, { apiVersion, kind, aliases }, false);
    for (const key of keys) marks.addVersion(kind + apiVersion, key, { sequence: 1, timeMs: 1, isDeletion: false });
  }
  marks.addRun(runOf({ id: 'run', kind: { apiVersion: 'apps/v1', kind: 'Deployment' }, key: 'a/web', startedAt: 1 }));

  test.for<[Partial<RowQuery>, string]>([
    [{ search: 'configmap/app-info' }, 'default/app-info shop/app-info'],
    [{ search: 'cm/shop/app' }, 'shop/app-info'],
    [{ search: 'configmaps app-info -n shop' }, 'shop/app-info'],
    [{ search: 'ccm' }, 'app-info'],
    [{ search: 'KSVC' }, 'shop/fn'],
    [{ search: 'deploy.apps/web' }, 'a/web'],
    [{ search: 'shop/o' }, 'shop/other'],
    [{ kind: 'Deployment' }, 'a/web'],
    [{ kind: 'Service' }, 'shop/web'],
    [{ kind: 'services' }, 'shop/web shop/fn'],
    [{ namespace: 'shop' }, 'shop/app-info shop/other shop shop/web shop/fn'],
  ])('%j', ([query, keys]) => {
    expect(pageOfRows(marks, { ...WHOLE, ...query }).rows.map(({ key }) => key)).toEqual(keys.split(' '));
  });

  test('one object is in "default" unless told, and a cluster-scoped one ignores the namespace', () => {
    expect(findRow(marks, { kind: 'cm', name: 'app-info' })?.key).toBe('default/app-info');
    expect(findRow(marks, { kind: 'ccm', namespace: 'shop', name: 'app-info' })?.key).toBe('app-info');
    expect(findRow(marks, { kind: 'Deployment', namespace: 'a', name: 'web' })?.runs).toHaveLength(1);
  });
});
