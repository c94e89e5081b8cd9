import type {
  BatchOptions,
  ConstraintClient,
  Review,
  ReviewInput,
  ReviewTarget,
  Violation,
} from '../constraints/types.ts';
import { fieldOf, isJsonObject, textOf, type JsonObject } from '../../shared/json/values.ts';
import type { ExpansionSystem, Resultant } from './system.ts';

/** A violation by an object or by what it will give rise to. An ExpansionTemplate's action can be any text. */
export interface ExpandedViolation extends Omit<Violation, 'enforcementAction' | 'actions'> {
  enforcementAction: string;
  actions: string[];
  /** The name of the ExpansionTemplate that predicted the object at fault. */
  impliedBy?: string;
}

export interface ExpandedReview extends Omit<Review, 'violations'> {
  /** The object's own come first. */
  violations: ExpandedViolation[];
}

export interface Reviewers {
  constraints: Pick<ConstraintClient, 'review'>;
  /** Without it, only the object itself is reviewed. */
  expansion?: Pick<ExpansionSystem, 'expand'> | undefined;
}

/** An object with all that it will give rise to. */
export interface ExpandedTarget {
  /** The object's own, and then one for each resultant. */
  targets: ReviewTarget[];
  resultants: Resultant[];
}

function parentOf(input: ReviewTarget): JsonObject | undefined {
  if ('object' in input) return input.object;
  const { object, operation } = input.request;
  // An object that is being deleted has no resultants.
  if (operation === 'DELETE' || !isJsonObject(object)) return undefined;
  const namespace = textOf(input.request, 'namespace');
  if (!namespace || object.kind === 'Namespace') return object;
  return { ...object, metadata: { namespace, ...(isJsonObject(object.metadata) && object.metadata) } };
}

function implied(violation: Violation, { template, enforcementAction }: Resultant): ExpandedViolation {
  return {
    ...violation,
    ...(enforcementAction && { enforcementAction, actions: [enforcementAction] }),
    msg: `[Implied by ${template}] ${violation.msg}`,
    impliedBy: template,
  };
}

/** Takes a review for each of the targets. */
function merged({ resultants }: ExpandedTarget, reviews: Review[]): ExpandedReview {
  const traces = reviews.flatMap(({ trace }) => trace ?? []);
  return {
    violations: reviews.flatMap(({ violations }, index): ExpandedViolation[] => {
      const resultant = index > 0 && resultants[index - 1];
      return resultant ? violations.map((violation) => implied(violation, resultant)) : violations;
    }),
    matched: reviews.reduce((sum, { matched }) => sum + matched, 0),
    ...(traces.length > 0 && { trace: traces.join('\n') }),
  };
}

/** Resultants have the source `Generated`. Rejects with an `ExpansionError` or a `MutationError`. */
export async function expandTarget(
  expansion: Reviewers['expansion'],
  input: ReviewTarget & Pick<ReviewInput, 'deadline' | 'signal'>,
): Promise<ExpandedTarget> {
  const { point, namespace, deadline, signal } = input;
  const parent = parentOf(input);
  const username = 'request' in input ? textOf(fieldOf(input.request, 'userInfo'), 'username') : '';
  const operation = 'request' in input ? textOf(input.request, 'operation') : input.operation;
  const resultants =
    (parent && (await expansion?.expand({ object: parent, namespace, username, deadline, signal }))) ?? [];
  const generated = resultants.map(({ object }): ReviewTarget => ({
    object,
    operation,
    source: 'Generated',
    point,
    namespace,
  }));
  return { targets: [input, ...generated], resultants };
}

/** Reviews an object and all that it will give rise to. Rejects as `review` and `expandTarget` do. */
export async function reviewExpanded(
  { constraints, expansion }: Reviewers,
  input: ReviewInput,
): Promise<ExpandedReview> {
  const expanded = await expandTarget(expansion, input);
  if (expanded.resultants.length === 0) return constraints.review(input);
  const { deadline, signal, delays, trace } = input;
  // The reviews share a deadline, so they run concurrently: in sequence, one slow policy would leave the rest no time.
  const reviews = expanded.targets.map((target) => constraints.review({ ...target, deadline, signal, delays, trace }));
  return merged(expanded, await Promise.all(reviews));
}

/** For each object, what `reviewExpanded` would give or reject with. Rejects as `reviewAll` does. */
export async function reviewAllExpanded(
  constraints: Pick<ConstraintClient, 'reviewAll'>,
  all: readonly ExpandedTarget[],
  options?: BatchOptions,
): Promise<PromiseSettledResult<ExpandedReview>[]> {
  const results = await constraints.reviewAll(
    all.flatMap(({ targets }) => targets),
    options,
  );
  let taken = 0;
  return all.map((expanded) => {
    const own = results.slice(taken, (taken += expanded.targets.length));
    const reviews = own.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []));
    return own.find(({ status }) => status === 'rejected') ?? { status: 'fulfilled', value: merged(expanded, reviews) };
  });
}
