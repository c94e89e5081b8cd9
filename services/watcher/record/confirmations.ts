import { isVersionAtLeast } from '../../../libs/shared/kube/objects.ts';
import { LATE_MS } from '../../../libs/shared/membership/staleness.ts';
import type { SourceReading } from '../metrics.ts';
import type { SourceLog } from './source-log.ts';

/** A watch that opens later than this after the source was last in step may have a backlog. */
const MAX_GAP_MS = 2000;
/** A confirmation that is no older or later than this is punctual. */
const SLACK_MS = 1000;

interface Dependencies {
  watchTimeoutMs: number;
  leaseMs: number;
  announce: () => void;
}

/** The cluster was at this version at the time `at`, or later. */
export interface Milestone {
  resourceVersion: string;
  at: number;
}

/**
 * Up to when a source is known to be current. Times are on the monotonic clock.
 *
 * A slow API server may end a watch before it has sent any of a backlog, so silence never shows that a watch has caught
 * up. A source that may have a backlog has a goal, and only proof clears that: an event or bookmark at or past the goal,
 * or a list that equals the log. The end of a watch only keeps a source confirmed that was in step already.
 */
export class Confirmations {
  readonly #log: SourceLog;
  readonly #dependencies: Dependencies;
  #confirmed: { sequence: number; nextDueAt: number } | undefined;
  #goal: Milestone | undefined;
  #caughtUpAt = -Infinity;
  /** When the watch was last known to have no backlog. */
  #inStepAt = -Infinity;
  #lateTimer: NodeJS.Timeout | undefined;

  constructor(log: SourceLog, dependencies: Dependencies) {
    this.#log = log;
    this.#dependencies = dependencies;
  }

  get reading(): SourceReading['confirmed'] {
    return this.#confirmed && { sequence: this.#confirmed.sequence, overdueMs: this.#overdueMs };
  }

  get hasGoal(): boolean {
    return this.#goal !== undefined;
  }

  get #overdueMs(): number {
    return Math.max(0, Math.round(performance.now() - (this.#confirmed?.nextDueAt ?? -Infinity)));
  }

  withdraw(): void {
    this.#confirmed = undefined;
  }

  /** After a list or a break. */
  restart(goal: Milestone): void {
    [this.#goal, this.#inStepAt] = [goal, -Infinity];
  }

  /** An earlier goal stays, since one that kept moving might never be reached. */
  aimAt(goal: Milestone): void {
    this.#goal ??= goal;
  }

  /** Whether a watch that opened at `openedAt`, and has reached `position`, is free of a backlog. */
  isInStep(position: string | undefined, openedAt: number): boolean {
    if (this.#goal && !isVersionAtLeast(position, this.#goal.resourceVersion)) return false;
    return openedAt - (this.#goal?.at ?? this.#inStepAt) < MAX_GAP_MS;
  }

  /** The log has every event up to `position`. */
  async noteReached(position: string | undefined, signal: AbortSignal): Promise<void> {
    const goal = this.#goal;
    if (goal && isVersionAtLeast(position, goal.resourceVersion)) await this.confirm(goal.at, signal);
  }

  /** All that the API server had by the time `at` has been appended, and the watch had no backlog at `inStepAt`. */
  async confirm(at: number, signal: AbortSignal, inStepAt: number = at): Promise<void> {
    const { watchTimeoutMs, leaseMs, announce } = this.#dependencies;
    if (this.#goal && this.#goal.at <= at) this.#goal = undefined;
    this.#inStepAt = Math.max(this.#inStepAt, inStepAt);
    const sequence = await this.#log.flush(signal);
    if (at < this.#caughtUpAt) return;
    this.#caughtUpAt = at;
    // Once controllers are held, a confirmation of an old time must not release them: their timers wait until the
    // source is current.
    if (this.#confirmed && this.#overdueMs >= leaseMs && performance.now() - at > SLACK_MS) return;
    const mayEndAHold = this.#overdueMs > SLACK_MS;
    // The API server takes whole seconds.
    this.#confirmed = { sequence, nextDueAt: at + Math.ceil(watchTimeoutMs / 1000) * 1000 };
    if (mayEndAHold) announce();
    // Under a long lease the next heartbeat may be far off, and until then the source would look current.
    const lateInMs = this.#confirmed.nextDueAt + LATE_MS - performance.now();
    clearTimeout(this.#lateTimer);
    this.#lateTimer = setTimeout(announce, Math.max(0, lateInMs) + SLACK_MS / 10).unref();
  }
}
