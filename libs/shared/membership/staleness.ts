import type { Heartbeat } from './members.ts';
import { describeSource, type Source } from '../records/sources.ts';

/**
 * A confirmation that is this overdue is reported to people, however long the lease. It allows for one renewal that
 * confirms nothing, as in a burst.
 */
export const LATE_MS = 5000;

/**
 * Why the log may lack changes to a source, by the active watcher's last heartbeat, which is `ageMs` old. A source is
 * stale once a confirmation is a lease overdue, whether it is the watch, the commit or the heartbeat that is late.
 * The text has no figure in it, so that one outage is one line in a log.
 */
export function stalenessOf(id: string, watcher: Heartbeat | undefined, ageMs: number): string | undefined {
  if (!watcher) return 'no watcher is active';
  const confirmed = watcher.watches?.[id]?.confirmed;
  if (confirmed && confirmed.overdueMs + ageMs < watcher.leaseMs) return undefined;
  if (ageMs > watcher.leaseMs / 2) return 'the watcher has fallen silent';
  if (watcher.problem !== undefined) return `the watcher cannot write (${watcher.problem})`;
  return confirmed ? 'the watcher is not hearing from the API server, or is behind' : 'the watcher has yet to list it';
}

export function describeStale(source: Source, staleness: string): string {
  return `${describeSource(source)} may be out of date: ${staleness}`;
}
