import { setImmediate } from 'node:timers/promises';
import type { LogConnection } from '../../shared/log/connection.ts';
import type { Loop } from '../../shared/log/loops.ts';
import type { Requeue } from '../../shared/log/requeues.ts';
import type { Cause, Outcome } from '../../shared/log/results.ts';
import type { Logger } from '../../shared/process/logger.ts';
import { Notifier } from '../../shared/process/notifier.ts';
import { sleep, together } from '../../shared/process/tasks.ts';
import type { Pauses } from '../brakes/pauses.ts';
import { ShiftPauses } from '../brakes/shift-pauses.ts';
import type { LogCache } from '../cache/log-cache.ts';
import type { Snapshot } from '../cache/snapshot.ts';
import type { ControllerDefinition } from '../definition.ts';
import { LoopBrake } from '../loops/loop-brake.ts';
import type { Runner, RunResult } from '../run/runner.ts';
import type { ControllerInputs } from './controller-inputs.ts';
import type { EventRecorder } from './event-recorder.ts';
import type { ControllerMetrics } from './metrics.ts';
import type { OwnWrites } from './own-writes.ts';
import { ReplicaRequeues } from './replica-requeues.ts';
import type { RequeueRoom } from './requeue-room.ts';
import { RequeueStore } from './requeue-store.ts';
import type { ResultPublisher } from './result-publisher.ts';
import { WorkQueue, type Work } from './work-queue.ts';

export interface ShiftDependencies {
  definition: ControllerDefinition;
  inputs: ControllerInputs;
  ownWrites: OwnWrites;
  metrics: ControllerMetrics;
  logger: Logger;
  log: LogConnection;
  cache: LogCache;
  room: RequeueRoom;
  runner: Runner;
  pauses: Pauses | undefined;
  results: ResultPublisher;
  events: EventRecorder;
  workerName: string;
  resyncMs: number;
}

/** A handler runs up to its first wait as it is started, so starting many could keep other controllers from their turn. */
const STARTING_MS = 10;

/**
 * One controller's work on one worker, for the partitions that it is given. A shift keeps nothing that is not also in
 * the log, so the answer to any trouble is to end it and begin another: load the requeues, catch up, sweep.
 */
export class Shift {
  readonly loops: LoopBrake;
  readonly #dependencies: ShiftDependencies;
  /** Throws once the worker has lost its lease. */
  readonly #assertHeld: () => void;
  readonly #scope: AbortController;
  readonly #partitionOf: (key: string) => number;
  readonly #queue = new WorkQueue();
  readonly #requeues: RequeueStore;
  readonly #pauses: ShiftPauses;
  readonly #changes = new Notifier();
  /** Taken, but their keys do not run until their requeues are loaded and the cache has caught up. */
  readonly #arriving = new Map<number, [key: string, cause: Cause][]>();
  readonly #active = new Set<number>();
  readonly #unswept = new Set<number>();
  #sweeping = new Set<number>();
  readonly #missedOwnWrites = new Set<string>();
  readonly #debouncing = new Map<string, NodeJS.Timeout>();
  /** When each run that holds a slot began. */
  readonly #running = new Map<string, number>();
  readonly #tasks = new Set<Promise<void>>();

  constructor(dependencies: ShiftDependencies, assertHeld: () => void, scope: AbortController) {
    const { definition } = dependencies;
    this.#dependencies = dependencies;
    this.#assertHeld = assertHeld;
    this.#scope = scope;
    this.loops = new LoopBrake(dependencies);
    this.#partitionOf = definition.partitionOf;
    this.#pauses = new ShiftPauses(dependencies, this.#queue, this.#changes);
    const Store = definition.everyReplica ? ReplicaRequeues : RequeueStore;
    this.#requeues = new Store(dependencies, ({ key, reason, run }) =>
      this.#add(key, { type: 'requeue', reason, run }),
    );
  }

  get load(): { depth: number; runningSince: number[] } {
    return { depth: this.#queue.depth, runningSince: [...this.#running.values()] };
  }

  /** What has still to happen before the shift is at rest. */
  get unfinished(): string[] {
    const { waitingKeys, busyKeys } = this.#queue;
    const sweeps = this.#arriving.size + this.#unswept.size + this.#sweeping.size > 0 ? ['a sweep is due'] : [];
    const busy = busyKeys.map((key) => {
      if (this.#debouncing.has(key)) return `${key} is waiting for more changes`;
      if (this.loops.isWaiting(key)) return `${key} is slowed, since it keeps rewriting an object`;
      return `${key} is ${this.#running.has(key) ? 'running' : 'waiting for its writes to reach the cache'}`;
    });
    return [...sweeps, ...busy, ...waitingKeys.map((key) => `${key} is waiting for a run`)];
  }

  /** The keys whose last run failed, as this worker knows them. */
  get failures(): Requeue[] {
    return this.#requeues.book.failures;
  }

  get problem(): string | undefined {
    return this.#requeues.book.problem;
  }

  get requeueHeapBytes(): number {
    return this.#requeues.book.heapBytes;
  }

  /** For a requeue that was asked for outside a run. */
  store(requeue: Requeue): Promise<void> {
    return this.#requeues.store(requeue);
  }

  hasten(key: string): number | undefined {
    return this.#requeues.book.hasten(key);
  }

  /** Runs keys for as long as `steer`, which takes and releases partitions, goes on. */
  async run(steer: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { inputs } = this.#dependencies;
    await this.#requeues.open();
    inputs.listener = {
      onKey: (key, cause) => this.#add(key, cause),
      onGap: (slot) => this.#sweepLater([...this.#active].filter((each) => (slot ?? each) === each)),
    };
    try {
      await together(this.#scope.signal, [
        (signal) => this.#requeues.follow(signal),
        (signal) => this.#pauses.follow(signal),
        (signal) => this.#dispatch(signal),
        (signal) => this.#sweep(signal),
        (signal) => this.#resync(signal),
        (signal) => this.loops.tend(signal),
        steer,
      ]);
    } catch (error) {
      this.#scope.abort(error);
      throw error;
    } finally {
      inputs.listener = undefined;
      this.#scope.abort();
      for (const timer of this.#debouncing.values()) clearTimeout(timer);
      await Promise.allSettled(this.#tasks);
      this.#requeues.book.forget(() => true);
    }
  }

  /** The last owner waited for its writes to be in the log, so after the catch-up they are in this cache too. */
  async take(partitions: number[]): Promise<void> {
    const { signal } = this.#scope;
    for (const partition of partitions) this.#arriving.set(partition, []);
    await this.#dependencies.inputs.load(partitions, signal);
    await this.#requeues.take(partitions, signal);
    await this.#dependencies.cache.catchUp(signal);
    const unseen = this.#dependencies.ownWrites.unseenAmong((key) => partitions.includes(this.#partitionOf(key)));
    for (const key of unseen) if (this.#queue.hold(key)) this.#track(this.#finish(key));
    for (const partition of partitions) {
      const held = this.#arriving.get(partition) ?? [];
      this.#arriving.delete(partition);
      this.#active.add(partition);
      for (const [key, cause] of held) this.#add(key, cause);
    }
    this.#sweepLater(partitions);
  }

  /** Starts nothing more in these partitions. What was waiting is left to the next owner's sweep. */
  drain(partitions: number[]): void {
    for (const partition of partitions) this.#active.delete(partition);
    const isLeaving = (key: string): boolean => partitions.includes(this.#partitionOf(key));
    this.#queue.drop(isLeaving);
    this.loops.forget(isLeaving);
    this.#requeues.leave(partitions);
    for (const key of this.#missedOwnWrites) if (isLeaving(key)) this.#missedOwnWrites.delete(key);
  }

  /** Resolves when a drained partition has no run left, and the cache has passed their writes. */
  async idle(partition: number, signal: AbortSignal): Promise<void> {
    await this.#changes.until(() => !this.#queue.busyKeys.some((key) => this.#partitionOf(key) === partition), signal);
  }

  #add(key: string, cause: Cause): void {
    const partition = this.#partitionOf(key);
    this.#arriving.get(partition)?.push([key, cause]);
    if (!this.#active.has(partition)) return;
    if (cause.type === 'event') this.#debounce(key);
    if (this.#queue.add(key, cause)) this.#dependencies.metrics.added();
    this.#changes.notify();
  }

  /** Later changes do not lengthen the wait, so a key that never stops changing still runs. */
  #debounce(key: string): void {
    const { debounceMs } = this.#dependencies.definition;
    if (debounceMs === 0 || !this.#queue.hold(key)) return;
    const release = (): void => {
      this.#debouncing.delete(key);
      this.#queue.finish(key, () => false);
      this.#changes.notify();
    };
    this.#debouncing.set(key, setTimeout(release, debounceMs));
  }

  #sweepLater(partitions: Iterable<number>): void {
    for (const partition of partitions) this.#unswept.add(partition);
    this.#changes.notify();
  }

  async #resync(signal: AbortSignal): Promise<never> {
    for (;;) {
      await sleep(this.#dependencies.resyncMs * (0.9 + Math.random() / 10), signal);
      this.#sweepLater(this.#active);
    }
  }

  async #sweep(signal: AbortSignal): Promise<never> {
    const { inputs, cache } = this.#dependencies;
    for (;;) {
      await this.#changes.until(() => this.#unswept.size > 0, signal);
      await cache.changes.until(() => inputs.usable, signal);
      this.#sweeping = new Set(this.#unswept);
      this.#unswept.clear();
      const keys = [...(await inputs.knownKeys(this.#sweeping, signal))].filter(([key]) =>
        this.#sweeping.has(this.#partitionOf(key)),
      );
      for (const [key, changedAt] of keys.sort(([, a], [, b]) => b - a)) {
        const failedAt = this.#requeues.book.failedAt(key);
        const isLeftToItsTimer = failedAt?.log === cache.position.log && failedAt.sequence >= changedAt;
        if (!isLeftToItsTimer) this.#add(key, { type: 'sweep' });
      }
      this.#sweeping.clear();
    }
  }

  async #dispatch(signal: AbortSignal): Promise<never> {
    const { definition, inputs, cache } = this.#dependencies;
    const hasSlot = (): boolean => this.#running.size < definition.concurrency && this.#pauses.isKnown;
    for (;;) {
      await this.#changes.until(() => this.#queue.depth > 0 && hasSlot(), signal);
      await cache.changes.until(() => inputs.usable, signal);
      // Runs that never wait for anything would otherwise keep the heartbeat and the cache from their turn.
      await setImmediate();
      signal.throwIfAborted();
      this.#assertHeld();
      if (!inputs.usable) continue;
      const pauseAt = performance.now() + STARTING_MS;
      for (let work; hasSlot() && performance.now() < pauseAt && (work = this.#queue.take());) this.#start(work);
    }
  }

  #start(work: Work): void {
    const snapshot = this.#dependencies.inputs.snapshot(work.key);
    if (!snapshot) throw new Error('a run was started before its sources were loaded');
    this.#running.set(work.key, performance.now());
    this.#track(this.#work(work, snapshot));
  }

  #track(work: Promise<void>): void {
    const task = work.catch((error: unknown) => this.#scope.abort(error)).finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
  }

  async #work({ key, causes, moreCauses, queuedAt }: Work, snapshot: Snapshot): Promise<void> {
    const { definition, inputs, cache, runner, metrics, results, events, workerName, logger } = this.#dependencies;
    const { signal } = this.#scope;
    const assertOwned = (): void => {
      this.#assertHeld();
      signal.throwIfAborted();
    };
    const { position } = cache;
    const inherited = this.#requeues.book.inherit(key);
    const watched = this.loops.watch(key, causes, moreCauses);
    metrics.started(performance.now() - queuedAt);
    const result = await runner.run(definition, {
      key,
      causes,
      moreCauses,
      attempt: inherited.failures + 1,
      missedOwnWrites: this.#missedOwnWrites.delete(key),
      snapshot,
      position: inputs.positionOf(key),
      worker: workerName,
      onWrite: watched.onWrite,
      signal,
      assertOwned,
      onBegin: (abort) => this.#pauses.running.set(key, abort),
    });
    this.#pauses.running.delete(key);

    this.#dependencies.ownWrites.note(key, result.writes);
    const loop = watched.end(result);
    let { outcome } = result;
    try {
      assertOwned();
      // The lease is held, so only a pause can have aborted the run. Its requeues stay for the next one.
      if (outcome.result === 'aborted') outcome = this.#putBack(key, causes, outcome);
      else outcome = await this.#requeues.settle({ key, result, inherited, position, assertOwned });
      if (outcome !== result.outcome && !outcome.paused) logger.error({ key, cause: outcome.error }, 'run failed');
      events.record(definition.name, result.events);
    } finally {
      metrics.ended(result, outcome);
      results.publish(
        () => Object.assign(result.record(outcome), loop && { loop }),
        result.recordBytes,
        definition.name,
      );
    }
    this.#running.delete(key);
    this.#changes.notify();
    // Not awaited, so that a key that is slowed does not keep its run in memory.
    return this.#finish(key, result.echoes, loop);
  }

  #putBack(key: string, causes: Cause[], outcome: Outcome): Outcome {
    for (const cause of causes.length > 0 ? causes : [{ type: 'sweep' } as const]) this.#add(key, cause);
    return { ...outcome, paused: true };
  }

  /** The key stays busy, but holds no slot, until its next run could see what this one wrote. */
  async #finish(key: string, echoes?: RunResult['echoes'], loop?: Loop): Promise<void> {
    if (loop) await this.loops.wait(key, loop, this.#scope.signal);
    const seen = await this.#dependencies.ownWrites.reachCache(key, this.#scope.signal);
    if (!seen && this.#active.has(this.#partitionOf(key))) this.#missedOwnWrites.add(key);
    this.#queue.finish(
      key,
      (cause) => cause.type === 'event' && echoes?.has(`${cause.uid} ${cause.resourceVersion}`) === true,
    );
    this.#changes.notify();
  }
}
