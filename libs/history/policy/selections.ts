import { groupKindOf, splitKey, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected, leftOutBy, PARTIAL_FIELD } from '../../shared/kube/projection.ts';
import { isSecretKind, REDACTED_ANNOTATION } from '../../shared/kube/redaction.ts';
import { isWhole, type StateMarker } from '../../shared/records/events.ts';
import { isSelective, type Source } from '../../shared/records/sources.ts';
import type { Extent, Gap } from '../archive/archive.ts';
import { holeAround, holeAt } from '../archive/holes.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import { areOpposites } from '../archive/versions.ts';
import type { Commit } from './commit-order.ts';
import { unknownAt, type Unknown } from './reads/paths.ts';

/** The last version of an object. It is kept as text, which takes a fraction of the memory. */
export interface Entry extends UnparsedEvent {
  /** A list found it, so it is no change that a watch saw. */
  isListed: boolean;
  /** Of a Namespace, the versions that were replaced shortly before, newest first. */
  earlier?: Entry[] | undefined;
  /** Of a Namespace, the newest change that was reviewed with this version. */
  reader?: Commit | undefined;
}

export function objectIn(entry: UnparsedEvent | undefined): StoredObject | undefined {
  const event = entry?.parse(entry.json);
  return event && 'object' in event ? event.object : undefined;
}

/** Without the marks that the watcher puts on what it has redacted or cut down. */
export function unmarked(object: StoredObject): StoredObject {
  if (!isSecretKind(object) && !(PARTIAL_FIELD in object)) return object;
  const without = <Fields extends object>(fields: Fields, ...names: string[]): Fields =>
    Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name))) as Fields;
  const annotations = without(object.metadata.annotations ?? {}, REDACTED_ANNOTATION);
  const metadata = without(object.metadata, PARTIAL_FIELD, 'annotations');
  return {
    ...without(object, PARTIAL_FIELD),
    metadata: { ...metadata, ...(Object.keys(annotations).length > 0 && { annotations }) },
  };
}

function hiddenBy(source: Source): Unknown[] {
  const values = "a Secret's values";
  const hidden = isSecretKind(source)
    ? [unknownAt(['data', undefined], values), unknownAt(['metadata', 'annotations', undefined], values)]
    : [];
  if (!isProjected(source)) return hidden;
  const leftOut = leftOutBy(source);
  const affects: Unknown['affects'] = ({ path, isWhole: readsAll }) => {
    const computed = path.indexOf(undefined);
    if (computed >= 0) return leftOut.touches(path.slice(0, computed));
    return readsAll ? leftOut.touches(path) : leftOut.covers(path);
  };
  return [...hidden, { what: `fields that the recording of ${groupKindOf(source)} leaves out`, affects }];
}

/** One source, or two with opposite selectors, with its objects as of the message that was read last. */
export class Selection {
  readonly ids: string[];
  readonly source: Source;
  readonly kind: string;
  /** Objects also come and go by changing. */
  readonly isSelective: boolean;
  /** What its objects lack. */
  readonly hidden: Unknown[];
  readonly gaps: Gap[];
  /** By key. */
  readonly objects = new Map<string, Entry>();
  /** The newest version that `objects` has taken in. */
  newest: Commit | undefined;
  /** The newest change that was reviewed with `objects` in the inventory. */
  reader: Commit | undefined;
  readonly #markers = new Map<string, StateMarker>();
  readonly #extent: Extent;

  constructor(ids: string[], source: Source, extent: Extent) {
    this.ids = ids;
    this.source = source;
    this.kind = groupKindOf(source);
    this.isSelective = ids.length === 1 && isSelective(source);
    this.hidden = hiddenBy(source);
    this.gaps = extent.gaps.filter((gap) => ids.includes(gap.source));
    this.#extent = extent;
  }

  /** Higher if it records more. */
  get rank(): number {
    const { metadataOnly, omit, namespace, fieldSelector } = this.source;
    const isNarrow = this.isSelective || namespace !== undefined || fieldSelector !== undefined;
    return (metadataOnly ? 0 : omit ? 2 : 4) + Number(!isNarrow);
  }

  get isWhole(): boolean {
    return this.ids.every((id) => isWhole(this.#markers.get(id)?.state));
  }

  /** Whether objects are chosen by anything but their namespace. */
  get hasSelector(): boolean {
    return this.isSelective || this.source.fieldSelector !== undefined;
  }

  /** The only ones that it has, or undefined for all. */
  get namespaces(): readonly string[] | undefined {
    const marker = this.#markers.get(this.ids[0] ?? '');
    const own = this.source.namespace === undefined ? marker?.namespaces : [this.source.namespace];
    const exported = marker?.namespaced === false || marker?.state === 'absent' ? undefined : this.#extent.namespaces;
    return own && exported ? own.filter((each) => exported.includes(each)) : (own ?? exported);
  }

  /** Whether its objects are the cluster's at this sequence. */
  isCurrentAt(sequence: number): boolean {
    return this.isWhole && !this.ids.some((id) => holeAround(this.#extent, id, sequence));
  }

  /** Whether a watch saw this message happen. Otherwise it was only found, and may stand for any number of changes. */
  hasWatched({ source, sequence }: UnparsedEvent): boolean {
    return isWhole(this.#markers.get(source)?.state) && !holeAt(this.#extent, source, sequence);
  }

  /** Whether it would record any change to this object now. */
  follows(key: string): boolean {
    return this.isWhole && !this.hasSelector && (this.namespaces?.includes(splitKey(key).namespace ?? '') ?? true);
  }

  /** Whether a version of the object, or of any, was erased between two sequences. */
  isErased(key: string | undefined, after: number, through: number): boolean {
    return this.gaps.some((gap) => gap.key === (key ?? gap.key) && gap.from <= through && gap.until > after);
  }

  mark(id: string, marker: StateMarker): void {
    const last = this.#markers.get(id);
    // Only a `complete` marker says where the source is recorded.
    const place = isWhole(marker.state) ? {} : { namespaced: last?.namespaced, namespaces: last?.namespaces };
    this.#markers.set(id, { ...marker, ...place });
    if (marker.base <= (last?.base ?? 0)) return;
    for (const [key, { source, sequence }] of this.objects)
      if (source === id && sequence <= marker.base) this.objects.delete(key);
  }
}

/** Those that record most come first. */
export function selectionsOf(extent: Extent): Selection[] {
  const sources = Object.entries(extent.sources).sort(([a], [b]) => (a < b ? -1 : 1));
  const projectionOf = ({ metadataOnly, omit }: Source): string => JSON.stringify([metadataOnly, omit]);
  const selections = sources.flatMap(([id, source]) => {
    const [opposite] =
      sources.find(([, other]) => areOpposites(source, other) && projectionOf(source) === projectionOf(other)) ?? [];
    if (opposite === undefined) return new Selection([id], source, extent);
    return id < opposite ? new Selection([id, opposite], { ...source, labelSelector: undefined }, extent) : [];
  });
  return selections.sort((a, b) => b.rank - a.rank);
}
