import { describePause } from '../../shared/log/pauses.ts';
import type { Cause } from '../../shared/log/results.ts';
import type { Notifier } from '../../shared/process/notifier.ts';
import { whenAborted } from '../../shared/process/tasks.ts';
import type { ControllerDefinition } from '../definition.ts';
import type { WorkQueue } from '../worker/work-queue.ts';
import type { Pauses } from './pauses.ts';

/** Makes one shift obey the pauses: its paused keys wait aside, and their runs in progress are aborted. */
export class ShiftPauses {
  /** How to abort the run of each key that has one. */
  readonly running = new Map<string, (why: string) => void>();
  readonly #definition: ControllerDefinition;
  readonly #pauses: Pauses | undefined;
  readonly #queue: WorkQueue;
  readonly #changes: Notifier;

  constructor(
    { definition, pauses }: { definition: ControllerDefinition; pauses: Pauses | undefined },
    queue: WorkQueue,
    changes: Notifier,
  ) {
    this.#definition = definition;
    this.#pauses = pauses;
    this.#queue = queue;
    this.#changes = changes;
  }

  /** Until then nothing may run. */
  get isKnown(): boolean {
    return this.#pauses?.isKnown ?? true;
  }

  async follow(signal: AbortSignal): Promise<void> {
    const pauses = this.#pauses;
    if (!pauses) return whenAborted(signal);
    const { name } = this.#definition;
    // Called within the notification, so no run starts or makes a call between a pause and its effect.
    const obey = (): false => {
      this.#queue.pause((key) => pauses.find(name, key) !== undefined);
      for (const [key, abort] of this.running) {
        const pause = pauses.find(name, key);
        if (pause) abort(`the run was ${describePause(pause)}`);
      }
      this.#changes.notify();
      return false;
    };
    await pauses.changes.until(obey, signal);
  }

  /** A pause may outlast a deletion's tombstone, and then the next owner's sweep would not find the key. */
  keepDeletion(key: string, cause: Cause): void {
    const { name: controller, outbox, errands } = this.#definition;
    if (cause.type !== 'event' || cause.change !== 'deleted' || cause.key !== key) return;
    if (!this.#pauses?.find(controller, key)) return;
    outbox.set(`enqueue ${key}`, { controller, key, reason: 'enqueue', dueAt: 0 });
    errands.notify();
  }
}
