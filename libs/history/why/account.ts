import { formatDuration } from '../../shared/process/units.ts';
import type { Actors } from './actors.ts';
import { controllerOf, lastBefore, msBetween, type Family, type Observed } from './family.ts';
import type { OpenChange } from './generations.ts';
import type { Correction, Replicas } from './replicas.ts';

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

/** The evidence that the rules draw on. */
export interface Context<T extends Observed> {
  family: Family<T>;
  actors: Actors<T>;
  replicas: Replicas<T>;
}

/** A controller may take this long over one pass, since its calls are rate-limited. */
export const PASS_MS = 60_000;
export const OWN_DOING: Account<never> = { causes: [] };

export function named({ kind, key }: Observed): string {
  return `${kind} ${key}`;
}

export function after(cause: Observed, version: Observed): string {
  return `${formatDuration(Math.max(0, msBetween(cause, version)))} earlier`;
}

export function because<T>(version: T, relation: Relation, evidence: string): Account<T> {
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

/** The owner as it was just before a version of its dependent. */
export function ownerAt<T extends Observed>(context: Context<T>, version: T, holder: T = version): T | undefined {
  return lastBefore(context.family.versionsOf(controllerOf(holder)?.uid ?? ''), version);
}

export function byCount<T extends Observed>({ causes, wanted, had }: Correction<T>, owner: T): Account<T> {
  const evidence = `${named(owner)} wanted ${wanted} and had ${had}.`;
  if (causes.length === 0) return { causes: [], doubt: `${evidence} History does not show which change made it so.` };
  const relationOf = ({ uid }: T): Relation =>
    uid === owner.uid ? 'owner' : had < wanted ? 'replacement' : 'correction';
  return { causes: causes.toReversed().map((version) => ({ version, relation: relationOf(version), evidence })) };
}

export function byOwner<T extends Observed>(open: OpenChange<T>[], version: T): Reason<T>[] {
  return open.map((each) => ({ version: each.version, relation: 'owner', evidence: describeOpen(each, version) }));
}

export function standing<T extends Observed>(context: Context<T>, owner: T, version: T): Account<T> {
  const meant = lastBefore(context.family.meantOf(owner.uid), version);
  const { schedule } = owner.facts;
  if (!meant) return OWN_DOING;
  const [relation, evidence] = schedule
    ? (['schedule', `The owner's controller acts on the schedule "${schedule}".`] as const)
    : (['upkeep', "The owner's controller did it, and had no change of the owner left to carry out."] as const);
  return { causes: [], standing: { version: meant, relation, evidence } };
}
