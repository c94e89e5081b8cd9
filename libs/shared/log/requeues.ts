import type { LogConnection } from './connection.ts';
import { decodeRecord, encodeRecord, type Position } from './format.ts';
import { partitionOf, token, type LogNames } from './names.ts';
import { scan } from './reader.ts';

/** Work that no event explains. */
export interface Requeue {
  controller: string;
  key: string;
  /** `stalled` is a terminal error: it is never due, and is kept so that the key shows as failing. */
  reason: 'enqueue' | 'timer' | 'retry' | 'stalled';
  /** Milliseconds since 1970. */
  dueAt: number | null;
  /** The run sees the log at least up to here. */
  cause?: Position | undefined;
  /** The run that asked. */
  run?: string | undefined;
  /** How many runs in a row have failed. */
  attempt?: number | undefined;
  error?: string | undefined;
}

export function isFailure({ reason }: Requeue): boolean {
  return reason === 'retry' || reason === 'stalled';
}

export function requeueFilter(names: LogNames, controller: string): string {
  return names.subject('requeues', token(controller), '>');
}

/** By the hash of the key, whatever its controller's mode: whoever asks for a run need not know that. */
export function partitionOfRequeue(subject: string): number {
  return Number(subject.split('.', 4)[3]);
}

/** Resolves with the requeue's sequence. */
export async function storeRequeue(log: LogConnection, requeue: Requeue): Promise<number> {
  const { controller, key } = requeue;
  const subject = log.names.subject('requeues', token(controller), partitionOf(key), token(key));
  return (await log.jetstream.publish(subject, encodeRecord(requeue))).seq;
}

/** Every requeue of the instance, oldest first. */
export async function readRequeues(log: LogConnection, signal: AbortSignal): Promise<Requeue[]> {
  const requeues: Requeue[] = [];
  await scan(log, {
    stream: log.names.stream('requeues'),
    filter: log.names.subject('requeues', '>'),
    from: { sequence: 1 },
    signal,
    onMessage: ({ subject, data }) => void requeues.push(decodeRecord(data, subject)),
  });
  return requeues;
}
