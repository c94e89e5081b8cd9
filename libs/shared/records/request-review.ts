import { fieldOf, isJsonObject, isSameJson, textOf, type Json, type JsonObject } from '../json/values.ts';
import { compileFieldSelector } from '../kube/field-selectors.ts';
import type { ObjectName, StoredObject } from '../kube/objects.ts';
import { asRecorded, leftOutBy } from '../kube/projection.ts';
import { compileSelector } from '../kube/selectors.ts';
import { contentFingerprint, fingerprintOf, outlineFingerprint } from './fingerprints.ts';
import type { Expected, RequestUser, WitnessedRequest } from './requests.ts';
import { isSelective, sourceId, type Source } from './sources.ts';

/** Other authenticators put tokens and access keys in `extra`. */
const KEPT_EXTRA = 'authentication.kubernetes.io/';
const MAX_GROUPS_LENGTH = 16 * 2 ** 10;

function textsIn(list: Json | undefined): string[] {
  return Array.isArray(list) ? list.filter((each) => typeof each === 'string') : [];
}

function userOf(info: Json | undefined): RequestUser {
  const user: RequestUser = { username: textOf(info, 'username'), uid: textOf(info, 'uid') || undefined };
  const groups = textsIn(fieldOf(info, 'groups'));
  if (groups.join().length <= MAX_GROUPS_LENGTH) user.groups = groups;
  else user.withheld = ['groups'];
  const extra = fieldOf(info, 'extra');
  for (const [key, values] of Object.entries(isJsonObject(extra) ? extra : {})) {
    if (key.startsWith(KEPT_EXTRA)) (user.extra ??= {})[key] = textsIn(values);
    else (user.withheld ??= []).push(`extra.${key}`);
  }
  return user;
}

/** A source's tests, compiled. */
interface Selection {
  id: string;
  mayHold: (name: ObjectName) => boolean;
  /** Undefined if only the API server can tell. */
  holds: (object: StoredObject) => boolean | undefined;
  /** Whether it has the `spec` of every object whose name it may hold. */
  hasEverySpec: boolean;
}

const selections = new WeakMap<Source, Selection>();

function selectionOf(source: Source): Selection {
  const known = selections.get(source);
  if (known) return known;
  const labels = compileSelector(source.labelSelector ?? '');
  const fields = compileFieldSelector(source.fieldSelector ?? '');
  const selection: Selection = {
    id: sourceId(source),
    mayHold: (name) => (source.namespace ?? name.namespace) === name.namespace && fields.mayMatch(name),
    holds: (object) => {
      if (!labels.matches(object.metadata.labels)) return false;
      if (!fields.isMutable) return true;
      return object.apiVersion === source.apiVersion ? fields.matches?.(object) : undefined;
    },
    hasEverySpec: !isSelective(source) && !leftOutBy(source).touches(['spec']),
  };
  selections.set(source, selection);
  return selection;
}

function objectIn(value: Json | undefined): StoredObject | undefined {
  return isJsonObject(fieldOf(value, 'metadata')) ? (value as unknown as StoredObject) : undefined;
}

/** Whether the API server deletes the object in place of storing it. */
function isFinalized(object: StoredObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata;
  const ofNamespace = object.apiVersion === 'v1' ? textsIn(fieldOf(fieldOf(object, 'spec'), 'finalizers')) : [];
  return Boolean(deletionTimestamp) && !deletionGracePeriodSeconds && finalizers.length + ofNamespace.length === 0;
}

function deleteOptionsOf(
  options: Json | undefined,
): Pick<WitnessedRequest, 'gracePeriodSeconds' | 'propagationPolicy'> {
  const [grace, orphans] = [fieldOf(options, 'gracePeriodSeconds'), fieldOf(options, 'orphanDependents')];
  const olderForm = orphans === true ? 'Orphan' : orphans === false ? 'Background' : undefined;
  return {
    gracePeriodSeconds: typeof grace === 'number' ? grace : undefined,
    propagationPolicy: textOf(options, 'propagationPolicy') || olderForm,
  };
}

/** The one value that each of these subresources sets. Their objects are of other kinds than the parent. */
const SET_BY = new Map<string, (object: StoredObject | undefined) => Json | undefined>([
  ['scale', (scale) => fieldOf(fieldOf(scale, 'spec'), 'replicas') ?? 0],
  ['binding', (binding) => textOf(fieldOf(binding, 'target'), 'name')],
  ['eviction', () => undefined],
]);

/** Undefined if the source holds the object neither before nor after. */
function expectedOf(
  source: Source,
  old: StoredObject | undefined,
  fresh: StoredObject | undefined,
): Expected | undefined {
  const { holds } = selectionOf(source);
  const isHeld = fresh ? holds(fresh) : false;
  if (isHeld === undefined) return {};
  if (!fresh || !isHeld) return !old || holds(old) === false ? undefined : fresh ? { leaves: true } : {};
  const recorded = asRecorded(source, fresh);
  return fresh.apiVersion === source.apiVersion
    ? { content: contentFingerprint(recorded) }
    : { outline: outlineFingerprint(recorded) };
}

export interface ReviewContext {
  /** The recorded sources of the request's resource: for a subresource, of its parent. Reuse the objects. */
  sources: readonly Source[];
  authenticated: boolean;
  /** When the review arrived. */
  timeMs?: number | undefined;
}

/**
 * The record of an AdmissionReview's `request`. It is undefined if no recorded version can come of it: a dry run, an
 * update that changes nothing, or an object that no source holds. It may throw for a review that no API server sent.
 */
export function witnessedRequest(review: JsonObject, context: ReviewContext): WitnessedRequest | undefined {
  const { sources, authenticated, timeMs = Date.now() } = context;
  const [first] = sources;
  const { operation } = review;
  if (!first || (operation !== 'CREATE' && operation !== 'UPDATE' && operation !== 'DELETE')) return undefined;
  const subresource = textOf(review, 'subResource') || undefined;
  const valueSet = SET_BY.get(subresource ?? '');
  const [old, fresh] = [objectIn(review.oldObject), objectIn(review.object)];
  const isEviction = subresource === 'eviction';
  const options = isEviction ? fieldOf(fresh, 'deleteOptions') : review.options;
  // An eviction can ask for a dry run in its body, and the review then does not say so.
  if (review.dryRun === true || textsIn(fieldOf(options, 'dryRun')).length > 0) return undefined;
  if (operation === 'CREATE' && subresource && !valueSet) return undefined;
  const finalizes = operation === 'UPDATE' && !valueSet && fresh !== undefined && isFinalized(fresh);
  if (operation === 'UPDATE' && !finalizes && isSameJson(review.object, review.oldObject)) return undefined;

  // The review has no name for `generateName` or for a member of a collection, and gives a Namespace as its own.
  const metadata = (old ?? fresh)?.metadata;
  const name = textOf(metadata, 'name') || textOf(review, 'name');
  const namespace = textOf(valueSet ? review : metadata, 'namespace') || undefined;
  const uid = textOf(isEviction ? fieldOf(options, 'preconditions') : metadata, 'uid') || undefined;
  const holders = sources.filter((source) => selectionOf(source).mayHold({ namespace, name }));
  const value = valueSet?.(fresh);
  const expected: WitnessedRequest['expected'] = {};
  for (const source of holders) {
    const { id, hasEverySpec } = selectionOf(source);
    const ofValue = value !== undefined && hasEverySpec ? { content: fingerprintOf(value) } : {};
    const each = valueSet ? ofValue : expectedOf(source, old, fresh);
    if (each) expected[id] = each;
  }
  if (name === '' || Object.keys(expected).length === 0) return undefined;
  const isOutside = (source: Source): boolean => old !== undefined && selectionOf(source).holds(old) !== true;
  return {
    time: new Date(timeMs).toISOString(),
    user: userOf(review.userInfo),
    authenticated,
    operation,
    subresource,
    object: { apiVersion: first.apiVersion, kind: first.kind, namespace, name, uid },
    base: textOf(old?.metadata, 'resourceVersion') || undefined,
    fieldManager: textOf(options, 'fieldManager') || undefined,
    ...deleteOptionsOf(options),
    finalizes: finalizes || undefined,
    enters: (operation === 'UPDATE' && !valueSet && holders.some(isOutside)) || undefined,
    expected,
  };
}
