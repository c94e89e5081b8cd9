import { parseExact, stringifyExact } from '../../shared/json/exact.ts';
import type { SourceEvent } from '../../shared/records/events.ts';
import { keyOfEvent, type EventQuery, type RecordedEvent } from '../archive/archive.ts';
import type { UnparsedEvent, UnparsedQuery } from '../archive/unparsed.ts';
import type { Erasures } from './erasures.ts';
import { laterOf, type Part } from './parts.ts';

type Place = Pick<UnparsedEvent, 'source' | 'key' | 'sequence' | 'time'>;

/** Where a bundle's message stands in the whole history, and how it must be edited, if at all. */
interface Placed extends Pick<Place, 'sequence' | 'time'> {
  edit?: ((event: SourceEvent) => SourceEvent) | undefined;
}

function parse(json: Buffer): SourceEvent {
  return parseExact(json.toString(), /^object$/) as SourceEvent;
}

function unparsedOf({ event, ...place }: RecordedEvent): UnparsedEvent {
  return { ...place, key: keyOfEvent(event), json: Buffer.from(stringifyExact(event)), parse };
}

/** The events that one bundle adds to the history, within a range of the history's sequences. */
export class PartEvents {
  readonly #part: Part;
  readonly #erasures: Erasures;
  /** By the bundle's own sequences. */
  readonly #range: { from: number; through: number };
  /** Those that have not been given yet, the next one last. */
  readonly #implied: RecordedEvent[];

  constructor(part: Part, erasures: Erasures, from: number, through: number) {
    const { offset } = part.lineage;
    this.#part = part;
    this.#erasures = erasures;
    this.#range = { from: Math.max(part.after + 1, from - offset), through: Math.min(part.through, through - offset) };
    this.#implied = (part.seam?.implied ?? [])
      .filter(({ sequence }) => sequence >= from && sequence <= through)
      .filter(({ source, event, sequence }) => !erasures.hidesEvent(source, keyOfEvent(event) ?? '', sequence))
      .reverse();
  }

  async *events(query: EventQuery): AsyncGenerator<RecordedEvent> {
    const { sources, key } = query;
    const isWanted = ({ source, event }: RecordedEvent): boolean =>
      sources?.includes(source) !== false && (key === undefined || key === keyOfEvent(event));
    const range = this.#range;
    for await (const recorded of range.from > range.through ? [] : this.#part.bundle.events({ ...query, ...range })) {
      const { source, event } = recorded;
      const placed = this.#place({ ...recorded, key: keyOfEvent(event) });
      if (!placed) continue;
      if (this.#implied.length > 0) yield* this.#impliedBefore(placed.sequence).filter(isWanted);
      yield { source, sequence: placed.sequence, time: placed.time, event: placed.edit?.(event) ?? event };
    }
    yield* this.#impliedBefore(Infinity).filter(isWanted);
  }

  async *unparsed(query: UnparsedQuery): AsyncGenerator<UnparsedEvent[]> {
    const range = this.#range;
    for await (const page of range.from > range.through ? [] : this.#part.bundle.unparsed({ ...query, ...range })) {
      const joined: UnparsedEvent[] = [];
      for (const message of page) {
        const placed = this.#place(message);
        if (!placed) continue;
        const { sequence, time, edit } = placed;
        for (const each of this.#impliedBefore(sequence)) joined.push(unparsedOf(each));
        const json = edit ? Buffer.from(stringifyExact(edit(message.parse(message.json)))) : message.json;
        joined.push({ ...message, sequence, time, json });
      }
      yield joined;
    }
    if (this.#implied.length > 0) yield this.#impliedBefore(Infinity).map(unparsedOf);
  }

  #impliedBefore(sequence: number): RecordedEvent[] {
    const due: RecordedEvent[] = [];
    while ((this.#implied.at(-1)?.sequence ?? Infinity) < sequence) due.push(this.#implied.pop() as RecordedEvent);
    return due;
  }

  /** Undefined for a message that says nothing new, or that was erased. */
  #place({ source, key, sequence: own, time: ownTime }: Place): Placed | undefined {
    const { lineage, seam } = this.#part;
    const sequence = own + lineage.offset;
    const kept = seam?.kept.get(own)?.type;
    const time = seam && (kept || own <= seam.start) ? laterOf(ownTime, seam.hole.from.time) : ownTime;
    const caughtUp = seam?.caughtUp.get(source);
    if (key === undefined) {
      if (seam && caughtUp !== undefined && own <= seam.start && !kept) return undefined;
      if (lineage.offset === 0) return { sequence, time };
      const accounted = lineage.caughtUp.get(source) ?? 0;
      const edit = (event: SourceEvent): SourceEvent =>
        event.type === 'state' ? { ...event, base: event.base > accounted ? event.base + lineage.offset : 0 } : event;
      return { sequence, time, edit };
    }
    if (this.#erasures.hidesEvent(source, key, sequence)) return undefined;
    if (own > (caughtUp ?? -1)) return { sequence, time };
    if (kept === undefined || kept === 'state') return undefined;
    return { sequence, time, edit: (event) => ('object' in event ? { ...event, type: kept } : event) };
  }
}
