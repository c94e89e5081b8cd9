import { millisecondsOf } from '../../shared/records/format.ts';
import { NO_REQUESTS, type RequestCoverage } from '../archive/archive.ts';
import { IN_FLIGHT_MS, PINNED_MS } from '../witness/credit.ts';
import type { Part } from './parts.ts';

/** The span of `storedAt` for which one bundle's requests are taken. */
export interface Share {
  part: Part;
  sinceMs: number;
  untilMs: number;
}

function endOf({ bundle }: Part): number {
  return millisecondsOf(bundle.extent.end.time);
}

/**
 * A request has no id, so each moment's are taken from one bundle. That is the latest which has them, since a request may
 * be stored late, and its user may have been forgotten since.
 */
export function shareRequests(parts: Part[]): { shares: Share[]; coverage: RequestCoverage } {
  const shares: Share[] = [];
  const missing: NonNullable<RequestCoverage['missing']> = [];
  let droppedThroughMs = 0;
  /** The end of the history so far, and of the part of it whose requests are known. */
  let [reachedMs, coveredMs] = [0, 0];
  for (const part of parts) {
    const { witness, extent } = part.bundle;
    const last = shares.at(-1);
    const isFirst = reachedMs === 0;
    reachedMs = Math.max(reachedMs, endOf(part));
    if (witness.state === 'left-out' || endOf(part) < coveredMs) continue;
    if (witness.state === 'kept') {
      const isNewLog = part.seam !== undefined && part.seam.hole.cause !== 'unexported';
      const firstMs = Math.max(millisecondsOf(extent.horizon.time) - PINNED_MS, witness.droppedThroughMs + 1);
      const sinceMs = last ? Math.max(firstMs, last.sinceMs, isNewLog ? endOf(last.part) + 1 : 0) : -Infinity;
      if (last) last.untilMs = sinceMs - 1;
      shares.push({ part, sinceMs, untilMs: Infinity });
      if (isFirst) droppedThroughMs = witness.droppedThroughMs;
      else if (firstMs > coveredMs + 1) missing.push({ fromMs: coveredMs + 1, throughMs: firstMs - 1 });
    }
    coveredMs = endOf(part);
  }
  if (shares.length === 0) {
    const isLeftOut = parts.some(({ bundle }) => bundle.witness.state === 'left-out');
    return { shares, coverage: isLeftOut ? { ...NO_REQUESTS, state: 'left-out' } : NO_REQUESTS };
  }
  if (coveredMs < reachedMs) missing.push({ fromMs: coveredMs + 1, throughMs: reachedMs + IN_FLIGHT_MS });
  return { shares, coverage: { state: 'kept', droppedThroughMs, ...(missing.length > 0 && { missing }) } };
}
