import type { LogConnection } from '../../shared/nats/connection.ts';
import { pages, type PageQuery } from '../../shared/nats/pages.ts';
import { getMessage, scan, type LogMessage } from '../../shared/nats/reader.ts';
import { streamState, type StreamState } from '../../shared/nats/streams.ts';
import { decodeEvent, isWhole, stateMarkerFilter, type StateMarker } from '../../shared/records/events.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { PRESSURE_SHARE, readLosses, RELIEVED_SHARE } from '../../shared/records/losses.ts';
import { requestSubject } from '../../shared/records/requests.ts';
import { historyStartOf } from '../../shared/records/violation-history.ts';

/** How far back one kind of record goes, and what a week of it would take. */
export interface Reach {
  from: string;
  /** `start` while nothing limits it yet: the recording began then, or a limit was raised. */
  limitedBy: 'retention' | 'size' | 'start';
  maxBytes: number;
  /** Null until there are ten minutes to judge by. */
  forecast: {
    /** The rate is that of this much recent time. */
    measuredOverMs: number;
    bytesPerDay: number;
    /** The size limit under which a week is kept. */
    weekBytes: number;
    /** About how much history the present limit holds. Null if nothing is being written. */
    fitsMs: number | null;
  } | null;
}

export interface HistoryReach {
  /** The server's clock. */
  at: string;
  retentionMs: number;
  events: Reach;
  /** Null if the witness has no records. */
  witness: Reach | null;
}

const DAY_MS = 86_400_000;
export const WEEK_MS = 7 * DAY_MS;
const MIN_MEASURED_MS = 600_000;
/** A longer range is judged by this many stretches of it. */
const SAMPLES = 12;
const SAMPLE_MESSAGES = 500;
/** The bytes that NATS stores with each message, besides its subject and its data, and about those of its headers. */
const OVERHEAD_BYTES = 80;
/** The share of VIOLATIONS that the witness is sure of, alone and beside audits and admission. */
const WITNESS_SHARES = { alone: 0.8, shared: 0.26 };

type Selection = Pick<PageQuery, 'stream' | 'filters'>;

async function firstOf(log: LogConnection, which: Selection, from: PageQuery['from']): Promise<LogMessage | undefined> {
  for await (const [first] of pages(log, { ...which, from, through: Infinity, headersOnly: true }))
    if (first) return first;
  return undefined;
}

async function bytesIn(log: LogConnection, which: Selection, first: number, last: number): Promise<number> {
  const length = last - first + 1;
  const stride = Math.max(SAMPLE_MESSAGES, Math.ceil(length / SAMPLES));
  let [bytes, sampled] = [0, 0];
  for (let sequence = first; sequence <= last; sequence += stride) {
    const through = Math.min(last, sequence + SAMPLE_MESSAGES - 1);
    sampled += through - sequence + 1;
    for await (const page of pages(log, { ...which, from: { sequence }, through, headersOnly: true }))
      for (const { headers, subject } of page)
        bytes += Number(headers?.get('Nats-Msg-Size')) + subject.length + OVERHEAD_BYTES;
  }
  return sampled > 0 ? (bytes * length) / sampled : 0;
}

/** What was stored after a message, but at most in the last day, since a cluster's work follows the clock. */
async function trafficAfter(
  log: LogConnection,
  which: Selection,
  { now, lastSequence }: StreamState,
  after: { sequence: number; timeMs: number },
): Promise<{ overMs: number; bytes: number; messages: number } | undefined> {
  const overMs = Math.min(DAY_MS, now - after.timeMs);
  if (overMs < MIN_MEASURED_MS) return undefined;
  const from = overMs < DAY_MS ? { sequence: after.sequence + 1 } : { time: new Date(now - DAY_MS) };
  const { sequence = lastSequence + 1 } = (await firstOf(log, which, from)) ?? {};
  return { overMs, bytes: await bytesIn(log, which, sequence, lastSequence), messages: lastSequence - sequence + 1 };
}

/** A source's first list stores every object once, and says nothing of the rate. Undefined while one is under way. */
async function endOfFirstLists(log: LogConnection): Promise<{ sequence: number; timeMs: number } | undefined> {
  let end = { sequence: 0, timeMs: 0 };
  const [listed, listing] = [new Set<string>(), new Set<string>()];
  await scan(log, {
    stream: log.names.stream('events'),
    filter: stateMarkerFilter(log.names),
    from: { sequence: 1 },
    signal: log.link,
    onMessage: (message) => {
      const { subject, sequence, time } = message;
      const { state } = decodeEvent<StateMarker>(message);
      if (state === 'stopped') listed.delete(subject);
      if (listed.has(subject)) return;
      if (state === 'listing') listing.add(subject);
      else listing.delete(subject);
      if (!isWhole(state)) return;
      listed.add(subject);
      end = { sequence, timeMs: millisecondsOf(time) };
    },
  });
  return listing.size > 0 || end.sequence === 0 ? undefined : end;
}

function forecastOf(
  { overMs, bytes }: { overMs: number; bytes: number },
  limitFor: (bytes: number) => number,
  roomBytes: number,
): Reach['forecast'] {
  const rate = bytes / overMs;
  return {
    measuredOverMs: overMs,
    bytesPerDay: Math.round(rate * DAY_MS),
    weekBytes: Math.ceil(limitFor(rate * WEEK_MS)),
    fitsMs: rate > 0 ? Math.round(Math.max(0, roomBytes) / rate) : null,
  };
}

/** Records expire in passes, and a quiet cluster has none at the very edge. */
function reachesRetention(ageMs: number, retentionMs: number): boolean {
  return ageMs >= 0.9 * retentionMs;
}

async function eventsReach(log: LogConnection, retentionMs: number, now: number): Promise<Reach> {
  const [{ state, horizon }, listed] = await Promise.all([readLosses(log), endOfFirstLists(log)]);
  const { bytes, maxBytes, createdAt, lastSequence } = state;
  const start = { sequence: horizon?.sequence ?? 0, timeMs: horizon ? millisecondsOf(horizon.time) : createdAt };
  const after = listed && (listed.sequence > start.sequence ? listed : start);
  const which = { stream: log.names.stream('events'), filters: [log.names.subject('events', '>')] };
  const traffic = after && (await trafficAfter(log, which, { ...state, now }, after));
  // The rest of the stream is the objects themselves, which take their room however short history is.
  const changeBytes =
    after && traffic?.messages ? (traffic.bytes / traffic.messages) * (lastSequence - after.sequence) : 0;
  const objectBytes = Math.max(0, bytes - changeBytes);
  const isCrowded = horizon !== undefined && bytes > 0.8 * RELIEVED_SHARE * maxBytes;
  const limitFor = (week: number): number => (objectBytes + week) / PRESSURE_SHARE;
  return {
    from: new Date(start.timeMs).toISOString(),
    limitedBy: reachesRetention(now - start.timeMs, retentionMs) ? 'retention' : isCrowded ? 'size' : 'start',
    maxBytes,
    forecast: traffic ? forecastOf(traffic, limitFor, PRESSURE_SHARE * maxBytes - objectBytes) : null,
  };
}

async function witnessReach(log: LogConnection, state: StreamState): Promise<Reach | null> {
  const { now, maxBytes, maxAgeMs } = state;
  const stream = log.names.stream('violations');
  const which = { stream, filters: [requestSubject(log.names, '*', {})] };
  const first = await firstOf(log, which, { sequence: 1 });
  if (!first) return null;
  const timeMs = millisecondsOf(first.time);
  const [{ reason }, traffic, ...others] = await Promise.all([
    historyStartOf(log, state, 'witness'),
    trafficAfter(log, which, state, { sequence: first.sequence - 1, timeMs }),
    ...['audit', 'admission'].map((source) => getMessage(log, stream, log.names.subject('violations', source, '>'))),
  ]);
  const share = others.some(Boolean) ? WITNESS_SHARES.shared : WITNESS_SHARES.alone;
  return {
    from: new Date(timeMs).toISOString(),
    limitedBy: reason === 'size' ? 'size' : reachesRetention(now - timeMs, maxAgeMs) ? 'retention' : 'start',
    maxBytes,
    forecast: traffic ? forecastOf(traffic, (week) => week / share, share * maxBytes) : null,
  };
}

/** `now` is by default the server's clock. */
export async function readReach(log: LogConnection, now?: number): Promise<HistoryReach> {
  const violations = await streamState(log, log.names.stream('violations'));
  // EVENTS has no age limit of its own. The watcher gives its --retention to this stream.
  const { maxAgeMs: retentionMs } = violations;
  now ??= violations.now;
  const [events, witness] = await Promise.all([
    eventsReach(log, retentionMs, now),
    witnessReach(log, { ...violations, now }),
  ]);
  return { at: new Date(now).toISOString(), retentionMs, events, witness };
}
