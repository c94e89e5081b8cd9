import type { Cause, RunRecord } from '../../shared/records/results.ts';
import type { Version } from './versions.ts';

type Woken = Pick<RunRecord, 'causes' | 'kind' | 'key'>;

function rankOf(cause: Cause, run: Woken, written: Version | undefined): number {
  if (cause.type === 'sweep') return 7;
  if (cause.type === 'requeue') return cause.run ? { enqueue: 3, retry: 4, stalled: 4, timer: 5 }[cause.reason] : 6;
  if (cause.uid === written?.uid || (cause.key === written?.key && cause.source === written.source)) return 1;
  return cause.key === run.key && cause.source.startsWith(`${run.kind.apiVersion}/${run.kind.kind}`) ? 0 : 2;
}

/**
 * The causes of a run, with the one that best explains what it has `written` first, and the latest first among equals.
 * Any of them would have woken it, so this only chooses the one to follow.
 */
export function rankedCauses(run: Woken, written: Version | undefined): Cause[] {
  return run.causes.toReversed().sort((a, b) => rankOf(a, run, written) - rankOf(b, run, written));
}
