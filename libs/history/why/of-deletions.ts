import {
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
import { controllerOf, countBefore, isBefore, lastBefore, msBetween, PROMPT_MS, type Observed } from './family.ts';
import { changesTemplate, openChanges } from './generations.ts';
import { MAX_CAUSES } from './replicas.ts';

/** The garbage collector may take this long over a large cascade. */
const COLLECTION_MS = 600_000;

/** What accounts for the start of a deletion. */
export function ofDeletion<T extends Observed>(context: Context<T>, version: T): Account<T> {
  const { disruption } = version.facts;
  if (disruption) {
    const doubt = `The Pod's condition DisruptionTarget gives the reason ${disruption}.`;
    return version.user ? OWN_DOING : { causes: [], doubt };
  }
  const isCollector = context.actors.isCollector(version);
  const garbage = asGarbage(context, version, isCollector === 'yes' ? Infinity : COLLECTION_MS);
  if (garbage.length > 0 && isCollector !== 'no') return { causes: garbage };
  const owner = ownerAt(context, version);
  const verdict = owner ? context.actors.isControllerOf(owner, version) : 'no';
  if (owner && verdict !== 'no') return byController(context, owner, version, verdict === 'yes');
  const [held] = garbage;
  if (!held) return OWN_DOING;
  const doubt = `It was due to go with ${named(held.version)}, but that user is not known to be the garbage collector.`;
  return { causes: [], doubt };
}

function byController<T extends Observed>(context: Context<T>, owner: T, version: T, isWitnessed: boolean): Account<T> {
  const ledger = context.replicas.ledgerOf(owner, version.kind);
  const counted = ledger?.get(version);
  const open = openChanges(context.family, owner, version);
  const rollouts =
    owner.facts.replacesPods && version.kind === 'Pod'
      ? open.filter(
          (each) =>
            changesTemplate(each.version) &&
            isBefore(context.family.versionsOf(version.uid)[0] ?? version, each.version),
        )
      : [];
  if (isWitnessed) {
    const deletion = context.family.deletionOf(owner.uid);
    if (deletion && isBefore(deletion, version))
      return because(deletion, 'owner', 'The controller of a terminating owner deleted it.');
    if (counted) return byCount(counted, owner);
    const causes = owner.facts.schedule ? [] : byOwner(ledger ? rollouts : open, version);
    return causes.length > 0 ? { causes } : standing(context, owner, version);
  }

  // A deletion leaves no name, so it is the controller's only if the controller was at work and had reason to.
  if (counted?.isContested)
    return { causes: [], doubt: `${named(owner)} was scaled down, but lost more dependents than that accounts for.` };
  const isAtWork = (change: T): boolean => isObservedBy(context, change, version, PASS_MS);
  if (counted?.causes.every((each) => each.uid !== owner.uid || isAtWork(each))) return byCount(counted, owner);
  const lastStep = lastBefore(context.family.dependentsOf(owner.uid), version);
  const steps = rollouts.filter(
    ({ version: change }) =>
      isAtWork(change) && [change, lastStep].some((each) => each && msBetween(each, version) <= PROMPT_MS),
  );
  const passes =
    ledger || owner.facts.schedule || owner.facts.replacesPods || cameBack(context, version)
      ? []
      : open.filter(
          ({ version: change, state }) =>
            state === 'unobserved' && msBetween(change, version) <= PROMPT_MS && isAtWork(change),
        );
  const causes = byOwner([...steps, ...passes], version);
  if (causes.length > 0) return { causes };
  return {
    causes: [],
    doubt: `No change of its owner, ${named(owner)}, accounts for it${ledger && !counted ? ': that had no replica too many' : ''}.`,
  };
}

/** Whether the owner's controller had reported a change as observed by some time after a version. */
function isObservedBy<T extends Observed>(context: Context<T>, change: T, version: T, withinMs: number): boolean {
  const own = context.family.versionsOf(change.uid);
  for (let at = Math.max(0, countBefore(own, version) - 1); at < own.length; at++) {
    const each = own[at] as T;
    if (msBetween(version, each) > withinMs) break;
    if ((each.facts.observedGeneration ?? 0) >= (change.facts.generation ?? Infinity)) return true;
  }
  return false;
}

/** A dependent that is made again at once was still wanted. */
function cameBack<T extends Observed>(context: Context<T>, version: T): boolean {
  const siblings = context.family.dependentsOf(controllerOf(version)?.uid ?? '');
  const from = countBefore(siblings, version);
  return siblings
    .slice(from, from + 4 * MAX_CAUSES)
    .some(
      (each) => each.change === 'created' && named(each) === named(version) && msBetween(version, each) <= PROMPT_MS,
    );
}

/** The deletions of an object's Namespace or last owner that made it garbage, no longer ago than `withinMs`. */
function asGarbage<T extends Observed>({ family }: Context<T>, version: T, withinMs: number): Reason<T>[] {
  const owners = version.owners.flatMap(({ uid }) => lastBefore(family.versionsOf(uid), version) ?? []);
  const isGoing = ({ uid, change, facts }: T): boolean =>
    change === 'deleted' || (facts.awaitsDependents && family.deletionOf(uid) !== undefined);
  const lastOwner = owners.every(isGoing)
    ? owners.reduce<T | undefined>((a, b) => (a && isBefore(b, a) ? a : b), undefined)
    : undefined;
  const causes = [family.namespaceAt(version), lastOwner].flatMap((holder): Reason<T>[] => {
    const deletion = holder && family.deletionOf(holder.uid);
    if (!deletion || !isBefore(deletion, version) || msBetween(holder, version) > withinMs) return [];
    const evidence =
      holder === lastOwner
        ? 'The garbage collector deletes what has lost its owners.'
        : 'Kubernetes deletes all that a terminating Namespace holds.';
    return [{ version: deletion, relation: 'collection', evidence }];
  });
  const [first, second] = causes;
  // An owner that went with its Namespace is no second cause.
  return first && second && isBefore(first.version, second.version) ? [first] : causes;
}
