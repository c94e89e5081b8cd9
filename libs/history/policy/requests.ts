import { fieldOf, isJsonObject, type JsonObject } from '../../shared/json/values.ts';
import { groupOf, versionOf, type KindName, type StoredObject } from '../../shared/kube/objects.ts';
import { compileSelector, type LabelSelector } from '../../shared/kube/selectors.ts';
import type { RequestUser } from '../../shared/records/requests.ts';
import { unknownAt, unknownWithin, type Unknown } from './reads/paths.ts';
import { unmarked } from './selections.ts';
import { asJson, type Asked } from './writes.ts';

/** An AdmissionRequest, and the parts of it that could not be rebuilt. */
export interface Rebuilt {
  request: JsonObject;
  unknown: Unknown[];
}

/** The subresources whose reviews are of another kind than their parent, with the parents that the webhook takes. */
export const SUBRESOURCE_KINDS: Record<string, KindName & { parents: string[] }> = {
  binding: { apiVersion: 'v1', kind: 'Binding', parents: ['Pod'] },
  eviction: { apiVersion: 'policy/v1', kind: 'Eviction', parents: ['Pod'] },
  scale: {
    apiVersion: 'autoscaling/v1',
    kind: 'Scale',
    parents: ['Deployment.apps', 'ReplicaSet.apps', 'StatefulSet.apps', 'ReplicationController'],
  },
};

const NEVER_RECORDED = [unknownAt(['uid'], "the request's uid"), unknownAt(['options'], "the request's options")];
const NO_USER = unknownAt(['userInfo'], 'the user, whom the witness did not name');
const NO_PLURAL = ['resource', 'requestResource'].map((field) =>
  unknownAt([field, 'resource'], 'the plural of a custom kind'),
);
const UNSTORED: Record<string, Unknown[]> = {
  binding: [unknownAt(['object', 'metadata', 'uid'], 'parts of a Binding that are not stored')],
  eviction: [['deleteOptions'], ['metadata', 'labels'], ['metadata', 'annotations']].map((path) =>
    unknownAt(['object', ...path], 'parts of an Eviction that are not stored'),
  ),
};

export function isBuiltIn({ apiVersion }: KindName): boolean {
  return /^[^.]*$|\.k8s\.io$/.test(groupOf(apiVersion));
}

/** Right for every built-in kind. */
export function regularPluralOf({ kind }: KindName): string {
  const name = kind.toLowerCase();
  return name === 'endpoints' ? name : `${name.replace(/(?<=[^aeiou])y$/, 'ie').replace(/(?<=s|x|ch|sh)$/, 'e')}s`;
}

function scaleOf(parent: StoredObject): JsonObject {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = parent.metadata;
  const [replicas, given] = ['replicas', 'selector'].map((field) => fieldOf(fieldOf(parent, 'spec'), field));
  const labels = parent.kind === 'ReplicationController' ? { matchLabels: given } : given;
  const selector = isJsonObject(given) ? compileSelector(labels as LabelSelector).text : '';
  return {
    metadata: {
      name,
      uid,
      resourceVersion,
      ...(namespace && { namespace }),
      ...(creationTimestamp && { creationTimestamp }),
    },
    spec: replicas ? { replicas } : {},
    status: { replicas: fieldOf(fieldOf(parent, 'status'), 'replicas') ?? 0, ...(selector && { selector }) },
  };
}

/** The API server copies a Binding's labels and annotations to its Pod. */
function bindingOf(before: StoredObject, after: StoredObject): JsonObject {
  const { name, namespace = '' } = after.metadata;
  const metadata: JsonObject = { name, namespace };
  for (const field of ['labels', 'annotations'] as const) {
    const added = Object.entries(after.metadata[field] ?? {}).filter(
      ([key, value]) => before.metadata[field]?.[key] !== value,
    );
    if (added.length > 0) metadata[field] = Object.fromEntries(added);
  }
  return { metadata, target: { kind: 'Node', name: fieldOf(fieldOf(after, 'spec'), 'nodeName') ?? '' } };
}

/** Validating admission comes after everything but storage, which gives the object its new resource version. */
function asSubmitted(after: StoredObject, before: StoredObject | undefined): StoredObject {
  const { resourceVersion: _stored, ...rest } = after.metadata;
  const metadata = before ? { ...rest, resourceVersion: before.metadata.resourceVersion } : rest;
  return { ...after, metadata } as StoredObject;
}

function objectsOf({ subresource = '', ...asked }: Asked): { object: JsonObject | null; oldObject: JsonObject | null } {
  const before = asked.before && unmarked(asked.before);
  const after = asked.after && asSubmitted(unmarked(asked.after), before);
  const own = SUBRESOURCE_KINDS[subresource];
  if (!own || !before || !after)
    return { object: after ? asJson(after) : null, oldObject: before ? asJson(before) : null };
  const type = { apiVersion: own.apiVersion, kind: own.kind };
  if (subresource === 'scale')
    return { object: { ...type, ...scaleOf(after) }, oldObject: { ...type, ...scaleOf(before) } };
  const { name, namespace = '' } = after.metadata;
  const body = subresource === 'binding' ? bindingOf(before, after) : { metadata: { name, namespace } };
  return { object: { ...type, ...body }, oldObject: null };
}

function unknownOf(user: RequestUser | undefined): Unknown[] {
  if (!user) return [NO_USER];
  return (user.withheld ?? []).map((part) =>
    unknownAt(['userInfo', ...part.split(/(?<=^extra)\./)], `the user's ${part}, which the witness does not keep`),
  );
}

/** `subject` is the stored object that the request is about, and `hidden` what its source leaves out. */
export function rebuild(
  asked: Asked,
  subject: StoredObject,
  user: RequestUser | undefined,
  hidden: Unknown[],
): Rebuilt {
  const { operation, subresource } = asked;
  const { apiVersion, kind: kindName } = SUBRESOURCE_KINDS[subresource ?? ''] ?? subject;
  const kind = { group: groupOf(apiVersion), version: versionOf(apiVersion), kind: kindName };
  const resource = {
    group: groupOf(subject.apiVersion),
    version: versionOf(subject.apiVersion),
    resource: regularPluralOf(subject),
  };
  const { name, namespace } = subject.metadata;
  const { withheld: _withheld, ...userInfo } = user ?? {};
  const objects = objectsOf(asked);
  const request = {
    kind,
    resource,
    requestKind: kind,
    requestResource: resource,
    ...(subresource && { subResource: subresource, requestSubResource: subresource }),
    name,
    ...(namespace && { namespace }),
    operation,
    userInfo: userInfo as JsonObject,
    ...objects,
    dryRun: false,
  };
  const holders = objects.oldObject ? ['object', 'oldObject'] : ['object'];
  return {
    request,
    unknown: [
      ...unknownOf(user),
      ...holders.flatMap((field) => hidden.map((each) => unknownWithin(field, each))),
      ...(UNSTORED[subresource ?? ''] ?? []),
      ...(isBuiltIn(subject) ? [] : NO_PLURAL),
      ...NEVER_RECORDED,
    ],
  };
}
