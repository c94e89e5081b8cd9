import { isPolicyKind, sparingEphemeralContainers } from '../../../libs/policy/admission.ts';
import type { ProcessExcluder } from '../../../libs/policy/excluder.ts';
import { isJsonObject, type JsonObject } from '../../../libs/shared/json/values.ts';
import { MutationError } from '../../../libs/policy/errors.ts';
import type { MutationSystem } from '../../../libs/policy/mutation/system.ts';
import { patchBetween } from '../../../libs/shared/json/patch.ts';
import {
  ALLOW,
  SKIP,
  type ReviewLimits,
  type ReviewRequest,
  type Route,
  type AdmissionResponse,
} from '../../../libs/webhooks/http/route.ts';
import { findNamespace, type NamespaceOptions } from './find-namespace.ts';
import { identityOf, isNamespace, isWrite, namespaceOf } from './requests.ts';

export interface MutateOptions extends NamespaceOptions {
  exemptUser: string;
  logMutations: boolean;
  mutation: Pick<MutationSystem, 'mutate'>;
  excluder: ProcessExcluder;
}

function isExempt(request: ReviewRequest, { exemptUser, excluder }: MutateOptions): boolean {
  return (
    request.username === exemptUser ||
    isPolicyKind(request) ||
    excluder.excludes('mutation-webhook', isNamespace(request) ? request.name : request.namespace)
  );
}

/** The submitted object may lack the namespace that the request's URL gave, and mutators must see it. */
function placedIn(namespace: string, object: JsonObject): JsonObject {
  const metadata = isJsonObject(object.metadata) ? object.metadata : {};
  if ((metadata.namespace ?? '') === namespace) return object;
  const { namespace: _submitted, ...rest } = metadata;
  return { ...object, metadata: namespace ? { ...rest, namespace } : rest };
}

/** Undoes `placedIn`, so that the patch holds only what mutators did. */
function withSubmittedNamespace(mutated: JsonObject, submitted: JsonObject): JsonObject {
  const { metadata, ...body } = mutated;
  const { namespace: _placed, ...rest } = isJsonObject(metadata) ? metadata : {};
  const before = submitted.metadata;
  if (isJsonObject(before)) {
    return { ...body, metadata: before.namespace === undefined ? rest : { ...rest, namespace: before.namespace } };
  }
  if (Object.keys(rest).length > 0) return { ...body, metadata: rest };
  return before === undefined ? body : { ...body, metadata: before };
}

async function review(
  request: ReviewRequest,
  limits: ReviewLimits,
  options: MutateOptions,
): Promise<AdmissionResponse> {
  if (!isWrite(request) || isExempt(request, options)) return SKIP;
  const { object: submitted, operation, username } = request;
  const { logger, mutation } = options;
  const object = placedIn(namespaceOf(request), submitted);
  const found = await findNamespace(request, limits, options);
  if ('outcome' in found) return found;
  const namespace = isNamespace(request) ? submitted : found.namespace;

  try {
    const result = await mutation.mutate({ object, namespace, source: 'Original', operation, username, ...limits });
    if (result.object === object) return ALLOW;
    const mutated = object === submitted ? result.object : withSubmittedNamespace(result.object, submitted);
    if (options.logMutations) {
      const changes = result.changes.map(({ mutator, paths }) => ({ ...mutator, paths }));
      logger.info({ mutationId: result.id, ...identityOf(request), changes }, 'mutated an object');
    }
    return { outcome: 'allow', patch: patchBetween(submitted, sparingEphemeralContainers(mutated, request.whole)) };
  } catch (error) {
    if (!(error instanceof MutationError)) throw error;
    // A provider's own words may tell of the values that it was sent, so they go to the requester alone.
    const cause = error.kind === 'external-data' ? 'a lookup failed' : error.message;
    logger.warn({ ...identityOf(request), cause }, 'cannot mutate an object');
    return { outcome: 'error', message: error.message };
  }
}

export function mutateRoute(options: MutateOptions): Route {
  return { defaultTimeoutMs: 1000, needsPolicy: true, review: (request, limits) => review(request, limits, options) };
}
