import { parseTime } from '../../../libs/history/archive/points.ts';
import type { Span } from '../../../libs/history/timeline/marks.ts';
import { spanOfRange } from '../../../libs/history/timeline/range.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { change, type Params } from '../route.ts';
import { isoOf } from '../words.ts';

const MIN_SPAN_MS = 20;

/** Each range ends at the present, and follows it. */
export const RANGES = {
  '1m': 'Last minute',
  '5m': 'Last 5 minutes',
  '15m': 'Last 15 minutes',
  '1h': 'Last hour',
  '6h': 'Last 6 hours',
  all: 'All history',
};

/** The part of a route that chooses the time. */
export interface Range {
  since: string;
  /** Undefined while the range follows the present. */
  until: string | undefined;
  /** The `since` that was being followed, until the length is changed. History may be shorter than it. */
  resume: string | undefined;
}

export function usualRange(isLive: boolean): string {
  return isLive ? '1h' : 'all';
}

/** What the server will show for a range. */
export function spanOf({ since, until }: Range, history: Span): Span {
  return spanOfRange(history, since === 'all' ? undefined : parseTime(since), until ? parseTime(until) : undefined);
}

/** How far back a range that follows the present reaches, however short history is. */
export function reachOf(since: string): number {
  const nowMs = Date.now();
  return since === 'all' ? Infinity : nowMs - parseTime(since, nowMs);
}

/** The parameters of a stretch of time that stands still. */
export function fixedAt({ fromMs, toMs }: Span, resume?: string): Params {
  return { since: isoOf(Math.floor(fromMs)), until: isoOf(Math.ceil(toMs)), resume };
}

/** Shows a fixed stretch of time, kept inside history. */
export function showWindow({ fromMs, toMs }: Span, history: Span, resume?: string): void {
  const lengthMs = Math.max(MIN_SPAN_MS, Math.min(toMs - fromMs, history.toMs - history.fromMs));
  const startMs = Math.max(history.fromMs, Math.min(fromMs, history.toMs - lengthMs));
  change(fixedAt({ fromMs: startMs, toMs: startMs + lengthMs }, resume));
}

export function follow(since: string): void {
  change({ since, until: undefined, resume: undefined });
}

/** The `since` that reaches so far back, to the second. */
export function lasting(lengthMs: number): string {
  if (lengthMs >= Date.now()) return 'all';
  const seconds = Math.max(1, Math.round(lengthMs / 1000));
  const short = formatDuration(seconds * 1000);
  return reachOf(short) === seconds * 1000 ? short : `${seconds}s`;
}

export function zoomed({ fromMs, toMs }: Span, factor: number, aboutMs = (fromMs + toMs) / 2): Span {
  return { fromMs: aboutMs - (aboutMs - fromMs) * factor, toMs: aboutMs + (toMs - aboutMs) * factor };
}

export function moved({ fromMs, toMs }: Span, share: number): Span {
  const stepMs = (toMs - fromMs) * share;
  return { fromMs: fromMs + stepMs, toMs: toMs + stepMs };
}
