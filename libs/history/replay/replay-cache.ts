import { freeze } from 'immer';
import { kindId } from '../../engine/cache/snapshot.ts';
import { SourceStore, type StoreChange } from '../../engine/cache/source-store.ts';
import { compileFieldSelector } from '../../shared/kube/field-selectors.ts';
import { keyOf, type ObjectName, type StoredObject } from '../../shared/kube/objects.ts';
import { asRecorded, isProjected } from '../../shared/kube/projection.ts';
import { compileSelector } from '../../shared/kube/selectors.ts';
import { TOMBSTONE_LIFE_MS, type SourceEvent } from '../../shared/records/events.ts';
import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import { sourceId, type Source } from '../../shared/records/sources.ts';
import type { Extent, RecordedEvent } from '../archive/archive.ts';

const MESSAGES_BETWEEN_CLEANINGS = 10_000;
/** No backup of NATS is taken and restored in less time. */
const MIN_RESTORE_MS = 500;
const MAX_SILENCES = 10_000;

/** One source as a worker's cache would hold it. It is fed by a recorded source: itself, or its whole kind. */
export class Track {
  readonly source: Source;
  /** The id of the recorded source. */
  readonly feed: string;
  readonly store = new SourceStore();
  /** The sequence of the last message that changed what a run would read. */
  changedAt = 0;
  readonly selects: (object: StoredObject) => boolean;
  readonly #isCut: boolean;

  constructor(source: Source, feed: string) {
    this.source = source;
    this.feed = feed;
    this.#isCut = feed !== sourceId(source);
    const selector = compileSelector(source.labelSelector ?? '');
    const { matches = () => true } = compileFieldSelector(source.fieldSelector ?? '');
    this.selects = (object) =>
      (!source.namespace || object.metadata.namespace === source.namespace) &&
      selector.matches(object.metadata.labels) &&
      matches(object);
  }

  apply(message: Pick<RecordedEvent, 'event' | 'sequence' | 'time'>): StoreChange[] {
    const event = this.#narrowed(message.event);
    if (!event) return [];
    if (event.type !== 'progress') this.changedAt = message.sequence;
    return this.store.apply(event, message);
  }

  /** Starts from where the track of the whole kind stands. */
  copy({ store, changedAt }: Track): void {
    const { state, cause, namespaced, sequence, time } = store;
    Object.assign(this.store, { state, cause, namespaced, sequence, time });
    for (const [key, entry] of store.objects)
      if (this.selects(entry.object)) this.store.objects.set(key, { ...entry, object: this.#projected(entry.object) });
    this.changedAt = changedAt;
  }

  #projected(object: StoredObject): StoredObject {
    return isProjected(this.source) ? freeze(asRecorded(this.source, object), true) : object;
  }

  /** To a watch with a selector, an object that leaves the selection is deleted. */
  #narrowed(event: SourceEvent): SourceEvent | undefined {
    if (!this.#isCut || event.type === 'state' || event.type === 'progress') return event;
    const has = (name: ObjectName): boolean => this.store.objects.has(keyOf(name));
    if (event.type === 'deleted') return has(event) ? event : undefined;
    if (this.selects(event.object)) return { ...event, object: this.#projected(event.object) };
    const { namespace, name, uid, resourceVersion } = event.object.metadata;
    return has({ namespace, name }) ? { type: 'deleted', namespace, name, uid, resourceVersion } : undefined;
  }
}

/** A worker's cache, rebuilt from an archive's events. It holds one state, and only goes forward. */
export class ReplayCache {
  readonly extent: Extent;
  /** By the id of their feed, whose own track comes first. */
  readonly #tracks = new Map<string, Track[]>();
  readonly #wanted = new WeakMap<Source, Track | undefined>();
  #applied = 0;
  #lastMs = 0;
  /** The first message after each recent silence that could hide a restore. */
  readonly #afterSilences: { sequence: number; timeMs: number }[] = [];

  constructor(extent: Extent) {
    this.extent = extent;
    for (const [id, source] of Object.entries(extent.sources)) this.#tracks.set(id, [new Track(source, id)]);
  }

  /** Undefined if history has neither that source nor the whole of its kind. */
  trackOf(source: Source): Track | undefined {
    if (!this.#wanted.has(source)) this.#wanted.set(source, this.#find(source));
    return this.#wanted.get(source);
  }

  scopeOf(id: string): boolean | undefined {
    for (const [track] of this.#tracks.values())
      if (track?.store.state === 'complete' && kindId(track.source) === id) return track.store.namespaced;
    return undefined;
  }

  /**
   * A restored log issues its lost sequences again, and a run that read the lost ones may store its record afterwards. Its
   * position is then older than a message at or before it. Ask once the cache has reached the position.
   */
  wasUndoneByRestore({ sequence, time }: Position): boolean {
    const before = this.#afterSilences.findLast((each) => each.sequence <= sequence);
    return before !== undefined && before.timeMs > millisecondsOf(time);
  }

  apply(message: RecordedEvent): [Track, StoreChange[]][] {
    const timeMs = millisecondsOf(message.time);
    // The server's clock may also step back, which must not make the later positions look undone.
    if (Math.abs(timeMs - this.#lastMs) >= MIN_RESTORE_MS)
      this.#afterSilences.push({ sequence: message.sequence, timeMs });
    this.#lastMs = timeMs;
    if (++this.#applied % MESSAGES_BETWEEN_CLEANINGS === 0) {
      this.#afterSilences.splice(0, this.#afterSilences.length - MAX_SILENCES);
      const beforeMs = timeMs - TOMBSTONE_LIFE_MS;
      for (const { store } of [...this.#tracks.values()].flat()) store.forgetTombstones(message.sequence, beforeMs);
    }
    return (this.#tracks.get(message.source) ?? []).map((track) => [track, track.apply(message)]);
  }

  #find(source: Source): Track | undefined {
    const id = sourceId(source);
    const tracks = this.#tracks.get(id) ?? this.#tracks.get(kindId(source)) ?? [];
    const [whole] = tracks;
    const known = tracks.find((each) => sourceId(each.source) === id);
    if (known || !whole) return known;
    if (!compileFieldSelector(source.fieldSelector ?? '').matches) return undefined;
    const derived = new Track(source, whole.feed);
    derived.copy(whole);
    tracks.push(derived);
    return derived;
  }
}
