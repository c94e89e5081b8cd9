import { keyOf, type KindName } from '../../shared/kube/objects.ts';
import type { SourceEvent } from '../../shared/records/events.ts';
import type { Position } from '../../shared/records/format.ts';
import type { Gap } from '../../shared/records/gaps.ts';
import type { WitnessedRequest } from '../../shared/records/requests.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type { Source } from '../../shared/records/sources.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { Hole } from './holes.ts';
import type { UnparsedEvent, UnparsedQuery } from './unparsed.ts';

export type { Gap };

/** A message of EVENTS. */
export interface RecordedEvent {
  /** The id of its source. */
  source: string;
  sequence: number;
  /** Nanoseconds since 1970. */
  time: string;
  event: SourceEvent;
}

/** Undefined for a marker. */
export function keyOfEvent(event: SourceEvent): string | undefined {
  if (event.type === 'deleted') return keyOf(event);
  return 'object' in event ? keyOf(event.object.metadata) : undefined;
}

/** The range and contents of an archive, fixed when it is opened. */
export interface Extent {
  /** The state at any point from here to `end` is exact. Before it, only the last version of each object may remain. */
  horizon: Position;
  end: Position;
  /** By id. */
  sources: Record<string, Source>;
  gaps: Gap[];
  /** Set on a bundle that was narrowed. An object in any other namespace is unknown, not absent. */
  namespaces?: string[] | undefined;
  /** Set on a bundle that holds the runs of these controllers only. */
  controllers?: string[] | undefined;
  /** Set on several bundles that are read as one. Oldest first. */
  holes?: Hole[] | undefined;
}

export interface EventQuery {
  /** By id. All, if not given. */
  sources?: string[] | undefined;
  /** Only the messages of this object, and no markers. */
  key?: string | undefined;
  /** A hint that only `state` markers are wanted. Other messages may come too. */
  statesOnly?: boolean | undefined;
  /** The first and the last sequence wanted. */
  from?: number | undefined;
  through?: number | undefined;
}

export interface RunQuery {
  controller?: string | undefined;
  key?: string | undefined;
  /** Bounds on `startedAt`. */
  sinceMs?: number | undefined;
  untilMs?: number | undefined;
  /** A hint that only records with this text in their JSON are wanted, so that the rest need not be parsed. */
  mentioning?: string | undefined;
}

export function startedWithin(
  { startedAt }: RunRecord,
  { sinceMs = -Infinity, untilMs = Infinity }: RunQuery,
): boolean {
  return startedAt >= sinceMs && startedAt <= untilMs;
}

export interface RecordedRequest extends WitnessedRequest {
  timeMs: number;
  /** When NATS stored it. For one that had to wait for NATS, its own time. */
  storedAt: number;
}

export interface RequestQuery {
  /** At any version. */
  kind?: KindName | undefined;
  key?: string | undefined;
  /** `''` for the objects that have none. */
  namespace?: string | undefined;
  /** Bounds on `storedAt`. */
  sinceMs?: number | undefined;
  untilMs?: number | undefined;
}

export interface RequestCoverage {
  /** `off` if there is no request at all, and `left-out` in a bundle without users. */
  state: 'kept' | 'off' | 'left-out';
  /** Requests up to this time may have been dropped, for lack of room or by age. */
  droppedThroughMs: number;
  /** Among several bundles, the later spans for which none has the requests. */
  missing?: { fromMs: number; throughMs: number }[] | undefined;
}

export const NO_REQUESTS: RequestCoverage = { state: 'off', droppedThroughMs: 0 };

/** History, in a live NATS or in a bundle. Its reads are streams, and hold no more than a few messages at a time. */
export interface Archive {
  readonly extent: Extent;
  /** Older bundles do not name theirs. */
  readonly instance?: string | undefined;
  /** In the order of the log. */
  events(query?: EventQuery): AsyncIterable<RecordedEvent>;
  /** The same in pages, for a reader that can pass over most messages. */
  unparsed(query: UnparsedQuery): AsyncIterable<UnparsedEvent[]>;
  /** The keys that a source has had in a namespace, if the archive can tell without reading their versions. */
  keys?(source: string, namespace: string): Promise<string[] | undefined>;
  /** In the order they were stored, which is about the order they ended, and not that of their snapshots. */
  runs(query?: RunQuery): AsyncIterable<RunRecord>;
  /** The runs that were stored in a span of the log's own time, if the archive can go straight to them. */
  runsStored?(fromMs: number, beforeMs: number, mentioning: string): AsyncIterable<RunRecord>;
  /** Every run that wrote an object, and perhaps others, as they were stored, if the archive has an index of them. */
  runsWriting?(uid: string, sinceMs?: number): Promise<RunRecord[]>;
  /** What the witness recorded, in pages, ordered by `storedAt`. Tidelog's own denials are among them. */
  requests?(query?: RequestQuery): AsyncIterable<RecordedRequest[]>;
  requestCoverage?(): Promise<RequestCoverage>;
  /** The sequence that the log had reached at the end of that millisecond, from the horizon's to the end's. */
  sequenceAt(timeMs: number): Promise<number>;
}

/** A live log lost messages that a read still needed. An archive that is opened afresh will do. */
export class HistoryMovedError extends UserError {
  override readonly name: string = 'HistoryMovedError';

  constructor() {
    super('History was removed from the log while it was being read. Run the command again.');
  }
}
