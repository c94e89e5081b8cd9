import { millisecondsOf } from '../../shared/records/format.ts';
import { hasObject, type UnparsedEvent } from '../archive/unparsed.ts';

/** Each source has a watch of its own, and one may be this much behind another. */
const WINDOW_MS = 1000;
/** A watch that works off a backlog, as after a restart, may be this much behind another. */
const MAX_LAG_MS = 300_000;
const MAX_HELD_BYTES = 4 * 2 ** 20;
const VERSION = Buffer.from('"resourceVersion":"');
const QUOTE = 0x22;

interface Held {
  message: UnparsedEvent;
  /** Lower goes first. */
  rank: number;
}

/** A message's place in the cluster's order, and in that of the log. */
export interface Commit {
  /** Zero if it has none. */
  version: number;
  recordedMs: number;
}

function resourceVersionIn({ key, json }: UnparsedEvent): number {
  const at = key === undefined ? -1 : json.indexOf(VERSION);
  if (at < 0) return 0;
  return Number(json.toString('latin1', at + VERSION.length, json.indexOf(QUOTE, at + VERSION.length))) || 0;
}

export function commitOf(message: UnparsedEvent): Commit {
  return { version: resourceVersionIn(message), recordedMs: millisecondsOf(message.time) };
}

/** Whether `earlier`, which was read first, was committed after `later`. Further apart, etcd may have been restored. */
export function isAhead(earlier: Commit | undefined, later: Commit): boolean {
  if (!earlier || later.version === 0) return false;
  return earlier.version > later.version && later.recordedMs - earlier.recordedMs < MAX_LAG_MS;
}

export function newerOf(earlier: Commit | undefined, later: Commit): Commit | undefined {
  return later.version === 0 || isAhead(earlier, later) ? earlier : later;
}

/** A tombstone follows a version of the same number, which is its object coming into another source. */
function rankOf(message: UnparsedEvent): number {
  const version = resourceVersionIn(message);
  return version && version + (hasObject(message) ? 0 : 0.5);
}

/**
 * Puts messages that were recorded at about the same time in the order in which the cluster committed them, so that a
 * Namespace's new label comes before the Pod that was created just after it. Each source keeps its own order, and
 * resource versions are compared only within the window, so a restored etcd does no harm.
 */
export async function* inCommitOrder(pages: AsyncIterable<UnparsedEvent[]>): AsyncGenerator<UnparsedEvent[]> {
  const queues = new Map<string, Held[]>();
  /** In the order of the log. */
  const held = new Set<UnparsedEvent>();
  let bytes = 0;

  function take(): UnparsedEvent[] {
    let least: Held[] = [];
    for (const queue of queues.values()) if ((queue[0]?.rank ?? Infinity) < (least[0]?.rank ?? Infinity)) least = queue;
    const { message } = least.shift() ?? {};
    if (!message) return [];
    held.delete(message);
    bytes -= message.json.length;
    return [message];
  }

  for await (const page of pages) {
    const ready: UnparsedEvent[] = [];
    for (const { source, key, sequence, time, json, parse } of page) {
      const dueMs = millisecondsOf(time) - WINDOW_MS;
      for (const oldest of held) {
        if (bytes < MAX_HELD_BYTES && millisecondsOf(oldest.time) > dueMs) break;
        while (held.has(oldest)) ready.push(...take());
      }
      const message = { source, key, sequence, time, json: Buffer.from(json), parse };
      const queue = queues.get(source) ?? [];
      queues.set(source, queue);
      queue.push({ message, rank: Math.min(rankOf(message), Number.MAX_VALUE) });
      held.add(message);
      bytes += json.length;
    }
    yield ready;
  }
  yield Array.from({ length: held.size }).flatMap(take);
}
