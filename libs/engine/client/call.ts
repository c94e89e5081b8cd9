import { pathOf, type Discovery, type Resource } from '../../shared/kube/discovery.ts';
import { isNotFound } from '../../shared/kube/errors.ts';
import { groupKindOf } from '../../shared/kube/objects.ts';
import type { ApiAnswer, ApiRequest, KubeTransport, Query } from '../../shared/kube/transport.ts';
import { silenceLimitMs } from '../../shared/kube/watch.ts';
import type { CallTarget, Verb } from '../../shared/log/results.ts';
import { HEAP_BYTES } from '../../shared/process/heap.ts';
import type { Identity } from '../api/client.ts';
import { TerminalError } from '../api/errors.ts';

/** One request to the API server, in the terms that a run's record uses. */
export interface ApiCall {
  verb: Verb;
  target: CallTarget;
  query?: Query | undefined;
  contentType?: string | undefined;
  /** JSON text, so that what a handler does to its object afterwards changes nothing. */
  body?: string | undefined;
  as?: Identity | undefined;
  /** Ends this call alone. */
  signal?: AbortSignal | undefined;
  /** Set on a status or add-finalizer write: the resource version on which it is conditional. */
  echoOf?: string | undefined;
}

export interface CallAnswer extends ApiAnswer {
  /** A watch answers with lines in place of a body. */
  lines?: AsyncIterable<string>;
  /** The body, if someone on the way has parsed it. */
  parsed?: unknown;
}

/** The seam between the client and whatever answers it: the API server, with or without a journal in between. */
export type Caller = (call: ApiCall) => Promise<CallAnswer>;

export interface Cluster {
  transport: KubeTransport;
  discovery: Discovery;
}

/** The text of a list and the objects parsed from it take three or four times its size. */
const LARGEST_LIST_BYTES = HEAP_BYTES / 4;

const METHODS: Record<Verb, ApiRequest['method']> = {
  get: 'GET',
  list: 'GET',
  watch: 'GET',
  create: 'POST',
  update: 'PUT',
  patch: 'PATCH',
  delete: 'DELETE',
  deletecollection: 'DELETE',
};

function scopeProblem({ namespaced }: Resource, verb: Verb, target: CallTarget): string | undefined {
  const { namespace } = target;
  if (namespaced && !namespace && verb !== 'list' && verb !== 'watch') {
    return `cannot ${verb} a ${groupKindOf(target)} without a namespace`;
  }
  // Ignoring the namespace here would widen the call to the whole cluster.
  if (!namespaced && namespace && (verb === 'list' || verb === 'watch' || verb === 'deletecollection')) {
    return `${groupKindOf(target)} is cluster-scoped, so it has no objects in "${namespace}"`;
  }
  return undefined;
}

/** `admit` is asked right before each attempt goes out, which may be long after the call was made. */
export function liveCaller({ transport, discovery }: Cluster, signal?: AbortSignal, admit?: () => void): Caller {
  return async ({ verb, target, query, contentType, body, as, signal: own }) => {
    let resource = await discovery.resolve(target);
    if (scopeProblem(resource, verb, target)) {
      // What is remembered may be the scope of a CRD that has since been replaced.
      discovery.forget(target.apiVersion);
      resource = await discovery.resolve(target);
    }
    const problem = scopeProblem(resource, verb, target);
    if (problem) throw new TerminalError(problem);
    const { namespace, subresource } = target;
    const name = verb === 'create' && !subresource ? undefined : target.name;
    const path = pathOf(resource, { namespace, name, subresource });
    try {
      const headers = as && { 'impersonate-user': as.user, 'impersonate-group': [...(as.groups ?? [])] };
      const request = { method: METHODS[verb], path, query, contentType, body, headers, signal, admit };
      if (verb === 'list') return await transport.request({ ...request, mostBytes: LARGEST_LIST_BYTES });
      if (verb !== 'watch') return await transport.request(request);
      const silenceMs = silenceLimitMs(Number(query?.timeoutSeconds));
      const lines = await transport.lines({
        ...request,
        silenceMs,
        signal: AbortSignal.any([signal ?? [], own ?? []].flat()),
      });
      return { code: 200, body: '', lines };
    } catch (error) {
      // A missing object is named in the answer. A missing resource is not, and its CRD may have been replaced.
      if (isNotFound(error) && !String(error).includes('" not found')) discovery.forget(target.apiVersion);
      throw error;
    }
  };
}
