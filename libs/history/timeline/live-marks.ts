import { keyOf, splitKey } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import {
  decodeEvent,
  FINAL_HEADER,
  latestStateMarkers,
  objectSubject,
  type SourceEvent,
} from '../../shared/records/events.ts';
import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import { textOf, token } from '../../shared/nats/names.ts';
import { pages } from '../../shared/nats/pages.ts';
import { getMessage, type LogMessage } from '../../shared/nats/reader.ts';
import { decodeRun } from '../../shared/records/results.ts';
import { sourceId } from '../../shared/records/sources.ts';
import { gapsSince, readLosses } from '../../shared/records/losses.ts';
import { streamState, type StreamState } from '../../shared/nats/streams.ts';
import { discontinuityOf, isStillStored } from '../../shared/nats/continuity.ts';
import { messageOf } from '../../shared/process/errors.ts';
import { sleep } from '../../shared/process/tasks.ts';
import { keyOfEvent, type Gap } from '../archive/archive.ts';
import { openLiveArchive } from '../archive/live-archive.ts';
import { Marks, type MarkReader, type Span } from './marks.ts';

const POLL_MS = 500;
const NEWEST_MESSAGES = 5000;
/** Marks stay when their messages go, until they outnumber them by this much and all is read afresh. */
const MAX_STALE = 1.25;

type Role = 'events' | 'results';
type States = Record<Role, StreamState>;

async function statesOf(log: LogConnection): Promise<States> {
  // In this order, no run is read before the version that woke it.
  const results = await streamState(log, log.names.stream('results'));
  return { results, events: await streamState(log, log.names.stream('events')) };
}

/** One reading of one log, from its start to as far as it has got. */
class Reading {
  readonly marks: Marks = new Marks();
  fromMs = Date.now();
  readonly #log: LogConnection;
  /** By token. */
  readonly #sourceIds = new Map<string, string>();
  readonly #reached: Record<Role, number>;
  readonly #first: States;
  /** Awaited before each page is added. */
  readonly #turn: () => Promise<unknown> | undefined;
  #last: Pick<Position, 'sequence' | 'time'> = { sequence: 0, time: '' };
  #link: AbortSignal;
  #gaps: Gap[] = [];
  /**
   * Gaps are stored first, then runs are erased, and versions last. These gaps still had their versions when the load
   * began.
   */
  #unfinished: Gap[] = [];

  constructor(log: LogConnection, states: States, turn: () => Promise<unknown> | undefined) {
    this.#log = log;
    this.#turn = turn;
    this.#link = log.link;
    this.#first = states;
    this.#reached = { events: states.events.lastSequence, results: states.results.lastSequence };
  }

  /**
   * Newest first, since that is where people look first. The stretches double, as compaction leaves few old messages.
   */
  async load(signal: AbortSignal): Promise<void> {
    const { extent } = await openLiveArchive(this.#log);
    this.fromMs = millisecondsOf(extent.horizon.time);
    this.#gaps = await this.#gapsNow();
    this.#unfinished = await this.#withVersions(this.#gaps);
    await this.#readSources();
    const backwards = async (role: Role): Promise<void> => {
      const { firstSequence, lastSequence } = this.#first[role];
      const first = Math.max(1, firstSequence);
      for (let through = lastSequence, size = NEWEST_MESSAGES; through >= first; through -= size, size *= 2) {
        await this.#read(role, Math.max(first, through - size + 1), through, signal);
      }
    };
    await Promise.all([backwards('events'), backwards('results')]);
  }

  /** False if the marks no longer stand for this log: it was wiped, restored or erased from, or has mostly moved on. */
  async follow(states: States, signal: AbortSignal): Promise<boolean> {
    if (!(await this.#isSameLog(states))) return false;
    for (const role of ['events', 'results'] as const) {
      await this.#read(role, this.#reached[role] + 1, states[role].lastSequence, signal);
    }
    return true;
  }

  async #isSameLog({ events, results }: States): Promise<boolean> {
    const { link, names } = this.#log;
    const fits = (role: Role, state: StreamState, held: number): boolean =>
      !discontinuityOf(state, { log: this.#first[role].id, sequence: this.#reached[role] }) &&
      held <= MAX_STALE * state.messages + NEWEST_MESSAGES;
    if (!fits('events', events, this.marks.versionCount) || !fits('results', results, this.marks.runs.length))
      return false;
    if (link !== this.#link && !(await isStillStored(this.#log, names.stream('events'), this.#last))) return false;
    this.#link = link;
    if (gapsSince(this.#gaps, await this.#gapsNow()).length > 0) return false;
    return (await this.#withVersions(this.#unfinished)).length === this.#unfinished.length;
  }

  async #withVersions(gaps: Gap[]): Promise<Gap[]> {
    const { names } = this.#log;
    const found: Gap[] = [];
    for (const gap of gaps) {
      const filters = [objectSubject(names, token(gap.source), splitKey(gap.key))];
      const query = { stream: names.stream('events'), filters, headersOnly: true };
      for await (const page of pages(this.#log, {
        ...query,
        from: { sequence: Math.max(1, gap.from) },
        through: gap.until - 1,
      })) {
        if (page.length === 0) continue;
        found.push(gap);
        break;
      }
    }
    return found;
  }

  async #gapsNow(): Promise<Gap[]> {
    const { horizon, gaps } = await readLosses(this.#log);
    if (horizon) this.fromMs = Math.max(this.fromMs, millisecondsOf(horizon.time));
    return gaps;
  }

  async #readSources(): Promise<void> {
    for (const { source, state } of await latestStateMarkers(this.#log, this.#log.link)) {
      const id = sourceId(source);
      this.#sourceIds.set(token(id), id);
      this.marks.setSource(id, source, state === 'stopped');
    }
  }

  /** Whatever interrupts it, a page is either added whole and counted as reached, or not at all. */
  async #read(role: Role, from: number, through: number, signal: AbortSignal): Promise<void> {
    if (from > through) return;
    const { names } = this.#log;
    const query = { stream: names.stream(role), filters: [names.subject(role, '>')], headersOnly: role === 'events' };
    for await (const page of pages(this.#log, { ...query, from: { sequence: from }, through })) {
      await this.#turn();
      signal.throwIfAborted();
      if (role === 'events') await this.#addEvents(page);
      else for (const message of page) this.#addRun(message);
      this.#reached[role] = Math.max(this.#reached[role], page.at(-1)?.sequence ?? 0);
    }
    this.#reached[role] = Math.max(this.#reached[role], through);
  }

  #addRun(message: LogMessage): void {
    try {
      this.marks.addRun(decodeRun(message));
    } catch {
      this.marks.unreadableCount++;
    }
  }

  async #addEvents(page: LogMessage[]): Promise<void> {
    const isNewMarker = ({ subject, sequence }: LogMessage): boolean =>
      sequence > this.#reached.events && subject.endsWith('._._.state');
    if (page.some(isNewMarker)) await this.#readSources();
    const found: [source: string, key: string, message: LogMessage][] = [];
    for (const message of page) {
      const [, , sourceToken = '', slot, namespaceToken = '', nameToken = ''] = message.subject.split('.');
      const source = this.#sourceIds.get(sourceToken);
      if (source === undefined || slot === '_') continue;
      const name = textOf(nameToken);
      const key = name === undefined ? await this.#keyIn(message) : keyOf({ namespace: textOf(namespaceToken), name });
      if (key !== undefined) found.push([source, key, message]);
    }
    for (const [source, key, { sequence, time, headers }] of found) {
      this.marks.addVersion(source, key, {
        sequence,
        timeMs: millisecondsOf(time),
        isDeletion: headers?.has(FINAL_HEADER) ?? false,
      });
    }
    const { sequence = 0, time = '' } = page.at(-1) ?? {};
    if (sequence > this.#last.sequence) this.#last = { sequence, time };
  }

  async #keyIn({ sequence }: LogMessage): Promise<string | undefined> {
    const whole = await getMessage(this.#log, this.#log.names.stream('events'), sequence);
    return whole && keyOfEvent(decodeEvent<SourceEvent>(whole));
  }
}

/** The marks of the history that NATS holds, kept up to date through any outage. It needs no permission to write. */
export class LiveMarks implements MarkReader {
  readonly #log: LogConnection;
  readonly #none = new Marks();
  #shown: Reading | undefined;
  #loaded: Reading | undefined;
  #failure: string | undefined;
  #urgent: Promise<unknown> | undefined;
  /** How far the clock of NATS, which stamps the versions, is ahead of ours. */
  #skewMs = 0;

  constructor(log: LogConnection) {
    this.#log = log;
  }

  get marks(): Marks {
    return this.#shown?.marks ?? this.#none;
  }

  get span(): Span {
    const toMs = Date.now() + this.#skewMs;
    return { fromMs: Math.min(this.#shown?.fromMs ?? toMs, this.marks.firstRunMs, toMs), toMs };
  }

  get isLoaded(): boolean {
    return this.#loaded !== undefined;
  }

  get problem(): string | undefined {
    const { link } = this.#log;
    return link.aborted ? messageOf(link.reason) : this.#failure;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#poll(signal);
        this.#failure = undefined;
      } catch (error) {
        this.#failure = messageOf(error);
      }
      await sleep(POLL_MS, signal).catch(() => {});
    }
  }

  giveWayTo(work: Promise<unknown>): void {
    this.#urgent = Promise.allSettled([work]);
  }

  async #poll(signal: AbortSignal): Promise<void> {
    const states = await statesOf(this.#log);
    this.#skewMs = states.events.now - Date.now();
    if (await this.#loaded?.follow(states, signal)) return;
    const reading = new Reading(this.#log, states, () => (this.#loaded ? undefined : this.#urgent));
    // Whole marks that are a little out of date say more than a part of the new ones.
    if (!this.#loaded) this.#shown = reading;
    await reading.load(signal);
    this.#shown = this.#loaded = reading;
  }
}
