import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { RecordedRequest } from '../../../../libs/history/archive/archive.ts';
import { creditOf } from '../../../../libs/history/witness/credit.ts';
import { Credits } from '../../../../libs/history/witness/credits.ts';
import type { Write } from '../../../../libs/history/witness/fit.ts';
import { fieldOf, textOf } from '../../../../libs/shared/json/values.ts';
import type { StoredObject } from '../../../../libs/shared/kube/objects.ts';
import { asRecorded } from '../../../../libs/shared/kube/projection.ts';
import { contentFingerprint, fingerprintOf } from '../../../../libs/shared/records/fingerprints.ts';
import type { WitnessedRequest } from '../../../../libs/shared/records/requests.ts';
import { sourceId, sourceOf, type Source } from '../../../../libs/shared/records/sources.ts';
import { mapOf } from '../archive-rig.ts';
import { requestOf, said } from './helpers.ts';

const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' };
const KEPT = { state: 'kept', droppedThroughMs: 0 } as const;
const NOW = 1_800_000_000_000;

function stored(request: WitnessedRequest | undefined, more: Partial<RecordedRequest> = {}): RecordedRequest {
  const timeMs = Date.parse(request?.time ?? '');
  return { ...JSON.parse(JSON.stringify(request)), timeMs, storedAt: timeMs + 2, ...more };
}

function writeAt(timeMs: number, before?: StoredObject, after?: StoredObject, source: Source = ConfigMap): Write {
  const [uid, base] = [(after ?? before)?.metadata.uid ?? '', before?.metadata.resourceVersion];
  const recorded = { before: before && asRecorded(source, before), after: after && asRecorded(source, after) };
  return { source: sourceId(source), key: 'shop/app', uid, timeMs, base, followsBreak: false, ...recorded };
}

function withMetadata(object: StoredObject, metadata: object): StoredObject {
  return { ...object, metadata: { ...object.metadata, ...metadata } };
}

const attempts = fc.array(
  fc.record({
    user: fc.constantFrom('alice', 'bob', 'carol'),
    /** Null deletes. Few values, so that users often ask for the same. */
    value: fc.constantFrom('a', 'b', 'c', null),
    fate: fc.constantFrom('allowed', 'allowed', 'denied', 'denied by us'),
    isMissed: fc.constantFrom(false, false, false, true),
    isRetried: fc.boolean(),
    startsAt: fc.oneof(fc.nat(200), fc.nat(5000), fc.nat(400_000)),
    takesMs: fc.oneof(fc.nat(50), fc.nat(30_000)),
  }),
  { maxLength: 12, size: 'max' },
);

test('among racing, denied and missed requests, only a twin of a missed one can be mistaken for it', () => {
  const tally = { versions: 0, credited: 0 };
  const property = fc.property(attempts, fc.oneof(fc.nat(50), fc.nat(60_000)), (all, lagMs) => {
    const credits = new Credits({ 'v1/ConfigMap': ConfigMap }, KEPT);
    type Asked = { user: string; old?: StoredObject; value: string | null; at: number; isMissed: boolean };
    const asked: Asked[] = [];
    const versions: { write: Write; by: Asked; takesMs: number }[] = [];
    const agenda: { at: number; act: () => void }[] = [];
    let current: StoredObject | undefined;
    const ask = (attempt: (typeof all)[number], at: number) => {
      const { user, value, fate, isMissed, takesMs } = attempt;
      const old = current;
      if ((textOf(fieldOf(old, 'data'), 'value') || null) === value) return;
      const managedFields = [{ manager: 'kubectl', time: new Date(at - (at % 1000)).toISOString() }];
      const { uid = `uid-${asked.length}`, resourceVersion } = old?.metadata ?? {};
      const fresh =
        value === null ? undefined : withMetadata(mapOf('shop/app', 0, value, uid), { resourceVersion, managedFields });
      const by = { user, old, value, at, isMissed };
      asked.push(by);
      const request = requestOf(user, old, fresh, { timeMs: at });
      if (!isMissed) credits.add(stored(request));
      if (!isMissed && fate === 'denied by us') credits.add(stored(request, { deniedBy: ['Rule/one'] }));
      const commit = () => {
        if (current !== old) return attempt.isRetried ? ask({ ...attempt, isRetried: false }, at + takesMs) : undefined;
        current = fresh && withMetadata(fresh, { resourceVersion: String(versions.length + 1) });
        versions.push({ write: writeAt(at + takesMs + lagMs, old, current), by, takesMs });
      };
      if (fate === 'allowed') agenda.push({ at: at + takesMs, act: commit });
    };
    for (const each of all) agenda.push({ at: NOW + each.startsAt, act: () => ask(each, NOW + each.startsAt) });
    while (agenda.length > 0)
      agenda
        .sort((a, b) => a.at - b.at)
        .shift()
        ?.act();

    for (const { write, by, takesMs } of versions) {
      const credit = credits.of(write);
      const twins = asked.filter((each) => each.user !== by.user && each.old === by.old && each.value === by.value);
      tally.versions++;
      if (credit.type === 'witnessed') tally.credited++;
      if (credit.type === 'witnessed' && credit.user.username !== by.user) {
        expect(by.isMissed).toBe(true);
        expect(twins.some(({ at }) => Math.abs(at - by.at) < 1000 || write.timeMs - at <= 3000)).toBe(true);
      }
      if (by.isMissed) continue;
      if (credit.type === 'candidates') expect(credit.usernames).toContain(by.user);
      if (twins.length === 0 && takesMs + lagMs <= 3000) expect(said(credit)).toBe(by.user);
    }
  });
  fc.assert(property, { seed: 21, numRuns: 800 });
  expect(tally.credited).toBeGreaterThan(tally.versions / 2);
});

const first = mapOf('shop/app', 1, 'a');
const deletion = (user: string, agoMs: number, more = {}) =>
  stored(requestOf(user, first, undefined, { timeMs: NOW - agoMs }), more);
const deleter = (requests: RecordedRequest[], write = writeAt(NOW, first), droppedThroughMs = 0) =>
  said(creditOf(write, ConfigMap, requests, { state: 'kept', droppedThroughMs }));

test('a deletion is credited only to a prompt request without a rival', () => {
  expect(deleter([deletion('alice', 4000)])).toBe('(unproven)');
  expect(deleter([deletion('alice', 20_000), deletion('bob', 10)])).toBe('alice|bob');
  expect(deleter([deletion('alice', 40_000), deletion('bob', 10)])).toBe('bob');
  expect(deleter([deletion('alice', -9000), deletion('bob', 10)])).toBe('alice|bob');
  expect(deleter([deletion('bob', -60_000, { storedAt: NOW - 5 })])).toBe('bob');
  expect(deleter([deletion('bob', 10)], { ...writeAt(NOW, first), followsBreak: true })).toBe('(break)');
  expect(deleter([deletion('bob', 10)], undefined, NOW - 20)).toBe('(dropped)');
});

test('one of our own denials rules out one request', () => {
  const deniedBy = ['Rule/one'];
  const both = [deletion('alice', 900), deletion('bob', 10)];
  expect(deleter([...both, deletion('alice', 899, { deniedBy })])).toBe('bob');
  expect(deleter([...both, deletion('alice', 899, { deniedBy }), deletion('alice', 20)])).toBe('alice|bob');
  expect(deleter([...both, deletion('alice', 899, { deniedBy, authenticated: false })])).toBe('alice|bob');
});

test("a deletion that the watcher recorded late goes by the API server's time", () => {
  const terminating = withMetadata(first, { deletionTimestamp: new Date(NOW - 60_000).toISOString() });
  const write = writeAt(NOW, first, terminating);
  expect(deleter([deletion('bob', 59_500)], write)).toBe('bob');
  expect(deleter([deletion('bob', 70_000)], write)).toBe('(unproven)');
});

test('a version that a list found is credited only if it is still as it was created', () => {
  const created = [stored(requestOf('alice', undefined, first, { timeMs: NOW - 9000 }))];
  const found = (object: StoredObject) => deleter(created, { ...writeAt(NOW, undefined, object), followsBreak: true });
  expect([found(first), found(mapOf('shop/app', 2, 'b'))]).toEqual(['alice', '(break)']);
});

test('an update is credited with taking an object into a selection, and out of it', () => {
  const source = sourceOf(ConfigMap, { selector: 'tier' });
  const inside = withMetadata(mapOf('shop/app', 2, 'a'), { labels: { tier: 'web' } });
  const credits = new Credits({ [sourceId(source)]: source }, KEPT);
  credits.add(stored(requestOf('alice', first, inside, { timeMs: NOW, sources: [source] })));
  credits.add(stored(requestOf('bob', inside, first, { timeMs: NOW, sources: [source] })));
  expect(said(credits.of(writeAt(NOW, undefined, inside, source)))).toBe('alice');
  expect(said(credits.of(writeAt(NOW, inside, undefined, source)))).toBe('bob');
});

test('a record does not depend on anything that its sources leave out', () => {
  const Secret = { apiVersion: 'v1', kind: 'Secret' };
  const narrowings = [{ omit: ['data.value'] }, { metadataOnly: true }, { selector: 'tier' }];
  for (const source of [Secret, ...narrowings.map((each) => sourceOf(ConfigMap, each))]) {
    const { apiVersion, kind } = source;
    const old = withMetadata({ ...first, apiVersion, kind }, { labels: { tier: 'web' } });
    const [one, other] = ['first guess', 'second guess'].map((value) => {
      const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': value };
      const fresh = withMetadata({ ...mapOf('shop/app', 1, value), apiVersion, kind }, { annotations });
      return requestOf('alice', old, fresh, { timeMs: NOW, sources: [source] });
    });
    expect(one).toBeDefined();
    expect(one).toEqual(other);
  }
  for (const narrowing of [{ namespace: 'bank' }, { selector: 'tier' }, { fieldSelector: 'metadata.name=other' }]) {
    expect(requestOf('alice', undefined, first, { sources: [sourceOf(ConfigMap, narrowing)] })).toBeUndefined();
  }
});

test('a record leaves out what an authenticator added, and says so', () => {
  const extra = { 'authentication.kubernetes.io/pod-name': ['ci-0'], assertion: ['a token'] };
  expect(
    requestOf('', undefined, first, { more: { userInfo: { username: 'ci', groups: ['g'], extra } } })?.user,
  ).toEqual({
    username: 'ci',
    groups: ['g'],
    extra: { 'authentication.kubernetes.io/pod-name': ['ci-0'] },
    withheld: ['extra.assertion'],
  });
});

test('fingerprints stay as they were stored, and tell near values apart', () => {
  expect(contentFingerprint(mapOf('shop/app', 1, 'é'.repeat(200)))).toMatchInlineSnapshot(`3811539657`);
  expect(fingerprintOf({ a: 1, b: [], c: null, d: 'x' })).toBe(fingerprintOf({ d: 'x', a: 1 }));
  const near = [{ a: 1, b: 2 }, { a: 2, b: 1 }, { a: '1', b: 2 }, { a: {} }, {}, [1, 2], [2, 1], [[1], 2], '', 0];
  const counts = Array.from({ length: 3000 }, (_, index) => ({ [`k${index % 50}`]: `v${index}`, n: index % 7 }));
  expect(new Set([...near, ...counts].map(fingerprintOf)).size).toBe(near.length + counts.length);
});
