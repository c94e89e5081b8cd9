import { keyOf } from '../../shared/kube/objects.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type {
  Archive,
  EventQuery,
  Extent,
  RecordedEvent,
  RecordedRequest,
  RequestCoverage,
  RequestQuery,
  RunQuery,
} from '../archive/archive.ts';
import type { UnparsedEvent, UnparsedQuery } from '../archive/unparsed.ts';
import type { Erasures } from './erasures.ts';
import { PartEvents } from './joined-events.ts';
import { shareRequests } from './joined-requests.ts';
import type { Lineage, Part } from './parts.ts';

/** By then a run's record is stored, or lost, whatever its worker's clock said. */
const STORED_WITHIN_MS = 600_000;

function extentOf(parts: Part[], giving: Part[], { gaps }: Erasures): Extent {
  const [first, last] = [giving[0], giving.at(-1)] as [Part, Part];
  const { horizon, namespaces, controllers } = first.bundle.extent;
  const { log } = horizon;
  const { sequence, time } = last.bundle.extent.end;
  const holes = parts.flatMap(({ seam }) => seam?.hole ?? []);
  return {
    horizon,
    end: { log, sequence: sequence + last.lineage.offset, time },
    sources: Object.fromEntries(parts.flatMap(({ bundle }) => Object.entries(bundle.extent.sources))),
    gaps,
    namespaces,
    controllers,
    holes: holes.map((hole) => ({ ...hole, from: { ...hole.from, log }, to: { ...hole.to, log } })),
  };
}

/**
 * Several bundles as one history, under the id of the first one's log. Sequences are the log's own until it was wiped or
 * restored, and from there on they are shifted to follow.
 */
export class JoinedBundles implements Archive {
  readonly extent: Extent;
  readonly #parts: Part[];
  /** The parts that add events. */
  readonly #giving: Part[];
  readonly #lineages: Lineage[];
  readonly #erasures: Erasures;
  readonly #requests: ReturnType<typeof shareRequests>;

  constructor(parts: Part[], erasures: Erasures) {
    this.#parts = parts;
    this.#giving = parts.filter(({ seam, after, through }) => seam !== undefined || through > after);
    this.#lineages = [...new Set(parts.map(({ lineage }) => lineage))];
    this.#erasures = erasures;
    this.#requests = shareRequests(parts);
    this.extent = extentOf(parts, this.#giving, erasures);
  }

  async *events(query: EventQuery = {}): AsyncGenerator<RecordedEvent> {
    const { from = 0, through = Infinity } = query;
    for (const part of this.#giving) yield* new PartEvents(part, this.#erasures, from, through).events(query);
  }

  async *unparsed(query: UnparsedQuery): AsyncGenerator<UnparsedEvent[]> {
    const { from, through } = query;
    for (const part of this.#giving) yield* new PartEvents(part, this.#erasures, from, through).unparsed(query);
  }

  /** A bundle has the runs that ended well before its end. Only the ids of later ones are remembered. */
  async *runs(query: RunQuery = {}): AsyncGenerator<RunRecord> {
    /** When each ended. */
    const recent = new Map<string, number>();
    let settledMs = -Infinity;
    for (const part of this.#parts) {
      const nextMs = Math.max(settledMs, millisecondsOf(part.bundle.extent.end.time) - STORED_WITHIN_MS);
      for await (const run of part.bundle.runs(query)) {
        const endedMs = run.startedAt + run.durationMs;
        if (endedMs < settledMs || recent.has(run.id) || this.#erasures.hidesRun(part, run)) continue;
        if (endedMs >= nextMs && part !== this.#parts.at(-1)) recent.set(run.id, endedMs);
        yield this.#renumbered(run);
      }
      settledMs = nextMs;
      for (const [id, endedMs] of recent) if (endedMs < settledMs) recent.delete(id);
    }
  }

  async *requests(query: RequestQuery = {}): AsyncGenerator<RecordedRequest[]> {
    for (const share of this.#requests.shares) {
      const { part } = share;
      const sinceMs = Math.max(share.sinceMs, query.sinceMs ?? -Infinity);
      const untilMs = Math.min(share.untilMs, query.untilMs ?? Infinity);
      for await (const page of sinceMs > untilMs ? [] : part.bundle.requests({ ...query, sinceMs, untilMs })) {
        const shown = page.filter(({ object }) => !this.#erasures.hidesObject(part, object, keyOf(object)));
        if (shown.length > 0) yield shown;
      }
    }
  }

  requestCoverage(): Promise<RequestCoverage> {
    return Promise.resolve(this.#requests.coverage);
  }

  /** A time within a hole gives the sequence at which the hole begins. */
  async sequenceAt(timeMs: number): Promise<number> {
    const part = this.#giving.find(({ bundle }) => millisecondsOf(bundle.extent.end.time) > timeMs);
    if (!part) return this.extent.end.sequence;
    const { bundle, lineage, seam, follows } = part;
    if (seam && timeMs < millisecondsOf(seam.hole.to.time)) return seam.hole.from.sequence;
    return Math.max(follows?.sequence ?? 0, (await bundle.sequenceAt(timeMs)) + lineage.offset);
  }

  async close(): Promise<void> {
    await Promise.all(this.#parts.map(({ bundle }) => bundle.close()));
  }

  #renumbered(run: RunRecord): RunRecord {
    const { snapshot, causes } = run;
    const { offset = 0 } =
      this.#lineages.findLast(({ log, afterTime }) => log === snapshot.log && afterTime < BigInt(snapshot.time)) ?? {};
    if (offset === 0) return run;
    const sources = Object.fromEntries(Object.entries(snapshot.sources).map(([id, at]) => [id, at + offset]));
    return {
      ...run,
      snapshot: { ...snapshot, log: this.extent.end.log, sequence: snapshot.sequence + offset, sources },
      causes: causes.map((cause) => (cause.type === 'event' ? { ...cause, sequence: cause.sequence + offset } : cause)),
    };
  }
}
