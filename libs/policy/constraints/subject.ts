import { groupOf } from '../../shared/kube/objects.ts';
import { UserError } from '../../shared/process/errors.ts';
import { isJsonObject, textOf, type JsonObject } from '../../shared/json/values.ts';
import { subjectOf, type MatchSubject } from '../match.ts';
import type { CelSubject } from './engine.ts';
import type { Inventory } from './inventory.ts';
import type { EnforcementPoint, ReviewTarget } from './types.ts';

export interface Subject extends CelSubject {
  point: EnforcementPoint;
  /** Empty unless a request is reviewed, or what its object gives rise to. */
  operation: string;
  /** The object, and the one that it replaces. A constraint applies if it matches either, so an update cannot dodge it. */
  versions: MatchSubject[];
}

const BLANK_REQUEST: JsonObject = {
  uid: '',
  kind: { group: '', version: '', kind: '' },
  resource: { group: '', version: '', resource: '' },
  operation: '',
  userInfo: {},
  object: null,
  oldObject: null,
  options: null,
};

function requestAbout({ object, operation = '' }: Extract<ReviewTarget, { object: JsonObject }>): JsonObject {
  const apiVersion = textOf(object, 'apiVersion');
  const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
  return {
    kind: { group: groupOf(apiVersion), version, kind: textOf(object, 'kind') },
    name: textOf(object.metadata, 'name'),
    namespace: textOf(object.metadata, 'namespace'),
    operation,
    object,
  };
}

export function reviewSubjectOf(input: ReviewTarget, inventory: Inventory): Subject {
  const review = { ...BLANK_REQUEST, ...('request' in input ? input.request : requestAbout(input)) };
  const operation = textOf(review, 'operation');
  if (operation === 'DELETE') {
    if (!isJsonObject(review.oldObject)) throw new UserError('A DELETE request needs an oldObject.');
    review.object = review.oldObject;
  }
  const objects = [...new Set([review.object, review.oldObject])].filter(isJsonObject);
  const [object] = objects;
  if (!object) throw new UserError('The request has neither an object nor an oldObject.');
  const isNamespace = object.apiVersion === 'v1' && object.kind === 'Namespace';
  if (isNamespace || !review.namespace) delete review.namespace;
  if (!review.name) delete review.name;

  const namespaceName = isNamespace ? '' : textOf(review, 'namespace') || textOf(object.metadata, 'namespace');
  const namespace = input.namespace ?? (namespaceName ? inventory.namespace(namespaceName) : undefined);
  const versions = objects.map((version) => {
    const subject = subjectOf(version, namespace, input.source ?? 'Original');
    // The object of a subresource, such as the options of an exec, does not say where it is.
    return subject.namespaceName === undefined && namespaceName ? { ...subject, namespaceName } : subject;
  });
  // Offline, a Namespace with no name stands in for one that is not known. It serves matching alone.
  const named = textOf(namespace?.metadata, 'name') ? namespace : undefined;
  return { review, namespace: named, point: input.point, operation, versions };
}

/**
 * Rego's `input.review`. CEL has the Namespace in a variable of its own. `namespaceObject` is null for a cluster-scoped
 * object, and absent if the Namespace is unknown: null is true in Rego, so only then does `not` on it fail closed.
 */
export function regoReviewOf({ review, namespace, versions: [version] }: Subject): JsonObject {
  if (namespace || version?.isNamespace || version?.namespaceName === undefined) {
    return { ...review, namespaceObject: namespace ?? null };
  }
  const { namespaceObject: _forged, ...rest } = review;
  return rest;
}
