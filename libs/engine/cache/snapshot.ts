import { ApiError } from '../../shared/kube/errors.ts';
import {
  groupKindOf,
  keyOf,
  splitKey,
  type KindName,
  type ObjectName,
  type StoredObject,
} from '../../shared/kube/objects.ts';
import { compileSelector, type SelectorInput } from '../../shared/kube/selectors.ts';
import { partitionOf } from '../../shared/log/names.ts';
import type { Cache } from '../api/cache.ts';
import { TerminalError } from '../api/errors.ts';
import { byNamespace, type Indexer, type SourceStore } from './source-store.ts';
import { StoreView, type Earlier, type Reading } from './store-view.ts';

export function kindId({ apiVersion, kind }: KindName): string {
  return `${apiVersion}/${kind}`;
}

/** Where a controller keeps the children of a kind. Handlers read them there, unless it has the kind itself too. */
export function childrenSlot(kind: KindName, namespace = ''): string {
  return `${kindId(kind)} children ${namespace}`;
}

/** What a reader in a sharded controller may have of the sources that are sharded. */
export interface Fence {
  /** The slot whose objects are within reach, if any is. */
  slot: number | undefined;
  /** Throws unless objects of that namespace may be read, or with undefined, those of the whole slot. */
  admit(kind: KindName, namespace: string | undefined): void;
}

/** One source that a controller may read. */
export interface Readable {
  store: SourceStore;
  indexer: (name: string) => Indexer | undefined;
  fence?: Fence | undefined;
  /** For a store that may lack what the cluster had, as one rebuilt from history does. */
  onRead?: ((reading: Reading) => void) | undefined;
  /** For a store that has moved on from the point that is to be read. */
  earlier?: Earlier | undefined;
}

type Filter = { namespace?: string; selector?: SelectorInput };

/** The public face of snapshots. Its types follow from the kind that a caller names, which only the log can vouch for. */
export function cacheThrough(using: <T>(read: (snapshot: Snapshot) => T) => T): Cache {
  const cache: Record<keyof Cache, unknown> = {
    get: (kind: KindName, name: string | ObjectName) => using((snapshot) => snapshot.get(kind, name)),
    find: (kind: KindName, name: string | ObjectName) => using((snapshot) => snapshot.find(kind, name)),
    list: (kind: KindName, filter: Filter = {}) => using((snapshot) => snapshot.list(kind, filter)),
    byIndex: (kind: KindName, index: string, value: string, filter: Filter = {}) =>
      using((snapshot) => snapshot.byIndex(kind, index, value, filter)),
    isInstalled: (kind: KindName) => using((snapshot) => snapshot.isInstalled(kind)),
  };
  return cache as Cache;
}

/** Throws if the read reaches past the fence. A store that is rebuilt from history has the other slots too. */
function matcherFor(kind: KindName, { namespace, selector }: Filter, fence?: Fence): (object: StoredObject) => boolean {
  fence?.admit(kind, namespace || undefined);
  const compiled = selector === undefined ? undefined : compileSelector(selector);
  return ({ metadata }) =>
    (namespace ? metadata.namespace === namespace : !fence || partitionOf(metadata.namespace ?? '') === fence.slot) &&
    (compiled?.matches(metadata.labels) ?? true);
}

/** A controller's sources at one point of the log. It must be closed, or the stores keep old versions for it. */
export class Snapshot {
  readonly #slots = new Map<string, Readable & { view: StoreView }>();
  #cache: Cache | undefined;
  #closed: Error | undefined;

  constructor(slots: Iterable<[string, Readable]>) {
    for (const [slot, readable] of slots)
      this.#slots.set(slot, { ...readable, view: new StoreView(readable.store, readable.onRead, readable.earlier) });
  }

  get cache(): Cache {
    return (this.#cache ??= cacheThrough((read) => read(this)));
  }

  /** Later reads throw `reason`. */
  close(reason: Error): void {
    this.#closed = reason;
    for (const { view } of this.#slots.values()) view.close();
  }

  view(slot: string): StoreView | undefined {
    if (this.#closed) throw this.#closed;
    return this.#slots.get(slot)?.view;
  }

  isInstalled(kind: KindName): boolean {
    return this.#kind(kind).view.installed;
  }

  isNamespaced(kind: KindName): boolean {
    return this.#kind(kind).store.namespaced;
  }

  find(kind: KindName, name: string | ObjectName): StoredObject | undefined {
    const { view, fence } = this.#kind(kind);
    const key = typeof name === 'string' ? name : keyOf(name);
    if (fence && key.includes('/')) fence.admit(kind, splitKey(key).namespace);
    return view.find(key);
  }

  get(kind: KindName, name: string | ObjectName): StoredObject {
    const object = this.find(kind, name);
    if (object) return object;
    const message = `${groupKindOf(kind)} "${typeof name === 'string' ? name : keyOf(name)}" not found`;
    throw new ApiError({ code: 404, reason: 'NotFound', message });
  }

  list(kind: KindName, filter: Filter): StoredObject[] {
    const { view, fence } = this.#kind(kind);
    const matches = matcherFor(kind, filter, fence);
    return filter.namespace ? view.byIndex(byNamespace, filter.namespace, matches) : view.all(matches);
  }

  byIndex(kind: KindName, index: string, value: string, filter: Filter): StoredObject[] {
    const { view, indexer, fence } = this.#kind(kind);
    const found = indexer(index);
    if (!found) throw new TerminalError(`the controller has no index "${index}" on ${kind.kind}; add it with .index()`);
    return view.byIndex(found, value, matcherFor(kind, filter, fence));
  }

  #kind(kind: KindName): Readable & { view: StoreView } {
    if (this.#closed) throw this.#closed;
    const found =
      this.#slots.get(kindId(kind)) ?? [...this.#slots].find(([slot]) => slot.startsWith(childrenSlot(kind)))?.[1];
    if (found) return found;
    throw new TerminalError(
      `${kindId(kind)} is not in this controller's cache; declare it with .reads() or .watches(), or use run.client`,
    );
  }
}
