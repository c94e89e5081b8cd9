import type { Span } from './marks.ts';

const MIN_SPAN_MS = 10;

/** The stretch that a timeline shows for a range, either end of which may be open. */
export function spanOfRange(history: Span, sinceMs: number | undefined, untilMs: number | undefined): Span {
  const toMs = untilMs ?? history.toMs;
  // A window that follows the present has no use for the time before history began.
  const fromMs = untilMs !== undefined && sinceMs ? sinceMs : Math.max(sinceMs ?? 0, history.fromMs);
  return { fromMs: Math.min(fromMs, toMs - MIN_SPAN_MS), toMs };
}
