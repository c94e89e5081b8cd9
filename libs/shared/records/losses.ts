import { HORIZON_KEY, type Horizon } from '../membership/members.ts';
import { Bucket } from '../nats/bucket.ts';
import type { LogConnection } from '../nats/connection.ts';
import { discontinuityOf } from '../nats/continuity.ts';
import { getMessage } from '../nats/reader.ts';
import { streamState, type StreamState } from '../nats/streams.ts';
import { GAPS_KEY, type Gap, type GapList } from './gaps.ts';

/** Above the first share of its size limit, EVENTS loses history early, down to the second. */
export const PRESSURE_SHARE = 0.8;
export const RELIEVED_SHARE = 0.6;

/** What has been removed from EVENTS. The watcher announces each removal first, so this covers all earlier reads. */
export interface Losses {
  state: StreamState;
  /** Undefined if the stored horizon belongs to a stream that has since been wiped or restored. */
  horizon: Horizon | undefined;
  /** Up to this sequence, compaction or a purge may have removed messages. */
  compactedThrough: number;
  gaps: Gap[];
}

/**
 * The stored horizon, unless it is of another log. The bucket outlives a restore of EVENTS alone, which keeps the id and
 * issues the horizon's sequence again, so only the time of that message tells. Read `state` after `stored`.
 */
export async function horizonIn(
  log: LogConnection,
  state: StreamState,
  stored: Horizon | undefined,
): Promise<Horizon | undefined> {
  if (!stored || discontinuityOf(state, stored)) return undefined;
  const message = await getMessage(log, log.names.stream('events'), stored.sequence);
  // The message itself may have been a tombstone, or erased.
  return !message || message.time === stored.time ? stored : undefined;
}

export async function readLosses(log: LogConnection): Promise<Losses> {
  const bucket = new Bucket(log);
  const [stored, list] = await Promise.all([bucket.get<Horizon>(HORIZON_KEY), bucket.get<GapList>(GAPS_KEY)]);
  // The state is read last, so that a horizon which has just moved is not beyond its end.
  const state = await streamState(log, log.names.stream('events'));
  const horizon = await horizonIn(log, state, stored?.value);
  const compactedThrough = Math.max(horizon?.sequence ?? 0, state.firstSequence - 1);
  return { state, horizon, compactedThrough, gaps: list?.value?.log === state.id ? list.value.gaps : [] };
}

/** The gaps that were added or widened since `known` was read. */
export function gapsSince(known: Gap[], gaps: Gap[]): Gap[] {
  const seen = new Set(known.map((gap) => JSON.stringify(gap)));
  return gaps.filter((gap) => !seen.has(JSON.stringify(gap)));
}
