import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Semaphore } from 'async-mutex';
import { forEachLimited } from '../../shared/process/tasks.ts';
import type { Evaluation, Limits } from './engine.ts';
import { SupersededError } from './rego/supervisor.ts';
import { jobsOf, type Engines, type Origin, type PendingReview } from './review.ts';
import type { Subject } from './subject.ts';
import { nameOf, type BatchOptions, type Review, type ReviewTarget } from './types.ts';

/** The steps of a single review. */
export interface ReviewSteps {
  subjectOf(target: ReviewTarget): Subject;
  begin(subject: Subject): PendingReview;
  finish(pending: PendingReview, limits: Limits): Promise<Review>;
}

interface Run extends BatchOptions {
  timeoutMs: number;
  signal: AbortSignal;
  /** In reverse order. */
  waiting: { index: number; subject: Subject }[];
  results: PromiseSettledResult<Review>[];
}

type Batch = { index: number; pending: PendingReview; isAlone: boolean }[];

/** A batch ends with the review that takes its JSON past this. */
const MAX_BATCH_LENGTH = 256 * 1024;
const MAX_BATCH_REVIEWS = 256;
/** In jobs, each of which is one constraint for one review. */
const [FIRST_BATCH_JOBS, MAX_BATCH_JOBS] = [64, 4096];
/** Batches are sized to take this long, since a write to the inventory waits for the queries that are running. */
const BATCH_MS = 100;
/** The part of a review's time for which its batch may run. */
const BATCH_SHARE = 1 / 3;
const SINGLES_IN_FLIGHT = 8;
/** A runaway constraint would otherwise hold up the others' results for its whole time on every object. */
const MAX_TIMEOUTS = 16;
const GIVEN_UP: Evaluation = { failure: 'timeout', message: 'it was not evaluated, having run out of time too often' };

function giveUpOnRunaways(pending: PendingReview, { timeouts }: Run): void {
  if (!timeouts?.size) return;
  for (const policy of pending.open) {
    if ((timeouts.get(nameOf(policy.constraint.loaded)) ?? 0) >= MAX_TIMEOUTS) pending.outcomes.set(policy, GIVEN_UP);
  }
}

function countTimeouts({ violations }: Review, { timeouts }: Run): void {
  for (const { constraint, failure } of violations) {
    if (failure === 'timeout') timeouts?.set(nameOf(constraint), (timeouts.get(nameOf(constraint)) ?? 0) + 1);
  }
}

/** Undefined if the review is nested too deeply to be written. */
function lengthOf(pending: PendingReview): number | undefined {
  try {
    return pending.json.length;
  } catch {
    return undefined;
  }
}

function keepAnswers(jobs: Origin[], outcomes: (Evaluation | undefined)[]): void {
  for (const [index, { pending, policy }] of jobs.entries()) {
    const outcome = outcomes[index];
    if (outcome && !('failure' in outcome && outcome.failure === 'timeout')) pending.outcomes.set(policy, outcome);
  }
}

/**
 * Reviews many objects with few calls of the engines. A batch can only answer a job, never fail it: whatever it leaves
 * open is finished as a single review, with a deadline of its own. So no object is blamed for another in its batch.
 */
export class BatchReviewer {
  readonly #steps: ReviewSteps;
  readonly #engines: Engines;
  readonly #singles = new Semaphore(SINGLES_IN_FLIGHT);
  /** One more than the cores, so that they have work while a batch is prepared. */
  readonly #lanes = Math.min(availableParallelism() + 1, SINGLES_IN_FLIGHT);
  #batchJobs = FIRST_BATCH_JOBS;

  constructor(steps: ReviewSteps, engines: Engines) {
    this.#steps = steps;
    this.#engines = engines;
  }

  async reviewAll(
    targets: readonly ReviewTarget[],
    options: Omit<Run, 'waiting' | 'results'>,
  ): Promise<PromiseSettledResult<Review>[]> {
    const run: Run = { ...options, waiting: [], results: [] };
    for (const [index, target] of targets.entries()) {
      try {
        run.waiting.push({ index, subject: this.#steps.subjectOf(target) });
      } catch (reason) {
        run.results[index] = { status: 'rejected', reason };
      }
    }
    run.waiting.reverse();
    await forEachLimited(Array(this.#lanes).keys(), this.#lanes, async () => {
      while (run.waiting.length > 0) {
        run.signal.throwIfAborted();
        const batch = this.#nextBatch(run);
        await this.#evaluate(batch, run);
        await Promise.all(batch.map(({ index, pending }) => this.#finish(index, pending, run)));
        // Reviews that need no engine never wait for anything, and the process has other work.
        if (run.waiting.length > 0) await nextTurn();
      }
    });
    run.signal.throwIfAborted();
    return run.results;
  }

  #nextBatch(run: Run): Batch {
    const batch: Batch = [];
    let [jobs, length] = [0, 0];
    while (jobs < this.#batchJobs && length < MAX_BATCH_LENGTH && batch.length < MAX_BATCH_REVIEWS) {
      const next = run.waiting.pop();
      if (!next) break;
      const pending = this.#steps.begin(next.subject);
      giveUpOnRunaways(pending, run);
      const open = pending.open.length;
      const own = open > 0 ? lengthOf(pending) : 0;
      batch.push({ index: next.index, pending, isAlone: own === undefined });
      jobs += open;
      length += own ?? 0;
    }
    return batch;
  }

  async #evaluate(batch: Batch, { timeoutMs, signal }: Run): Promise<void> {
    const { rego, cel } = jobsOf(batch.flatMap(({ pending, isAlone }) => (isAlone ? [] : pending)));
    const jobs = rego.length + cel.length;
    if (jobs === 0) return;
    const startedAt = performance.now();
    const limits = { deadline: startedAt + timeoutMs * BATCH_SHARE, signal };
    const [byRego, byCel] = await Promise.all([
      this.#engines.rego.evaluateBatch(rego, limits).catch((error: unknown) => {
        if (error instanceof SupersededError) return [];
        throw error;
      }),
      cel.length === 0 ? [] : this.#engines.cel().then((engine) => engine.evaluate(cel, limits)),
    ]);
    keepAnswers(rego, byRego);
    keepAnswers(cel, byCel);
    const fitting = Math.ceil((jobs * BATCH_MS) / (performance.now() - startedAt));
    // The last batch of a call may be small, which is no reason to shrink the next.
    if (fitting < jobs) this.#batchJobs = fitting;
    else this.#batchJobs = Math.max(this.#batchJobs, Math.min(fitting, 2 * jobs, MAX_BATCH_JOBS));
  }

  async #finish(index: number, pending: PendingReview, run: Run): Promise<void> {
    const record = (value: Review): void => {
      countTimeouts(value, run);
      run.results[index] = { status: 'fulfilled', value };
    };
    if (pending.open.length === 0) return record(pending.result);
    try {
      await this.#singles.runExclusive(async () => {
        giveUpOnRunaways(pending, run);
        record(await this.#steps.finish(pending, { deadline: performance.now() + run.timeoutMs, signal: run.signal }));
      });
    } catch (reason) {
      run.results[index] = { status: 'rejected', reason };
    }
  }
}
