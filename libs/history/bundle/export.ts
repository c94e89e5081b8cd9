import { keyOf, splitKey } from '../../shared/kube/objects.ts';
import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import { whyWithheld } from '../../shared/records/stand-ins.ts';
import { UserError } from '../../shared/process/errors.ts';
import {
  keyOfEvent,
  NO_REQUESTS,
  type Archive,
  type Extent,
  type RecordedEvent,
  type RequestCoverage,
} from '../archive/archive.ts';
import { writeBundle, type BundleSink } from './writer.ts';
import { describePoint, isBeforeHorizon, resolvePoint, type Point } from '../archive/points.ts';
import { IN_FLIGHT_MS, PINNED_MS } from '../witness/credit.ts';
import { foldEvents } from '../archive/state.ts';

export interface ExportRequest {
  since?: Point | undefined;
  until?: Point | undefined;
  controllers?: string[] | undefined;
  namespaces?: string[] | undefined;
  withoutUsers?: boolean | undefined;
  /** Called for each record. An error that it throws ends the export. */
  onProgress?: ((records: number) => void) | undefined;
}

/** A summary of a bundle's contents, which helps the user decide whether to share it. */
export interface Contents {
  /** By source id: how many versions of objects, and how many deletions. */
  sources: Record<string, { versions: number; deletions: number }>;
  /** By controller. `withheld` runs have no contents. */
  controllers: Record<string, { runs: number; withheld: number }>;
  /** Runs whose calls went beyond the namespaces that the bundle was narrowed to. */
  runsBeyondNamespaces: number;
  /** How many witnessed requests, if any. */
  requests?: number | undefined;
}

export interface Exported {
  bytes: number;
  instance: string | undefined;
  extent: Extent;
  contents: Contents;
  witness: RequestCoverage;
}

function timeOf(point: Point | undefined): number | undefined {
  return point && 'timeMs' in point ? point.timeMs : undefined;
}

function sequenceOf(point: Point | undefined): number | undefined {
  return point && 'sequence' in point ? point.sequence : undefined;
}

function concerns({ kind, key, calls }: RunRecord, namespaces: string[]): boolean {
  const { namespace = kind.kind === 'Namespace' ? key : '' } = splitKey(key);
  return [namespace, ...calls.map(({ target }) => target.namespace ?? '')].some((each) => namespaces.includes(each));
}

/** Runs go first, since they decide which sources are needed, and how far the range must be widened to replay them. */
class Export {
  readonly #archive: Archive;
  readonly #request: ExportRequest;
  readonly #sink: BundleSink;
  readonly #range: { from: number; through: number };
  readonly #sourcesRead = new Set<string>();
  readonly #sources = new Map<string, Contents['sources'][string]>();
  readonly #controllers = new Map<string, Contents['controllers'][string]>();
  #runsBeyondNamespaces = 0;
  #records = 0;

  constructor(archive: Archive, request: ExportRequest, sink: BundleSink, range: { from: number; through: number }) {
    this.#archive = archive;
    this.#request = request;
    this.#sink = sink;
    this.#range = { ...range };
  }

  async run(): Promise<Omit<Exported, 'bytes'>> {
    const { controllers, namespaces } = this.#request;
    const whole = this.#archive.extent;
    await this.#addRuns();
    for (const controller of controllers ?? []) await this.#learnSourcesOf(controller);
    const sources = Object.entries(whole.sources).filter(([id]) => !controllers || this.#sourcesRead.has(id));
    const ids = sources.map(([id]) => id);
    const { horizon, end } = await this.#addEvents(controllers && ids);
    const gaps = whole.gaps.filter(
      ({ source, key, from, until }) =>
        ids.includes(source) && this.#holds(key) && until > horizon.sequence && from <= end.sequence,
    );
    const { withoutUsers } = this.#request;
    const requests = withoutUsers ? 0 : await this.#addRequests(ids, horizon, end);
    const coverage = (await this.#archive.requestCoverage?.()) ?? NO_REQUESTS;
    return {
      instance: this.#archive.instance,
      witness: withoutUsers ? { ...NO_REQUESTS, state: 'left-out' } : coverage,
      extent: { horizon, end, sources: Object.fromEntries(sources), gaps, namespaces, controllers },
      contents: {
        sources: Object.fromEntries(this.#sources),
        controllers: Object.fromEntries(this.#controllers),
        runsBeyondNamespaces: this.#runsBeyondNamespaces,
        ...(requests > 0 && { requests }),
      },
    };
  }

  async #addRuns(): Promise<void> {
    const { since, until, controllers, namespaces } = this.#request;
    const controller = controllers?.length === 1 ? controllers[0] : undefined;
    for await (const run of this.#archive.runs({ controller, sinceMs: timeOf(since), untilMs: timeOf(until) })) {
      this.#request.onProgress?.(++this.#records);
      const { sequence } = run.snapshot;
      if (sequence < (sequenceOf(since) ?? 0) || sequence > (sequenceOf(until) ?? Infinity)) continue;
      if (controllers?.includes(run.controller) === false || (namespaces && !concerns(run, namespaces))) continue;
      this.#noteNeedsOf(run);
      const tally = this.#controllers.get(run.controller) ?? { runs: 0, withheld: 0 };
      this.#controllers.set(run.controller, tally);
      tally.runs++;
      if (whyWithheld(run)) tally.withheld++;
      if (namespaces && this.#goesBeyond(run, namespaces)) this.#runsBeyondNamespaces++;
      await this.#sink.addRun(run);
    }
  }

  #goesBeyond({ key, calls }: RunRecord, namespaces: string[]): boolean {
    const isBeyond = ({ verb, target }: RunRecord['calls'][number]): boolean =>
      target.namespace ? !namespaces.includes(target.namespace) : verb === 'list' || verb === 'watch';
    return !this.#holds(key) || calls.some(isBeyond);
  }

  #noteNeedsOf({ snapshot, causes }: RunRecord): void {
    const { horizon, end } = this.#archive.extent;
    for (const id of Object.keys(snapshot.sources)) this.#sourcesRead.add(id);
    if (snapshot.log !== end.log) return;
    const beforeCauses = causes.flatMap((cause) => (cause.type === 'event' ? cause.sequence - 1 : []));
    const first = Math.min(this.#range.from, snapshot.sequence, ...beforeCauses);
    const last = Math.max(this.#range.through, snapshot.sequence, ...Object.values(snapshot.sources));
    this.#range.from = Math.max(first, horizon.sequence);
    this.#range.through = Math.min(last, end.sequence);
  }

  /** That a controller did not run in the range may be the very thing to look into. */
  async #learnSourcesOf(controller: string): Promise<void> {
    if (this.#controllers.has(controller)) return;
    for await (const { snapshot } of this.#archive.runs({ controller })) {
      for (const id of Object.keys(snapshot.sources)) this.#sourcesRead.add(id);
      return void this.#controllers.set(controller, { runs: 0, withheld: 0 });
    }
    throw new UserError(`The log has no run of a controller "${controller}". "tidelog status" lists the controllers.`);
  }

  async #addEvents(sources: string[] | undefined): Promise<Pick<Extent, 'horizon' | 'end'>> {
    const { from, through } = this.#range;
    const whole = this.#archive.extent;
    // Up to the log's own horizon there is only a base state already.
    const baseThrough = from > whole.horizon.sequence ? from : 0;
    const folded = await foldEvents(this.#wanted(sources, 1, baseThrough));
    const base = [...folded.values()].flatMap(({ marker, objects }) => [
      ...(marker ? [marker] : []),
      ...objects.values(),
    ]);
    for (const recorded of base.sort((a, b) => a.sequence - b.sequence)) await this.#addEvent(recorded);
    const horizon = await this.#positionOf(from, base.at(-1)?.time ?? whole.horizon.time);
    let { time } = horizon;
    for await (const recorded of this.#wanted(sources, baseThrough + 1, through)) {
      await this.#addEvent(recorded);
      time = recorded.time;
    }
    return { horizon, end: await this.#positionOf(through, time) };
  }

  /** Takes every request that could bear on a version in the range, so that a bundle credits as the log does. */
  async #addRequests(sources: string[], horizon: Position, end: Position): Promise<number> {
    const isOpenEnded = end.sequence === this.#archive.extent.end.sequence && !this.#request.until;
    const sinceMs = millisecondsOf(horizon.time) - PINNED_MS;
    const untilMs = isOpenEnded ? Infinity : millisecondsOf(end.time) + IN_FLIGHT_MS;
    let count = 0;
    for await (const page of this.#archive.requests?.({ sinceMs, untilMs }) ?? []) {
      for (const request of page) {
        this.#request.onProgress?.(++this.#records);
        // The fingerprint for a source that is left out would tell of content that the bundle does not have.
        const expected = Object.entries(request.expected).filter(([id]) => sources.includes(id));
        if (expected.length === 0 || !this.#holds(keyOf(request.object))) continue;
        await this.#sink.addRequest({ ...request, expected: Object.fromEntries(expected) });
        count++;
      }
    }
    return count;
  }

  async *#wanted(sources: string[] | undefined, from: number, through: number): AsyncGenerator<RecordedEvent> {
    for await (const recorded of this.#archive.events({ sources, from, through })) {
      this.#request.onProgress?.(++this.#records);
      if (this.#holds(keyOfEvent(recorded.event) ?? '')) yield recorded;
    }
  }

  #addEvent(recorded: RecordedEvent): Promise<void> {
    const tally = this.#sources.get(recorded.source) ?? { versions: 0, deletions: 0 };
    this.#sources.set(recorded.source, tally);
    if ('object' in recorded.event) tally.versions++;
    else if (recorded.event.type === 'deleted') tally.deletions++;
    return this.#sink.addEvent(recorded);
  }

  /** A sequence with no event, such as a fence's, takes the time of the last event before it. */
  async #positionOf(sequence: number, timeBefore: string): Promise<Position> {
    const { horizon, end } = this.#archive.extent;
    const known = [horizon, end].find((each) => each.sequence === sequence);
    if (known) return known;
    for await (const { time } of this.#archive.events({ from: sequence, through: sequence })) {
      return { log: end.log, sequence, time };
    }
    return { log: end.log, sequence, time: timeBefore };
  }

  /** Cluster-scoped objects belong to every namespace. */
  #holds(key: string): boolean {
    const { namespace } = splitKey(key);
    return namespace === undefined || (this.#request.namespaces?.includes(namespace) ?? true);
  }
}

/** A range that begins before the horizon begins there, since all of it that is retained is what was asked for. */
export async function exportBundle(archive: Archive, path: string, request: ExportRequest = {}): Promise<Exported> {
  const { since, until } = request;
  const { horizon, end } = archive.extent;
  const from = since && !isBeforeHorizon(since, archive.extent) ? await resolvePoint(archive, since) : horizon.sequence;
  const through = until ? await resolvePoint(archive, until) : end.sequence;
  if (since && until && (from > through || (timeOf(since) ?? 0) > (timeOf(until) ?? Infinity))) {
    throw new UserError(`The range begins at ${describePoint(since)}, after its end at ${describePoint(until)}.`);
  }
  return writeBundle(path, (sink) => new Export(archive, request, sink, { from, through }).run());
}
