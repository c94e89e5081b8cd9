import { canonicalJson } from '../../shared/json/values.ts';
import type { Verdict } from './findings.ts';
import { isUnchecked, SEVERITIES } from './trial.ts';

type Violation = Extract<Verdict, { action: string }>;

const isViolation = (verdict: Verdict): verdict is Violation => verdict.type === 'violation';

/** An ExpansionTemplate may name an action of its own, which does nothing. */
function leniencyOf({ action }: Violation): number {
  return SEVERITIES.includes(action) ? SEVERITIES.indexOf(action) : SEVERITIES.length;
}

/**
 * What the candidates make of a change that the policies in force do not, and the reverse. A violation is new if its
 * constraint had none, or had a milder action: new words alone change nothing for the requester.
 */
export function differenceOf(candidate: Verdict[], inForce: Verdict[]): Verdict[] {
  const [now, before] = [candidate.filter(isViolation), inForce.filter(isViolation)];
  const isNew = (verdict: Verdict): boolean => {
    if (isViolation(verdict))
      return !before.some((each) => each.policy === verdict.policy && leniencyOf(each) <= leniencyOf(verdict));
    return verdict.type === 'unchecked' || !inForce.some((each) => canonicalJson(each) === canonicalJson(verdict));
  };
  // Where mutation, expansion or the review itself failed, no constraint has had its say.
  const isCutShort = candidate.some(({ policy }) => !policy.includes('/'));
  const resolved = before.filter(
    ({ policy }) => !isCutShort && !isUnchecked(candidate, policy) && !now.some((each) => each.policy === policy),
  );
  return [...candidate.filter(isNew), ...resolved.map((each): Verdict => ({ ...each, type: 'resolved' }))];
}
