import type { KubeClient } from '../engine/client/kube-client.ts';
import type { WebhookDefinition } from '../engine/manager/webhook-definition.ts';
import { textOf } from '../shared/json/values.ts';
import { groupOf } from '../shared/kube/objects.ts';
import { compileSelector } from '../shared/kube/selectors.ts';
import {
  Refusal,
  SKIP,
  TryAnotherPod,
  type AdmissionResponse,
  type ReviewLimits,
  type ReviewRequest,
  type Route,
} from '../webhooks/http/route.ts';
import { guardVerdict, isGuardOf } from './conversion-guard.ts';
import { isAbout, isFinalizing, isWanted, knowsVersion, labelsOf } from './matching.ts';
import { idOf, parsePath } from './paths.ts';
import type { ResourceFinder, RuleResource } from './resources.ts';
import { verdictOf, type VerdictOptions } from './verdict.ts';

export interface RouteOptions extends VerdictOptions {
  findResource: ResourceFinder;
  client: KubeClient;
  /** Whether an adder of this process is waiting for this very write. */
  isAddersWrite: (request: ReviewRequest) => boolean;
}

const NAMESPACE = { apiVersion: 'v1', kind: 'Namespace' };

/** A namespace that cannot be read does not match: the handler is then left to its own registration. */
async function isInSelectedNamespace(
  request: ReviewRequest,
  { namespaceSelector }: WebhookDefinition,
  { namespaced }: RuleResource,
  client: KubeClient,
): Promise<boolean> {
  const selector = compileSelector(namespaceSelector);
  if (selector.text === '') return true;
  if (request.group === '' && request.kind === NAMESPACE.kind)
    return selector.matches(labelsOf(request.object ?? request.whole.oldObject));
  if (!namespaced) return true;
  const namespace = await client.find(NAMESPACE, request.namespace).catch(() => undefined);
  return namespace !== undefined && selector.matches(labelsOf(namespace));
}

/**
 * In a rollout, a pod is asked for handlers that only another version has. To refuse would fail good writes, and to
 * allow would let a write slip between a handler's old name and its new one. So the pod answers as its own version
 * would, with all its handlers for the request, apart from mutators that the path says are called anyway.
 */
async function substitutesFor(
  request: ReviewRequest,
  path: string,
  options: RouteOptions,
): Promise<WebhookDefinition[]> {
  const { type, siblings } = parsePath(path);
  const substitutes: WebhookDefinition[] = [];
  for (const definition of options.declared.definitions) {
    if (definition.type !== type || siblings.includes(idOf(definition)) || !isWanted(request, definition)) continue;
    if (groupOf(definition.kind.apiVersion) !== textOf(request.whole.resource, 'group')) continue;
    const resource = await options.findResource(definition.kind);
    if (!resource || !isAbout(request, resource) || !knowsVersion(request, resource)) continue;
    if (await isInSelectedNamespace(request, definition, resource, options.client)) substitutes.push(definition);
  }
  return substitutes;
}

async function review(request: ReviewRequest, limits: ReviewLimits, options: RouteOptions): Promise<AdmissionResponse> {
  if (isFinalizing(request)) return SKIP;
  const { declared, findResource } = options;
  const { type, id } = parsePath(limits.path);
  const guarded = type === 'validate' && [...declared.converters.values()].find((each) => isGuardOf(each, id));
  if (guarded) return guardVerdict(guarded, request);
  const named = declared.definitions.find((each) => each.type === type && idOf(each) === id);
  const resource = named && (await findResource(named.kind));
  if (named && resource && isAbout(request, resource)) {
    if (!knowsVersion(request, resource)) throw new TryAnotherPod('This pod has the handler for another API version.');
    return isWanted(request, named) ? verdictOf([named], request, limits, options) : SKIP;
  }
  if (declared.isSealed)
    return verdictOf(await substitutesFor(request, limits.path, options), request, limits, options);
  // The adder cannot get as far as declaring the handler until its write is through.
  if (options.isAddersWrite(request)) return SKIP;
  throw new Refusal(503, 'The module is still being loaded.');
}

/** Answers the paths of all validators and mutators. */
export function handlerRoute(options: RouteOptions): Route {
  return {
    defaultTimeoutMs: 10_000,
    needsPolicy: false,
    review: (request, limits) => review(request, limits, options),
  };
}
