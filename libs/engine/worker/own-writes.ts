import { groupKindOf, isVersionAtLeast, splitKey } from '../../shared/kube/objects.ts';
import { compileSelector } from '../../shared/kube/selectors.ts';
import type { CachedSource } from '../cache/cached-source.ts';
import type { Write } from '../run/journal.ts';

type Condition = () => boolean;

function conditionsFor(cached: CachedSource, writes: Write[]): { lasting: Condition[]; last: Condition[] } {
  const { source } = cached;
  const selector = compileSelector(source.labelSelector ?? '');
  const lasting: Condition[] = [];
  const last: Condition[] = [];
  for (const { kind, key, uid, resourceVersion, labels } of writes) {
    if (groupKindOf(kind) !== groupKindOf(source) || !cached.covers(key)) continue;
    if (source.namespace && splitKey(key).namespace !== source.namespace) continue;
    const cachedMeta = (): { uid: string; resourceVersion: string } | undefined =>
      cached.live?.objects.get(key)?.object.metadata;
    if (resourceVersion === undefined || !selector.matches(labels)) {
      // No version tells of an object that leaves a source. A later write may bring it back in.
      const hasReturned = (): boolean =>
        resourceVersion !== undefined && isVersionAtLeast(cachedMeta()?.resourceVersion, resourceVersion);
      last.push(() => cachedMeta()?.uid !== uid || hasReturned());
    } else {
      const hasPassed = (seen: string | undefined): boolean => isVersionAtLeast(seen, resourceVersion);
      lasting.push(
        () => hasPassed(cachedMeta()?.resourceVersion) || (cached.usable && hasPassed(cached.live?.resourceVersion)),
      );
    }
  }
  return { lasting, last };
}

/**
 * Gives a test of whether the cache has passed a run's writes. Absences are judged last: an object that the run both
 * made and deleted is also absent before the cache has heard of either.
 */
export function ownWritesTest(sources: CachedSource[], writes: Write[]): Condition {
  const conditions = sources.map((source) => conditionsFor(source, writes));
  const unmet = [...conditions.flatMap(({ last }) => last), ...conditions.flatMap(({ lasting }) => lasting)];
  return () => {
    while (unmet.at(-1)?.()) unmet.pop();
    return unmet.length === 0;
  };
}
