import { OWN_DOING, type Account, type Context } from './account.ts';
import { Actors } from './actors.ts';
import { Family, wasWatched, type Observed } from './family.ts';
import { ofDeletion } from './of-deletions.ts';
import { ofCleanup, ofReport } from './of-reports.ts';
import { ofWrite } from './of-writes.ts';
import { MAX_CAUSES, Replicas } from './replicas.ts';

export type { Account, Reason, Relation } from './account.ts';

const RULES = { intent: ofWrite, deletion: ofDeletion, status: ofReport, binding: ofReport };

/**
 * Judges which change accounts for a version that an outside controller wrote. It reads nothing but the versions that it
 * is given, which should include those of each object's owners, their other dependents and its Namespace.
 */
export class Causes<T extends Observed> {
  readonly #context: Context<T>;

  /** The versions of each object must be in order, and from one source. */
  constructor(versions: readonly T[]) {
    const family = new Family(versions);
    this.#context = { family, actors: new Actors(family, versions), replicas: new Replicas(family) };
  }

  /** Causes are earlier than the version, but for the deletion that a Pod's `DisruptionTarget` condition announces. */
  accountFor(version: T): Account<T> {
    const { role } = version.facts;
    if (role === 'cleanup') return ofCleanup(this.#context, version);
    if (!wasWatched(version)) return OWN_DOING;
    const account = RULES[role](this.#context, version);
    if (account.causes.length > MAX_CAUSES)
      return { causes: [], doubt: 'Too many changes came at once to tell which it follows.' };
    return account.causes.every((each) => wasWatched(each.version))
      ? account
      : { causes: [], doubt: 'It may follow from a change that was not recorded as it happened.' };
  }
}
