import { OverLimitError } from '../../shared/process/errors.ts';
import type { Caller } from './call.ts';

const FEWEST_SLOTS = 128;
const MOST_WAITING = 20_000;

/**
 * Holds one controller to a number of calls in flight, and makes the rest wait in turn. Each such call has a connection
 * of its own, and the controllers of a process share its descriptors and its place in the API server's queues.
 */
export class CallSlots {
  readonly #waiting = new Set<() => void>();
  // A fresh iterator would step over every deleted entry again. This one is never asked past the end, so it stays live.
  readonly #next = this.#waiting.values();
  #free: number;

  /** Each run that the controller may have in progress gets at least one. */
  constructor(concurrency: number) {
    this.#free = Math.max(FEWEST_SLOTS, concurrency);
  }

  /** A watch gives its slot back once its answer has begun. */
  limiting(caller: Caller): Caller {
    return async (call) => {
      if (this.#free > 0) this.#free--;
      else await this.#turn();
      try {
        return await caller(call);
      } finally {
        this.#release();
      }
    };
  }

  #turn(): Promise<void> {
    if (this.#waiting.size >= MOST_WAITING) {
      throw new OverLimitError(
        `${MOST_WAITING} calls of this controller already wait for the API server; make fewer at a time`,
      );
    }
    return new Promise((resolve) => this.#waiting.add(resolve));
  }

  #release(): void {
    const wake = this.#waiting.size > 0 ? this.#next.next().value : undefined;
    if (wake) this.#waiting.delete(wake);
    else this.#free++;
    wake?.();
  }
}
