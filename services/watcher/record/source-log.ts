import { isDeepStrictEqual } from 'node:util';
import { crc32 } from 'node:zlib';
import { stringifyExact } from '../../../libs/shared/json/exact.ts';
import { exceededLimit } from '../../../libs/shared/json/scan.ts';
import { keyOf, splitKey, type StoredMeta, type StoredObject } from '../../../libs/shared/kube/objects.ts';
import { asRecorded } from '../../../libs/shared/kube/projection.ts';
import type { WatchEvent } from '../../../libs/shared/kube/watch.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import {
  decodeEvent,
  eventSubject,
  sourceFilter,
  TOMBSTONE_LIFE_MS,
  type ObjectEvent,
  type SourceEvent,
  type SourceState,
  type StateMarker,
} from '../../../libs/shared/records/events.ts';
import { getMessage, scan, type LogMessage } from '../../../libs/shared/nats/reader.ts';
import { Notifier } from '../../../libs/shared/process/notifier.ts';
import { millisecondsOf } from '../../../libs/shared/records/format.ts';
import { sourceId, type Source } from '../../../libs/shared/records/sources.ts';
import { SourceFold } from '../../../libs/shared/records/fold.ts';
import type { EventWriter } from './writer.ts';

interface Version {
  uid: string;
  resourceVersion: string;
  checksum: number;
  /** The checksum is of the API server's own text, and not of `contentOf`. */
  isVerbatim: boolean;
  /** The size of its message in the stream. */
  bytes: number;
}

/** The bytes that the file store adds to a message, with its subject and the headers of a batch. */
const STORAGE_BYTES = 200;

type Change = Exclude<WatchEvent, { type: 'BOOKMARK' }>;

interface Encoded {
  event: ObjectEvent;
  data: Uint8Array;
  version: Version;
}

/**
 * A larger or deeper object is serialised here. The API server's escapes could take it past a limit on size, and only
 * serialising shows whether it is too deep for the stack.
 */
const MAX_VERBATIM = { length: 64 * 1024, depth: 200 };
/** Nothing may need the read-back for long, but the quota and the count of objects wait for it. */
const READ_BACK_DELAY_MS = 1000;

/** Without the two fields that a list and a watch put in different places. Undefined if it is nested too deeply. */
function contentOf(object: StoredObject): string | undefined {
  const { apiVersion, kind, ...content } = object;
  try {
    return stringifyExact(content);
  } catch {
    return undefined;
  }
}

/** NaN equals nothing, so a list records again an object that was only just recorded for its depth. */
function checksumOf(text: string | undefined): number {
  return text === undefined ? NaN : crc32(text);
}

function wholeOf({ apiVersion, kind }: StoredObject, content: string | undefined): string | undefined {
  return kind && content && `${JSON.stringify({ kind, apiVersion }).slice(0, -1)},${content.slice(1)}`;
}

function versionOf({ metadata }: StoredObject, encoded: Uint8Array, checksum: number, isVerbatim = false): Version {
  const { uid, resourceVersion } = metadata;
  return { uid, resourceVersion, checksum, isVerbatim, bytes: encoded.length + STORAGE_BYTES };
}

function resourceVersionOf(event: SourceEvent): string | undefined {
  return 'object' in event ? event.object.metadata.resourceVersion : event.resourceVersion;
}

/**
 * One source as EVENTS has it, once the writer has caught up. It appends only what makes a difference, which is what
 * lets a relist be quiet. Versions are compared for equality alone: after an etcd restore, the current one may be lower.
 * A restored etcd also gives out the same versions again, so an equal one must have equal content too.
 *
 * While the marker says `complete`, only the watch appends, and in its own order. So the last message of a complete source
 * says where its watch had got to, and the events that follow can be appended before the objects have been read back.
 */
export class SourceLog {
  readonly id: string;
  readonly source: Source;
  readonly #writer: EventWriter;
  readonly #signal: AbortSignal;
  readonly #versions = new Map<string, Version>();
  #marker: StateMarker | undefined;
  #reached: string | undefined;
  #appendedAt = -Infinity;
  /** The sequence of the source's last message from before `open`. */
  #inheritedSequence = 0;
  #connection: LogConnection | undefined;
  /** From `open` until the objects are read back: the keys that were written meanwhile. */
  #writtenAhead: Set<string> | undefined;
  #isReadBackNeeded = false;
  readonly #changes = new Notifier();

  constructor(source: Source, writer: EventWriter, signal: AbortSignal) {
    this.id = sourceId(source);
    this.source = source;
    this.#writer = writer;
    this.#signal = signal;
  }

  get state(): SourceState | undefined {
    return this.#marker?.state;
  }

  get size(): number {
    return this.#versions.size;
  }

  has(key: string): boolean {
    return this.#versions.has(key);
  }

  hasVersion(metadata: StoredMeta): boolean {
    const known = this.#versions.get(keyOf(metadata));
    return known?.uid === metadata.uid && known.resourceVersion === metadata.resourceVersion;
  }

  keys(): Iterable<string> {
    return this.#versions.keys();
  }

  /**
   * Resolves with the version that a watch can resume from, if the source was marked complete after `purgedThrough` and
   * has a message from `sinceMs` on. Only after the fence: before it, another watcher could still add to what is read
   * here. `readBack` must follow.
   */
  async open(log: LogConnection, sinceMs: number, purgedThrough = 0): Promise<string | undefined> {
    this.#writtenAhead = new Set();
    const markerSubject = eventSubject(log.names, this.id, { type: 'state' } as StateMarker);
    const [marker, last] = await Promise.all(
      [markerSubject, sourceFilter(log.names, this.id)].map((each) =>
        getMessage(log, log.names.stream('events'), each),
      ),
    );
    this.#marker = marker && decodeEvent<StateMarker>(marker);
    this.#inheritedSequence = last?.sequence ?? 0;
    if (this.state !== 'complete' || (marker?.sequence ?? 0) <= purgedThrough) return undefined;
    if (this.#marker?.namespaces || !last || millisecondsOf(last.time) < sinceMs) return undefined;
    return (this.#reached = resourceVersionOf(decodeEvent<SourceEvent>(last)));
  }

  /** Loads the objects once they are needed. Until then, it would only slow the first steps of a resumed watch. */
  async readBack(log: LogConnection, signal: AbortSignal): Promise<void> {
    await this.#changes.until(() => this.#isReadBackNeeded, signal, READ_BACK_DELAY_MS);
    await this.load(log, signal);
  }

  /** All but `apply`, `progress`, `mark`, `flush` and `stop` must wait for this. */
  async loaded(signal: AbortSignal): Promise<void> {
    this.#isReadBackNeeded = true;
    this.#changes.notify();
    await this.#changes.until(() => !this.#writtenAhead, signal);
  }

  async load(log: LogConnection, signal = this.#signal): Promise<void> {
    const stored = new SourceFold(({ object }, { sequence, data }: LogMessage) => ({
      sequence,
      version: versionOf(object, data, checksumOf(contentOf(object))),
    }));
    let marker: StateMarker | undefined;
    await scan(await log.forBulk(signal), {
      stream: log.names.stream('events'),
      filter: sourceFilter(log.names, this.id),
      from: 'latest',
      signal,
      onMessage: (message) => {
        const event = decodeEvent<SourceEvent>(message);
        if (event.type === 'state') marker = event;
        stored.apply(event, message);
      },
    });
    for (const [key, { version }] of stored.objects) if (!this.#writtenAhead?.has(key)) this.#keep(key, version);
    this.#marker ??= marker;
    this.#connection = log;
    this.#writtenAhead = undefined;
    this.#changes.notify();
  }

  /** Whether the log has this very object. `json` is the API server's text of it, here and below. */
  async holds(object: StoredObject, json?: string): Promise<boolean> {
    const { uid, resourceVersion } = object.metadata;
    const known = this.#versions.get(keyOf(object.metadata));
    if (known?.uid !== uid || known.resourceVersion !== resourceVersion) return false;
    if (known.isVerbatim && known.checksum === checksumOf(json)) return true;
    const checksum = known.isVerbatim ? await this.#storedChecksum(object) : known.checksum;
    return checksum === checksumOf(contentOf(asRecorded(this.source, object)));
  }

  /** Takes the watch's next event. Before the read-back, its type is trusted to say whether the log has the object. */
  async apply({ type, object }: Change, json: string | undefined, signal: AbortSignal): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    const key = keyOf(object.metadata);
    if (this.#writtenAhead && type === 'DELETED') {
      this.#writtenAhead.add(key);
      return this.#bury(key, uid, resourceVersion);
    }
    if (this.#writtenAhead) {
      const written = this.#encode(type === 'ADDED' ? 'added' : 'modified', object, json);
      if (this.#writer.quota.admitsUncounted(written.version.bytes)) {
        this.#writtenAhead.add(key);
        return this.#write(key, written);
      }
      await this.loaded(signal);
    }
    return type === 'DELETED' ? this.remove(key, resourceVersion) : this.put(object, json);
  }

  async put(object: StoredObject, json?: string): Promise<void> {
    const key = keyOf(object.metadata);
    const known = this.#versions.get(key);
    const isSameObject = known?.uid === object.metadata.uid;
    if (isSameObject && (await this.holds(object, json))) return;
    if (known && !isSameObject) await this.remove(key);
    const written = this.#encode(isSameObject ? 'modified' : 'added', object, json);
    this.#writer.quota.check(this.id, written.version.bytes, isSameObject ? known.bytes : 0);
    await this.#write(key, written);
  }

  async remove(key: string, resourceVersion?: string): Promise<void> {
    const known = this.#versions.get(key);
    if (known) await this.#bury(key, known.uid, resourceVersion);
  }

  async removeAllBut(kept: ReadonlySet<string>): Promise<void> {
    for (const key of this.#versions.keys()) if (!kept.has(key)) await this.remove(key);
  }

  /** It repeats itself now and then, because a watch is resumed only from a message that is recent. */
  async progress(resourceVersion: string): Promise<void> {
    const isDue = performance.now() - this.#appendedAt > TOMBSTONE_LIFE_MS / 2;
    if (isDue || resourceVersion !== this.#reached) await this.#append({ type: 'progress', resourceVersion });
    this.#reached = resourceVersion;
  }

  /** Resolves with false if the last marker already says so. */
  async mark(
    state: SourceState,
    details: Pick<StateMarker, 'cause' | 'resourceVersion' | 'namespaced' | 'namespaces' | 'deleting'> = {},
    aliases: readonly string[] = this.#marker?.source.aliases ?? [],
  ): Promise<boolean> {
    const { cause, deleting } = this.#marker ?? {};
    if (state === this.state && details.cause === cause && isDeepStrictEqual(details.deleting, deleting)) return false;
    const source = aliases.length > 0 ? { ...this.source, aliases } : this.source;
    this.#marker = { type: 'state', state, source, base: this.#marker?.base ?? 0, ...details };
    this.#reached = details.resourceVersion;
    await this.#append(this.#marker);
    return true;
  }

  /** Resolves, once all is stored, with the sequence of the source's last message, whichever watcher wrote it. */
  async flush(signal: AbortSignal): Promise<number> {
    return Math.max(this.#inheritedSequence, await this.#writer.flush(this.id, signal));
  }

  /** Voids all that was recorded, so that compaction may remove it without writing a tombstone for each object. */
  async stop(): Promise<void> {
    await this.#writer.flush(this.id, this.#signal);
    const source = this.#marker?.source ?? this.source;
    await this.#append({ type: 'state', state: 'stopped', source, base: this.#writer.lastSequence });
    await this.#writer.flush(this.id, this.#signal);
    this.#writer.quota.release(this.id);
  }

  #encode(type: ObjectEvent['type'], object: StoredObject, json: string | undefined): Encoded {
    const recorded = asRecorded(this.source, object);
    const event = { type, object: recorded };
    const isVerbatim =
      recorded === object &&
      json !== undefined &&
      json.length <= MAX_VERBATIM.length &&
      !exceededLimit(json, MAX_VERBATIM);
    const text = isVerbatim ? json : contentOf(recorded);
    const data = this.#writer.encode(event, isVerbatim ? text : wholeOf(recorded, text));
    return { event, data, version: versionOf(recorded, data, checksumOf(text), isVerbatim) };
  }

  async #write(key: string, { event, data, version }: Encoded): Promise<void> {
    this.#keep(key, version);
    await this.#append(event, data);
    this.#reached = version.resourceVersion;
  }

  async #bury(key: string, uid: string, resourceVersion: string | undefined): Promise<void> {
    this.#writer.quota.count(this.id, -(this.#versions.get(key)?.bytes ?? 0));
    this.#versions.delete(key);
    await this.#append({ type: 'deleted', ...splitKey(key), uid, resourceVersion });
  }

  /** For when the same object may have come in another text, as it does in a page of a list. */
  async #storedChecksum(object: StoredObject): Promise<number> {
    const log = this.#connection;
    if (!log) return NaN;
    await this.#writer.flush(this.id, this.#signal);
    const subject = eventSubject(log.names, this.id, { type: 'modified', object });
    const message = await getMessage(log, log.names.stream('events'), subject);
    const event = message && decodeEvent<SourceEvent>(message);
    return event && 'object' in event ? checksumOf(contentOf(event.object)) : NaN;
  }

  #keep(key: string, version: Version): void {
    this.#writer.quota.count(this.id, version.bytes - (this.#versions.get(key)?.bytes ?? 0));
    this.#versions.set(key, version);
  }

  #append(event: SourceEvent, data?: Uint8Array): Promise<unknown> {
    this.#appendedAt = performance.now();
    return this.#writer.append(this.id, event, this.#signal, data);
  }
}
