import { groupKindOf, groupOf, splitKey } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { isSelective, type Source } from '../../shared/records/sources.ts';
import type { Archive, Extent, RequestCoverage } from '../archive/archive.ts';
import { holeAt } from '../archive/holes.ts';
import { lastMessages } from '../archive/last-messages.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import { areOpposites, type Break } from '../archive/versions.ts';
import { isEventKind, warningIn, type Warning } from '../archive/warnings.ts';
import { CreditStream } from '../witness/credits.ts';
import { Recording } from './recording.ts';
import { Track, type Creditable, type Scanned } from './track.ts';

export interface ScanRange {
  /** The first message that counts. Counting an owner's dependents needs every object that was there before. */
  from: number;
  /** Up to this sequence, only the last version of each object is kept. */
  after: number;
  through: number;
  /** Only this one, and cluster-scoped objects. */
  namespace: string | undefined;
  /** The witness's requests are not read. */
  isNameless?: boolean | undefined;
}

export interface Scan {
  /** In the order of the log, and each object's from one source. An object that is older than the range begins as `found`. */
  versions: Scanned[];
  warnings: Warning[];
  recording: Recording;
  /** That of the range. */
  namespace: string | undefined;
  /** Whether history has the range's namespace, or any object in it. */
  hasNamespace: boolean;
  witness: RequestCoverage['state'];
}

/** One source, or two with opposite selectors, which together have every object once. */
interface Selection {
  /** Of two, one that leaves fields out, if either does. */
  source: Source;
  isWhole: boolean;
  /** Higher if it records more. */
  rank: number;
  /** By key. An object that is passed over has none. */
  tracks: Map<string, Track | null>;
}

/** Pod statuses and leases are rewritten all the time, and by nobody's choice. */
const BOOKKEEPING_GROUPS = ['status.gatekeeper.sh', 'coordination.k8s.io'];
/** Of the ConfigMaps in which workers keep the kinds of each set and of each handler. */
const INVENTORY_NAME = /^tidelog-(set|handler)-[\da-f]{20,40}$/;

/** By the id of each source whose objects can be changes. */
function selectionsIn({ sources }: Extent): Map<string, Selection> {
  const selections = new Map<string, Selection>();
  for (const [id, source] of Object.entries(sources)) {
    if (isEventKind(source) || BOOKKEEPING_GROUPS.includes(groupOf(source.apiVersion))) continue;
    const [otherId = '', opposite] = Object.entries(sources).find(([, other]) => areOpposites(source, other)) ?? [];
    const isWhole = opposite !== undefined || !isSelective(source);
    const lesser = opposite && isProjected(opposite) ? opposite : source;
    const rank = 2 * Number(!isProjected(lesser)) + Number(isWhole);
    selections.set(id, selections.get(otherId) ?? { source: lesser, isWhole, rank, tracks: new Map() });
  }
  return selections;
}

class Scanner {
  /** The versions that have been read and not yet credited. */
  readonly uncredited: Creditable[] = [];
  readonly #extent: Extent;
  readonly #range: ScanRange;
  readonly #selections: Map<string, Selection>;
  readonly #recording = new Recording();
  /** By the Event's uid. */
  readonly #warnings = new Map<string, Warning>();
  /** Those in which something happened. Only their older objects are parsed. */
  readonly #activeNamespaces = new Set<string | undefined>([undefined]);
  #hasNamespace = false;

  constructor(extent: Extent, range: ScanRange) {
    this.#extent = extent;
    this.#range = range;
    this.#selections = selectionsIn(extent);
  }

  /** The ids of those whose objects can be changes. */
  get sources(): Set<string> {
    return new Set(this.#selections.keys());
  }

  read(message: UnparsedEvent): void {
    const { source, key, sequence } = message;
    if (key === undefined) return this.#readMarker(message);
    const selection = this.#selections.get(source);
    if (!selection) return this.#readWarning(message, key);
    const known = selection.tracks.get(key);
    const track = known === undefined ? this.#addTrack(selection, key) : known;
    if (!track) return;
    if (sequence <= this.#range.after) return track.setBase(message);
    if (track.versions.length === 0) this.#activeNamespaces.add(splitKey(key).namespace);
    const write = track.add(message, this.#breakBefore(message, track));
    if (write && write.version.facts.role !== 'binding') this.uncredited.push(write);
  }

  finish(): Omit<Scan, 'witness'> {
    const byKind = new Map<string, Selection[]>();
    for (const selection of new Set(this.#selections.values())) {
      const kind = groupKindOf(selection.source);
      byKind.set(kind, [...(byKind.get(kind) ?? []), selection]);
      for (const [key, track] of selection.tracks)
        if (this.#activeNamespaces.has(splitKey(key).namespace)) track?.loadBase();
    }
    const versions = [...byKind.values()].flatMap((selections) => this.#merged(selections));
    versions.sort((a, b) => a.sequence - b.sequence);
    return {
      versions,
      warnings: [...this.#warnings.values()],
      recording: this.#recording,
      namespace: this.#range.namespace,
      hasNamespace: this.#hasNamespace,
    };
  }

  #isWanted(key: string): boolean {
    const { namespace = this.#range.namespace } = splitKey(key);
    return this.#range.namespace === undefined || namespace === this.#range.namespace;
  }

  #addTrack({ source, isWhole, tracks }: Selection, key: string): Track | null {
    const { name, namespace = source.kind === 'Namespace' ? name : undefined } = splitKey(key);
    const isWanted = this.#isWanted(key) && !(source.kind === 'ConfigMap' && INVENTORY_NAME.test(name));
    this.#hasNamespace ||= namespace === this.#range.namespace;
    const track = isWanted ? new Track(source, isWhole) : null;
    tracks.set(key, track);
    return track;
  }

  #readMarker({ source, sequence, time, json, parse }: UnparsedEvent): void {
    const marker = parse(json);
    if (marker.type === 'state') this.#recording.add(source, sequence, millisecondsOf(time), marker);
  }

  #readWarning({ source, sequence, time, json, parse }: UnparsedEvent, key: string): void {
    const kind = this.#extent.sources[source];
    if (sequence <= this.#range.after || !kind || !isEventKind(kind) || !this.#isWanted(key)) return;
    const event = json.includes('"Warning"') ? parse(json) : undefined;
    if (!event || !('object' in event)) return;
    const warning = warningIn(event.object, millisecondsOf(time));
    if (!warning) return;
    this.#warnings.set(event.object.metadata.uid, warning);
    this.#activeNamespaces.add(splitKey(warning.object.key).namespace);
  }

  #breakBefore({ source, key, sequence }: UnparsedEvent, track: Track): Break | undefined {
    for (const gap of this.#extent.gaps) {
      if (gap.key !== key || gap.source !== source || gap.from >= sequence) continue;
      track.loadBase();
      if (gap.until > (track.versions.at(-1)?.sequence ?? 0)) return 'forgotten';
    }
    if (holeAt(this.#extent, source, sequence)) return 'hole';
    return this.#recording.at(source, sequence)?.state === 'listing' ? 'listed' : undefined;
  }

  /** Where several selections have an object, a version counts only if no better one was recording it then. */
  #merged(selections: Selection[]): Scanned[] {
    const ranked = selections.toSorted((a, b) => b.rank - a.rank);
    const merged: Scanned[] = [];
    for (const [at, { tracks }] of ranked.entries()) {
      for (const [key, track] of tracks) {
        const better = ranked.slice(0, at).filter((each) => each.tracks.get(key));
        for (const version of track?.versions ?? [])
          if (!better.some((each) => this.#covers(each, version))) merged.push(version);
      }
    }
    return merged;
  }

  #covers({ isWhole, tracks }: Selection, { key, uid, sequence, change, resourceVersion }: Scanned): boolean {
    const own = tracks.get(key)?.versions.filter((each) => each.uid === uid) ?? [];
    const [first] = own;
    if (!first) return false;
    if (own.some((each) => each.resourceVersion === resourceVersion && each.change !== 'found')) return true;
    if (change === 'found' && first.sequence < sequence) return true;
    return isWhole && this.#recording.at(first.source, sequence)?.state === 'complete';
  }
}

/** Reads the versions of a range in one pass, and credits each to its user. `log` is that of a live archive. */
export async function scanVersions(archive: Archive, range: ScanRange, log?: LogConnection): Promise<Scan> {
  const { after, through, namespace } = range;
  const { horizon, end } = archive.extent;
  const scanner = new Scanner(archive.extent, range);
  const witness = range.isNameless ? 'off' : ((await archive.requestCoverage?.())?.state ?? 'off');
  /** By the namespace that they are narrowed to. */
  const streams = new Map<string | undefined, CreditStream>();
  const namespaces = namespace === undefined ? undefined : [namespace, ''];
  let { from } = range;
  // Looking up what was there costs more for each object that has changed since, so a short past is read through.
  if (log && from <= after && after - horizon.sequence > (end.sequence - after) / 2) {
    for (const message of await lastMessages(archive, log, { through: after, sources: scanner.sources, namespaces }))
      scanner.read(message);
    from = after + 1;
  }
  try {
    for await (const page of archive.unparsed({ from, through, namespaces })) {
      for (const message of page) scanner.read(message);
      const writes = scanner.uncredited.splice(0);
      for (const write of witness === 'off' ? [] : writes) {
        const scope = namespace && (write.key.includes('/') ? namespace : '');
        const query = { sinceMs: write.timeMs, namespace: scope };
        const stream = streams.get(scope) ?? (await CreditStream.open(archive, query));
        streams.set(scope, stream);
        const credit = (write.version.credit = await stream.of(write));
        if (credit.type === 'witnessed') write.version.user = credit.user.username;
      }
    }
  } finally {
    await Promise.all([...streams.values()].map((stream) => stream.close()));
  }
  return { ...scanner.finish(), witness };
}
