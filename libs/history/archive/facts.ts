import type { FieldChange } from '../../engine/fields/field-diff.ts';
import { stepInto } from '../../engine/fields/field-path.ts';
import { ownersOf } from '../../engine/fields/managers.ts';
import type { ManagedFields, StoredObject } from '../../shared/kube/objects.ts';

/**
 * What a version does to its object.
 * - `intent`: it creates the object, or changes what is wanted of it.
 * - `deletion`: it begins the deletion, or is all of it.
 * - `status`: it changes only the status, or finalizers while the object is not being deleted.
 * - `binding`: it gives a Pod its node.
 * - `cleanup`: it takes a deletion that had begun further, or ends it.
 */
export type Role = 'intent' | 'deletion' | 'status' | 'binding' | 'cleanup';

/** What must be kept of a version to relate it to the versions of other objects. A tombstone has those of the version before. */
export interface Facts {
  role: Role;
  generation: number | undefined;
  observedGeneration: number | undefined;
  /** `spec.replicas`. */
  replicas: number | undefined;
  /** Its status shows no scaling or rollout under way. */
  isSettled: boolean;
  /** Its controller rolls out a new template by deleting Pods itself, as that of a StatefulSet does. */
  replacesPods: boolean;
  /** It is a Pod that has succeeded or failed. */
  hasEnded: boolean;
  /** The reason of a Pod's `DisruptionTarget` condition, while that is true. */
  disruption: string | undefined;
  /** `spec.schedule`. */
  schedule: string | undefined;
  /** Its deletion waits for the garbage collector to delete its dependents. */
  awaitsDependents: boolean;
  /** The field managers that have written its status. */
  statusManagers: string[];
}

const DELETION_PATHS = /^metadata\.(deletionTimestamp|deletionGracePeriodSeconds)$/;

function numberIn(parent: unknown, name: string): number | undefined {
  const value = stepInto(parent, name);
  return typeof value === 'number' ? value : undefined;
}

function textIn(parent: unknown, name: string): string | undefined {
  const value = stepInto(parent, name);
  return typeof value === 'string' ? value : undefined;
}

function statusEntries({ metadata }: StoredObject): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ subresource }) => subresource === 'status');
}

/** A write to the status may carry metadata along, such as a Deployment's revision. */
function cameWithStatus(object: StoredObject, { steps }: FieldChange): boolean {
  if (steps[0] !== 'metadata') return false;
  const metadata = { ...object.metadata, managedFields: statusEntries(object) };
  return ownersOf({ ...object, metadata }, steps).length > 0;
}

function roleOf(previous: StoredObject | undefined, object: StoredObject | undefined, changes: FieldChange[]): Role {
  const wasTerminating = previous?.metadata.deletionTimestamp !== undefined;
  if (!object) return wasTerminating ? 'cleanup' : 'deletion';
  if (!previous) return 'intent';
  if (object.metadata.deletionTimestamp && !wasTerminating) return 'deletion';
  if (object.kind === 'Pod' && changes.some(({ path, before }) => path === 'spec.nodeName' && !before))
    return 'binding';
  // A Secret's values and left-out fields change unseen.
  const { generation } = object.metadata;
  if (changes.length === 0)
    return generation !== undefined && generation === previous.metadata.generation ? 'status' : 'intent';
  const rest = changes.filter((change) => change.steps[0] !== 'status' && !cameWithStatus(object, change));
  if (rest.some(({ path, steps }) => steps[1] !== 'finalizers' && !DELETION_PATHS.test(path))) return 'intent';
  return wasTerminating && rest.length > 0 ? 'cleanup' : 'status';
}

function conditionOf(status: unknown, type: string): unknown {
  return stepInto(stepInto(status, 'conditions'), { field: 'type', value: type });
}

function isSettled(spec: unknown, status: unknown): boolean {
  const wanted = numberIn(spec, 'replicas');
  if (stepInto(spec, 'strategy') !== undefined && wanted !== undefined) {
    return ['replicas', 'updatedReplicas'].every((count) => (numberIn(status, count) ?? 0) === wanted);
  }
  if (stepInto(spec, 'updateStrategy') === undefined)
    return textIn(conditionOf(status, 'Reconciling'), 'status') !== 'True';
  const updated = numberIn(status, 'updatedReplicas') ?? numberIn(status, 'updatedNumberScheduled') ?? 0;
  return updated === (wanted ?? numberIn(status, 'desiredNumberScheduled'));
}

/**
 * `object` is undefined for a tombstone, and `previous` for a first version. `changes` are those between the two, and
 * are not read unless there are both.
 */
export function factsOf(
  previous: StoredObject | undefined,
  object: StoredObject | undefined,
  changes: FieldChange[],
): Facts {
  const last = object ?? previous;
  const [spec, status] = [stepInto(last, 'spec'), stepInto(last, 'status')];
  const phase = last?.kind === 'Pod' ? textIn(status, 'phase') : undefined;
  const disruption = phase && conditionOf(status, 'DisruptionTarget');
  return {
    role: roleOf(previous, object, changes),
    generation: last?.metadata.generation,
    observedGeneration:
      numberIn(status, 'observedGeneration') ?? numberIn(conditionOf(status, 'Ready'), 'observedGeneration'),
    replicas: numberIn(spec, 'replicas'),
    isSettled: isSettled(spec, status),
    replacesPods: textIn(stepInto(spec, 'updateStrategy'), 'type') === 'RollingUpdate',
    hasEnded: phase === 'Succeeded' || phase === 'Failed',
    disruption: textIn(disruption, 'status') === 'True' ? textIn(disruption, 'reason') : undefined,
    schedule: textIn(spec, 'schedule'),
    awaitsDependents: last?.metadata.finalizers?.includes('foregroundDeletion') ?? false,
    statusManagers: last ? statusEntries(last).flatMap(({ manager }) => manager ?? []) : [],
  };
}

/** Whether someone wanted this version, as opposed to its reporting or finishing what another had asked for. */
export function isMeant({ facts: { role } }: { facts: Facts }): boolean {
  return role === 'intent' || role === 'deletion';
}
