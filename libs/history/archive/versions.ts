import { contentOf } from '../../engine/fields/content.ts';
import type { FieldChange, Step } from '../../engine/fields/field-diff.ts';
import { changesAt } from '../../engine/fields/field-path.ts';
import { latestWriters, ownersOf, writersBetween, type Manager } from '../../engine/fields/managers.ts';
import { splitKey, type KindName, type OwnerReference, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected, leftOutBy } from '../../shared/kube/projection.ts';
import { isSecretKind } from '../../shared/kube/redaction.ts';
import type { SourceState } from '../../shared/records/events.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { describeSource, isSelective, type Source } from '../../shared/records/sources.ts';
import { UserError } from '../../shared/process/errors.ts';
import { forEachLimited } from '../../shared/process/tasks.ts';
import type { Credit } from '../witness/credit.ts';
import { readCredits, type Credits } from '../witness/credits.ts';
import { writeOf } from '../witness/fit.ts';
import type { Archive, Extent, RecordedEvent } from './archive.ts';
import { factsOf, type Facts } from './facts.ts';
import { describeHole, holeAt } from './holes.ts';
import { describePosition } from './points.ts';

/**
 * Why the versions just before one may be missing.
 * - `horizon`: compaction has removed them, or the bundle begins later.
 * - `forgotten`: `tidelog forget` has erased them.
 * - `listed`: the watcher was not watching, and found this one in a list.
 * - `hole`: it was found after a span that none of several bundles has.
 */
export type Break = 'horizon' | 'forgotten' | 'listed' | 'hole';

export interface Version extends KindName {
  source: string;
  key: string;
  sequence: number;
  /** When the watcher recorded it. */
  time: string;
  /**
   * A version is `found` if there is none before it to compare with, and `left` if it is no longer in a source with a
   * selector, where a change of labels or fields looks like a deletion.
   */
  change: 'created' | 'modified' | 'deleted' | 'found' | 'left';
  uid: string;
  resourceVersion: string | undefined;
  /** Every field, for a version that was created or found. */
  changes: FieldChange[];
  missingBefore: Break | undefined;
  /** The sequence of the object's first version with a `deletionTimestamp`, if it has had one by now. */
  terminatingSince?: number | undefined;
  /** Who may have written it, going by `managedFields`. */
  managers: Manager[];
  /** If `managers` is empty: the managers that had owned the fields that changed. */
  formerManagers: Manager[];
  owners: OwnerReference[];
  facts: Facts;
  /** What the witness saw of it. Undefined if the archive has no requests. */
  credit?: Credit | undefined;
}

export interface SourceStatus {
  sequence: number;
  time: string;
  state: SourceState;
  cause: string | undefined;
  namespaced: boolean | undefined;
}

/** With more objects than this, it is quicker to read their whole source. */
const MAX_SINGLE_READS = 500;
const READS_AT_ONCE = 16;

function timeOf({ time }: RecordedEvent): string {
  return new Date(millisecondsOf(time)).toISOString();
}

type Crossing = (sequence: number, uid: string, resourceVersion: string | undefined, way: 'in' | 'out') => boolean;

/** Turns the messages of one object into its versions. */
interface Fold {
  versions: Version[];
  add(recorded: RecordedEvent): void;
}

/** Whether one has the objects with a label, and the other those without. */
export function areOpposites(a: Source, b: Source): boolean {
  if (a.apiVersion !== b.apiVersion || a.kind !== b.kind || a.namespace !== b.namespace) return false;
  const [negated, label = ''] = [a.labelSelector ?? '', b.labelSelector ?? ''].sort();
  return !a.fieldSelector && !b.fieldSelector && /^[\w./-]+$/.test(label) && negated === `!${label}`;
}

/** The versions of single objects. Each is read once, and only its differences are kept. */
export class Versions {
  readonly #archive: Archive;
  readonly #objects = new Map<string, Promise<Version[]>>();
  #states: Promise<Map<string, SourceStatus[]>> | undefined;
  #hasRequests: Promise<boolean> | undefined;

  constructor(archive: Archive) {
    this.#archive = archive;
  }

  /** Oldest first. With `field`, each version's changes are those at or below it, which may be none. */
  of(source: string, key: string, field: readonly Step[] = []): Promise<Version[]> {
    const id = JSON.stringify([source, key, field]);
    const versions = this.#objects.get(id) ?? this.#read(source, key, field);
    this.#objects.set(id, versions);
    return versions;
  }

  /** Reads many objects, so that `of` has them at hand. The keys are by the id of their source, and each source's are in one namespace. */
  async preload(objects: ReadonlyMap<string, ReadonlySet<string>>): Promise<void> {
    if (!this.#archive.keys) return this.#readInOnePass(objects);
    // NATS goes straight to one object's messages, but is slow to match a whole source and single objects at once.
    for (const [source, keys] of objects) {
      if (keys.size > MAX_SINGLE_READS) await this.#readInOnePass(new Map([[source, keys]]));
      else await forEachLimited(keys, READS_AT_ONCE, (key) => this.of(source, key));
    }
  }

  async #readInOnePass(objects: ReadonlyMap<string, ReadonlySet<string>>): Promise<void> {
    const folds = new Map<string, Fold>();
    for (const [source, keys] of objects) {
      const unread = [...keys].filter((key) => !this.#objects.has(JSON.stringify([source, key, []])));
      const credits = unread.length > 0 ? await this.#creditsFor(source, unread) : undefined;
      for (const key of unread) {
        folds.set(JSON.stringify([source, key, []]), await this.#fold(source, key, [], credits));
      }
    }
    if (folds.size === 0) return;
    for await (const page of this.#archive.unparsed({ from: 1, through: this.#archive.extent.end.sequence, objects })) {
      for (const { source, key, sequence, time, json, parse } of page)
        folds.get(JSON.stringify([source, key, []]))?.add({ source, sequence, time, event: parse(json) });
    }
    for (const [id, { versions }] of folds) this.#objects.set(id, Promise.resolve(versions));
  }

  /** Oldest first. */
  async statesOf(source: string): Promise<SourceStatus[]> {
    return (await (this.#states ??= this.#readStates())).get(source) ?? [];
  }

  async #readStates(): Promise<Map<string, SourceStatus[]>> {
    const states = new Map<string, SourceStatus[]>();
    for await (const recorded of this.#archive.events({ statesOnly: true })) {
      const { source, sequence, event } = recorded;
      if (event.type !== 'state') continue;
      if (!states.has(source)) states.set(source, []);
      const { state, cause, namespaced } = event;
      states.get(source)?.push({ sequence, time: timeOf(recorded), state, cause, namespaced });
    }
    return states;
  }

  /**
   * Tells whether an object that came or went may only have crossed the edge of the source's selection. It did not if
   * the opposite selection was being recorded too, and has no trace of that.
   */
  async #crossings(source: Source, key: string): Promise<Crossing> {
    const { sources, gaps } = this.#archive.extent;
    const [opposite] = Object.entries(sources).find(([, other]) => areOpposites(source, other)) ?? [];
    if (opposite === undefined || gaps.some((gap) => gap.source === opposite && gap.key === key)) return () => true;
    const states = await this.statesOf(opposite);
    const traces: { sequence: number; uid: string; resourceVersion?: string | undefined }[] = [];
    for await (const { sequence, event } of this.#archive.events({ sources: [opposite], key })) {
      if (event.type === 'state' || event.type === 'progress') continue;
      const { uid, resourceVersion } = event.type === 'deleted' ? event : event.object.metadata;
      traces.push({ sequence, uid, resourceVersion });
    }
    return (sequence, uid, resourceVersion, way) =>
      states.findLast((each) => each.sequence < sequence)?.state !== 'complete' ||
      traces.some(
        (trace) =>
          trace.uid === uid &&
          (trace.resourceVersion === resourceVersion ||
            (way === 'in' ? trace.sequence < sequence : trace.sequence > sequence)),
      );
  }

  async #read(source: string, key: string, field: readonly Step[]): Promise<Version[]> {
    const fold = await this.#fold(source, key, field, await this.#creditsFor(source, [key]));
    for await (const recorded of this.#archive.events({ sources: [source], key })) fold.add(recorded);
    return fold.versions;
  }

  async #creditsFor(source: string, [key = '', ...others]: string[]): Promise<Credits | undefined> {
    const archive = this.#archive;
    this.#hasRequests ??= archive.requestCoverage?.().then(({ state }) => state !== 'off');
    if (!(await this.#hasRequests)) return undefined;
    const which = others.length > 0 ? { namespace: splitKey(key).namespace ?? '' } : { key };
    return readCredits(archive, { kind: archive.extent.sources[source], ...which });
  }

  async #fold(source: string, key: string, field: readonly Step[], credits: Credits | undefined): Promise<Fold> {
    const { horizon, sources, gaps } = this.#archive.extent;
    const recordedAs = sources[source] ?? { apiVersion: '', kind: '' };
    const { apiVersion, kind } = recordedAs;
    const mayHaveCrossed = isSelective(recordedAs) ? await this.#crossings(recordedAs, key) : () => false;
    const states = await this.statesOf(source);
    const ownGaps = gaps.filter((gap) => gap.source === source && gap.key === key);
    const versions: Version[] = [];
    let previous: StoredObject | undefined;

    const breakBefore = (sequence: number): Break | undefined => {
      const last = versions.at(-1)?.sequence ?? 0;
      if (ownGaps.some(({ from, until }) => from < sequence && until > last)) return 'forgotten';
      if (sequence <= horizon.sequence) return 'horizon';
      if (holeAt(this.#archive.extent, source, sequence)) return 'hole';
      return states.findLast((each) => each.sequence < sequence)?.state === 'listing' ? 'listed' : undefined;
    };

    const add = (recorded: RecordedEvent): void => {
      const { sequence, event } = recorded;
      if (event.type === 'state' || event.type === 'progress') return;
      // Versions below the horizon may have holes between them, so only the last is kept.
      if (sequence <= horizon.sequence) versions.length = 0;
      let missingBefore = breakBefore(sequence);
      if (missingBefore === 'horizon' || missingBefore === 'forgotten' || event.type === 'added') previous = undefined;
      const object = event.type === 'deleted' ? undefined : event.object;
      const { uid, resourceVersion } = event.type === 'deleted' ? event : event.object.metadata;
      if (event.type === 'modified' && !previous) missingBefore ??= 'horizon';

      const changes = object || field.length > 0 ? changesAt(contentOf(previous), contentOf(object), field) : [];
      const [came, went] = mayHaveCrossed(sequence, uid, resourceVersion, object ? 'in' : 'out')
        ? (['found', 'left'] as const)
        : (['created', 'deleted'] as const);
      const change = !object ? went : previous ? 'modified' : missingBefore ? 'found' : came;
      const managersOf = (written: StoredObject): Manager[] => {
        // Where several writes may lie behind a version, only a field's owner is known to have written that field.
        if (field.length > 0 && (missingBefore || change === 'found')) return ownersOf(written, field);
        return previous ? writersBetween(previous, written, changes) : latestWriters(written);
      };
      const managers = object ? managersOf(object) : [];
      const before = managers.length === 0 ? previous : undefined;
      const formerManagers = before ? changes.flatMap(({ steps }) => ownersOf(before, steps)) : [];
      const owners = (object ?? previous)?.metadata.ownerReferences ?? [];
      const place = { apiVersion, kind, source, key, sequence, time: timeOf(recorded) };
      const earlier = versions.at(-1)?.uid === uid ? versions.at(-1)?.terminatingSince : undefined;
      const terminatingSince = earlier ?? (object?.metadata.deletionTimestamp ? sequence : undefined);
      versions.push({
        ...place,
        change,
        uid,
        resourceVersion,
        changes,
        missingBefore,
        terminatingSince,
        managers,
        formerManagers,
        owners,
        facts: factsOf(previous, object, changes),
        credit: credits?.of(writeOf(recorded, previous, missingBefore !== undefined)),
      });
      previous = object;
    };
    return { versions, add };
  }
}

/** Of the versions that `Versions.of` gave for a field, those that may have changed it. */
export function touchingField(versions: Version[]): Version[] {
  return versions.filter(({ changes, missingBefore }) => changes.length > 0 || missingBefore === 'forgotten');
}

/** Whether this version, and no missing one, made its changes. */
export function isExact({ change, missingBefore }: Version): boolean {
  return missingBefore === undefined && change !== 'found';
}

export function describeBreak(
  { missingBefore, change, changes, source, sequence }: Version,
  { horizon, sources, holes }: Extent,
): string | undefined {
  const recordedAs = sources[source];
  switch (missingBefore) {
    case 'horizon':
      return `History begins at ${describePosition(horizon)}, and has no version before this one.`;
    case 'forgotten':
      return 'The versions before this one were erased by "tidelog forget".';
    case 'hole': {
      const hole = holeAt({ holes }, source, sequence);
      return hole && `${describeHole(hole)} This change was in that time, and may be several.`;
    }
    case 'listed':
      return change === 'found'
        ? 'It was already there when the watcher listed its kind, so what came before was not recorded.'
        : 'The watcher was not watching then, and found this in a list: the change was earlier, and may be several.';
    case undefined:
      if (change === 'found')
        return `It was created then, or got the ${recordedAs?.fieldSelector ? 'fields' : 'labels'} that this source selects.`;
      return change === 'modified' && changes.length === 0 && recordedAs && isProjected(recordedAs)
        ? 'What changed is not among the fields that are recorded.'
        : undefined;
  }
}

export function leavesOut(source: Source, field: readonly Step[]): boolean {
  return isProjected(source) && leftOutBy(source).covers(field);
}

/** A left-out field would look absent, and a question about a Secret's value would get the answer for its key. */
export function refuseHiddenField(kind: Source, field: readonly Step[]): void {
  if (leavesOut(kind, field)) {
    throw new UserError(
      `Only ${describeSource(kind)} is recorded, so a change to that field cannot be told. Ask without --field.`,
    );
  }
  const [first, second] = field;
  if (!isSecretKind(kind) || !(first === 'data' || (first === 'metadata' && second === 'annotations'))) return;
  throw new UserError("A Secret's values are not recorded, so a change to one cannot be told. Ask without --field.");
}
