import { fieldDiff } from '../../engine/fields/field-diff.ts';
import { fieldOf, textOf, type Json } from '../../shared/json/values.ts';
import { isVersionAtLeast, type ManagedFields, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { isSecretKind } from '../../shared/kube/redaction.ts';
import { contentFingerprint, fingerprintOf, outlineFingerprint } from '../../shared/records/fingerprints.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { Expected, WitnessedRequest } from '../../shared/records/requests.ts';
import { isSelective, type Source } from '../../shared/records/sources.ts';
import { keyOfEvent, type RecordedEvent } from '../archive/archive.ts';

/** A version, with the one before it. `before` and `after` are read only when needed, so they may be getters. */
export interface Write {
  source: string;
  key: string;
  uid: string;
  /** When the watcher recorded it. */
  timeMs: number;
  /** The resource version of `before`. */
  base: string | undefined;
  /** Whether versions may be missing just before this one, as after a list. */
  followsBreak: boolean;
  /** Undefined if the source did not hold this uid. */
  readonly before: StoredObject | undefined;
  /** Undefined for a tombstone. */
  readonly after: StoredObject | undefined;
}

/** `previous` is the last recorded version under the same key. */
export function writeOf(recorded: RecordedEvent, previous: StoredObject | undefined, followsBreak: boolean): Write {
  const { source, time, event } = recorded;
  const after = 'object' in event ? event.object : undefined;
  const uid = event.type === 'deleted' ? event.uid : (after?.metadata.uid ?? '');
  const before = previous?.metadata.uid === uid ? previous : undefined;
  return {
    source,
    key: keyOfEvent(event) ?? '',
    uid,
    timeMs: millisecondsOf(time),
    base: before?.metadata.resourceVersion,
    followsBreak: followsBreak || (event.type === 'deleted' && event.resourceVersion === undefined),
    before,
    after,
  };
}

/** A request that could have made a version. */
export interface Fit {
  /**
   * - `content`: it asked for exactly this version.
   * - `circumstances`: it asked for such a change of the version before, but there is no content to compare.
   * - `none`: nothing rules it out. It is never credited, but keeps another from being.
   */
  evidence: 'content' | 'circumstances' | 'none';
  /** The version holds a uid or a time that was made up for this request, so a later request would not have made it. */
  isPinned?: boolean | undefined;
  /** The second of the write, if the API server noted it in the object. */
  stamp?: string | undefined;
}

const UNPROVEN: Fit = { evidence: 'none' };
const POLICY_FINALIZERS = new Map([
  ['foregroundDeletion', 'Foreground'],
  ['orphan', 'Orphan'],
]);

function specOf(object: StoredObject | undefined, field: string): Json | undefined {
  return fieldOf(fieldOf(object, 'spec'), field);
}

/** The entries of `managedFields` that the write added, or gave a new time. */
function stampedBy({ before, after }: Write): ManagedFields[] {
  const old = before?.metadata.managedFields ?? [];
  return (after?.metadata.managedFields ?? []).filter(
    ({ manager, operation, subresource, time }) =>
      !old.some(
        (each) =>
          each.time === time &&
          each.manager === manager &&
          each.operation === operation &&
          each.subresource === subresource,
      ),
  );
}

function fitOfObject(write: Write, source: Source, request: WitnessedRequest, expected: Expected): Fit | undefined {
  const { content, outline, leaves } = expected;
  // A uid is made up for each attempt to create, and the first version that a watch sees is the created one.
  if (request.operation === 'CREATE' && !write.followsBreak && !isSelective(source)) {
    return { evidence: 'content', isPinned: true };
  }
  const { after } = write;
  if (request.finalizes || leaves) return after ? undefined : { evidence: 'circumstances' };
  if (content === undefined && outline === undefined) return after || isSelective(source) ? UNPROVEN : undefined;
  if (!after) return undefined;
  const isPinned = request.operation === 'CREATE' || (write.base !== undefined && stampedBy(write).length > 0);
  if (content === undefined) {
    // A conversion webhook may change labels, so a difference rules nothing out.
    return outline === outlineFingerprint(after) ? { evidence: 'circumstances', isPinned } : UNPROVEN;
  }
  if (content !== contentFingerprint(after)) return undefined;
  return { evidence: isProjected(source) || isSecretKind(source) ? 'circumstances' : 'content', isPinned };
}

/** A custom kind keeps its replicas where it likes, within `spec`. */
function fitOfScale(write: Write, { content }: Expected): Fit | undefined {
  const { before, after } = write;
  if (!after || stampedBy(write).some(({ subresource }) => subresource !== 'scale')) return undefined;
  if (content === undefined) return UNPROVEN;
  const [change, ...others] = fieldDiff(fieldOf(before, 'spec') ?? {}, fieldOf(after, 'spec') ?? {});
  let value = change?.after ?? 0;
  // The fields that lead to the replicas may have been made along with them.
  while (typeof value === 'object') value = Object.values(value)[0] ?? 0;
  return change && others.length === 0 && fingerprintOf(value) === content ? { evidence: 'content' } : undefined;
}

function fitOfBinding({ before, after }: Write, { content }: Expected): Fit | undefined {
  const node = specOf(after, 'nodeName');
  if (!before || !node || specOf(before, 'nodeName')) return undefined;
  if (content === undefined) return UNPROVEN;
  return fingerprintOf(node) === content ? { evidence: 'content' } : undefined;
}

/** Whether a Pod has processes that must be given time to stop. */
function isRunningPod(object: StoredObject): boolean {
  const hasEnded = ['Succeeded', 'Failed'].includes(textOf(fieldOf(object, 'status'), 'phase'));
  const isPod = object.apiVersion === 'v1' && object.kind === 'Pod';
  return isPod && Boolean(specOf(object, 'nodeName')) && fieldOf(object, 'status') !== undefined && !hasEnded;
}

function fitOfRemoval(before: StoredObject, request: WitnessedRequest): Fit | undefined {
  const { propagationPolicy = 'Background', gracePeriodSeconds = 0 } = request;
  const { finalizers = [], deletionGracePeriodSeconds } = before.metadata;
  // A Namespace has a finalizer in its `spec`, and goes when that is removed.
  const isNamespace = before.apiVersion === 'v1' && before.kind === 'Namespace';
  const isHeld = isNamespace || finalizers.some((each) => !POLICY_FINALIZERS.has(each) || !request.propagationPolicy);
  const mustWait = isRunningPod(before) && gracePeriodSeconds > 0 && deletionGracePeriodSeconds !== 0;
  return isHeld || mustWait || propagationPolicy !== 'Background' ? undefined : { evidence: 'circumstances' };
}

/** Only a deletion can set `deletionTimestamp` or shorten the grace period. */
function fitOfDeletion({ before, after }: Write, request: WitnessedRequest): Fit | undefined {
  if (!before) return undefined;
  if (!after) return fitOfRemoval(before, request);
  const { deletionTimestamp, deletionGracePeriodSeconds: grace = 0, finalizers = [] } = after.metadata;
  const begins = !before.metadata.deletionTimestamp;
  if (!deletionTimestamp || (!begins && grace === (before.metadata.deletionGracePeriodSeconds ?? 0))) return undefined;
  const { gracePeriodSeconds: asked, propagationPolicy } = request;
  // A grace period is shortened only on request.
  if (!begins && asked === undefined) return undefined;
  if (asked !== undefined && asked >= 0 && asked !== grace && (grace > 0 || isRunningPod(before))) return undefined;
  for (const [finalizer, policy] of POLICY_FINALIZERS) {
    const [had, has] = [before.metadata.finalizers?.includes(finalizer), finalizers.includes(finalizer)];
    // A few old kinds orphan by default.
    if (has && !had && policy !== (propagationPolicy ?? 'Orphan')) return undefined;
    if (begins && !has && policy === propagationPolicy) return UNPROVEN;
  }
  const stampMs = Date.parse(deletionTimestamp) - grace * 1000;
  return { evidence: 'circumstances', stamp: begins ? new Date(stampMs).toJSON() : undefined };
}

/** The condition that the API server gives a Pod once its budget allows the eviction. */
function evictionMark(pod: StoredObject | undefined): Json | undefined {
  const conditions = fieldOf(fieldOf(pod, 'status'), 'conditions');
  return (Array.isArray(conditions) ? conditions : []).find(
    (each) => textOf(each, 'reason') === 'EvictionByEvictionAPI' && textOf(each, 'status') === 'True',
  );
}

/** An eviction that is allowed marks the Pod and then deletes it, and neither write passes admission. */
function fitOfEviction(write: Write, source: Source, request: WitnessedRequest): Fit | undefined {
  const { before, after } = write;
  if (!before) return undefined;
  if (!evictionMark(before)) {
    const mark = evictionMark(after);
    if (mark) return { evidence: 'circumstances', stamp: textOf(mark, 'lastTransitionTime') || undefined };
    return isProjected(source) && fieldOf(before, 'status') === undefined && fitOfDeletion(write, request)
      ? UNPROVEN
      : undefined;
  }
  const grace = before.metadata.deletionGracePeriodSeconds;
  if (!after && (grace !== 0 || (isRunningPod(before) && request.gracePeriodSeconds !== 0))) return undefined;
  return fitOfDeletion(write, request);
}

/** Undefined if the request cannot have made the version, whenever it came. */
export function fitOf(write: Write, source: Source, request: WitnessedRequest): Fit | undefined {
  const { operation, subresource, object, base } = request;
  const expected = request.expected[write.source];
  if (!expected || (object.uid ?? write.uid) !== write.uid) return undefined;
  if (subresource === 'eviction') return fitOfEviction(write, source, request);
  if (subresource === 'binding') return fitOfBinding(write, expected);
  if (base !== write.base) {
    const entered = write.base === undefined && request.enters ? write.after?.metadata.resourceVersion : undefined;
    if (entered === undefined || isVersionAtLeast(base, entered)) return undefined;
  }
  if (operation === 'DELETE') return fitOfDeletion(write, request);
  return subresource === 'scale' ? fitOfScale(write, expected) : fitOfObject(write, source, request, expected);
}
