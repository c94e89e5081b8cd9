import type { PolicyFeeds } from '../../libs/policy-feed/policy-feeds.ts';
import { POINTS } from '../../libs/policy/constraints/types.ts';
import {
  expandTarget,
  reviewAllExpanded,
  type ExpandedTarget,
  type ExpandedViolation,
} from '../../libs/policy/expansion/review.ts';
import type { JsonObject } from '../../libs/shared/json/values.ts';
import { groupKindOf, keyOf, type StoredObject } from '../../libs/shared/kube/objects.ts';
import { isSecretKind } from '../../libs/shared/kube/redaction.ts';
import { publishable, type Violation } from '../../libs/shared/records/violations.ts';
import { messageOf } from '../../libs/shared/process/errors.ts';
import type { Logger } from '../../libs/shared/process/logger.ts';
import { forEachLimited } from '../../libs/shared/process/tasks.ts';

export interface ReviewerOptions extends Pick<PolicyFeeds, 'constraints' | 'excluder'> {
  expansion: PolicyFeeds['expansion'] | undefined;
  /** Resolves with undefined if the Namespace is gone. */
  findNamespace: (name: string, signal: AbortSignal) => Promise<StoredObject | undefined>;
  logger: Logger;
  onFailure: () => void;
}

export interface Audited {
  object: StoredObject;
  /** Safe to store and to log. */
  violations: Violation[];
}

const EXPANSIONS_IN_FLIGHT = 8;

function violationOf(found: ExpandedViolation, { apiVersion, kind, metadata }: StoredObject): Violation {
  const { constraint, msg: message, details, enforcementAction, actions, failure, gaps } = found;
  const { annotations } = (constraint.object as unknown as StoredObject).metadata;
  return publishable({
    constraint: { kind: constraint.kind, name: constraint.name, annotations },
    object: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, labels: metadata.labels },
    message,
    details,
    enforcementAction,
    enforcementActions: enforcementAction === 'scoped' ? actions : undefined,
    failure: gaps ? 'unsynced' : failure,
  });
}

function reportFailure(
  { logger, onFailure }: ReviewerOptions,
  object: StoredObject,
  error: unknown,
  message: string,
): void {
  onFailure();
  const cause = isSecretKind(object) ? undefined : messageOf(error);
  logger.warn({ kind: groupKindOf(object), key: keyOf(object.metadata), cause }, message);
}

/** Undefined for an object that is not to be audited. */
async function targetOf(
  options: ReviewerOptions,
  object: StoredObject,
  signal: AbortSignal,
): Promise<ExpandedTarget | undefined> {
  const { expansion, excluder, findNamespace } = options;
  const { name, namespace: namespaceName } = object.metadata;
  if (excluder.excludes('audit', groupKindOf(object) === 'Namespace' ? name : (namespaceName ?? ''))) return undefined;
  const namespace = namespaceName ? await findNamespace(namespaceName, signal) : undefined;
  if (namespaceName && !namespace) return undefined;

  const json = { object, namespace } as unknown as { object: JsonObject; namespace: JsonObject | undefined };
  const target = { ...json, point: POINTS.audit, signal };
  try {
    return await expandTarget(expansion, target);
  } catch (error) {
    signal.throwIfAborted();
    reportFailure(options, object, error, 'cannot expand an object, so only the object itself is audited');
    return { targets: [target], resultants: [] };
  }
}

/** Leaves out the objects that are not to be audited, or cannot be. `timeouts` is the audit's count for each constraint. */
export async function reviewObjects(
  options: ReviewerOptions,
  objects: StoredObject[],
  timeouts: Map<string, number>,
  signal: AbortSignal,
): Promise<Audited[]> {
  const wanted: (ExpandedTarget & { object: StoredObject })[] = [];
  await forEachLimited(objects, EXPANSIONS_IN_FLIGHT, async (object) => {
    signal.throwIfAborted();
    const expanded = await targetOf(options, object, signal);
    if (expanded) wanted.push({ ...expanded, object });
  });
  const results = await reviewAllExpanded(options.constraints, wanted, { timeouts, signal });
  return wanted.flatMap(({ object }, index) => {
    const result = results[index];
    try {
      if (result?.status !== 'fulfilled') throw result?.reason;
      return { object, violations: result.value.violations.map((found) => violationOf(found, object)) };
    } catch (error) {
      reportFailure(options, object, error, 'cannot review an object');
      return [];
    }
  });
}
