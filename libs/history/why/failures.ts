import type { Outcome, RunRecord } from '../../shared/records/results.ts';
import type { FailingLink } from './links.ts';
import { summaryOf, type RunSummary } from './writers.ts';

/** A conflict or an abort is neither a failure of the key nor its recovery. */
export function isFailure({ result }: Outcome): boolean {
  return result === 'error' || result === 'terminal' || result === 'timeout';
}

/** The failed runs of a key since its last success, if `last` is one of them. `runs` are the key's, oldest first. */
export function failuresUpTo<Run extends RunSummary & Pick<RunRecord, 'id'>>(
  runs: Run[],
  last: Run,
): { first: Run; link: FailingLink } | undefined {
  const earlier = runs.slice(0, runs.findIndex(({ id }) => id === last.id) + 1);
  const since = earlier.findLastIndex(({ outcome }) => outcome.result === 'success') + 1;
  const failed = earlier.slice(since).filter(({ outcome }) => isFailure(outcome));
  const [first] = failed;
  if (!first) return undefined;
  const isOpen = since === 0 && first === earlier[0] && first.attempt > 1;
  return { first, link: { type: 'failing', certainty: 'proven', run: summaryOf(first), runs: failed.length, isOpen } };
}
