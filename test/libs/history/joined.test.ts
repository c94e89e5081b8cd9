import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import type { Archive, Extent, RecordedEvent, RecordedRequest } from '../../../libs/history/archive/archive.ts';
import { holeAt } from '../../../libs/history/archive/holes.ts';
import { readHistory } from '../../../libs/history/archive/object-history.ts';
import { resolvePoint } from '../../../libs/history/archive/points.ts';
import { stateAt } from '../../../libs/history/archive/state.ts';
import { exportBundle, type ExportRequest } from '../../../libs/history/bundle/export.ts';
import { writeBundle } from '../../../libs/history/bundle/writer.ts';
import { readChanges } from '../../../libs/history/changes/read-changes.ts';
import { openBundles, type OpenArchive } from '../../../libs/history/joined/open.ts';
import { keyOf, splitKey, type StoredObject } from '../../../libs/shared/kube/objects.ts';
import type { SourceEvent, SourceState } from '../../../libs/shared/records/events.ts';
import type { RunRecord } from '../../../libs/shared/records/results.ts';
import { ConfigMap } from '../../support/cluster.ts';
import { all, MAPS, mapOf, runOf } from './archive-rig.ts';

const folder = mkdtempSync(join(tmpdir(), 'tidelog-joined-'));
const opened: OpenArchive[] = [];
afterAll(async () => {
  await Promise.all(opened.map((each) => each.close()));
  rmSync(folder, { recursive: true });
});
let files = 0;
const newPath = () => join(folder, `${++files}.tidelog.gz`);
const STEP_MS = 200_000;

async function open(...paths: string[]) {
  const archive = await openBundles(paths);
  opened.push(archive);
  return archive;
}

/** A cluster, and what a watcher, a worker and the witness would record of it. Each message takes a few minutes. */
class Recorded {
  readonly cluster = new Map<string, StoredObject>();
  log = 'first';
  events: RecordedEvent[] = [];
  runs: RunRecord[] = [];
  requests: RecordedRequest[] = [];
  timeMs = Date.parse('2026-01-01T00:00:00Z');
  #version = 0;
  #base = 0;

  add(event: SourceEvent) {
    const [sequence, time] = [this.events.length + 1, `${(this.timeMs += STEP_MS)}000000`];
    this.events.push({ source: MAPS, sequence, time, event });
    const snapshot = { log: this.log, sequence, time, sources: { [MAPS]: sequence } };
    const key = 'object' in event ? keyOf(event.object.metadata) : undefined;
    if (key) this.runs.push(runOf({ id: `run-${time}`, key, snapshot, startedAt: this.timeMs }));
  }

  mark(state: SourceState) {
    if (state === 'stopped') this.#base = this.events.length;
    this.add({ type: 'state', state, source: ConfigMap, base: this.#base, namespaced: true });
  }

  list() {
    this.mark('listing');
    for (const object of this.cluster.values()) this.add({ type: 'added', object });
    this.mark('complete');
    return this;
  }

  put(key: string, isSeen = true) {
    const old = this.cluster.get(key);
    const object = mapOf(key, ++this.#version, `value ${this.#version}`, old?.metadata.uid ?? `uid-${this.#version}`);
    this.cluster.set(key, object);
    if (!isSeen) return this;
    this.add({ type: old ? 'modified' : 'added', object });
    const { timeMs } = this;
    const request = { time: '', timeMs, storedAt: timeMs, authenticated: true, operation: 'UPDATE' } as const;
    this.requests.push({ ...request, object: { ...ConfigMap, ...splitKey(key) }, expected: { [MAPS]: {} } });
    return this;
  }

  remove(key: string, isSeen = true) {
    const { uid } = this.cluster.get(key)?.metadata ?? {};
    this.cluster.delete(key);
    if (uid && isSeen) this.add({ type: 'deleted', ...splitKey(key), uid, resourceVersion: String(++this.#version) });
    return this;
  }

  wipe() {
    [this.log, this.events, this.runs, this.requests, this.#base] = [`${this.log}-again`, [], [], [], 0];
    return this;
  }

  async save(more: Partial<Extent> = {}, instance = 'tidelog') {
    const path = newPath();
    const positionOf = (at: number) => {
      const { sequence, time } = this.events.at(at) as RecordedEvent;
      return { log: this.log, sequence, time };
    };
    await writeBundle(path, async (sink) => {
      for (const run of this.runs) await sink.addRun(run);
      for (const event of this.events) await sink.addEvent(event);
      for (const request of this.requests) await sink.addRequest(request);
      const extent = { horizon: positionOf(0), end: positionOf(-1), sources: { [MAPS]: ConfigMap }, gaps: [], ...more };
      return { instance, extent, contents: {}, witness: { state: 'kept', droppedThroughMs: 0 } as const };
    });
    return path;
  }
}

async function slice(whole: Archive, since: number, until: number, more: ExportRequest = {}) {
  const path = newPath();
  await exportBundle(whole, path, { since: { sequence: since }, until: { sequence: until }, ...more });
  return path;
}

const requestsIn = async (archive: Archive) => (await all(archive.requests?.() as AsyncIterable<unknown[]>)).flat();
const objectsAt = async (archive: Archive, sequence = archive.extent.end.sequence) =>
  (await stateAt(archive, sequence)).objects;

async function storyOf(archive: Archive, key: string) {
  const { versions } = await readHistory(archive, { kind: 'configmap', ...splitKey(key) });
  return versions.map(({ change, missingBefore }) => (missingBefore ? `${change} (${missingBefore})` : change));
}

/** Both ways of reading give the same events, in the order of sequence and of time. */
async function expectOrderly(archive: Archive) {
  const events = await all(archive.events());
  const unparsed = (await all(archive.unparsed({ from: 1, through: archive.extent.end.sequence }))).flat();
  expect(
    unparsed.map(({ source, sequence, time, json, parse }) => ({ source, sequence, time, event: parse(json) })),
  ).toEqual(events);
  for (const [at, { sequence, time }] of events.entries()) {
    expect(sequence).toBeGreaterThan(events[at - 1]?.sequence ?? 0);
    expect(BigInt(time)).toBeGreaterThanOrEqual(BigInt(events[at - 1]?.time ?? 0));
  }
  return events;
}

test('slices of one history, in any order, answer as the whole does wherever one of them reaches', async () => {
  const step = fc.tuple(
    fc.constantFrom('put', 'put', 'put', 'put', 'put', 'put', 'remove', 'remove', 'remove', 'stop'),
    fc.constantFrom('shop/a', 'shop/b', 'shop/c', 'bank/a'),
  );
  const cuts = fc.array(fc.tuple(fc.nat(), fc.nat(25)), { minLength: 2, maxLength: 4 });
  const seen = { unbroken: 0, holes: 0, deletions: 0 };
  const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 40 }), cuts, async (steps, picks) => {
    const recorded = new Recorded().put('shop/a', false).list();
    for (const [does, key] of steps) {
      if (does === 'stop') recorded.mark('stopped');
      if (does === 'stop') recorded.remove(key, false).list();
      else recorded[does](key);
    }
    const whole = await open(await recorded.save());
    const { length } = recorded.events;
    const ranges = picks.map(([at, span]) => [1 + (at % length), Math.min(length, 1 + (at % length) + span)] as const);
    const joined = await open(...(await Promise.all(ranges.map(([since, until]) => slice(whole, since, until)))));
    const { horizon, end, holes = [] } = joined.extent;
    const isCovered = (sequence: number) => ranges.some(([since, until]) => since <= sequence && sequence <= until);

    const events = await expectOrderly(joined);
    for (const { sequence, time } of recorded.events.slice(horizon.sequence - 1, end.sequence)) {
      const points = [{ sequence }, { timeMs: Number(time.slice(0, -6)) }];
      for (const point of points) {
        if (isCovered(sequence)) expect(await resolvePoint(joined, point)).toBe(sequence);
        else await expect(resolvePoint(joined, point)).rejects.toThrow('No bundle has the history');
      }
      if (isCovered(sequence)) expect(await objectsAt(joined, sequence)).toEqual(await objectsAt(whole, sequence));
    }
    const isExact = ({ sequence }: RecordedEvent) =>
      sequence > horizon.sequence && !holeAt(joined.extent, MAPS, sequence);
    expect(events.filter(isExact)).toEqual(recorded.events.slice(0, end.sequence).filter(isExact));
    const runs = await all(joined.runs());
    expect(runs).toEqual(recorded.runs.filter(({ snapshot }) => isCovered(snapshot.sequence)));
    seen.holes += holes.length;
    seen.deletions += events.filter((each) => each.event.type === 'deleted' && !isExact(each)).length;
    if (holes.length > 0) return;

    seen.unbroken++;
    const single = await open(await slice(whole, horizon.sequence, end.sequence));
    expect(events).toEqual(await all(single.events()));
    expect(await requestsIn(joined)).toEqual(await requestsIn(single));
    expect(await readChanges(joined, { limit: 100 })).toEqual(await readChanges(single, { limit: 100 }));
  });
  await fc.assert(property, { seed: 7, numRuns: 40, endOnFailure: true });
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(5);
});

const KEYS = ['shop/same', 'shop/edited', 'shop/deleted', 'shop/recreated'];

function begun() {
  const recorded = new Recorded().list();
  for (const key of KEYS) recorded.put(key);
  return recorded;
}

function changeAll(recorded: Recorded, isSeen: boolean) {
  recorded.put('shop/edited', isSeen).put('shop/edited', isSeen).remove('shop/deleted', isSeen);
  recorded.remove('shop/recreated', isSeen).put('shop/recreated', isSeen).put('shop/new', isSeen);
}

describe.for(['unexported', 'wiped', 'restored'] as const)('across a hole that is %s', (cause) => {
  test('what differs is found after a break, and the rest is no change', async () => {
    const recorded = begun();
    const paths = [await recorded.save()];
    changeAll(recorded, cause === 'unexported');
    if (cause === 'wiped') recorded.wipe().list();
    if (cause === 'restored') {
      recorded.events.length = 2;
      recorded.list();
    }
    const since = recorded.events.length;
    recorded.put('shop/edited');
    const later = await recorded.save();
    paths.unshift(cause === 'unexported' ? await slice(await open(later), since, since + 1) : later);
    const joined = await open(...paths);

    const events = await expectOrderly(joined);
    expect(joined.extent.holes).toMatchObject([{ cause, from: { sequence: 6 } }]);
    expect(await objectsAt(joined)).toEqual(await objectsAt(await open(later)));
    expect(await storyOf(joined, 'shop/same')).toEqual(['created']);
    expect(await storyOf(joined, 'shop/edited')).toEqual(['created', 'modified (hole)', 'modified']);
    expect(await storyOf(joined, 'shop/deleted')).toEqual(['created', 'deleted (hole)']);
    expect(await storyOf(joined, 'shop/recreated')).toEqual(['created', 'deleted (hole)', 'found (hole)']);
    expect(await storyOf(joined, 'shop/new')).toEqual(['found (hole)']);

    const runs = await all(joined.runs());
    expect(new Set(runs.map(({ id }) => id)).size).toBe(runs.length);
    expect(runs.at(-1)?.snapshot).toMatchObject({ log: joined.extent.end.log, sequence: events.at(-1)?.sequence });
    const { notes, changes } = await readChanges(joined, { limit: 100 });
    expect(notes.join()).toContain('No bundle has the history from');
    expect(changes.find(({ key, change }) => key === 'shop/deleted' && change === 'deleted')?.note).toContain(
      'No bundle',
    );
  });
});

test('writes that a watch repeats after a restore are not shown twice', async () => {
  const recorded = begun().put('shop/edited').put('shop/edited').remove('shop/deleted');
  const earlier = await recorded.save();
  for (const { event } of recorded.events.splice(5)) recorded.add(event);
  const later = await recorded.put('shop/edited').save();
  const joined = await open(earlier, later, await recorded.put('shop/same').save());
  await expectOrderly(joined);
  expect(joined.extent.holes).toMatchObject([{ cause: 'restored' }]);
  expect(await storyOf(joined, 'shop/edited')).toEqual(['created', 'modified', 'modified', 'modified']);
  expect(await storyOf(joined, 'shop/deleted')).toEqual(['created', 'deleted']);
  expect(await storyOf(joined, 'shop/same')).toEqual(['created', 'modified']);
});

test('a kind that the later bundle does not record is not taken to be unchanged', async () => {
  const recorded = begun();
  const earlier = await recorded.save();
  recorded.wipe().add({ type: 'state', state: 'complete', source: { apiVersion: 'v1', kind: 'Pod' }, base: 0 });
  for (const event of recorded.events) event.source = 'v1/Pod';
  const joined = await open(earlier, await recorded.save({ sources: { 'v1/Pod': { apiVersion: 'v1', kind: 'Pod' } } }));
  expect(await objectsAt(joined, 6)).toHaveLength(KEYS.length);
  expect(await stateAt(joined, joined.extent.end.sequence)).toMatchObject({
    objects: [],
    markers: [{ source: { kind: 'Pod' } }],
  });
});

test('what was forgotten later is not shown from an earlier bundle, though the log had compacted it', async () => {
  const recorded = begun().put('shop/edited').put('shop/same');
  const earlier = await recorded.save();
  recorded.put('shop/edited');
  recorded.events = recorded.events.filter(({ sequence }) => sequence !== 4 && sequence !== 7);
  recorded.runs = recorded.runs.filter(({ key }) => key !== 'shop/edited');
  recorded.requests = recorded.requests.filter(({ object }) => object.name !== 'edited');
  const gap = { source: MAPS, key: 'shop/edited', from: 7, until: 9 };
  const later = await slice(await open(await recorded.save({ gaps: [gap] })), 8, 9);
  const joined = await open(earlier, later);
  expect(joined.extent.gaps).toEqual([{ ...gap, from: 4 }]);
  expect(await storyOf(joined, 'shop/edited')).toEqual(['found (forgotten)']);
  expect((await stateAt(joined, 5)).unknown).toMatchObject([{ key: 'shop/edited' }]);
  expect(JSON.stringify([await all(joined.runs()), await requestsIn(joined)])).not.toContain('edited');
});

test('the span of a bundle without users is known to lack requests', async () => {
  const recorded = begun();
  const whole = await open(await recorded.put('shop/same').put('shop/same').save());
  const joined = await open(await slice(whole, 1, 5), await slice(whole, 5, 8, { withoutUsers: true }));
  const [missing] = (await joined.requestCoverage?.())?.missing ?? [];
  expect(missing?.fromMs).toBe(recorded.timeMs - 3 * STEP_MS + 1);
  expect(missing?.throughMs).toBeGreaterThan(recorded.timeMs);
});

test('bundles that are not of one history are refused', async () => {
  const recorded = begun().put('default/kube-root-ca.crt');
  const path = await recorded.save();
  const beside = begun();
  beside.log = 'beside';
  await expect(open(path, await beside.save())).rejects.toThrow('two logs that were written at the same time');
  await expect(open(path, await recorded.save({}, 'other'))).rejects.toThrow('of the instance');
  await expect(open(path, await recorded.save({ namespaces: ['shop'] }))).rejects.toThrow('with -n shop');
  recorded.cluster.clear();
  const rebuilt = await recorded.put('default/kube-root-ca.crt', false).wipe().list().save();
  await expect(open(path, rebuilt)).rejects.toThrow('are of different clusters');
});

test('a folder or a pattern stands for its bundles, and a broken one is not passed over', async () => {
  const nightly = join(folder, 'nightly (1)');
  mkdirSync(nightly);
  await expect(open(nightly)).rejects.toThrow('There is no bundle in');
  const whole = await open(await begun().save());
  await exportBundle(whole, join(nightly, 'monday'), { until: { sequence: 4 } });
  await exportBundle(whole, join(nightly, 'tuesday'), { since: { sequence: 3 } });
  await exportBundle(whole, join(nightly, 'wednesday.0123abcd.partial'), { namespaces: ['shop'] });
  writeFileSync(join(nightly, 'README'), 'Nightly exports');
  for (const typed of [nightly, join(nightly, '*day')])
    expect(await all((await open(typed)).events())).toEqual(await all(whole.events()));
  writeFileSync(join(nightly, 'thursday.tidelog.gz'), '');
  await expect(open(nightly)).rejects.toThrow('thursday.tidelog.gz: it is empty');
});
