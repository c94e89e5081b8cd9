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
import { controllerOf, countBefore, isBefore, lastBefore, msBetween, PROMPT_MS, type Observed } from './family.ts';
import { openChanges } from './generations.ts';
import { MAX_CAUSES } from './replicas.ts';

function overlaps(a: Observed, b: Observed): boolean {
  return a.changes.some(({ path }) =>
    b.changes.some((each) => each.path.startsWith(path) || path.startsWith(each.path)),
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
  const answered = answeredBy(context, version, owner, isReleased);
  const open = openChanges(context.family, owner, version).filter(
    (each) => !answered || each.state === 'unobserved' || isBefore(answered.version, each.version),
  );
  const causes = [...(answered ? [answered] : []), ...byOwner(open, version)];
  return causes.length > 0 ? { causes } : standing(context, owner, version);
}

/** The deletion that a creation makes up for, or somebody's edit that a change undoes. */
function answeredBy<T extends Observed>(
  context: Context<T>,
  version: T,
  owner: T,
  isReleased: boolean,
): Reason<T> | undefined {
  const { family } = context;
  if (version.change !== 'created') {
    const edit = lastBefore(family.meantOf(version.uid), version);
    if (edit?.change !== 'modified' || context.actors.isControllerOf(owner, edit) === 'yes') return undefined;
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
