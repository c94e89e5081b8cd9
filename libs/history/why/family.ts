import { isVersionAtLeast, splitKey, type OwnerReference } from '../../shared/kube/objects.ts';
import { isMeant } from '../archive/facts.ts';
import type { Version } from '../archive/versions.ts';

/** A version, as far as its causes depend on it. */
export interface Observed extends Pick<
  Version,
  | 'apiVersion'
  | 'kind'
  | 'key'
  | 'uid'
  | 'sequence'
  | 'time'
  | 'resourceVersion'
  | 'change'
  | 'changes'
  | 'missingBefore'
  | 'managers'
  | 'owners'
  | 'facts'
> {
  /** Whom the witness saw ask for it. */
  user?: string | undefined;
}

/** A controller that is running reacts within this time. */
export const PROMPT_MS = 10_000;
/** Two watches are never further apart than this, unless one was interrupted. */
const WATCH_LAG_MS = 60_000;

export function msBetween(earlier: Observed, later: Observed): number {
  return Date.parse(later.time) - Date.parse(earlier.time);
}

/**
 * Each kind has its own watch, so the log may have two writes in either order, but they share one series of resource
 * versions. That series starts again when etcd is restored, so it decides only between neighbours.
 */
export function isBefore(a: Observed, b: Observed): boolean {
  const [first, second] = [a.resourceVersion, b.resourceVersion];
  if (a.uid === b.uid || first === undefined || second === undefined || first === second)
    return a.sequence < b.sequence;
  const byVersion = isVersionAtLeast(second, first);
  if (byVersion === a.sequence < b.sequence) return byVersion;
  return Math.abs(msBetween(a, b)) <= WATCH_LAG_MS && (byVersion || isVersionAtLeast(first, second))
    ? byVersion
    : a.sequence < b.sequence;
}

export function inOrder<T extends Observed>(versions: T[]): T[] {
  return versions.toSorted((a, b) => (isBefore(a, b) ? -1 : 1));
}

/** How many of these versions, which are in order, came before another. */
export function countBefore(versions: readonly Observed[], version: Observed): number {
  let [low, high] = [0, versions.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isBefore(versions[middle] as Observed, version)) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function lastBefore<T extends Observed>(versions: readonly T[], version: Observed): T | undefined {
  return versions[countBefore(versions, version) - 1];
}

/** Those that came after one version and before another. */
export function between<T extends Observed>(
  versions: readonly T[],
  after: Observed | undefined,
  before: Observed,
): T[] {
  const from = after ? countBefore(versions, after) : 0;
  return versions.slice(versions[from] === after ? from + 1 : from, countBefore(versions, before));
}

/** Whether it is known to be one write, made when it was recorded. */
export function wasWatched({ change, missingBefore }: Observed): boolean {
  return missingBefore === undefined && change !== 'found' && change !== 'left';
}

/** The owner that manages an object. Not every controller says so in its reference. */
export function controllerOf({ owners }: Observed): OwnerReference | undefined {
  return owners.find(({ controller }) => controller) ?? (owners.length === 1 ? owners[0] : undefined);
}

/** Remembers the answer for each key. */
export function memoized<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

function append<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

function nameOf({ kind, key }: Pick<Observed, 'kind' | 'key'>): string {
  return `${kind} ${key}`;
}

/** Versions, by object and by owner. Every list is in order. */
export class Family<T extends Observed> {
  readonly #byUid = new Map<string, T[]>();
  /** Uids, by kind and key. */
  readonly #byName = new Map<string, string[]>();
  /** Uids, by that of an owner that they have had. */
  readonly #byOwner = new Map<string, Set<string>>();

  /** The versions of each object must be in order, and from one source. */
  constructor(versions: Iterable<T>) {
    for (const version of versions) {
      if (!this.#byUid.has(version.uid)) append(this.#byName, nameOf(version), version.uid);
      append(this.#byUid, version.uid, version);
      for (const { uid } of version.owners)
        this.#byOwner.set(uid, (this.#byOwner.get(uid) ?? new Set<string>()).add(version.uid));
    }
  }

  versionsOf(uid: string): readonly T[] {
    return this.#byUid.get(uid) ?? [];
  }

  readonly meantOf: (uid: string) => readonly T[] = memoized((uid) => this.versionsOf(uid).filter(isMeant));

  /** The versions of every object that it has ever owned. */
  readonly dependentsOf: (uid: string) => readonly T[] = memoized((uid) =>
    inOrder([...(this.#byOwner.get(uid) ?? [])].flatMap((each) => this.versionsOf(each))),
  );

  previous(version: T): T | undefined {
    return lastBefore(this.versionsOf(version.uid), version);
  }

  /** The version that began the deletion of an object. */
  deletionOf(uid: string): T | undefined {
    return this.meantOf(uid).findLast(({ facts }) => facts.role === 'deletion');
  }

  /** The last version of the object that had this one's name before it. */
  predecessorOf(version: T): T | undefined {
    const uids = this.#byName.get(nameOf(version)) ?? [];
    return this.versionsOf(uids[uids.lastIndexOf(version.uid) - 1] ?? '').at(-1);
  }

  /** The Namespace of an object, as it was just before that version. */
  namespaceAt(version: T): T | undefined {
    const { namespace } = splitKey(version.key);
    const uids = namespace ? this.#byName.get(nameOf({ kind: 'Namespace', key: namespace })) : undefined;
    return uids?.map((uid) => lastBefore(this.versionsOf(uid), version)).findLast(Boolean);
  }
}
