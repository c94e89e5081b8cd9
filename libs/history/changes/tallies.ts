import { groupKindOf } from '../../shared/kube/objects.ts';
import type { Warning } from '../archive/warnings.ts';
import type { Place, Tally, WarningGroup } from './list.ts';
import type { Origins } from './origins.ts';
import type { Scanned } from './track.ts';

export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

export function placeOf({ apiVersion, kind, key, sequence }: Scanned): Place {
  return { apiVersion, kind, key, sequence };
}

/** To whoever asks for it, a deletion is one act, whether or not the object then waits for finalizers. */
export function actOf({ change, facts }: Scanned): Scanned['change'] {
  return change === 'modified' && facts.role === 'deletion' ? 'deleted' : change;
}

function tallyOf(versions: Scanned[], origins: Origins): Tally {
  const uidsWith = (...acts: Scanned['change'][]): Set<string> =>
    new Set(versions.flatMap((each) => (acts.includes(actOf(each)) ? each.uid : [])));
  const [created, deleted] = [uidsWith('created', 'found'), uidsWith('deleted', 'left')];
  const modified = [...uidsWith('modified')].filter((uid) => !created.has(uid) && !deleted.has(uid));
  const latest = versions.findLast(({ facts }) => facts.role !== 'cleanup') ?? (versions.at(-1) as Scanned);
  const controllers = versions.flatMap((each) => origins.runOf(each)?.controller ?? []);
  return {
    apiVersion: latest.apiVersion,
    kind: latest.kind,
    created: created.size,
    modified: modified.length,
    deleted: deleted.size,
    isShared: versions.some((each) => origins.of(each)?.isShared),
    controllers: [...new Set(controllers)].sort(),
    isOneObject: versions.every(({ key }) => key === latest.key),
    latest: placeOf(latest),
  };
}

/** One for each kind, in the order in which they were first touched. */
export function talliesOf(versions: Scanned[], origins: Origins): Tally[] {
  return [...groupBy(versions, groupKindOf).values()].map((each) => tallyOf(each, origins));
}

/** Oldest first. `scopeOf` keeps apart those that have the same kind and reason. */
export function groupWarnings(warnings: Warning[], scopeOf: (warning: Warning) => string = () => ''): WarningGroup[] {
  const inOrder = warnings.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time));
  const groups = groupBy(inOrder, (each) => `${scopeOf(each)} ${each.object.kind} ${each.reason}`);
  return [...groups.values()]
    .map((group) => ({
      ...(group.at(-1) as Warning),
      count: group.reduce((sum, { count }) => sum + count, 0),
      objects: new Set(group.map(({ object }) => object.key)).size,
    }))
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
}
