import { groupKindOf, isVersionAtLeast, splitKey } from '../../shared/kube/objects.ts';
import { compileSelector } from '../../shared/kube/selectors.ts';
import type { CachedSource } from '../cache/cached-source.ts';
import type { LogCache } from '../cache/log-cache.ts';
import type { Write } from '../run/journal.ts';
import type { ControllerInputs } from './controller-inputs.ts';

const OWN_WRITES_WAIT_MS = 5000;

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

/**
 * The writes of each key's last run, until the cache has passed them. They outlive a shift: a lost connection ends one
 * just when the log falls behind, and the next begins with a sweep.
 */
export class OwnWrites {
  readonly #inputs: ControllerInputs;
  readonly #cache: LogCache;
  readonly #unseen = new Map<string, { writes: Write[]; waitUntil: number }>();

  constructor(inputs: ControllerInputs, cache: LogCache) {
    this.#inputs = inputs;
    this.#cache = cache;
  }

  /** For a shift that takes partitions. Other keys are forgotten once their wait is over: they have a new owner. */
  unseenAmong(isTaken: (key: string) => boolean): string[] {
    for (const [key, { waitUntil }] of this.#unseen)
      if (!isTaken(key) && waitUntil < performance.now()) this.#unseen.delete(key);
    return [...this.#unseen.keys()].filter(isTaken);
  }

  note(key: string, writes: Write[]): void {
    if (writes.length > 0) this.#unseen.set(key, { writes, waitUntil: performance.now() + OWN_WRITES_WAIT_MS });
  }

  /** Resolves with false if the wait ran out. */
  async reachCache(key: string, signal: AbortSignal): Promise<boolean> {
    const unseen = this.#unseen.get(key);
    if (!unseen) return true;
    const hasPassed = ownWritesTest(this.#inputs.sourcesOf(key), unseen.writes);
    const seen = await this.#cache.changes.until(hasPassed, signal, Math.ceil(unseen.waitUntil - performance.now()));
    this.#unseen.delete(key);
    return seen;
  }
}
