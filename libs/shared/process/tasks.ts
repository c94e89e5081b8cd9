import { setMaxListeners } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from './errors.ts';
import type { Logger } from './logger.ts';

export type Task = (signal: AbortSignal) => Promise<unknown>;

/** Rejects with the signal's own reason, where Node's timer would wrap it. */
export async function sleep(durationMs: number, signal: AbortSignal): Promise<void> {
  await delay(durationMs, undefined, { signal }).catch(() => signal.throwIfAborted());
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(), { once: true }));
}

/** The outcome of `work`, or the signal's reason as soon as it aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason);
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}

/** A controller for a signal that any number of tasks may listen to. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

const SCOPE_ENDED = new Error('the work that this belonged to has ended');

/**
 * Runs `body` with a controller that aborts when a parent does and when `body` ends. `AbortSignal.any` would do, but
 * on Node 20 a long-lived parent keeps an entry for every signal ever derived from it.
 */
export async function scoped<T>(parents: AbortSignal[], body: (scope: AbortController) => Promise<T>): Promise<T> {
  for (const parent of parents) parent.throwIfAborted();
  const scope = sharedAbortController();
  const follow = (): void => scope.abort(parents.find((parent) => parent.aborted)?.reason);
  for (const parent of parents) parent.addEventListener('abort', follow);
  try {
    return await body(scope);
  } finally {
    for (const parent of parents) parent.removeEventListener('abort', follow);
    scope.abort(SCOPE_ENDED);
  }
}

/** Runs tasks that only make sense side by side. The first to end stops the rest, and its outcome is the result. */
export function together(signal: AbortSignal, tasks: Task[]): Promise<void> {
  return scoped([signal], async (scope) => {
    const running = tasks.map(async (task) => task(scope.signal));
    try {
      await Promise.race(running);
    } finally {
      scope.abort(SCOPE_ENDED);
      await Promise.allSettled(running);
    }
  });
}

/** Doubling delays with jitter, so that replicas that failed together do not return together. */
export class Backoff {
  readonly #firstMs: number;
  readonly #maxMs: number;
  #failures = 0;

  constructor(firstMs: number, maxMs: number) {
    this.#firstMs = firstMs;
    this.#maxMs = maxMs;
  }

  next(): number {
    return Math.min(this.#firstMs * 2 ** this.#failures++, this.#maxMs) * (0.75 + Math.random() / 4);
  }

  reset(): void {
    this.#failures = 0;
  }
}

const HEALTHY_AFTER_MS = 5000;

/**
 * Starts `task` afresh each time it fails, until it returns or the signal aborts. A failure that keeps repeating is
 * logged once.
 */
export async function restarting(signal: AbortSignal, logger: Logger, message: string, task: Task): Promise<void> {
  const backoff = new Backoff(50, 1000);
  let lastCause: string | undefined;
  while (!signal.aborted) {
    const startedAt = performance.now();
    try {
      await task(signal);
      return;
    } catch (error) {
      if (signal.aborted) return;
      if (performance.now() - startedAt > HEALTHY_AFTER_MS) {
        backoff.reset();
        lastCause = undefined;
      }
      const cause = messageOf(error);
      if (cause !== lastCause) logger.warn({ cause }, message);
      lastCause = cause;
    }
    await sleep(backoff.next(), signal).catch(() => {});
  }
}

/**
 * Calls `action` for each item, at most `limit` at a time. The first failure stops new calls,
 * and is thrown once the others have ended.
 */
export async function forEachLimited<T>(
  items: Iterable<T>,
  limit: number,
  action: (item: T) => Promise<unknown>,
): Promise<void> {
  const remaining = [...items].reverse();
  if (remaining.length === 0) return;
  const lanes = Array.from({ length: Math.min(limit, remaining.length) }, async () => {
    try {
      while (remaining.length > 0) await action(remaining.pop() as T);
    } finally {
      remaining.length = 0;
    }
  });
  await Promise.allSettled(lanes);
  await Promise.all(lanes);
}
