import { controllerOf, countBefore, inOrder, memoized, wasWatched, type Family, type Observed } from './family.ts';

/** More changes than this are too many to choose among. */
export const MAX_CAUSES = 8;

/** A creation or deletion that brought the number of an owner's dependents closer to its `spec.replicas`. */
export interface Correction<T> {
  /** The changes that had moved the two apart since they were last equal. Empty if those are not all known. */
  causes: T[];
  wanted: number;
  /** How many there were just before. */
  had: number;
  /** One more was deleted than the owner had too many, before its controller reported, so one was somebody else's doing. */
  isContested?: boolean;
}

function countsFor(uid: string, version: Observed): boolean {
  const { change, facts } = version;
  return change !== 'deleted' && change !== 'left' && !facts.hasEnded && controllerOf(version)?.uid === uid;
}

/** Keeps count of each owner's dependents against its `spec.replicas`. */
export class Replicas<T extends Observed> {
  readonly #family: Family<T>;

  constructor(family: Family<T>) {
    this.#family = family;
  }

  /** Undefined if the owner's `spec.replicas` is not known to count that kind. */
  ledgerOf(owner: T, kind: string): Map<T, Correction<T>> | undefined {
    return owner.facts.replicas === undefined ? undefined : this.#ledgers(owner.uid)(kind);
  }

  readonly #ledgers = memoized((uid: string) => memoized((kind: string) => this.#count(uid, kind)));

  #count(uid: string, kind: string): Map<T, Correction<T>> | undefined {
    const own = this.#family.versionsOf(uid);
    const dependents = this.#family.dependentsOf(uid).filter((each) => each.kind === kind);
    // A Deployment's replicas are not a number of ReplicaSets.
    if (dependents.some(({ facts }) => facts.replicas !== undefined)) return undefined;
    const ledger = new Map<T, Correction<T>>();
    const [live, leaving] = [new Set<string>(), new Set<string>()];
    let wanted = 0;
    let isCounted = kind === 'Pod';
    let open: T[] = [];
    /** The deletions that removed the latest surplus. */
    let trimmed: T[] = [];
    for (const version of inOrder([...own, ...dependents])) {
      const had = live.size;
      const before = had - wanted;
      if (version.uid === uid) wanted = version.facts.replicas ?? wanted;
      else {
        if (version.facts.role === 'deletion') leaving.add(version.uid);
        if (countsFor(uid, version) && !leaving.has(version.uid)) live.add(version.uid);
        else live.delete(version.uid);
      }
      const after = live.size - wanted;
      if (after === before) continue;
      isCounted ||= after === 0 && wanted > 1;
      const isDeletion = version.uid !== uid && version.facts.role === 'deletion';
      if (Math.sign(after) !== Math.sign(before) && after !== 0) {
        const overshot = isDeletion && this.#isUnreported(own, trimmed, version) ? trimmed : [];
        const contested = overshot.flatMap((each) => ledger.get(each) ?? []);
        for (const each of contested) each.isContested = true;
        if (contested[0]) ledger.set(version, contested[0]);
        [open, trimmed] = [[...overshot, version], []];
      } else if (Math.abs(after) > Math.abs(before)) {
        if (open.length <= MAX_CAUSES) open = [...open, version];
      } else if (version.uid !== uid) {
        const isKnown = open.length <= MAX_CAUSES && open.every(wasWatched);
        ledger.set(version, { causes: isKnown ? open : [], wanted, had });
        if (isDeletion) trimmed.push(version);
      }
    }
    return isCounted ? ledger : undefined;
  }

  /** A controller deletes its surplus and then writes the status. */
  #isUnreported(own: readonly T[], [first]: T[], deletion: T): boolean {
    const { generation = 0, observedGeneration = Infinity } = own[countBefore(own, deletion) - 1]?.facts ?? {};
    return first !== undefined && observedGeneration < generation;
  }
}
