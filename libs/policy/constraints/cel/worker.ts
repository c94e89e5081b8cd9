import { createContext, Script } from 'node:vm';
import { parentPort } from 'node:worker_threads';
import { parseJson } from '../../../shared/json/values.ts';
import type { CelSubject, Evaluation } from '../engine.ts';
import type { Bindings } from './expression.ts';
import { Memo } from './memo.ts';
import { bindConstraint, bindSubject, compilePolicy, evaluatePolicy, type Policy } from './policy.ts';
import { patterns } from './libraries/regex.ts';
import type { CelSource } from './source.ts';

export interface WorkerJob {
  /** Both are JSON text, by which a worker recognises what it has prepared before. It needs no other state. */
  policy: { source: string; constraint: string };
  subject: CelSubject;
}

export interface Calls {
  compile: { request: { source: string }; reply: Policy['problems'] };
  /** The reply has the outcomes of as many jobs, from the first on, as were done within the slice. */
  evaluate: { request: { jobs: WorkerJob[]; sliceMs: number }; reply: Evaluation[] };
}

const policies = new Memo((source) => compilePolicy(JSON.parse(source) as CelSource), 2_000_000);
const constraints = new Memo((constraint) => bindConstraint(parseJson(constraint)), 4_000_000);

// A script's timeout interrupts whatever the script calls, and unlike ending the worker it keeps what was compiled.
const context = createContext({ work: undefined });
const script = new Script('work()');

function evaluate({ jobs, sliceMs }: Calls['evaluate']['request']): Evaluation[] {
  const bound = new Map<CelSubject, Bindings>();
  const prepared = jobs.map(({ policy: { source, constraint }, subject }) => {
    const bindings = bound.get(subject) ?? bindSubject(subject);
    bound.set(subject, bindings);
    return { policy: policies.get(source), constraint: constraints.get(constraint), bindings };
  });
  const outcomes: Evaluation[] = [];
  context.work = (): void => {
    for (const { policy, constraint, bindings } of prepared)
      outcomes.push(evaluatePolicy(policy, bindings, constraint));
  };
  try {
    script.runInContext(context, { timeout: sliceMs });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    // A pattern builds its automaton as it runs, and may have been stopped halfway.
    patterns.clear();
  }
  return outcomes;
}

parentPort?.on('message', (request: Calls[keyof Calls]['request']) => {
  parentPort?.postMessage('jobs' in request ? evaluate(request) : policies.get(request.source).problems);
});
