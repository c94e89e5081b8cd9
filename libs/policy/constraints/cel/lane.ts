import { messageOf } from '../../../shared/process/errors.ts';
import type { Delays } from '../delays.ts';
import type { CelSubject, Evaluation } from '../engine.ts';
import { Thread } from './thread.ts';
import type { Calls, WorkerJob } from './worker.ts';

/** The scheduling state of a constraint, kept while it is in force. */
export interface ConstraintState {
  readonly constraint: string;
  /** Until this `performance.now()` time its jobs wait for all others. */
  slowUntil: number;
}

export interface Job {
  readonly source: string;
  readonly state: ConstraintState;
  readonly subject: CelSubject;
  outcome?: Evaluation;
}

/** Jobs that share a deadline: those of one review, or of a batch of reviews. */
export interface Batch {
  readonly jobs: readonly Job[];
  readonly review: {
    readonly deadline: number;
    readonly delays: Delays;
    /** True once the review has ended, after which its remaining jobs are dropped. */
    isOver: boolean;
    /** Called when jobs have got their outcomes. */
    progressed(): void;
  };
}

const SLOW_FOR_MS = 60_000;
const IDLE_MS = 30_000;

/** A message has each object once however often it is referred to, but each string every time. */
function workerJobsOf(jobs: readonly Job[]): WorkerJob[] {
  const policies = new Map<ConstraintState, WorkerJob['policy']>();
  return jobs.map(({ source, state, subject }) => {
    const known = policies.get(state);
    const policy = known?.source === source ? known : { source, constraint: state.constraint };
    policies.set(state, policy);
    return { policy, subject };
  });
}

/**
 * One worker, in which a job may run for one slice of time. A job that needs more starts again in the next lane, which
 * has longer slices, and for a while its constraint's jobs yield to all others. So however many jobs run away, an
 * ordinary one waits for a slice or two. Evaluation has no effects, so starting again is safe.
 */
export class Lane {
  readonly #thread = new Thread();
  readonly #sliceMs: number;
  readonly #next: Lane | undefined;
  readonly #isKept: boolean;
  readonly #prompt: (() => Promise<void>)[] = [];
  readonly #yielding: (() => Promise<void>)[] = [];
  #isWorking = false;
  #isClosed = false;
  #idleTimer: NodeJS.Timeout | undefined;

  /** Only the first lane keeps its worker when it has nothing to do. */
  constructor([sliceMs = Infinity, ...longer]: readonly number[], isKept: boolean = true) {
    this.#sliceMs = sliceMs;
    this.#isKept = isKept;
    this.#next = Number.isFinite(sliceMs) ? new Lane(longer, false) : undefined;
  }

  compile(source: string): Promise<Calls['compile']['reply']> {
    return new Promise((resolve, reject) => {
      this.#enqueue(() => this.#ask<'compile'>({ source }).then(resolve, reject));
    });
  }

  submit({ jobs, review }: Batch): void {
    if (jobs.length === 0) return;
    this.#enqueue(async () => {
      // Sorted only now, since a constraint may have proved slow while these waited.
      const now = performance.now();
      const isSlow = ({ state }: Job): boolean => state.slowUntil > now;
      for (const job of jobs.filter(isSlow)) this.#yielding.push(() => this.#run({ jobs: [job], review }));
      await this.#run({ jobs: jobs.filter((job) => !isSlow(job)), review });
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#idleTimer);
    await Promise.all([this.#thread.stop(), this.#next?.close()]);
  }

  #ask<Name extends keyof Calls>(request: Calls[Name]['request']): Promise<Calls[Name]['reply']> {
    return this.#isClosed ? Promise.reject(new Error('the CEL engine is closed')) : this.#thread.ask<Name>(request);
  }

  #enqueue(task: () => Promise<void>): void {
    this.#prompt.push(task);
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    clearTimeout(this.#idleTimer);
    for (let task; (task = this.#prompt.shift() ?? this.#yielding.shift());) await task();
    this.#isWorking = false;
    if (!this.#isKept && !this.#isClosed) this.#idleTimer = setTimeout(() => void this.#thread.stop(), IDLE_MS).unref();
  }

  async #run({ jobs, review }: Batch): Promise<void> {
    const [first, ...rest] = jobs;
    const leftMs = Math.ceil(review.deadline - performance.now());
    if (!first || review.isOver || leftMs <= 0) return;
    const sliceMs = Math.min(this.#sliceMs, leftMs, 2 ** 31 - 1);
    let outcomes: Evaluation[];
    try {
      const asking = this.#ask<'evaluate'>({ jobs: workerJobsOf(jobs), sliceMs });
      outcomes = await review.delays.during('running', asking);
    } catch (error) {
      // Only a job that ran alone is known to be the one that filled the heap.
      if (rest.length > 0) return jobs.forEach((job) => this.submit({ jobs: [job], review }));
      outcomes = [{ failure: 'error', message: `its CEL could not be evaluated: ${messageOf(error)}` }];
      first.state.slowUntil = performance.now() + SLOW_FOR_MS;
    }
    for (const [index, job] of jobs.entries()) job.outcome = outcomes[index];
    review.progressed();
    // A job that was interrupted after others had used some of the slice gets a whole one.
    if (outcomes.length > 0) return this.submit({ jobs: jobs.slice(outcomes.length), review });
    // The deadline cut the slice short, which says nothing of the job.
    if (this.#next && sliceMs < this.#sliceMs) return;
    first.state.slowUntil = performance.now() + SLOW_FOR_MS;
    this.#next?.submit({ jobs: [first], review });
    this.submit({ jobs: rest, review });
  }
}
