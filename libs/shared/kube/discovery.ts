import { confirmAbsent, UnservedError } from './absence.ts';
import { ApiError, ignoreNotFound, notServedError } from './errors.ts';
import { groupOf, type KindName } from './objects.ts';
import type { KubeTransport } from './transport.ts';

/** A kind as the API server serves it. */
export interface Resource extends KindName {
  readonly plural: string;
  readonly shortNames?: readonly string[] | undefined;
  readonly namespaced: boolean;
  readonly verbs: readonly string[];
  readonly subresources?: readonly string[];
}

interface ResourceList {
  resources?: { name: string; kind: string; namespaced: boolean; verbs?: string[]; shortNames?: string[] }[];
}

function prefixOf(apiVersion: string): string {
  return `${groupOf(apiVersion) ? '/apis' : '/api'}/${apiVersion.split('/').map(segment).join('/')}`;
}

/** Refuses a name that would address something else once the path is normalised, or that is not valid Unicode. */
function segment(name: string): string {
  if (name === '' || name === '.' || name === '..' || /[/\p{Surrogate}]/u.test(name)) {
    throw new TypeError(`${JSON.stringify(name)} cannot be the name of anything in Kubernetes`);
  }
  return encodeURIComponent(name);
}

export interface Location {
  namespace?: string | undefined;
  name?: string | undefined;
  subresource?: string | undefined;
}

export function pathOf(resource: Resource, { namespace, name, subresource }: Location = {}): string {
  const scope = resource.namespaced && namespace ? ['namespaces', namespace] : [];
  const parts = [...scope, resource.plural, name, subresource].filter((part) => part !== undefined);
  return `${prefixOf(resource.apiVersion)}/${parts.map(segment).join('/')}`;
}

/** Empty if the API version is not served. */
export async function resourcesOf(
  transport: KubeTransport,
  apiVersion: string,
  signal?: AbortSignal,
): Promise<Resource[]> {
  const list = await transport
    .json<ResourceList>({ method: 'GET', path: prefixOf(apiVersion), signal })
    .catch(ignoreNotFound);
  const resources = list?.resources ?? [];
  const subresourcesOf = (plural: string): string[] =>
    resources.filter(({ name }) => name.startsWith(`${plural}/`)).map(({ name }) => name.slice(plural.length + 1));
  return resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced, verbs = [], shortNames }) => ({
      apiVersion,
      kind,
      plural: name,
      shortNames,
      namespaced,
      verbs,
      subresources: subresourcesOf(name),
    }));
}

export function describeUnserved({ apiVersion, kind }: KindName): string {
  return `the cluster does not serve ${kind} in ${apiVersion}; is its CRD installed?`;
}

/** A confirmation lists every CRD, which is too much for each key of a controller that reads an optional kind. */
const ABSENCE_REUSE_MS = 5000;

/** Finds the plural and scope of kinds, one API version at a time. Only hits are remembered, so a new CRD is seen. */
export class Discovery {
  readonly #transport: KubeTransport;
  readonly #known = new Map<string, Resource[]>();
  readonly #asking = new Map<string, Promise<Resource[]>>();
  readonly #confirmations = new Map<string, Promise<void>>();

  constructor(transport: KubeTransport) {
    this.#transport = transport;
  }

  /** For a kind that is not served, rejects with `NotFound` if it can have no objects, and with `NotServed` otherwise. */
  async resolve(kind: KindName): Promise<Resource> {
    const resource = await this.find(kind);
    if (resource) return resource;
    await this.#confirmAbsent(kind).catch((error: unknown) => {
      if (!(error instanceof UnservedError)) throw error;
      // Without the right to read CRDs, discovery decides: no version of the group has the kind.
      if (!(error.cause instanceof ApiError && error.cause.code === 403))
        throw notServedError(error.message, error.servedAt);
    });
    throw new ApiError({ code: 404, reason: 'NotFound', message: describeUnserved(kind) });
  }

  /** Asks the API server only about a kind that is not remembered. */
  async find(kind: KindName): Promise<Resource | undefined> {
    return this.#known.get(kind.apiVersion)?.find((resource) => resource.kind === kind.kind) ?? this.lookUp(kind);
  }

  /** Asks the API server, bypassing the cache. */
  async lookUp({ apiVersion, kind }: KindName): Promise<Resource | undefined> {
    let asking = this.#asking.get(apiVersion);
    if (!asking) {
      asking = this.#ask(apiVersion).finally(() => this.#asking.delete(apiVersion));
      this.#asking.set(apiVersion, asking);
    }
    return (await asking).find((resource) => resource.kind === kind);
  }

  /** Called after a 404, which may mean that a CRD was replaced by one with another plural or scope. */
  forget(apiVersion: string): void {
    this.#known.delete(apiVersion);
  }

  async #ask(apiVersion: string): Promise<Resource[]> {
    const resources = await resourcesOf(this.#transport, apiVersion);
    this.#known.set(apiVersion, resources);
    for (const { kind } of resources) this.#confirmations.delete(`${apiVersion}/${kind}`);
    return resources;
  }

  #confirmAbsent(kind: KindName): Promise<void> {
    const id = `${kind.apiVersion}/${kind.kind}`;
    let confirming = this.#confirmations.get(id);
    if (!confirming) {
      confirming = confirmAbsent(this.#transport, this, kind);
      this.#confirmations.set(id, confirming);
      const drop = (): void => void this.#confirmations.delete(id);
      confirming.then(() => setTimeout(drop, ABSENCE_REUSE_MS).unref(), drop);
    }
    return confirming;
  }
}
