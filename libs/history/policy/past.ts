import { LRUCache } from 'lru-cache';
import { keyOf, splitKey, type KindName, type StoredObject } from '../../shared/kube/objects.ts';
import type { StateMarker } from '../../shared/records/events.ts';
import type { Extent } from '../archive/archive.ts';
import { hasObject, type UnparsedEvent } from '../archive/unparsed.ts';
import { isEventKind } from '../archive/warnings.ts';
import { commitOf, isAhead, newerOf, type Commit } from './commit-order.ts';
import { Owners, type Named } from './owners.ts';
import { objectIn, selectionsOf, unmarked, type Entry, type Selection } from './selections.ts';
import { SET_UP_KINDS, Webhooks, type SetUpOptions } from './webhooks.ts';

/** These are many or large, and hardly ever stand between an object and its top-level owner. */
const LEAF_KINDS = ['Pod', 'ConfigMap', 'Secret', 'Lease.coordination.k8s.io'];
const MAX_PARSED_NAMESPACES = 2000;
const MAX_EARLIER = 16;

function earlierOf(replaced: Entry | undefined): Entry[] | undefined {
  return replaced && [{ ...replaced, earlier: undefined }, ...(replaced.earlier ?? [])].slice(0, MAX_EARLIER);
}

export interface PastOptions extends SetUpOptions {
  /** Whether a policy matches the kind, or reads it. */
  needs: (kind: KindName) => boolean;
}

/** The cluster as of the message that was read last. Its memory follows the number of live objects that are needed. */
export class Past {
  /** Those whose objects are kept. The ones that record most come first. */
  readonly selections: Selection[];
  /** The ids of the sources to read. */
  readonly sources: string[];
  /** By kind, when a version was first recorded that a change before it in the log should have been reviewed with. */
  readonly lags = new Map<string, number>();
  readonly #options: PastOptions;
  readonly #bySource = new Map<string, Selection>();
  readonly #ownerKinds = new Map<string, string>();
  readonly #clusterScoped = new Set<string>();
  readonly #owners = new Owners();
  readonly #parsed = new LRUCache<Entry, StoredObject>({ max: MAX_PARSED_NAMESPACES });
  #webhooks: Webhooks | undefined;

  constructor(extent: Extent, options: PastOptions) {
    this.#options = options;
    const all = selectionsOf(extent);
    this.selections = all.filter(
      ({ source, kind }) => kind === 'Namespace' || SET_UP_KINDS.includes(kind) || options.needs(source),
    );
    for (const selection of this.selections) for (const id of selection.ids) this.#bySource.set(id, selection);
    for (const { ids, source, kind } of all)
      if (!LEAF_KINDS.includes(kind) && !isEventKind(source)) for (const id of ids) this.#ownerKinds.set(id, kind);
    this.sources = [...new Set([...this.#bySource.keys(), ...this.#ownerKinds.keys()])];
  }

  get webhooks(): Webhooks {
    return (this.#webhooks ??= new Webhooks(
      this.selections
        .filter(({ kind, source }) => SET_UP_KINDS.includes(kind) && !source.metadataOnly)
        .flatMap(({ objects }) => [...objects.values()].flatMap((entry) => objectIn(entry) ?? [])),
      this.#options,
    ));
  }

  /** Whether Namespaces are recorded with no selector, so that one which is missing is a lapse. */
  get hasNamespaces(): boolean {
    return this.selections.some(({ kind, hasSelector }) => kind === 'Namespace' && !hasSelector);
  }

  selectionOf(source: string): Selection | undefined {
    return this.#bySource.get(source);
  }

  mark(source: string, marker: StateMarker): void {
    const [selection, ownerKind] = [this.#bySource.get(source), this.#ownerKinds.get(source)];
    if (ownerKind && marker.namespaced === false) this.#clusterScoped.add(ownerKind);
    selection?.mark(source, marker);
    if (selection && SET_UP_KINDS.includes(selection.kind)) this.#webhooks = undefined;
  }

  /** Takes a version or a tombstone. */
  store(message: UnparsedEvent, key: string): void {
    const { source } = message;
    const [selection, ownerKind] = [this.#bySource.get(source), this.#ownerKinds.get(source)];
    if (ownerKind) this.#owners.read(ownerKind, message);
    if (!selection) return;
    if (SET_UP_KINDS.includes(selection.kind)) this.#webhooks = undefined;
    const { objects } = selection;
    const isListed = !selection.hasWatched(message);
    const commit = commitOf(message);
    const isLate = !isListed && [selection.reader, objects.get(key)?.reader].some((each) => isAhead(each, commit));
    if (isLate && !this.lags.has(selection.kind)) this.lags.set(selection.kind, commit.recordedMs);
    selection.newest = newerOf(selection.newest, commit);
    const earlier = selection.kind === 'Namespace' && !isListed ? earlierOf(objects.get(key)) : undefined;
    if (hasObject(message)) objects.set(key, { ...message, isListed, earlier });
    // An object that goes from one source to its opposite leaves a tombstone in the first.
    else if (objects.get(key)?.source === source) objects.delete(key);
  }

  /** The Namespace that a key was in when a version was committed, and its source. Undefined if it is not known. */
  namespaceOf(
    key: string,
    sequence: number,
    commit: Commit,
  ): { object: StoredObject; from: Selection | undefined } | undefined {
    const { namespace: name } = splitKey(key);
    if (name === undefined) return undefined;
    for (const from of this.selections) {
      const latest =
        from.kind === 'Namespace' && from.isCurrentAt(sequence) ? from.objects.get(keyOf({ name })) : undefined;
      const entry = latest && [latest, ...(latest.earlier ?? [])].find((each) => !isAhead(commitOf(each), commit));
      if (!entry || from.isErased(name, entry.sequence, sequence)) continue;
      entry.reader = newerOf(entry.reader, commit);
      const object = this.#objectIn(entry);
      if (object) return { object: unmarked(object), from };
    }
    const object = this.#options.given.findLast(({ kind, metadata }) => kind === 'Namespace' && metadata.name === name);
    return object && { object, from: undefined };
  }

  topOwnerOf(object: StoredObject): Named {
    return this.#owners.topOf(object, (kind) => this.#clusterScoped.has(kind));
  }

  #objectIn(entry: Entry): StoredObject | undefined {
    const object = this.#parsed.get(entry) ?? objectIn(entry);
    this.#parsed.set(entry, object);
    return object;
  }
}
