import { sparingEphemeralContainers } from '../../policy/admission.ts';
import { nameOf, POINTS, type ConstraintClient, type ReviewTarget } from '../../policy/constraints/types.ts';
import { ExpansionError, MutationError } from '../../policy/errors.ts';
import { expandTarget, reviewAllExpanded, type ExpandedTarget } from '../../policy/expansion/review.ts';
import type { ExpansionSystem } from '../../policy/expansion/system.ts';
import { MatchError, subjectOf } from '../../policy/match.ts';
import type { Mutator } from '../../policy/mutation/mutator.ts';
import type { MutationSystem } from '../../policy/mutation/system.ts';
import { valueAtPointer } from '../../shared/json/pointer.ts';
import { fieldOf, isJsonObject, isSameJson, textOf, type JsonObject } from '../../shared/json/values.ts';
import { groupOf, versionOf, type KindName } from '../../shared/kube/objects.ts';
import { messageOf } from '../../shared/process/errors.ts';
import type { Admission } from './changes.ts';
import type { Verdict } from './findings.ts';
import { unknownAt, type Read, type Unknown } from './reads/paths.ts';
import type { TemplateReads } from './reads/template.ts';

/** Policies that are loaded and ready. */
export interface PolicySet {
  client: ConstraintClient;
  /** By the constraints' kind. */
  reads: Map<string, TemplateReads>;
  mutation: MutationSystem;
  /** Those that run. */
  mutators: (Mutator & { manifest: JsonObject })[];
  expansion: ExpansionSystem;
  /** The kinds that are expanded, each with the path of its template. */
  parents: (KindName & { source: string[] })[];
  /** How often a mutator has asked a Provider. */
  lookUps: () => number;
}

/** One change on its way through one set of policies. */
export interface Attempt {
  verdicts: Verdict[];
  /** The policies that matched. */
  matched: Set<string>;
  /** What the constraints that are still to be evaluated read. */
  reads: Set<TemplateReads>;
  expanded?: ExpandedTarget | undefined;
  doubtOfDenial: string | undefined;
}

/** The strictest first. */
export const SEVERITIES: readonly string[] = ['deny', 'warn', 'dryrun'];

const NO_NAMESPACE = 'it selects by the labels of the Namespace, which is not recorded';

/** The fields that lead to a mutator's location, as far as the first list. */
function placeOf({ steps }: Mutator): string[] {
  const end = steps.findIndex(({ type }) => type !== 'field');
  return steps.slice(0, end < 0 ? undefined : end).flatMap((step) => (step.type === 'field' ? step.name : []));
}

function firstAffecting(unknown: Unknown[], reads: Read[]): string | undefined {
  return unknown.find((each) => reads.some((read) => each.affects(read)))?.what;
}

function uncheck({ verdicts }: Attempt, policy: string, reason: string, message?: string): void {
  if (!isUnchecked(verdicts, policy)) verdicts.push({ type: 'unchecked', policy, reason, ...(message && { message }) });
}

export function isUnchecked(verdicts: Verdict[], policy: string): boolean {
  return verdicts.some((each) => each.type === 'unchecked' && each.policy === policy);
}

/** Does with each change what the webhooks would: mutates it, expands it, and evaluates the constraints. */
export class Trial {
  readonly policies: PolicySet;
  readonly #timeouts = new Map<string, number>();

  constructor(policies: PolicySet) {
    this.policies = policies;
  }

  couldMatch({ apiVersion, kind }: KindName): boolean {
    const { client, expansion, mutators } = this.policies;
    const group = groupOf(apiVersion);
    const isMutated = ({ targets, matcher }: Mutator): boolean =>
      targets?.some((each) => each.group === group && each.kind === kind) ?? matcher.kinds?.includes(kind) ?? true;
    return (
      client.couldMatch({ group, kind }, POINTS.webhook) ||
      expansion.kindsFrom({ apiVersion, kind }).length > 0 ||
      mutators.some(isMutated)
    );
  }

  /** All but the evaluation. `lackOf` says what a template reads of the inventory that is not known now. */
  async begin(admission: Admission, lackOf: (reads: TemplateReads) => string | undefined): Promise<Attempt> {
    const { namespace, doubtOfDenial } = admission;
    const attempt: Attempt = { verdicts: [], matched: new Set(), reads: new Set(), doubtOfDenial };
    const unknown = [...admission.unknown];
    let { request } = admission;
    let step = 'mutators';
    try {
      if (admission.isMutated) request = await this.#mutate(admission, attempt, unknown);
      if (!admission.isValidated) return attempt;
      step = 'expansion';
      const lookUps = this.policies.lookUps();
      const expanded = await expandTarget(this.policies.expansion, { request, namespace, point: POINTS.webhook });
      const ofResultants =
        this.policies.lookUps() > lookUps ? 'what a mutator gets from a Provider' : this.#hiddenSource(admission);
      for (const target of expanded.targets) {
        const isOwn = 'request' in target;
        const lacks = (reads: TemplateReads): string | undefined =>
          reads.outside ??
          (isOwn ? undefined : ofResultants) ??
          firstAffecting(isOwn ? unknown : this.#ofNamespace(admission), reads.review) ??
          lackOf(reads);
        this.#match(target, admission, attempt, lacks);
      }
      if (attempt.reads.size > 0) attempt.expanded = expanded;
    } catch (error) {
      if (!(error instanceof ExpansionError || error instanceof MutationError)) throw error;
      attempt.matched.add(step);
      const isOurs = admission.doubt || admission.hidden.length > 0 || ['match', 'external-data'].includes(error.kind);
      // The webhook refuses an object that it cannot mutate or expand.
      if (isOurs) uncheck(attempt, step, 'it failed, perhaps only for what history lacks', error.message);
      else
        attempt.verdicts.push({ type: 'violation', policy: step, action: 'deny', message: error.message, details: {} });
    }
    return attempt;
  }

  /** Evaluates them all against the inventory as it is. */
  async finish(attempts: Attempt[]): Promise<void> {
    const open = attempts.filter(({ expanded }) => expanded);
    if (open.length === 0) return;
    const { client } = this.policies;
    await client.settled();
    const all = open.flatMap(({ expanded }) => expanded ?? []);
    const results = await reviewAllExpanded(client, all, { timeouts: this.#timeouts });
    for (const [at, attempt] of open.entries()) {
      const result = results[at];
      if (result?.status !== 'fulfilled') {
        uncheck(attempt, 'constraints', 'the review failed', messageOf(result?.reason));
        continue;
      }
      for (const { constraint, failure, msg, details, actions } of result.value.violations) {
        const policy = nameOf(constraint);
        const reason = failure
          ? `its evaluation ${failure === 'timeout' ? 'took too long' : 'failed'}`
          : attempt.doubtOfDenial;
        if (reason) uncheck(attempt, policy, reason, msg);
        else {
          const action = SEVERITIES.find((each) => actions.includes(each)) ?? actions.join();
          attempt.verdicts.push({ type: 'violation', policy, action, message: msg, details });
        }
      }
      const { verdicts } = attempt;
      attempt.verdicts = verdicts.filter(({ type, policy }) => type !== 'violation' || !isUnchecked(verdicts, policy));
    }
  }

  #match(
    target: ReviewTarget,
    { doubt, lacksNamespace }: Admission,
    attempt: Attempt,
    lacks: (reads: TemplateReads) => string | undefined,
  ): void {
    for (const constraint of this.policies.client.matching(target)) {
      const [policy, reads] = [nameOf(constraint), this.policies.reads.get(constraint.kind)];
      attempt.matched.add(policy);
      const selects = lacksNamespace && fieldOf(fieldOf(constraint.object.spec, 'match'), 'namespaceSelector');
      const lack = reads && lacks(reads);
      const reason = doubt ?? (selects ? NO_NAMESPACE : lack && `it reads ${lack}`);
      if (reason) uncheck(attempt, policy, reason);
      else if (reads) attempt.reads.add(reads);
    }
  }

  /** A predicted object has no request of its own, and shares only the Namespace with its parent. */
  #ofNamespace({ unknown }: Admission): Unknown[] {
    return unknown.filter((each) => each.affects({ path: ['namespaceObject'], isWhole: true }));
  }

  #hiddenSource({ hidden, change: { object } }: Admission): string | undefined {
    const sources = this.policies.parents.filter(({ kind }) => kind === object.kind);
    return firstAffecting(
      hidden,
      sources.map(({ source }) => ({ path: source, isWhole: true })),
    );
  }

  /** The request with its object mutated. Where a mutator's work is in doubt, its location joins `unknown`. */
  async #mutate(admission: Admission, attempt: Attempt, unknown: Unknown[]): Promise<JsonObject> {
    const { request, change, hidden } = admission;
    const { mutation, mutators, lookUps } = this.policies;
    const { object } = request;
    if (mutators.length === 0 || !isJsonObject(object)) return request;
    const operation = change.operation === 'CREATE' ? 'CREATE' : 'UPDATE';
    const namespace = object.apiVersion === 'v1' && object.kind === 'Namespace' ? object : admission.namespace;
    const subject = subjectOf(object, namespace, 'Original');
    const version = versionOf(textOf(object, 'apiVersion'));
    const doubt = (mutator: Mutator, reason: string): void => {
      uncheck(attempt, mutator.title, reason);
      unknown.push(unknownAt(['object', ...placeOf(mutator)], `what ${mutator.title} would have written`));
    };
    const matching = mutators.filter((mutator) => {
      const isTarget = mutator.targets?.some(
        (each) =>
          each.group === subject.group &&
          each.kind === subject.kind &&
          each.version === version &&
          each.operations.includes(operation),
      );
      try {
        return isTarget !== false && mutator.matcher.matches(subject);
      } catch (error) {
        if (!(error instanceof MatchError)) throw error;
        attempt.matched.add(mutator.title);
        if (admission.lacksNamespace) doubt(mutator, NO_NAMESPACE);
        return false;
      }
    });
    for (const mutator of matching) {
      attempt.matched.add(mutator.title);
      const lack = firstAffecting(hidden, [{ path: placeOf(mutator), isWhole: true }]);
      const reason = admission.doubt ?? (lack && `it reads ${lack}`);
      if (reason) doubt(mutator, reason);
    }
    const asked = lookUps();
    const username = textOf(request.userInfo, 'username');
    const mutating = mutation.mutate({ object, namespace, operation, username });
    const result = await mutating.catch((error: unknown) => {
      const isForLack =
        error instanceof MutationError && (error.kind === 'external-data' || attempt.verdicts.length > 0);
      if (!isForLack) throw error;
      return undefined;
    });
    const askers = lookUps() > asked ? matching.filter(({ writer }) => writer.shape === 'lookup') : [];
    for (const mutator of askers) doubt(mutator, 'it reads a Provider');
    if (!result) for (const mutator of matching) doubt(mutator, 'it runs together with a mutator that was not checked');
    if (!result || result.object === object) return request;
    const mutated = sparingEphemeralContainers(result.object, request);
    for (const { mutator, paths } of result.changes) {
      const policy = nameOf(mutator);
      const fields = paths
        .map((path) => ({ path, before: valueAtPointer(object, path), after: valueAtPointer(mutated, path) }))
        .filter(({ before, after }) => !isSameJson(before, after));
      if (fields.length > 0 && !isUnchecked(attempt.verdicts, policy))
        attempt.verdicts.push({ type: 'mutation', policy, fields });
    }
    return { ...request, object: mutated };
  }
}
