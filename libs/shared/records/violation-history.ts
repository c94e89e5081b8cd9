import { Bucket } from '../nats/bucket.ts';
import type { LogConnection } from '../nats/connection.ts';
import { millisecondsOf } from './format.ts';
import { getMessage } from '../nats/reader.ts';
import type { StreamState } from '../nats/streams.ts';
import type { SharingSource } from './violations.ts';

/** Records up to this place in VIOLATIONS may have been dropped because the stream was full. */
export interface Dropped {
  sequence: number;
  /** In milliseconds, by the server's clock. */
  time: number;
}

/** `log` is the id of the stream that the sequence belongs to. */
type StoredDropped = Dropped & { log: string };

/** The watcher trims the stream well below this share of its limit. Above it, NATS is taken to be dropping records. */
const OVERFLOWING = 0.95;

function keyOf(source: string): string {
  return `violations.dropped.${source}`;
}

/** How far NATS itself has dropped the records of all sources, if the stream is full. */
export async function overflowOf(log: LogConnection, state: StreamState): Promise<Dropped | undefined> {
  const { bytes, maxBytes, firstSequence } = state;
  if (firstSequence <= 1 || bytes < maxBytes * OVERFLOWING) return undefined;
  const oldest = await getMessage(log, log.names.stream('violations'), { from: firstSequence });
  return oldest && { sequence: oldest.sequence - 1, time: millisecondsOf(oldest.time) };
}

/**
 * The note is stored before the records are removed, so that no reader takes their absence for a time without
 * violations.
 */
export async function noteDropped(log: LogConnection, id: string, source: string, dropped: Dropped): Promise<void> {
  const bucket = new Bucket(log);
  const { revision = 0, value } = (await bucket.get<StoredDropped>(keyOf(source))) ?? {};
  if (value?.log === id && value.sequence >= dropped.sequence) return;
  if (!(await bucket.swap(keyOf(source), revision, { log: id, ...dropped })))
    throw new Error('another watcher is trimming VIOLATIONS');
}

/** How far the watcher has trimmed a source's records. */
export async function droppedOf(log: LogConnection, id: string, source: SharingSource): Promise<Dropped | undefined> {
  const value = (await new Bucket(log).get<StoredDropped>(keyOf(source)))?.value;
  return value?.log === id ? value : undefined;
}

export interface HistoryStart {
  time: number;
  reason: 'created' | 'retention' | 'size';
}

/** From when on the stream has all that a source stored, and why no earlier. */
export async function historyStartOf(
  log: LogConnection,
  state: StreamState,
  source: SharingSource,
): Promise<HistoryStart> {
  const { id, createdAt, now, maxAgeMs } = state;
  const drops = await Promise.all([droppedOf(log, id, source), overflowOf(log, state)]);
  const starts: HistoryStart[] = [
    { time: createdAt, reason: 'created' },
    { time: maxAgeMs > 0 ? now - maxAgeMs : 0, reason: 'retention' },
    ...drops.map((dropped) => ({ time: dropped?.time ?? 0, reason: 'size' as const })),
  ];
  return starts.reduce((a, b) => (b.time > a.time ? b : a));
}
