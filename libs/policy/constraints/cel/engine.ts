import { stringifyJson, type JsonObject } from '../../../shared/json/values.ts';
import { Delays } from '../delays.ts';
import type { CelEngine, Evaluation } from '../engine.ts';
import { Lane, type Job, type ConstraintState } from './lane.ts';
import { readSource } from './source.ts';

/** After these, a last lane lets a job run until its deadline. */
const SLICES_MS = [50, 500];
const MAX_TIMER_MS = 2 ** 31 - 1;
const TIMED_OUT: Evaluation = { failure: 'timeout', message: 'its evaluation did not end before the deadline' };

/** A program is the checked source as JSON text. No worker starts until there is something to compile. */
export function createCelEngine(): CelEngine<string> {
  const lane = new Lane(SLICES_MS);
  const states = new WeakMap<JsonObject, ConstraintState>();

  function stateOf(constraint: JsonObject): ConstraintState {
    const state = states.get(constraint) ?? { constraint: stringifyJson(constraint), slowUntil: 0 };
    states.set(constraint, state);
    return state;
  }

  return {
    async compile(given) {
      const source = readSource(given);
      if (typeof source !== 'string') return { problems: source };
      const problems = await lane.compile(source);
      if (problems.length === 0) return { program: source };
      return {
        problems: problems.slice(0, 10).map(({ unsupported, ...problem }) => problem),
        unsupported: problems.every(({ unsupported }) => unsupported),
      };
    },

    async evaluate(given, { deadline, signal, delays = new Delays() }) {
      signal?.throwIfAborted();
      if (given.length === 0) return [];
      const jobs = given.map(({ program, constraint, subject }): Job => ({
        source: program,
        state: stateOf(constraint),
        subject,
      }));
      const ended = new Promise<void>((resolve) => {
        const progressed = (): void => {
          if (jobs.every(({ outcome }) => outcome)) end();
        };
        const review = { deadline, delays, isOver: false, progressed };
        const timer = setTimeout(end, Math.min(Math.max(0, deadline - performance.now()), MAX_TIMER_MS));
        function end(): void {
          review.isOver = true;
          clearTimeout(timer);
          signal?.removeEventListener('abort', end);
          resolve();
        }
        signal?.addEventListener('abort', end);
        lane.submit({ jobs, review });
      });
      await delays.during('submitted', ended);
      signal?.throwIfAborted();
      return jobs.map(({ outcome }) => outcome ?? TIMED_OUT);
    },

    close: () => lane.close(),
  };
}
