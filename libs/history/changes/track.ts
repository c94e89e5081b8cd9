import { contentOf } from '../../engine/fields/content.ts';
import { changesAt } from '../../engine/fields/field-path.ts';
import { latestWriters, ownersOf, writersBetween } from '../../engine/fields/managers.ts';
import type { ManagedFields, StoredObject } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import type { ObjectEvent, Tombstone } from '../../shared/records/events.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { Source } from '../../shared/records/sources.ts';
import { factsOf } from '../archive/facts.ts';
import { formatTime } from '../archive/points.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import type { Break, Version } from '../archive/versions.ts';
import type { Write } from '../witness/fit.ts';
import { afterStatusWrite, hasKnownForm, outlineOf, statusIn, type Outline } from './status-writes.ts';

/** A version as a scan keeps it. A creation's `changes` are left out. */
export interface Scanned extends Version {
  timeMs: number;
  /** Whom the witness saw ask for it. */
  user?: string | undefined;
}

/** A version with the objects that crediting it takes. */
export interface Creditable extends Write {
  version: Scanned;
}

/** Of a Pod's status, causes depend only on whether it has ended or is being disrupted. */
const TELLING_POD_STATUS = /"phase":"(?:Failed|Succeeded)"|"DisruptionTarget"/;
const NONE: never[] = [];

function isOfStatus({ subresource }: ManagedFields): boolean {
  return subresource === 'status';
}

/** `old` as the status writes that were passed over would have left it, going by the version that came after them. */
function caughtUp(old: StoredObject, next: StoredObject & { status?: unknown }): StoredObject {
  const managedFields = [
    ...(old.metadata.managedFields ?? []).filter((entry) => !isOfStatus(entry)),
    ...(next.metadata.managedFields ?? []).filter(isOfStatus),
  ];
  return Object.assign({}, old, { metadata: { ...old.metadata, managedFields }, status: next.status });
}

/** Turns the messages of one name into versions, and parses as few of them as it can. */
export class Track {
  /** Oldest first. Status writes that say nothing of causes are left out. */
  readonly versions: Scanned[] = [];
  readonly #source: Source;
  readonly #isWhole: boolean;
  /** The last message before the scan's range, until it is needed. */
  #base: UnparsedEvent | undefined;
  #room: Buffer | undefined;
  #object: StoredObject | undefined;
  /** The last message that was parsed, if it has the form in which status writes can be told. */
  #known: { json: Buffer; outline: Outline } | undefined;
  /** The resource version of the last status write, if any came after `#object` was parsed. */
  #passedOver: string | undefined;

  /** `isWhole` means that objects come and go only by being created and deleted. */
  constructor(source: Source, isWhole: boolean) {
    this.#source = source;
    this.#isWhole = isWhole;
  }

  setBase(message: UnparsedEvent): void {
    const hasCrossed = this.#base !== undefined && this.#base.source !== message.source;
    if (hasCrossed && message.parse(message.json).type === 'deleted') return;
    const { source, key, sequence, time, json, parse } = message;
    // Most bases are soon replaced, so each is copied over the one before.
    if (!this.#room || this.#room.length < json.length)
      this.#room = Buffer.allocUnsafe(json.length + (json.length >> 1));
    this.#room.set(json);
    this.#base = { source, key, sequence, time, json: this.#room.subarray(0, json.length), parse };
  }

  /** Makes the last message before the range the first version, unless it is a tombstone. */
  loadBase(): void {
    const base = this.#base;
    if (!base) return;
    this.#base = undefined;
    this.#room = undefined;
    const event = base.parse(base.json);
    if ('object' in event) this.#addObject(base, event, 'horizon');
  }

  /** Undefined for a message that was passed over. */
  add(message: UnparsedEvent, missingBefore: Break | undefined): Creditable | undefined {
    this.loadBase();
    if (!missingBefore && this.#addStatusWrite(message)) return undefined;
    const event = message.parse(message.json);
    if (event.type === 'deleted') return this.#addTombstone(message, event, missingBefore);
    return 'object' in event ? this.#addObject(message, event, missingBefore) : undefined;
  }

  #addStatusWrite(message: UnparsedEvent): boolean {
    const { json } = message;
    const [last, old] = [this.versions.at(-1), this.#object];
    const outline = this.#known && afterStatusWrite(this.#known.json, this.#known.outline, json);
    if (!outline || !last || !old) return false;
    const { kind } = this.#source;
    // The first status write names the object's controller.
    if (kind !== 'Pod' && last.facts.statusManagers.length === 0) return false;
    const resourceVersion = (this.#passedOver = json.toString('latin1', outline.version, outline.versionEnd));
    if (kind === 'Node') return true;
    const text = statusIn(json, outline);
    if (kind === 'Pod' && !last.facts.disruption && (last.facts.hasEnded || !TELLING_POD_STATUS.test(text)))
      return true;
    let status: unknown;
    try {
      status = JSON.parse(text);
    } catch {
      return false;
    }
    const object = (this.#object = Object.assign({}, old, { status }));
    const version = this.#begin(message, 'modified', { uid: last.uid, resourceVersion }, undefined, object);
    version.facts = { ...factsOf(object, object, NONE), role: 'status' };
    return true;
  }

  #addObject(message: UnparsedEvent, { type, object }: ObjectEvent, missing: Break | undefined): Creditable {
    const { uid, resourceVersion } = object.metadata;
    const isSame = this.#object?.metadata.uid === uid;
    const last = this.versions.at(-1);
    // An object that goes from one selection to its opposite leaves a tombstone in the first.
    const hasCrossed = this.#isWhole && isSame && last?.source !== message.source;
    if (hasCrossed && last?.change === 'deleted') this.versions.pop();
    const follows =
      isSame && (type === 'modified' || hasCrossed) && (!missing || missing === 'listed' || missing === 'hole');
    const old = follows ? this.#object : undefined;
    const previous = old && this.#passedOver ? caughtUp(old, object) : old;
    const missingBefore = missing ?? (type === 'modified' && !previous ? 'horizon' : undefined);
    const change = previous ? 'modified' : missingBefore || !this.#isWhole ? 'found' : 'created';

    const version = this.#begin(message, change, { uid, resourceVersion }, missingBefore, object);
    // Opposite selections may keep different fields, but each has the labels.
    const within = hasCrossed && isProjected(this.#source) ? ['metadata', 'labels'] : NONE;
    const changes = previous ? changesAt(contentOf(previous), contentOf(object), within) : NONE;
    version.changes = changes;
    version.managers = previous ? writersBetween(previous, object, changes) : latestWriters(object);
    if (previous && version.managers.length === 0)
      version.formerManagers = changes.flatMap(({ steps }) => ownersOf(previous, steps));
    version.facts = factsOf(previous, object, changes);

    const outline = hasKnownForm(this.#source) ? outlineOf(message.json) : undefined;
    this.#known = outline && { json: Buffer.from(message.json), outline };
    this.#object = object;
    return this.#creditable(version, previous, object);
  }

  #addTombstone(
    message: UnparsedEvent,
    tombstone: Tombstone,
    missingBefore: Break | undefined,
  ): Creditable | undefined {
    const last = this.versions.at(-1);
    const isSame = last?.uid === tombstone.uid;
    // The opposite selection has the object by now.
    if (isSame && last.source !== message.source) return undefined;
    const previous = isSame ? this.#object : undefined;
    const version = this.#begin(message, this.#isWhole ? 'deleted' : 'left', tombstone, missingBefore, previous);
    version.facts = factsOf(previous, undefined, NONE);
    this.#known = undefined;
    if (this.#source.labelSelector === undefined) this.#object = undefined;
    return this.#creditable(version, previous, undefined);
  }

  #creditable(version: Scanned, before: StoredObject | undefined, after: StoredObject | undefined): Creditable {
    const { source, key, uid, timeMs, missingBefore, resourceVersion } = version;
    const base = before && (this.#passedOver ?? before.metadata.resourceVersion);
    const followsBreak = missingBefore !== undefined || resourceVersion === undefined;
    this.#passedOver = undefined;
    return { version, source, key, uid, timeMs, base, followsBreak, before, after };
  }

  /** Adds a version, for the caller to fill in. */
  #begin(
    { source, key = '', sequence, time }: UnparsedEvent,
    change: Version['change'],
    { uid, resourceVersion }: { uid: string; resourceVersion?: string | undefined },
    missingBefore: Break | undefined,
    object: StoredObject | undefined,
  ): Scanned {
    const last = this.versions.at(-1);
    const timeMs = millisecondsOf(time);
    const earlier = last?.uid === uid ? last.terminatingSince : undefined;
    const version: Scanned = {
      apiVersion: this.#source.apiVersion,
      kind: this.#source.kind,
      source,
      key,
      sequence,
      time: formatTime(timeMs),
      timeMs,
      change,
      uid,
      resourceVersion,
      changes: NONE,
      missingBefore,
      terminatingSince: earlier ?? (object?.metadata.deletionTimestamp ? sequence : undefined),
      managers: NONE,
      formerManagers: NONE,
      owners: object?.metadata.ownerReferences ?? NONE,
      facts: NO_FACTS,
      user: undefined,
      credit: undefined,
    };
    this.versions.push(version);
    return version;
  }
}

const NO_FACTS = factsOf(undefined, undefined, NONE);
