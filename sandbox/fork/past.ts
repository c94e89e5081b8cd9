import { memberId } from '../../libs/engine/sets/identity.ts';
import type { Archive, Extent } from '../../libs/history/archive/archive.ts';
import { describeHole, holesWithin } from '../../libs/history/archive/holes.ts';
import { resolvePoint, type Point } from '../../libs/history/archive/points.ts';
import { findRun } from '../../libs/history/archive/run-list.ts';
import { stateAt, type State } from '../../libs/history/archive/state.ts';
import type { Origin } from '../../libs/history/replay/offline-code.ts';
import { groupKindOf, splitKey, type KindName, type StoredObject } from '../../libs/shared/kube/objects.ts';
import { isProjected, projectionOfObject } from '../../libs/shared/kube/projection.ts';
import { isWhole, type StateMarker } from '../../libs/shared/records/events.ts';
import { millisecondsOf } from '../../libs/shared/records/format.ts';
import { writtenBy, type RunRecord } from '../../libs/shared/records/results.ts';
import { describeSource, hasEveryObject, isSelective } from '../../libs/shared/records/sources.ts';
import { Sightings, type Trail } from './calls.ts';
import { effectsOf, type RecordedEffect } from './effects.ts';
import type { Notes } from './notes.ts';
import { isKind, selects, type Named } from './objects.ts';

/** A point of history, or the one just before a run. */
export type ForkPoint = Point | { run: string };

export interface Moment {
  sequence: number;
  timeMs: number;
}

/** Names the version that a write left. A deletion leaves none. */
export function versionId(uid: string, resourceVersion = ''): string {
  return `${uid} ${resourceVersion}`;
}

export async function momentOf(archive: Archive, point: ForkPoint): Promise<Moment> {
  if ('run' in point) {
    const { snapshot, startedAt } = await findRun(archive, point.run);
    const at = snapshot.log === archive.extent.end.log ? snapshot : { timeMs: startedAt };
    return { sequence: await resolvePoint(archive, at), timeMs: startedAt };
  }
  const sequence = await resolvePoint(archive, point);
  if ('timeMs' in point) return { sequence, timeMs: point.timeMs };
  let { time } = archive.extent.horizon;
  for await (const event of archive.events({ from: archive.extent.horizon.sequence, through: sequence }))
    ({ time } = event);
  return { sequence, timeMs: millisecondsOf(time) };
}

/** All that a bundle knows of one moment, and of what runs did after it. */
export class Past {
  readonly extent: Extent;
  readonly moment: Moment;
  /** By `memberId`. */
  readonly objects = new Map<string, StoredObject>();
  /** By `memberId`. */
  readonly forgotten = new Set<string>();
  readonly sightings = new Sightings();
  readonly effects: RecordedEffect[] = [];
  /** Each controller's set-up at the moment, or else its first. */
  readonly origins = new Map<string, Origin & { kind: KindName }>();
  /** For each `versionId` that a run's write answered with, the earliest snapshot of such a run. */
  readonly written = new Map<string, number>();
  readonly writtenUids = new Set<string>();
  /** The kinds whose status subresource was called. */
  readonly withStatus = new Set<string>();
  markers: StateMarker[] = [];
  #lastRunEndMs = 0;

  private constructor(extent: Extent, moment: Moment) {
    this.extent = extent;
    this.moment = moment;
  }

  /** Without a point, the moment is the end of the bundle. */
  static async read(archive: Archive, point: ForkPoint | undefined, notes: Notes): Promise<Past> {
    const { end } = archive.extent;
    const moment = point ? await momentOf(archive, point) : { sequence: end.sequence, timeMs: Infinity };
    const past = new Past(archive.extent, moment);
    for await (const run of archive.runs()) past.#addRun(run, point !== undefined && !('timeMs' in point));
    moment.timeMs = Math.min(moment.timeMs, Math.max(millisecondsOf(end.time), past.#lastRunEndMs));
    await past.#addState(archive, notes);
    for (const trail of past.sightings.trails.values()) past.#addSighted(trail, notes);
    return past;
  }

  /** Whether the events would have had this object at the moment, so that its absence from them is a fact. */
  records(object: Named, markers = this.markers): boolean {
    const { namespace } = object.metadata;
    if (namespace && this.extent.namespaces?.includes(namespace) === false) return false;
    return markers.some(({ source, state }) => isWhole(state) && selects(source, object));
  }

  /** The same for an object whose labels and fields are not known. */
  recordsAll(named: Named): boolean {
    return this.records(
      named,
      this.markers.filter(({ source }) => !isSelective(source)),
    );
  }

  /** Whether a controller serves the kind at this very version. */
  isServedVersion({ apiVersion, kind }: KindName): boolean {
    return [...this.origins.values()].some((each) => each.kind.apiVersion === apiVersion && each.kind.kind === kind);
  }

  /** With `isPosition`, the runs on the moment's own snapshot are yet to come, and what they read is the state. */
  #addRun(run: RunRecord, isPosition: boolean): void {
    const { controller, kind, worker, namespace, settings, dependencies, snapshot, startedAt } = run;
    const { sequence, timeMs } = this.moment;
    const order = isPosition && snapshot.log === this.extent.end.log ? snapshot.sequence - sequence : 0;
    const isBefore = order < 0 || (order === 0 && startedAt < timeMs);
    const isOnSnapshot = isPosition && snapshot.sequence === sequence;
    this.sightings.addRun(run, (isRead) => isBefore || (isRead && isOnSnapshot));
    this.effects.push(...effectsOf(run, isBefore));
    this.#lastRunEndMs = Math.max(this.#lastRunEndMs, Math.ceil(startedAt + run.durationMs));
    if (isBefore || !this.origins.has(controller))
      this.origins.set(controller, { controller, kind, worker, namespace, settings, dependencies });
    for (const call of run.calls) {
      if (call.target.subresource === 'status' && call.code === 200) this.withStatus.add(groupKindOf(call.target));
      for (const { uid, resourceVersion } of writtenBy(call)) {
        const id = versionId(uid, resourceVersion);
        this.writtenUids.add(uid);
        this.written.set(id, Math.min(snapshot.sequence, this.written.get(id) ?? Infinity));
      }
    }
  }

  async #addState(archive: Archive, notes: Notes): Promise<void> {
    const { sequence } = this.moment;
    const state = await stateAt(archive, sequence);
    // A fork has no conversion webhook, so an object is stored in the version that its controller reads.
    const sources = Object.entries(this.extent.sources);
    const preferred = sources.flatMap(([id, source]) => {
      const hasRival = sources.some(([, other]) => isKind(other, source) && other.apiVersion !== source.apiVersion);
      return hasRival && this.isServedVersion(source) && !isProjected(source) ? id : [];
    });
    const overlay = preferred.length > 0 ? (await stateAt(archive, sequence, { sources: preferred })).objects : [];
    for (const object of state.objects) this.objects.set(memberId(object), object);
    for (const object of overlay) if (this.objects.has(memberId(object))) this.objects.set(memberId(object), object);
    this.markers = state.markers;
    this.#noteLimits(state, notes);
  }

  #noteLimits({ markers, unknown }: State, notes: Notes): void {
    const { namespaces, controllers, sources } = this.extent;
    if (namespaces) notes.add('missing', undefined, `The bundle has only the namespaces ${namespaces.join(', ')}.`);
    if (controllers) notes.add('missing', undefined, `The bundle has only what ${controllers.join(', ')} read.`);
    for (const hole of holesWithin(this.extent, this.moment.timeMs))
      notes.add('missing', undefined, describeHole(hole));
    for (const source of Object.values(sources)) {
      if (!markers.some((marker) => isKind(marker.source, source)))
        notes.add('missing', source, 'It was not being recorded at that point.');
    }
    for (const { source, state, cause } of markers) {
      const ofKind = markers.map((marker) => marker.source).filter((other) => isKind(other, source));
      if (!ofKind.some(hasEveryObject))
        notes.add('missing', source, `Only ${ofKind.map(describeSource).join(' and ')} was recorded.`);
      const trouble = state === 'failed' ? `could not be recorded (${cause})` : 'was being listed';
      if (!isWhole(state)) notes.add('missing', source, `It ${trouble}, so objects may be missing or out of date.`);
    }
    for (const { kind, key } of unknown) {
      const named = { ...kind, metadata: splitKey(key) };
      this.forgotten.add(memberId(named));
      notes.add('missing', named, 'Its version at that point was erased by "tidelog forget".');
    }
  }

  #addSighted(trail: Trail, notes: Notes): void {
    const id = memberId(trail.named);
    const [first] = trail.after;
    const createdMs = Date.parse(first?.object?.metadata.creationTimestamp ?? '');
    const wasThere = !trail.before && first?.by !== 'create' && createdMs <= this.moment.timeMs;
    if (wasThere) trail.before = trail.after.shift();
    const sighted = trail.before?.object;
    const recorded = this.objects.get(id);
    if (!sighted || this.forgotten.has(id)) return;
    if (recorded) {
      const isFuller = projectionOfObject(recorded) && !projectionOfObject(sighted);
      if (!isFuller || sighted.metadata.resourceVersion !== recorded.metadata.resourceVersion) return;
    } else if (this.records(sighted)) return;
    else if (wasThere && first?.by === 'write')
      notes.add('changed', sighted, 'It is as a later run left it, since the bundle has no earlier version.');
    if (this.sightings.redacted.has(sighted))
      notes.add('stand-in', sighted, "It has stand-ins where it held a Secret's values.");
    this.objects.set(id, sighted);
  }
}
