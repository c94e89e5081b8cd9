import type { Position } from '../../shared/log/format.ts';
import { isFailure, type Requeue } from '../../shared/log/requeues.ts';

interface Filed {
  sequence: number;
  requeue: Requeue;
  /** It has woken its key, or a run has taken it over. It stays until that run has deleted it. */
  spent: boolean;
}

/** What a run inherits from the requeues of its key. */
export interface Inheritance {
  /** The requeues that this run settles. */
  settled: number[];
  /** How many runs in a row had failed. */
  failures: number;
  /** The earliest timer that is not yet due. It outlasts the run, unless the run sets an earlier one. */
  timer: { sequence: number; dueAt: number } | undefined;
}

/** Due times are on the wall clock, which may be set while a timer waits. */
const LONGEST_NAP_MS = 60_000;

/** About what a requeue takes in a book, with its page and its alarm. */
export function heapBytesOf({ key, error = '' }: Requeue): number {
  return 1024 + key.length + error.length;
}

function dueAtOf({ requeue, spent }: Filed): number {
  return spent ? Infinity : (requeue.dueAt ?? Infinity);
}

/** The requeues of the keys that a worker owns, each of which wakes its key once. */
export class RequeueBook {
  readonly #onDue: (requeue: Requeue) => void;
  readonly #pages = new Map<
    string,
    { entries: Map<number, Filed>; next: number; alarm?: NodeJS.Timeout | undefined }
  >();
  /** By key. Each heartbeat asks for these, so they are not searched for among the timers. */
  readonly #unstoredFailures = new Map<string, Filed>();
  #heapBytes = 0;

  constructor(onDue: (requeue: Requeue) => void) {
    this.#onDue = onDue;
  }

  get heapBytes(): number {
    return this.#heapBytes;
  }

  get failures(): Requeue[] {
    const all = [...this.#pages.values()].map(({ entries }) => [...entries.values()].map(({ requeue }) => requeue));
    return all.flatMap((requeues) => requeues.findLast(isFailure) ?? []);
  }

  /** Names a failing key whose retry is not in the log, where `tidelog status` finds the others. */
  get problem(): string | undefined {
    const [first] = this.#unstoredFailures.values();
    const others = this.#unstoredFailures.size - 1;
    return (
      first && `${first.requeue.key} is failing${others > 0 ? ` (and ${others} more)` : ''}: ${first.requeue.error}`
    );
  }

  /** A requeue that is not in the log has a negative sequence. */
  file(sequence: number, requeue: Requeue): void {
    const page = this.#pages.get(requeue.key) ?? { entries: new Map<number, Filed>(), next: Infinity };
    this.#pages.set(requeue.key, page);
    if (page.entries.has(sequence)) return;
    const entry = { sequence, requeue, spent: false };
    page.entries.set(sequence, entry);
    this.#heapBytes += heapBytesOf(requeue);
    if (sequence < 0 && isFailure(requeue)) this.#unstoredFailures.set(requeue.key, entry);
    // Thousands of runs may each ask for one key, so the others on its page are not looked at.
    if (dueAtOf(entry) <= Date.now()) this.#spend(entry);
    else if (dueAtOf(entry) < page.next) this.#setAlarm(requeue.key, dueAtOf(entry));
  }

  /** Called as a run begins. A requeue that is filed later is not that run's to delete. */
  inherit(key: string): Inheritance {
    const entries = [...(this.#pages.get(key)?.entries.values() ?? [])];
    const waiting = entries.filter(({ requeue, spent }) => !spent && !isFailure(requeue));
    const [earliest] = waiting.sort((a, b) => dueAtOf(a) - dueAtOf(b));
    const settled = entries.filter((entry) => entry !== earliest);
    for (const entry of settled) entry.spent = true;
    return {
      settled: settled.map(({ sequence }) => sequence),
      failures: entries.reduce((most, { requeue }) => Math.max(most, requeue.attempt ?? 0), 0),
      timer: earliest && { sequence: earliest.sequence, dueAt: dueAtOf(earliest) },
    };
  }

  /** What the last failed run of a key had seen, if the key is waiting to be retried. */
  failedAt(key: string): Position | undefined {
    const entries = [...(this.#pages.get(key)?.entries.values() ?? [])];
    return entries.findLast(({ requeue, spent }) => requeue.reason === 'retry' && !spent)?.requeue.cause;
  }

  /** Makes the key's earliest requeue due now, and returns how much time that skipped, or undefined if it has none. */
  hasten(key: string): number | undefined {
    const [earliest] = [...(this.#pages.get(key)?.entries.values() ?? [])].sort((a, b) => dueAtOf(a) - dueAtOf(b));
    if (!earliest || dueAtOf(earliest) === Infinity) return undefined;
    const skippedMs = Math.max(0, dueAtOf(earliest) - Date.now());
    earliest.requeue = { ...earliest.requeue, dueAt: 0 };
    this.#ring(key);
    return skippedMs;
  }

  remove(key: string, sequences: number[]): void {
    const entries = this.#pages.get(key)?.entries;
    for (const sequence of sequences) {
      const entry = entries?.get(sequence);
      if (entry) this.#heapBytes -= heapBytesOf(entry.requeue);
      if (entry === this.#unstoredFailures.get(key)) this.#unstoredFailures.delete(key);
      entries?.delete(sequence);
    }
    this.#ring(key);
  }

  forget(matches: (key: string) => boolean): void {
    for (const [key, { alarm, entries }] of this.#pages) {
      if (!matches(key)) continue;
      clearTimeout(alarm);
      for (const { requeue } of entries.values()) this.#heapBytes -= heapBytesOf(requeue);
      this.#pages.delete(key);
      this.#unstoredFailures.delete(key);
    }
  }

  /** Wakes the key for what is due, and sets the alarm for what is next. An alarm that goes off early is set again. */
  #ring(key: string): void {
    const page = this.#pages.get(key);
    if (!page) return;
    const now = Date.now();
    let next = Infinity;
    for (const entry of page.entries.values()) {
      if (dueAtOf(entry) <= now) this.#spend(entry);
      next = Math.min(next, dueAtOf(entry));
    }
    this.#setAlarm(key, next);
    if (page.entries.size === 0) this.#pages.delete(key);
  }

  #spend(entry: Filed): void {
    entry.spent = true;
    this.#onDue(entry.requeue);
  }

  #setAlarm(key: string, at: number): void {
    const page = this.#pages.get(key);
    if (!page) return;
    clearTimeout(page.alarm);
    page.next = at;
    if (at !== Infinity) page.alarm = setTimeout(() => this.#ring(key), Math.min(at - Date.now(), LONGEST_NAP_MS));
  }
}
