import { availableParallelism } from 'node:os';
import { errors } from 'undici';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../../shared/process/errors.ts';
import { forEachLimited, scoped, sharedAbortController, sleep, unlessAborted } from '../../../shared/process/tasks.ts';
import { Delays } from '../delays.ts';
import type { Limits, Evaluation } from '../engine.ts';
import { readAnswer } from './answers.ts';
import type { Answer } from './connection.ts';
import { Contention } from './contention.ts';
import { queryFor, type RegoJob } from './query.ts';
import type { OpaServer } from './server.ts';
import type { Supervisor } from './supervisor.ts';

interface EvaluationContext {
  deadline: number;
  /** Aborts at the deadline. */
  signal: AbortSignal;
  delays: Delays;
  outcomes: Map<RegoJob, Evaluation>;
  traces: string[] | undefined;
}

/** The part of the time that the joint query gets, before each constraint is asked alone. */
const JOINT_SHARE = 1 / 3;
/** A policy that brings `opa` down would do so for as long as it was asked again. After the first attempt each is asked alone. */
const MAX_ATTEMPTS = 3;
const ISOLATE_FOR_MS = 60_000;
/** Under overload every constraint times out, and asking all of them alone would add to the load. */
const MAX_ISOLATED = 8;
/** Node fires a longer timer at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

const OUT_OF_TIME = new Error('out of time');
const TIMED_OUT: Evaluation = { failure: 'timeout', message: 'the policy was not evaluated within the deadline' };

/**
 * Asks `opa` about all of a review's constraints in one query. If that fails or is slow, it asks about each alone, a
 * few at a time, so that only the constraint at fault goes without its answer. That one is then asked alone from the
 * start for a while, as are those that wait for a provider.
 */
export class RegoEvaluator {
  readonly #supervisor: Supervisor;
  readonly #cores = availableParallelism();
  readonly #contention = new Contention(this.#cores);
  /** By constraint, the time until which it gets a query of its own. */
  readonly #isolated = new LRUCache<string, number>({ max: MAX_ISOLATED });

  constructor(supervisor: Supervisor) {
    this.#supervisor = supervisor;
  }

  /**
   * One outcome for each job of one review, by the deadline. Rejects with a `SupersededError` if their code is no longer
   * served.
   */
  async evaluate(jobs: RegoJob[], limits: Limits, traces?: string[]): Promise<Evaluation[]> {
    const outcomes = await this.#within(limits, traces, (evaluation) => this.#askUntilAnswered(jobs, evaluation));
    return jobs.map((job) => outcomes.get(job) ?? TIMED_OUT);
  }

  /**
   * Takes the jobs of many reviews, one review after another, and rejects as `evaluate` does. A job has no outcome if
   * it needs a query of its own, or if its query failed or missed the deadline.
   */
  async evaluateBatch(jobs: RegoJob[], limits: Limits): Promise<(Evaluation | undefined)[]> {
    const now = performance.now();
    const joint = jobs.filter((job) => !this.#needsOwnQuery(job, now));
    if (joint.length === 0) return [];
    const codes = joint.map(({ code }) => code);
    const outcomes = await this.#within(limits, undefined, (evaluation) =>
      this.#supervisor.withServer(codes, evaluation.signal, (server) => this.#askByHalves(server, joint, evaluation)),
    );
    return jobs.map((job) => outcomes.get(job));
  }

  /** The outcomes that `ask` has recorded when it ends, or at the deadline. */
  async #within(
    { deadline, signal: caller, delays = new Delays() }: Limits,
    traces: string[] | undefined,
    ask: (evaluation: EvaluationContext) => Promise<void>,
  ): Promise<Map<RegoJob, Evaluation>> {
    const allowedMs = Math.min(deadline - performance.now(), MAX_TIMER_MS);
    const outcomes = new Map<RegoJob, Evaluation>();
    if (allowedMs <= 0) return outcomes;
    const asking = scoped([this.#supervisor.signal], async (scope) => {
      const timer = setTimeout(() => scope.abort(OUT_OF_TIME), allowedMs);
      const { signal } = scope;
      try {
        await unlessAborted(ask({ deadline: performance.now() + allowedMs, signal, delays, outcomes, traces }), signal);
      } catch (error) {
        if (error !== OUT_OF_TIME) throw error;
      } finally {
        clearTimeout(timer);
        this.#contention.charge();
      }
    });
    // The caller's signal does not cancel the queries, because cancelling one forces a restart of opa.
    await (caller ? unlessAborted(asking, caller) : asking);
    return outcomes;
  }

  /** Halves a query that fails, until the failure lies within one review. */
  async #askByHalves(server: OpaServer, jobs: RegoJob[], evaluation: EvaluationContext): Promise<void> {
    const failure = await this.#ask(server, jobs, evaluation, evaluation.signal);
    if (failure === undefined || jobs[0]?.reviewJson === jobs.at(-1)?.reviewJson) return;
    const middle = Math.ceil(jobs.length / 2);
    for (const half of [jobs.slice(0, middle), jobs.slice(middle)]) await this.#askByHalves(server, half, evaluation);
  }

  async #askUntilAnswered(jobs: RegoJob[], evaluation: EvaluationContext): Promise<void> {
    const { signal, outcomes } = evaluation;
    let open = jobs;
    for (let attempt = 1; open.length > 0 && attempt <= MAX_ATTEMPTS; attempt++) {
      const now = performance.now();
      const isAlone = (job: RegoJob): boolean => attempt > 1 || this.#needsOwnQuery(job, now);
      const [alone, joint] = [open.filter(isAlone), open.filter((job) => !isAlone(job))];
      const codes = open.map(({ code }) => code);
      await this.#supervisor.withServer(codes, signal, async (server) => {
        await Promise.all([this.#askJointly(server, joint, evaluation), this.#askEach(server, alone, evaluation)]);
      });
      signal.throwIfAborted();
      open = open.filter((job) => !outcomes.has(job));
    }
    for (const job of open) {
      outcomes.set(job, { failure: 'error', message: 'opa kept ending while it evaluated this' });
      this.#isolate(job);
    }
  }

  async #askJointly(server: OpaServer, jobs: RegoJob[], evaluation: EvaluationContext): Promise<void> {
    if (jobs.length > 1) {
      const share = sharedAbortController();
      const timer = setTimeout(() => share.abort(OUT_OF_TIME), (evaluation.deadline - performance.now()) * JOINT_SHARE);
      const failure = await this.#ask(server, jobs, evaluation, share.signal);
      clearTimeout(timer);
      if (failure === undefined && !share.signal.aborted) return;
    }
    await this.#askEach(server, jobs, evaluation);
  }

  /**
   * Starts a query for each core, and another whenever one ends or outlasts its turn. The turns are short enough that all
   * have started with most of the time left, however many run away.
   */
  async #askEach(server: OpaServer, jobs: RegoJob[], evaluation: EvaluationContext): Promise<void> {
    const { signal, outcomes } = evaluation;
    const slowMs = (evaluation.deadline - performance.now()) * JOINT_SHARE;
    const askAlone = async (job: RegoJob): Promise<void> => {
      const slowAt = performance.now() + slowMs;
      const message = await this.#ask(server, [job], evaluation, signal);
      if (message !== undefined) outcomes.set(job, { failure: 'error', message });
      if (!job.code.callsProviders && (message !== undefined || performance.now() > slowAt)) this.#isolate(job);
    };
    const computing = jobs.filter(({ code }) => !code.callsProviders);
    const asking = jobs.filter(({ code }) => code.callsProviders).map(askAlone);
    const turnMs = slowMs / Math.ceil(computing.length / this.#cores);
    await forEachLimited(computing, this.#cores, async (job) => {
      if (signal.aborted) return;
      const answered = askAlone(job);
      asking.push(answered);
      await scoped([], (turn) => Promise.race([answered, sleep(turnMs, turn.signal)]));
    });
    await Promise.all(asking);
  }

  /** Records the outcomes, or returns why the query failed. It does neither if time ran out or the server was lost. */
  async #ask(
    server: OpaServer,
    jobs: RegoJob[],
    evaluation: EvaluationContext,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const { delays, traces } = evaluation;
    const query = queryFor(jobs);
    const send = (): Promise<Answer> => server.query(query.body, signal, traces !== undefined);
    try {
      // A query that calls a provider mostly waits, and takes no core from others.
      const answer = await (jobs[0]?.code.callsProviders ? send() : this.#contention.during(delays, send));
      const outcomes = readAnswer(answer, query, traces);
      if (typeof outcomes === 'string') return outcomes;
      for (const [job, outcome] of outcomes) evaluation.outcomes.set(job, outcome);
    } catch (error) {
      if (error instanceof errors.ResponseExceededMaxSizeError) return 'the result is too large';
      if (signal.aborted) return undefined;
      const failure = `opa broke off the evaluation: ${messageOf(error)}`;
      if (await server.connection.answers()) return failure;
      server.connection.kill('it no longer answers');
    }
    return undefined;
  }

  #needsOwnQuery({ key, code }: RegoJob, now: number): boolean {
    return code.callsProviders || (this.#isolated.peek(key) ?? 0) > now;
  }

  #isolate({ key }: RegoJob): void {
    this.#isolated.set(key, performance.now() + ISOLATE_FOR_MS);
  }
}
