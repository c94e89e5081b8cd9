import { groupKindOf } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import type { Source } from '../../shared/records/sources.ts';

// Most versions in a cluster are status writes. For built-in kinds, these are told from their JSON without parsing it.

/** The API server writes these as `metadata`, with `managedFields` last, then `spec`, then `status`, and nothing else. */
const KINDS_OF_KNOWN_FORM = new Set([
  'Namespace',
  'Node',
  'PersistentVolume',
  'PersistentVolumeClaim',
  'Pod',
  'Service',
  'DaemonSet.apps',
  'Deployment.apps',
  'ReplicaSet.apps',
  'StatefulSet.apps',
  'HorizontalPodAutoscaler.autoscaling',
  'CronJob.batch',
  'Job.batch',
  'Ingress.networking.k8s.io',
  'PodDisruptionBudget.policy',
]);

// A string cannot hold any of these, since its quotes are escaped.
const METADATA = Buffer.from('metadata":{');
const VERSION = Buffer.from('resourceVersion":"');
const MANAGED_FIELDS = Buffer.from('managedFields":[');
const SPEC = Buffer.from(']},"spec":{');
const STATUS = Buffer.from('},"status":{');
const QUOTE = 0x22;

/** Where the parts of an event's JSON begin and end that a status write leaves alone. */
export interface Outline {
  metadata: number;
  version: number;
  versionEnd: number;
  managedFields: number;
  spec: number;
  status: number;
}

export function hasKnownForm(source: Source): boolean {
  return !isProjected(source) && KINDS_OF_KNOWN_FORM.has(groupKindOf(source));
}

/** Undefined if the JSON does not have the known form. */
export function outlineOf(json: Buffer): Outline | undefined {
  const metadata = json.indexOf(METADATA);
  const version = json.indexOf(VERSION, metadata) + VERSION.length;
  const versionEnd = json.indexOf(QUOTE, version);
  const managedFields = json.indexOf(MANAGED_FIELDS, versionEnd) + MANAGED_FIELDS.length;
  const spec = json.indexOf(SPEC, managedFields);
  // A `spec` may have a `status` within it, as in a template.
  const status = json.lastIndexOf(STATUS) + STATUS.length;
  const isInOrder =
    metadata >= 0 && version > metadata + VERSION.length && managedFields > versionEnd && spec > managedFields;
  return isInOrder && status > spec ? { metadata, version, versionEnd, managedFields, spec, status } : undefined;
}

/**
 * The outline of `after`, if it certainly differs from `before` in nothing but its status, its resource version and its
 * `managedFields`. Undefined says nothing: the two must then be parsed.
 */
export function afterStatusWrite(before: Buffer, old: Outline, after: Buffer): Outline | undefined {
  /** The end in `after` of a part of `before` that it has at `at`, or else -1. */
  const past = (at: number, start: number, end: number): number => {
    const stop = at + end - start;
    return at >= 0 && stop <= after.length && before.compare(after, at, stop, start, end) === 0 ? stop : -1;
  };
  const metadata = after.indexOf(METADATA);
  const version = past(metadata, old.metadata, old.version);
  if (version < 0) return undefined;
  const versionEnd = after.indexOf(QUOTE, version);
  const managedFields = past(versionEnd, old.versionEnd, old.managedFields);
  if (managedFields < 0) return undefined;
  const spec = after.indexOf(SPEC, managedFields);
  const status = past(spec, old.spec, old.status);
  return status < 0 ? undefined : { metadata, version, versionEnd, managedFields, spec, status };
}

/** The JSON of the status, without the two braces that end the object and the event. */
export function statusIn(json: Buffer, { status }: Outline): string {
  return json.toString('utf8', status - 1, json.length - 2);
}
