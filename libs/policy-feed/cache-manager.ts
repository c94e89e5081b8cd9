import type { Change } from '../engine/api/controller.ts';
import type { SyncedKind } from '../engine/api/dependencies.ts';
import type { Informer } from '../engine/informers/informer.ts';
import type { Informers } from '../engine/informers/informers.ts';
import type { InventoryKind } from '../policy/constraints/types.ts';
import type { ProcessExcluder } from '../policy/excluder.ts';
import { isUnserved } from '../shared/kube/absence.ts';
import { keyOf, type KindName, type StoredObject } from '../shared/kube/objects.ts';
import { isSecretKind } from '../shared/kube/redaction.ts';
import { sourceId, sourceOf, type Source } from '../shared/records/sources.ts';
import type { Logger } from '../shared/process/logger.ts';

type SyncListener = (change: Change<StoredObject>) => void;

interface Synced {
  source: Source;
  informer: Informer | undefined;
  dropped: AbortController;
  /** The objects in the inventory, as the listeners last saw them. */
  objects: Map<string, StoredObject>;
  loggedDetail: string | undefined;
}

const UNCHECKED = 'constraints that read it cannot be evaluated';

/** The API server begins a refusal with the resource, spelt as the chart's value takes it. */
function adviceFor(cause: string): string | undefined {
  const resource = /([a-z0-9.-]+) is forbidden: /.exec(cause)?.[1];
  return resource && `Add ${resource} to the chart's features.constraints.syncResources`;
}

function withAdvice(cause: string): string {
  return [cause, adviceFor(cause) ?? []].flat().join('. ');
}

/** The cause itself is left out: it can quote an object, and this text goes to requesters and constraints' statuses. */
function problemOf(informer: Informer | undefined): Omit<InventoryKind, keyof KindName> {
  const fault = informer?.fault;
  if (!fault?.isLasting) return informer?.isLoaded ? {} : { problem: 'is still being listed' };
  if (isUnserved(fault.cause))
    return { problem: 'is not served. Correct it in the SyncSet or Config that names it', isUnserved: true };
  const advice = adviceFor(fault.cause) ?? 'The status of the SyncSet or Config that names it says why';
  return { problem: `cannot be read. ${advice}` };
}

function stateOf(informer: Informer | undefined): Pick<SyncedKind, 'state' | 'detail'> {
  const fault = informer?.fault;
  if (!informer?.isLoaded) {
    if (!fault?.isLasting) return { state: 'loading', detail: 'it is still being listed' };
    return { state: 'failed', detail: `${UNCHECKED}: ${withAdvice(fault.cause)}` };
  }
  if (fault) {
    const effect = fault.isLasting ? UNCHECKED : 'policies may see old objects';
    return { state: 'stale', detail: `${effect}: ${withAdvice(fault.cause)}` };
  }
  if (informer.isAbsent) return { state: 'absent', detail: 'its CRD is not installed' };
  const detail = "its objects have key names, but neither data nor annotations' values";
  return { state: 'synced', ...(isSecretKind(informer.source) && { detail }) };
}

/**
 * Keeps the inventory: the objects of each kind that anyone asks for, less those that the Config excludes. A change
 * of kinds or exclusions touches only the objects that it concerns, so no review sees the inventory emptied.
 */
export class CacheManager {
  /** Called when a kind comes or goes, or its state changes. */
  readonly stateListeners = new Set<() => void>();
  readonly #informers: Informers;
  readonly #excluder: ProcessExcluder;
  readonly #logger: Logger;
  readonly #requests = new Map<unknown, Source[]>();
  readonly #synced = new Map<string, Synced>();
  readonly #listeners = new Set<SyncListener>();
  #isStarted = false;

  constructor(informers: Informers, excluder: ProcessExcluder, logger: Logger) {
    this.#informers = informers;
    this.#excluder = excluder;
    this.#logger = logger;
  }

  /** Nothing is synced until the exclusions are known. */
  start(): void {
    this.#isStarted = true;
    this.#follow();
  }

  /** Replaces the kinds that `requester` asks for. Throws, and changes nothing, if a kind is malformed. */
  request(requester: unknown, kinds: readonly KindName[]): void {
    const sources = kinds.map((kind) => sourceOf(kind));
    if (sources.length > 0) this.#requests.set(requester, sources);
    else this.#requests.delete(requester);
    this.#follow();
  }

  /** Sorted. By default, the kinds of all requesters. */
  kinds(requester?: unknown): SyncedKind[] {
    const asked = requester === undefined ? this.#synced.keys() : new Set(this.#requests.get(requester)?.map(sourceId));
    return [...asked].sort().map((id) => {
      const { source, informer } = this.#synced.get(id) as Synced;
      return { ...source, ...stateOf(informer) };
    });
  }

  /** The same kinds, as the constraint client takes them. */
  inventoryKinds(): InventoryKind[] {
    return this.kinds().map(({ apiVersion, kind }) => ({
      apiVersion,
      kind,
      ...problemOf(this.#synced.get(sourceId({ apiVersion, kind }))?.informer),
    }));
  }

  /** Undefined for a kind that is not synced. */
  objectsOf(kind: KindName): ReadonlyMap<string, StoredObject> | undefined {
    return this.#synced.get(sourceId(sourceOf(kind)))?.objects;
  }

  /** The listener gets a `create` for each object in the inventory, and then every change. */
  subscribe(listener: SyncListener, signal?: AbortSignal): void {
    if (signal?.aborted) return;
    const own: SyncListener = (change) => listener(change);
    this.#listeners.add(own);
    signal?.addEventListener('abort', () => this.#listeners.delete(own), { once: true });
    const existing = [...this.#synced.values()].flatMap(({ objects }) => [...objects.values()]);
    for (const object of existing) own({ type: 'create', object });
  }

  /** Call after the Config's exclusions have changed. */
  applyExclusions(): void {
    for (const synced of this.#synced.values())
      for (const object of synced.informer?.list() ?? []) this.#set(synced, keyOf(object.metadata), object);
  }

  #follow(): void {
    const wanted = new Map([...this.#requests.values()].flat().map((source) => [sourceId(source), source]));
    const unwanted = [...this.#synced].filter(([id]) => !wanted.has(id));
    for (const [id] of unwanted) this.#synced.delete(id);
    for (const [id, source] of wanted) {
      if (this.#synced.has(id)) continue;
      const dropped = new AbortController();
      this.#synced.set(id, { source, dropped, informer: undefined, objects: new Map(), loggedDetail: undefined });
    }
    for (const [, synced] of unwanted) {
      synced.dropped.abort();
      for (const key of synced.objects.keys()) this.#set(synced, key, undefined);
    }
    if (this.#isStarted) for (const synced of this.#synced.values()) synced.informer ??= this.#watch(synced);
    this.#notifyStates();
  }

  #watch(synced: Synced): Informer {
    const { signal } = synced.dropped;
    const onChange = ({ type, object }: Change<StoredObject>): void => {
      if (!signal.aborted) this.#set(synced, keyOf(object.metadata), type === 'delete' ? undefined : object);
    };
    const notify = (): void => this.#notifyStates();
    return this.#informers.subscribe(synced.source, { onChange, onLoad: notify, onHealth: notify }, signal);
  }

  #notifyStates(): void {
    for (const synced of this.#synced.values()) {
      const { state, detail } = stateOf(synced.informer);
      if (state === 'loading' || detail === synced.loggedDetail) continue;
      synced.loggedDetail = detail;
      if (detail) this.#logger.warn({ kind: sourceId(synced.source), state, detail }, 'a kind is not synced in full');
    }
    for (const listener of this.stateListeners) listener();
  }

  #set({ objects }: Synced, key: string, given: StoredObject | undefined): void {
    const old = objects.get(key);
    const object = given && this.#excluder.syncs(given) ? given : undefined;
    if (object) objects.set(key, object);
    else objects.delete(key);
    if (old?.metadata.resourceVersion === object?.metadata.resourceVersion) return;
    const change: Change<StoredObject> =
      object && old
        ? { type: 'update', object, old }
        : { type: object ? 'create' : 'delete', object: (object ?? old) as StoredObject };
    // A listener that joins meanwhile has already been told of the object.
    for (const listener of new Set(this.#listeners)) listener(change);
  }
}
