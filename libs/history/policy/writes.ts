import { contentOf } from '../../engine/fields/content.ts';
import { fieldDiff, type FieldChange } from '../../engine/fields/field-diff.ts';
import { stepInto } from '../../engine/fields/field-path.ts';
import { latestWriters, ownersOf, writersBetween } from '../../engine/fields/managers.ts';
import { fieldOf, textOf, type JsonObject } from '../../shared/json/values.ts';
import type { ManagedFields, StoredObject } from '../../shared/kube/objects.ts';
import type { WitnessedRequest } from '../../shared/records/requests.ts';

/** The request that made a version, as far as the API server's handling of it can be undone. */
export interface Asked {
  operation: 'CREATE' | 'UPDATE' | 'DELETE';
  subresource?: string | undefined;
  /** The parent's, where a subresource has a kind of its own. */
  before: StoredObject | undefined;
  after: StoredObject | undefined;
  /** The field manager, if only one can have written it. */
  manager?: string | undefined;
  /** Set if the version may have come of another request than this. It completes "not checked, since". */
  doubt?: string | undefined;
}

const DELETION_FIELDS = ['metadata.deletionTimestamp', 'metadata.deletionGracePeriodSeconds'];
const RESIZED = /^spec\.(resources|(initC|c)ontainers\[[^\]]*\]\.(resources|resizePolicy))/;
export const EVICTION_REASON = 'EvictionByEvictionAPI';

function isPod({ apiVersion, kind }: StoredObject): boolean {
  return apiVersion === 'v1' && kind === 'Pod';
}

function isEvicted(pod: StoredObject): boolean {
  const conditions = isPod(pod) && fieldOf(fieldOf(pod, 'status'), 'conditions');
  const mark = stepInto(conditions, { field: 'type', value: 'DisruptionTarget' });
  return textOf(mark, 'reason') === EVICTION_REASON && textOf(mark, 'status') === 'True';
}

function isOwnedThrough(object: StoredObject, { steps }: FieldChange, subresource: string | undefined): boolean {
  const managedFields = (object.metadata.managedFields ?? []).filter((each) => each.subresource === subresource);
  return ownersOf({ ...object, metadata: { ...object.metadata, managedFields } }, steps).length > 0;
}

/** The subresources of the entries in `managedFields` that the write added or gave a new time. */
function stampedSubresources(before: StoredObject, after: StoredObject): (string | undefined)[] {
  const stampOf = ({ manager, operation, subresource, time }: ManagedFields): string =>
    JSON.stringify([manager, operation, subresource, time]);
  const old = new Set(before.metadata.managedFields?.map(stampOf));
  return (after.metadata.managedFields ?? []).filter((each) => !old.has(stampOf(each))).map((each) => each.subresource);
}

function isStatusWrite(before: StoredObject, after: StoredObject, changes: FieldChange[], isCut: boolean): boolean {
  const { generation } = after.metadata;
  // Where a custom kind has no status subresource, a new status makes a new generation.
  if (changes.length > 0 && changes.every(({ steps }) => steps[0] === 'status'))
    return generation === before.metadata.generation;
  if (changes.length > 0) {
    const cameAlong = (change: FieldChange): boolean =>
      change.steps[0] === 'metadata' && isOwnedThrough(after, change, 'status');
    return changes.every((change) => change.steps[0] === 'status' || cameAlong(change));
  }
  const stamped = stampedSubresources(before, after);
  if (stamped.length > 0) return stamped.every((each) => each === 'status');
  const hasStatus = after.metadata.managedFields?.some(({ subresource }) => subresource === 'status');
  return isCut && generation === before.metadata.generation && (hasStatus ?? generation !== undefined);
}

/** Goes by what changed, and by who owns it in `managedFields`. */
function subresourceOf(
  before: StoredObject,
  after: StoredObject,
  changes: FieldChange[],
  isCut: boolean,
): string | undefined {
  if (isStatusWrite(before, after, changes, isCut)) return 'status';
  const [first, second] = changes;
  if (!first) return stampedSubresources(before, after).find(Boolean);
  if (isPod(after)) {
    if (changes.some(({ steps }) => steps[1] === 'ephemeralContainers')) return 'ephemeralcontainers';
    if (changes.some(({ path }) => RESIZED.test(path))) return 'resize';
  }
  if (after.apiVersion === 'v1' && after.kind === 'Namespace' && first.path.startsWith('spec.finalizers') && !second)
    return 'finalize';
  if (second || first.steps[0] !== 'spec') return undefined;
  if (isOwnedThrough(after, first, 'scale')) return 'scale';
  // A Scale of zero has no field for its writer to own.
  const isToZero = first.path === 'spec.replicas' && first.after === 0 && after.metadata.managedFields !== undefined;
  return isToZero && !isOwnedThrough(after, first, undefined) ? 'scale' : undefined;
}

function removalOf(before: StoredObject): Asked | undefined {
  const { finalizers = [], ...metadata } = before.metadata;
  if (!metadata.deletionTimestamp)
    return isEvicted(before) ? undefined : { operation: 'DELETE', before, after: undefined };
  // The update that takes the last finalizer off passes admission, and is never stored.
  return finalizers.length > 0 ? { operation: 'UPDATE', before, after: { ...before, metadata } } : undefined;
}

function onlyOf(managers: { name: string }[]): string | undefined {
  return managers.length === 1 ? managers[0]?.name : undefined;
}

/**
 * Undefined for a version that no request of its own lies behind: a later step of a deletion or of an eviction.
 * `after` is undefined for a tombstone, and `isCut` says that the source leaves fields out.
 */
export function askedFor(
  before: StoredObject | undefined,
  after: StoredObject | undefined,
  witnessed: WitnessedRequest | undefined,
  isCut: boolean,
): Asked | undefined {
  if (!before) return after && { operation: 'CREATE', before, after, manager: onlyOf(latestWriters(after)) };
  if (!after) return removalOf(before);
  if (isEvicted(after) && !isEvicted(before)) return { operation: 'CREATE', subresource: 'eviction', before, after };
  if (after.metadata.deletionTimestamp && !before.metadata.deletionTimestamp) return removalOf(before);
  const changes = fieldDiff(contentOf(before), contentOf(after));
  if (changes.some(({ path }) => DELETION_FIELDS.includes(path))) return undefined;
  if (isPod(after) && changes.some((change) => change.path === 'spec.nodeName' && !change.before))
    return { operation: 'CREATE', subresource: 'binding', before, after };
  const manager = onlyOf(writersBetween(before, after, changes));
  if (witnessed?.operation === 'UPDATE')
    return { operation: 'UPDATE', subresource: witnessed.subresource, before, after, manager };
  const subresource = subresourceOf(before, after, changes, isCut);
  const isUntold =
    !after.metadata.managedFields && changes.length === 1 && changes[0]?.path === 'spec.replicas' && isCut;
  const doubt = isUntold ? 'the recording does not show whether it was written through scale' : undefined;
  return { operation: 'UPDATE', subresource, before, after, manager, doubt };
}

/** For the few places where a stored object is handed to a policy. */
export function asJson(object: StoredObject): JsonObject {
  return object as unknown as JsonObject;
}
