import { keyOf, splitKey } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import {
  decodeEvent,
  FINAL_HEADER,
  latestStateMarkers,
  objectSubject,
  sourceTokenOf,
  stateMarkerFilter,
  type SourceEvent,
} from '../../shared/records/events.ts';
import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import { partitionOf, textOf, token } from '../../shared/nats/names.ts';
import { pages } from '../../shared/nats/pages.ts';
import { getMessage, type LogMessage } from '../../shared/nats/reader.ts';
import { decodeRunMentioning, writerFilters, type RunRecord } from '../../shared/records/results.ts';
import { sourceId } from '../../shared/records/sources.ts';
import { gapsSince, readLosses } from '../../shared/records/losses.ts';
import { streamState, type StreamState } from '../../shared/nats/streams.ts';
import { discontinuityOf } from '../../shared/nats/continuity.ts';
import { liveCoverage, liveRequests } from '../witness/live-requests.ts';
import {
  HistoryMovedError,
  startedWithin,
  type Archive,
  type EventQuery,
  type Extent,
  type RecordedEvent,
  type RecordedRequest,
  type RequestCoverage,
  type RequestQuery,
  type RunQuery,
} from './archive.ts';
import { filtersOf, type UnparsedEvent, type UnparsedQuery } from './unparsed.ts';
import { unparsedMessages } from './unparsed-messages.ts';

/** A run's start is by its worker's clock, and the time of its record by that of NATS. */
const CLOCK_SKEW_MS = 300_000;

function removedFrom({ lastSequence, messages }: StreamState): number {
  return lastSequence - messages;
}

class LiveArchive implements Archive {
  readonly extent: Extent;
  readonly instance: string;
  readonly #log: LogConnection;
  readonly #stream: string;
  readonly #lastRun: number;
  /** By token. */
  readonly #sourceIds: Map<string, string>;
  /** How many messages the stream had lost when the extent was fixed. */
  readonly #removed: number;

  constructor(log: LogConnection, extent: Extent, events: StreamState, results: StreamState) {
    this.extent = extent;
    this.instance = log.names.instance;
    this.#log = log;
    this.#stream = log.names.stream('events');
    this.#lastRun = results.lastSequence;
    this.#sourceIds = new Map(Object.keys(extent.sources).map((id) => [token(id), id]));
    this.#removed = removedFrom(events);
  }

  async *events(query: EventQuery = {}): AsyncGenerator<RecordedEvent> {
    const { sources, key, statesOnly, from = 1, through = Infinity } = query;
    const { names } = this.#log;
    const filters = [...new Set(sources?.map(token) ?? ['*'])].map((source) =>
      key === undefined ? names.subject('events', source, '>') : objectSubject(names, source, splitKey(key)),
    );
    for await (const page of this.#exactPages(
      statesOnly && !sources ? [stateMarkerFilter(names)] : filters,
      Math.max(1, from),
      Math.min(through, this.extent.end.sequence),
    )) {
      for (const message of page) {
        // A fence belongs to no source.
        const source = this.#sourceIds.get(sourceTokenOf(message.subject));
        if (source === undefined) continue;
        yield { source, sequence: message.sequence, time: message.time, event: decodeEvent<SourceEvent>(message) };
      }
    }
  }

  async *unparsed(query: UnparsedQuery): AsyncGenerator<UnparsedEvent[]> {
    const [from, through] = [Math.max(1, query.from), Math.min(query.through, this.extent.end.sequence)];
    const convert = unparsedMessages(this.#sourceIds);
    for await (const page of this.#exactPages(filtersOf(this.#log.names, query), from, through)) yield convert(page);
  }

  async keys(source: string, namespace: string): Promise<string[] | undefined> {
    const filter = this.#log.names.subject('events', token(source), partitionOf(namespace), token(namespace), '*');
    const { state } = await this.#log.manager.streams.info(this.#stream, { subjects_filter: filter });
    const names = Object.keys(state.subjects ?? {}).map((subject) =>
      textOf(subject.slice(subject.lastIndexOf('.') + 1)),
    );
    // A long name is cut in its subject.
    return names.every((name) => name !== undefined) ? names.map((name) => keyOf({ namespace, name })) : undefined;
  }

  async *runs(query: RunQuery = {}): AsyncGenerator<RunRecord> {
    const { controller, key, sinceMs = 0, mentioning = '' } = query;
    const tokens = [controller, key].map((part) => (part === undefined ? '*' : token(part)));
    for await (const page of this.#runPages(
      this.#log.names.subject('results', ...tokens, '>'),
      sinceMs - CLOCK_SKEW_MS,
    )) {
      for (const message of page) {
        const run = decodeRunMentioning(message, mentioning);
        if (run && startedWithin(run, query)) yield run;
      }
    }
  }

  async *runsStored(fromMs: number, beforeMs: number, mentioning: string): AsyncGenerator<RunRecord> {
    for await (const page of this.#runPages(this.#log.names.subject('results', '>'), fromMs)) {
      for (const message of page) {
        if (millisecondsOf(message.time) >= beforeMs) return;
        const run = decodeRunMentioning(message, mentioning);
        if (run) yield run;
      }
    }
  }

  async runsWriting(uid: string, sinceMs = 0): Promise<RunRecord[]> {
    const found: { sequence: number; run: RunRecord }[] = [];
    const read = async (filter: string): Promise<void> => {
      for await (const page of this.#runPages(filter, sinceMs)) {
        for (const message of page) {
          const run = decodeRunMentioning(message, uid);
          if (run) found.push({ sequence: message.sequence, run });
        }
      }
    };
    await Promise.all(writerFilters(this.#log.names, uid).map(read));
    return found.sort((a, b) => a.sequence - b.sequence).map(({ run }) => run);
  }

  requests(query: RequestQuery = {}): AsyncGenerator<RecordedRequest[]> {
    return liveRequests(this.#log, query);
  }

  requestCoverage(): Promise<RequestCoverage> {
    return liveCoverage(this.#log);
  }

  async sequenceAt(timeMs: number): Promise<number> {
    let [low, high] = [this.extent.horizon.sequence, this.extent.end.sequence];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      const next = await getMessage(this.#log, this.#stream, { from: middle });
      if (next && millisecondsOf(next.time) <= timeMs) low = Math.min(next.sequence, high);
      else high = middle - 1;
    }
    // An erased message has lost its time, and is taken to have come with the one before it.
    const following = await getMessage(this.#log, this.#stream, { from: low + 1 });
    return Math.min((following?.sequence ?? Infinity) - 1, this.extent.end.sequence);
  }

  #runPages(filter: string, fromMs: number): AsyncGenerator<LogMessage[]> {
    const stream = this.#log.names.stream('results');
    const from = fromMs > 0 ? { time: new Date(fromMs) } : { sequence: 1 };
    return pages(this.#log, { stream, filters: [filter], from, through: this.#lastRun });
  }

  /** The watcher goes on removing messages while we read. A page is passed on only if that has not changed its meaning. */
  async *#exactPages(filters: string[], from: number, through: number): AsyncGenerator<LogMessage[]> {
    if (from > through || filters.length === 0) return;
    const horizon = this.extent.horizon.sequence;
    /** The last message of each subject up to the horizon, unless it was a final one. */
    const base = new Map<string, number>();
    let next = from;
    const check = async (reached: number): Promise<void> => {
      const isBaseComplete = reached >= Math.min(horizon, through);
      if (await this.#hasLostMessages(next, filters, isBaseComplete ? base : new Map())) throw new HistoryMovedError();
      if (isBaseComplete) base.clear();
      next = reached + 1;
    };
    for await (const page of pages(this.#log, { stream: this.#stream, filters, from: { sequence: from }, through })) {
      for (const { subject, sequence, headers } of page) {
        if (sequence > horizon) break;
        if (headers?.has(FINAL_HEADER)) base.delete(subject);
        else base.set(subject, sequence);
      }
      await check(page.at(-1)?.sequence ?? 0);
      yield page;
    }
    if (next <= through) await check(through);
  }

  async #hasLostMessages(from: number, filters: string[], base: Map<string, number>): Promise<boolean> {
    const { horizon, end, gaps } = this.extent;
    const state = await streamState(this.#log, this.#stream);
    if (discontinuityOf(state, end)) return true;
    if (removedFrom(state) === this.#removed) return false;
    const now = await readLosses(this.#log);
    if (now.compactedThrough > horizon.sequence && now.compactedThrough >= from) return true;
    if (gapsSince(gaps, now.gaps).some(({ until }) => until > Math.max(from, horizon.sequence))) return true;
    if (base.size === 0) return false;
    // A pass that was under way may have removed a version after we read it, and its tombstone before we came to it.
    const missing = new Set(base.values());
    const query = {
      stream: this.#stream,
      filters,
      from: { sequence: 1 },
      through: horizon.sequence,
      headersOnly: true,
    };
    for await (const page of pages(this.#log, query)) for (const { sequence } of page) missing.delete(sequence);
    return missing.size > 0;
  }
}

/** The history that NATS holds now. It needs no permission to write. */
export async function openLiveArchive(log: LogConnection): Promise<Archive> {
  const stream = log.names.stream('events');
  // In this order: whatever a run saw is before the end, and whatever was removed is accounted for.
  const results = await streamState(log, log.names.stream('results'));
  const before = await streamState(log, stream);
  const { state, horizon: stored, gaps } = await readLosses(log);
  const positionOf = async (sequence: number): Promise<Position> => {
    const message = state.messages > 0 ? await getMessage(log, stream, sequence) : undefined;
    return { log: before.id, sequence, time: message?.time ?? `${state.now}000000` };
  };
  const [first, end, markers] = await Promise.all([
    positionOf(Math.min(state.firstSequence, state.lastSequence)),
    positionOf(state.lastSequence),
    latestStateMarkers(log, log.link),
  ]);
  // Holes that nothing accounts for mean that the bucket was lost, and the horizon with it.
  const hasHoles = before.messages > 0 && removedFrom(before) >= before.firstSequence;
  const unstored = hasHoles && gaps.length === 0 ? end : first;
  const horizon = stored ? (stored.sequence >= first.sequence ? stored : first) : unstored;
  const extent: Extent = {
    horizon,
    end,
    sources: Object.fromEntries(markers.map(({ source }) => [sourceId(source), source])),
    gaps: gaps.filter(({ until }) => until > horizon.sequence),
  };
  return new LiveArchive(log, extent, before, results);
}
