import { textOf, type JsonObject } from '../../../libs/shared/json/values.ts';
import type { KindName } from '../../../libs/shared/kube/objects.ts';
import type { ReviewRequest } from '../../../libs/webhooks/http/route.ts';

export type WriteRequest = ReviewRequest & { operation: 'CREATE' | 'UPDATE'; object: JsonObject };

export function isNamespace({ group, kind }: ReviewRequest): boolean {
  return group === '' && kind === 'Namespace';
}

export function kindOf({ group, kind, whole }: ReviewRequest): KindName {
  const version = textOf(whole.kind, 'version');
  return { apiVersion: group ? `${group}/${version}` : version, kind };
}

export function isWrite(request: ReviewRequest): request is WriteRequest {
  return request.operation === 'CREATE' || request.operation === 'UPDATE';
}

/** The namespace that the object is in. A request about a Namespace may name that Namespace here, though it is in none. */
export function namespaceOf(request: ReviewRequest): string {
  return isNamespace(request) ? '' : request.namespace;
}

/** All that a log line says of a request. */
export function identityOf(request: ReviewRequest): Record<string, string> {
  const { uid, operation, group, kind, name } = request;
  return { review: uid, operation, group, kind, namespace: namespaceOf(request), name };
}
