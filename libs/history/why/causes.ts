import { formatDuration } from '../../shared/process/units.ts';
import { Actors, managerOf } from './actors.ts';
import {
  between,
  controllerOf,
  countBefore,
  Family,
  isBefore,
  lastBefore,
  msBetween,
  PROMPT_MS,
  wasWatched,
  type Observed,
} from './family.ts';
import { changesTemplate, openChanges, type OpenChange } from './generations.ts';
import { MAX_CAUSES, Replicas, type Correction } from './replicas.ts';

/**
 * How a version stands to the change that accounts for it.
 * - `owner`: its owner's controller carried out that change of the owner.
 * - `replacement`: it takes the place of what went in that change.
 * - `correction`: its owner's controller answered that change of a dependent.
 * - `collection`: it was deleted or orphaned because that owner or Namespace was deleted.
 * - `report`: it is a status that reports that change.
 * - `completion`: it binds the Pod that was created there, or takes the deletion further that began there.
 * - `schedule`, `upkeep`: that is only the last change that someone meant, and did not set this one off.
 */
export type Relation =
  'owner' | 'replacement' | 'correction' | 'collection' | 'report' | 'completion' | 'schedule' | 'upkeep';

export interface Reason<T> {
  version: T;
  relation: Relation;
  /** What it is inferred from, as a sentence. */
  evidence: string;
}

/** With none of its fields filled, the version is its writer's own doing, as far as history shows. */
export interface Account<T> {
  /** If there are several, any of them could account for it. */
  causes: Reason<T>[];
  /** Without a cause: a controller acted on a schedule or for reasons of its own, under this change. */
  standing?: Reason<T> | undefined;
  /** Without a cause: what was considered, and why it does not tell. */
  doubt?: string | undefined;
}

/** A controller may take this long over one pass, since its calls are rate-limited. */
const PASS_MS = 60_000;
const COLLECTION_MS = 600_000;
const OWN_DOING = { causes: [] };

function named({ kind, key }: Observed): string {
  return `${kind} ${key}`;
}

function after(cause: Observed, version: Observed): string {
  return `${formatDuration(Math.max(0, msBetween(cause, version)))} earlier`;
}

function because<T>(version: T, relation: Relation, evidence: string): Account<T> {
  return { causes: [{ version, relation, evidence }] };
}

function describeOpen({ version: change, state }: OpenChange<Observed>, version: Observed): string {
  const generation = `generation ${change.facts.generation}`;
  return {
    unobserved: `The owner's controller had yet to report ${generation} as observed.`,
    unsettled: `The owner's status had shown work under way since ${generation}.`,
    recent: `The owner changed ${after(change, version)}, and reports no observedGeneration.`,
    copied: `The owner got the same metadata ${after(change, version)}.`,
  }[state];
}

function overlaps(a: Observed, b: Observed): boolean {
  return a.changes.some(({ path }) =>
    b.changes.some((each) => each.path.startsWith(path) || path.startsWith(each.path)),
  );
}

/**
 * Judges which change accounts for a version that an outside controller wrote. It reads nothing but the versions that it
 * is given, which should include those of each object's owners, their other dependents and its Namespace.
 */
export class Causes<T extends Observed> {
  readonly #family: Family<T>;
  readonly #actors: Actors<T>;
  readonly #replicas: Replicas<T>;

  /** The versions of each object must be in order, and from one source. */
  constructor(versions: readonly T[]) {
    this.#family = new Family(versions);
    this.#actors = new Actors(this.#family, versions);
    this.#replicas = new Replicas(this.#family);
  }

  /** Causes are earlier than the version, but for the deletion that a Pod's `DisruptionTarget` condition announces. */
  accountFor(version: T): Account<T> {
    const { role } = version.facts;
    if (role === 'cleanup') return this.#ofCleanup(version);
    if (!wasWatched(version)) return OWN_DOING;
    const account =
      role === 'deletion'
        ? this.#ofDeletion(version)
        : role === 'intent'
          ? this.#ofWrite(version)
          : this.#ofReport(version);
    if (account.causes.length > MAX_CAUSES)
      return { causes: [], doubt: 'Too many changes came at once to tell which it follows.' };
    return account.causes.every((each) => wasWatched(each.version))
      ? account
      : { causes: [], doubt: 'It may follow from a change that was not recorded as it happened.' };
  }

  #ofCleanup(version: T): Account<T> {
    const request = this.#family.deletionOf(version.uid);
    if (!request || (version.change === 'modified' && this.#actors.isByHand(version))) return OWN_DOING;
    return because(request, 'completion', 'The object had been terminating since then.');
  }

  #ofReport(version: T): Account<T> {
    const family = this.#family;
    const { uid, facts } = version;
    const previous = family.previous(version);
    const deletion = family.deletionOf(uid);
    if (facts.disruption && !previous?.facts.disruption) {
      const isAnnounced = deletion && isBefore(version, deletion) && msBetween(version, deletion) <= PROMPT_MS;
      return isAnnounced
        ? because(deletion, 'report', `The condition DisruptionTarget (${facts.disruption}) announces it.`)
        : OWN_DOING;
    }
    const meant = lastBefore(family.meantOf(uid), version);
    if (!meant || this.#actors.isByHand(version)) return OWN_DOING;
    const [first] = family.versionsOf(uid);
    if (facts.role === 'binding' && first?.change === 'created')
      return because(first, 'completion', 'A new Pod is given a node.');

    const [from = 0, through = 0] = [previous?.facts.observedGeneration, facts.observedGeneration];
    const own = family.meantOf(uid);
    const end = countBefore(own, version);
    const observed = own.slice(Math.max(0, end - MAX_CAUSES - 1), end).filter((each) => {
      const { generation = 0 } = each.facts;
      return from < generation && generation <= through && generation !== family.previous(each)?.facts.generation;
    });
    const causes = observed.map((each): Reason<T> => ({
      version: each,
      relation: 'report',
      evidence: `It reports generation ${each.facts.generation} as observed.`,
    }));
    if (causes.length > 0) return { causes: causes.reverse() };
    if (meant === deletion) return because(meant, 'report', 'The object had been terminating since then.');

    const news = facts.hasEnded ? [] : this.#newsFor(version, meant, previous);
    if (news.length === 0)
      return {
        causes: [],
        standing: {
          version: meant,
          relation: 'upkeep',
          evidence: 'Nothing recorded had just changed, so the status reports something else.',
        },
      };
    return {
      causes: news.map((each) => ({
        version: each,
        relation: 'report',
        evidence: `That was ${after(each, version)}.`,
      })),
    };
  }

  /** What had just happened to an object or its dependents, latest first. */
  #newsFor(version: T, meant: T, previous: T | undefined): T[] {
    const dependents = this.#family.dependentsOf(version.uid);
    const end = countBefore(dependents, version);
    const lately = dependents.slice(Math.max(0, end - MAX_CAUSES), end);
    const latest = lately.at(-1);
    // A controller's cache lags, so a status may report what came just before the last one.
    const unreported = between(lately, previous, version);
    const news = !latest || isBefore(latest, meant) ? [meant] : unreported.length > 0 ? unreported : [latest];
    return [...new Map(news.map((each) => [each.uid, each])).values()]
      .filter((each) => msBetween(each, version) <= PROMPT_MS)
      .reverse();
  }

  /** The owner as it was just before a version of its dependent. */
  #ownerAt(version: T, holder: T = version): T | undefined {
    return lastBefore(this.#family.versionsOf(controllerOf(holder)?.uid ?? ''), version);
  }

  #ofWrite(version: T): Account<T> {
    const previous = this.#family.previous(version);
    const isReleased = previous !== undefined && controllerOf(previous) !== undefined && !controllerOf(version);
    const owner = this.#ownerAt(version, isReleased ? previous : version);
    if (!owner) {
      const { kind, name } = controllerOf(version) ?? {};
      const isUnrecorded = kind !== undefined && !this.#actors.isByHand(version);
      return isUnrecorded ? { causes: [], doubt: `Its owner, ${kind} ${name}, is not in this history.` } : OWN_DOING;
    }
    const verdict = this.#actors.isControllerOf(owner, version);
    const deletion = this.#family.deletionOf(owner.uid);
    if (
      isReleased &&
      deletion &&
      isBefore(deletion, version) &&
      version.managers.length === 0 &&
      this.#actors.isCollector(version) !== 'no'
    )
      return because(
        deletion,
        'collection',
        'The garbage collector orphans the dependents of an owner that is deleted without them.',
      );
    if (verdict === 'no') return OWN_DOING;
    if (verdict === 'unsure') {
      const manager = managerOf(version);
      return {
        causes: [],
        doubt: `Nothing tells whether the controller of ${named(owner)} wrote it${manager ? `, since others write as ${manager} too` : ''}.`,
      };
    }
    const ledger = version.change === 'created' ? this.#replicas.ledgerOf(owner, version.kind) : undefined;
    const counted = ledger?.get(version);
    if (counted) return this.#byCount(counted, owner);
    // A schedule creates dependents whether or not its owner has just changed.
    if (ledger || (owner.facts.schedule && version.change === 'created')) return this.#standing(owner, version);
    const answered = this.#answered(version, owner, isReleased);
    const open = openChanges(this.#family, owner, version).filter(
      (each) => !answered || each.state === 'unobserved' || isBefore(answered.version, each.version),
    );
    const causes = [...(answered ? [answered] : []), ...this.#byOwner(open, version)];
    return causes.length > 0 ? { causes } : this.#standing(owner, version);
  }

  /** The deletion that a creation makes up for, or somebody's edit that a change undoes. */
  #answered(version: T, owner: T, isReleased: boolean): Reason<T> | undefined {
    const family = this.#family;
    if (version.change !== 'created') {
      const edit = lastBefore(family.meantOf(version.uid), version);
      if (edit?.change !== 'modified' || this.#actors.isControllerOf(owner, edit) === 'yes') return undefined;
      if (isReleased ? msBetween(edit, version) > PROMPT_MS : !overlaps(edit, version)) return undefined;
      const evidence = isReleased ? 'let go of it after that edit' : 'wrote the same fields again';
      return { version: edit, relation: 'correction', evidence: `The controller of ${named(owner)} ${evidence}.` };
    }
    const predecessor = family.predecessorOf(version);
    const isNamesake = predecessor !== undefined && controllerOf(predecessor)?.uid === owner.uid;
    const siblings = family.dependentsOf(owner.uid);
    const end = countBefore(siblings, version);
    const last = siblings
      .slice(Math.max(0, end - 4 * MAX_CAUSES), end)
      .findLast(
        ({ kind, change, facts }) => kind === version.kind && (change === 'created' || facts.role === 'deletion'),
      );
    const gone = isNamesake ? family.deletionOf(predecessor.uid) : version.kind === 'Pod' ? last : undefined;
    if (gone?.facts.role !== 'deletion' || msBetween((isNamesake && predecessor) || gone, version) > PASS_MS)
      return undefined;
    const evidence = `${named(owner)} had lost ${isNamesake ? 'a dependent of this name' : 'a Pod'} ${after(gone, version)}.`;
    return { version: gone, relation: 'replacement', evidence };
  }

  #ofDeletion(version: T): Account<T> {
    const owner = this.#ownerAt(version);
    const { disruption } = version.facts;
    const collection = disruption ? undefined : this.#collection(version);
    if (collection) return collection;
    const verdict = owner ? this.#actors.isControllerOf(owner, version) : 'no';
    if (disruption)
      return { causes: [], doubt: `The Pod's condition DisruptionTarget gives the reason ${disruption}.` };
    if (!owner || verdict === 'no') return OWN_DOING;
    const ledger = this.#replicas.ledgerOf(owner, version.kind);
    const counted = ledger?.get(version);
    const open = openChanges(this.#family, owner, version);
    const rollouts =
      owner.facts.replacesPods && version.kind === 'Pod'
        ? open.filter(
            (each) =>
              changesTemplate(each.version) &&
              isBefore(this.#family.versionsOf(version.uid)[0] ?? version, each.version),
          )
        : [];
    if (verdict === 'yes') {
      const deletion = this.#family.deletionOf(owner.uid);
      if (deletion && isBefore(deletion, version))
        return because(deletion, 'owner', 'The controller of a terminating owner deleted it.');
      if (counted) return this.#byCount(counted, owner);
      const causes = owner.facts.schedule ? [] : this.#byOwner(ledger ? rollouts : open, version);
      return causes.length > 0 ? { causes } : this.#standing(owner, version);
    }

    // A deletion leaves no name, so it is the controller's only if the controller was at work and had reason to.
    if (counted?.isContested)
      return { causes: [], doubt: `${named(owner)} was scaled down, but lost more dependents than that accounts for.` };
    const isAtWork = (change: T): boolean => this.#isObservedBy(change, version, PASS_MS);
    if (counted?.causes.every((each) => each.uid !== owner.uid || isAtWork(each))) return this.#byCount(counted, owner);
    const lastStep = lastBefore(this.#family.dependentsOf(owner.uid), version);
    const steps = rollouts.filter(
      ({ version: change }) =>
        isAtWork(change) && [change, lastStep].some((each) => each && msBetween(each, version) <= PROMPT_MS),
    );
    const passes =
      ledger || owner.facts.schedule || owner.facts.replacesPods || this.#cameBack(version)
        ? []
        : open.filter(
            ({ version: change, state }) =>
              state === 'unobserved' && msBetween(change, version) <= PROMPT_MS && isAtWork(change),
          );
    const causes = this.#byOwner([...steps, ...passes], version);
    if (causes.length > 0) return { causes };
    return {
      causes: [],
      doubt: `No change of its owner, ${named(owner)}, accounts for it${ledger && !counted ? ': that had no replica too many' : ''}.`,
    };
  }

  /** Whether the owner's controller had reported a change as observed by some time after a version. */
  #isObservedBy(change: T, version: T, withinMs: number): boolean {
    const own = this.#family.versionsOf(change.uid);
    for (let at = Math.max(0, countBefore(own, version) - 1); at < own.length; at++) {
      const each = own[at] as T;
      if (msBetween(version, each) > withinMs) break;
      if ((each.facts.observedGeneration ?? 0) >= (change.facts.generation ?? Infinity)) return true;
    }
    return false;
  }

  /** A dependent that is made again at once was still wanted. */
  #cameBack(version: T): boolean {
    const siblings = this.#family.dependentsOf(controllerOf(version)?.uid ?? '');
    const from = countBefore(siblings, version);
    return siblings
      .slice(from, from + 4 * MAX_CAUSES)
      .some(
        (each) => each.change === 'created' && named(each) === named(version) && msBetween(version, each) <= PROMPT_MS,
      );
  }

  #collection(version: T): Account<T> | undefined {
    const family = this.#family;
    const verdict = this.#actors.isCollector(version);
    if (verdict === 'no') return undefined;
    const owners = version.owners.flatMap(({ uid }) => lastBefore(family.versionsOf(uid), version) ?? []);
    const isGoing = ({ uid, change, facts }: T): boolean =>
      change === 'deleted' || (facts.awaitsDependents && family.deletionOf(uid) !== undefined);
    const lastOwner = owners.every(isGoing)
      ? owners.reduce<T | undefined>((a, b) => (a && isBefore(b, a) ? a : b), undefined)
      : undefined;
    const causes = [family.namespaceAt(version), lastOwner].flatMap((holder): Reason<T>[] => {
      const deletion = holder && family.deletionOf(holder.uid);
      if (
        !deletion ||
        !isBefore(deletion, version) ||
        (verdict === 'unsure' && msBetween(holder, version) > COLLECTION_MS)
      )
        return [];
      const evidence =
        holder === lastOwner
          ? 'The garbage collector deletes what has lost its owners.'
          : 'Kubernetes deletes all that a terminating Namespace holds.';
      return [{ version: deletion, relation: 'collection', evidence }];
    });
    const [first, second] = causes;
    // An owner that went with its Namespace is no second cause.
    return first && { causes: second && isBefore(first.version, second.version) ? [first] : causes };
  }

  #byCount({ causes, wanted, had }: Correction<T>, owner: T): Account<T> {
    const evidence = `${named(owner)} wanted ${wanted} and had ${had}.`;
    if (causes.length === 0) return { causes: [], doubt: `${evidence} History does not show which change made it so.` };
    const relationOf = ({ uid }: T): Relation =>
      uid === owner.uid ? 'owner' : had < wanted ? 'replacement' : 'correction';
    return { causes: causes.toReversed().map((version) => ({ version, relation: relationOf(version), evidence })) };
  }

  #byOwner(open: OpenChange<T>[], version: T): Reason<T>[] {
    return open.map((each) => ({ version: each.version, relation: 'owner', evidence: describeOpen(each, version) }));
  }

  #standing(owner: T, version: T): Account<T> {
    const meant = lastBefore(this.#family.meantOf(owner.uid), version);
    const { schedule } = owner.facts;
    if (!meant) return OWN_DOING;
    const [relation, evidence] = schedule
      ? (['schedule', `The owner's controller acts on the schedule "${schedule}".`] as const)
      : (['upkeep', "The owner's controller did it, but no recorded change accounts for it."] as const);
    return { causes: [], standing: { version: meant, relation, evidence } };
  }
}
