import { messageOf } from '../../shared/process/errors.ts';
import { stringifyJson } from '../../shared/json/values.ts';
import type { CelEngine, CelJob, Limits, Evaluation } from './engine.ts';
import { notChecked, type InventoryGaps } from './inventory-gaps.ts';
import type { Policy } from './policy-store.ts';
import type { RegoEvaluator } from './rego/evaluator.ts';
import type { RegoJob } from './rego/query.ts';
import { regoReviewOf, type Subject } from './subject.ts';
import { nameOf, type EnforcementPoint, type Review, type Violation } from './types.ts';

export interface Engines {
  rego: RegoEvaluator;
  cel: () => Promise<CelEngine>;
}

/** Says where a job's outcome belongs. */
export interface Origin {
  pending: PendingReview;
  policy: Policy;
}

function violationsOf({ constraint }: Policy, point: EnforcementPoint, outcome: Evaluation | undefined): Violation[] {
  if (outcome && 'found' in outcome && outcome.found.length === 0) return [];
  const { loaded, actionsAt } = constraint;
  const common = {
    constraint: loaded,
    enforcementAction: loaded.enforcementAction,
    actions: actionsAt.get(point) ?? [],
  };
  if (!outcome || 'failure' in outcome) {
    const { message: msg = 'it was not evaluated', failure = 'error', gaps } = outcome ?? {};
    return [{ ...common, msg, details: {}, failure, ...(gaps && { gaps }) }];
  }
  return outcome.found.map(({ details = {}, ...found }) => ({ ...common, ...found, details }));
}

/** The policies that match one subject, and their outcomes so far. */
export class PendingReview {
  readonly subject: Subject;
  readonly outcomes: Map<Policy, Evaluation | undefined> = new Map();
  #json: string | undefined;

  constructor(policies: readonly Policy[], subject: Subject, gaps: InventoryGaps) {
    this.subject = subject;
    for (const policy of policies) {
      const { constraint, template } = policy;
      if (!constraint.actionsAt.has(subject.point)) continue;
      if (subject.operation && template.spec.operations?.includes(subject.operation) === false) continue;
      try {
        if (!subject.versions.some((version) => constraint.matcher.matches(version))) continue;
      } catch (error) {
        this.outcomes.set(policy, { failure: 'error', message: messageOf(error) });
        continue;
      }
      const missing = gaps.of(template);
      const isChecked = missing.length === 0;
      this.outcomes.set(
        policy,
        isChecked ? undefined : { failure: 'error', message: notChecked(missing), gaps: missing },
      );
    }
  }

  /** The policies that have yet to be evaluated. */
  get open(): Policy[] {
    return [...this.outcomes.keys()].filter((policy) => !this.outcomes.get(policy));
  }

  /** Rego's `input.review`. */
  get json(): string {
    return (this.#json ??= stringifyJson(regoReviewOf(this.subject)));
  }

  get result(): Review {
    const { point } = this.subject;
    return {
      violations: [...this.outcomes].flatMap(([policy, outcome]) => violationsOf(policy, point, outcome)),
      matched: this.outcomes.size,
    };
  }
}

/** What the reviews have open, for each engine. */
export function jobsOf(reviews: PendingReview[]): { rego: (RegoJob & Origin)[]; cel: (CelJob<unknown> & Origin)[] } {
  const jobs: ReturnType<typeof jobsOf> = { rego: [], cel: [] };
  for (const pending of reviews) {
    const subject = { review: pending.subject.review, namespace: pending.subject.namespace };
    for (const policy of pending.open) {
      const { code } = policy.template;
      const { loaded, parametersJson, defaulted } = policy.constraint;
      if (code.engine === 'Rego') {
        jobs.rego.push({
          pending,
          policy,
          key: nameOf(loaded),
          code: code.rego,
          parametersJson,
          reviewJson: pending.json,
        });
      } else {
        jobs.cel.push({ pending, policy, program: code.program, constraint: defaulted, subject });
      }
    }
  }
  return jobs;
}

/** Evaluates the policies that are open. An engine that none of them needs is not called. */
export async function finishReview(
  pending: PendingReview,
  engines: Engines,
  limits: Limits,
  trace: boolean = false,
): Promise<Review> {
  const traces: string[] | undefined = trace ? [] : undefined;
  const { rego, cel } = jobsOf([pending]);
  const [byRego, byCel] = await Promise.all([
    rego.length === 0 ? [] : engines.rego.evaluate(rego, limits, traces),
    cel.length === 0 ? [] : engines.cel().then((engine) => engine.evaluate(cel, limits)),
  ]);
  for (const [index, { policy }] of rego.entries()) pending.outcomes.set(policy, byRego[index]);
  for (const [index, { policy, constraint }] of cel.entries()) {
    pending.outcomes.set(policy, byCel[index]);
    const name = nameOf(policy.constraint.loaded);
    traces?.push(`${name} ran as CEL with ${stringifyJson(constraint.spec)}: ${stringifyJson(byCel[index])}`);
  }
  return { ...pending.result, ...(traces && { trace: traces.join('\n') }) };
}
