import { isDeepStrictEqual } from 'node:util';
import {
  after,
  because,
  byCount,
  byOwner,
  named,
  ownerAt,
  OWN_DOING,
  PASS_MS,
  standing,
  type Account,
  type Context,
  type Reason,
} from './account.ts';
import { managerOf } from './actors.ts';
import { controllerOf, countBefore, isBefore, msBetween, PROMPT_MS, type Observed } from './family.ts';
import { openChanges } from './generations.ts';
import { MAX_CAUSES } from './replicas.ts';

function overlaps(a: Observed, b: Observed): boolean {
  return a.changes.some(({ steps }) =>
    b.changes.some((each) => isDeepStrictEqual(each.steps.slice(0, steps.length), steps.slice(0, each.steps.length))),
  );
}

/** What accounts for the creation of an object, or for a change to what is wanted of it. */
export function ofWrite<T extends Observed>(context: Context<T>, version: T): Account<T> {
  const previous = context.family.previous(version);
  const isReleased = previous !== undefined && controllerOf(previous) !== undefined && !controllerOf(version);
  const owner = ownerAt(context, version, isReleased ? previous : version);
  if (!owner) {
    const { kind, name } = controllerOf(version) ?? {};
    const isUnrecorded = kind !== undefined && !context.actors.isByHand(version);
    return isUnrecorded ? { causes: [], doubt: `Its owner, ${kind} ${name}, is not in this history.` } : OWN_DOING;
  }
  const verdict = context.actors.isControllerOf(owner, version);
  const deletion = context.family.deletionOf(owner.uid);
  if (
    isReleased &&
    deletion &&
    isBefore(deletion, version) &&
    version.managers.length === 0 &&
    context.actors.isCollector(version) !== 'no'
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
  const ledger = version.change === 'created' ? context.replicas.ledgerOf(owner, version.kind) : undefined;
  const counted = ledger?.get(version);
  if (counted) return byCount(counted, owner);
  // A schedule creates dependents whether or not its owner has just changed.
  if (ledger || (owner.facts.schedule && version.change === 'created')) return standing(context, owner, version);
  const answered = previous ? answeredEdit(context, version, previous, owner) : replaced(context, version, owner);
  const open = openChanges(context.family, owner, version).filter(
    (each) => !answered || each.state === 'unobserved' || isBefore(answered.version, each.version),
  );
  const causes = [...(answered ? [answered] : []), ...byOwner(open, version)];
  return causes.length > 0 ? { causes } : standing(context, owner, version);
}

/** Somebody's write that made the controller adopt or release a dependent, or that a change undoes. */
function answeredEdit<T extends Observed>(
  { family, actors }: Context<T>,
  version: T,
  previous: T,
  owner: T,
): Reason<T> | undefined {
  const meant = family.meantOf(version.uid);
  const end = countBefore(meant, version);
  const lately = meant.slice(Math.max(0, end - MAX_CAUSES), end);
  const edits = lately.slice(lately.findLastIndex((each) => actors.isControllerOf(owner, each) === 'yes') + 1);
  const answering = (edit: T | undefined, how: string): Reason<T> | undefined =>
    edit && { version: edit, relation: 'correction', evidence: `The controller of ${named(owner)} ${how}.` };
  if (controllerOf(previous)?.uid === controllerOf(version)?.uid) {
    const undone = edits.findLast((each) => each.change === 'modified' && overlaps(each, version));
    return answering(undone, 'wrote the same fields again');
  }
  // What was there before its owner is adopted because the owner came.
  const [first = owner] = family.versionsOf(owner.uid);
  const prompt = edits.filter((each) => isBefore(first, each) && msBetween(each, version) <= PROMPT_MS);
  const relabelled = prompt.findLast(({ changes }) => changes.some(({ path }) => path.startsWith('metadata.labels')));
  return answering(
    relabelled ?? prompt.at(-1),
    `${controllerOf(version) ? 'adopted' : 'let go of'} it after that write`,
  );
}

/** The deletion that a creation makes up for. */
function replaced<T extends Observed>({ family }: Context<T>, version: T, owner: T): Reason<T> | undefined {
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
