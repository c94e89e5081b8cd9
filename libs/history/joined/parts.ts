import { UserError } from '../../shared/process/errors.ts';
import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import type { Extent, RecordedEvent } from '../archive/archive.ts';
import type { Hole } from '../archive/holes.ts';
import type { Bundle } from '../bundle/reader.ts';
import { seamOf, type Implied, type Seam } from './seam.ts';

/** A stretch of one log in which no sequence was issued twice. */
export interface Lineage {
  log: string;
  /** Positions of this log up to that time belong to an earlier lineage. */
  afterTime: bigint;
  /** Added to its sequences, so that they follow those of the lineage before it. */
  offset: number;
  /** By id. A marker's `base` up to here is about objects that the seam has accounted for. */
  caughtUp: ReadonlyMap<string, number>;
}

/** A bundle, and what it adds to those before it. */
export interface Part {
  bundle: Bundle;
  lineage: Lineage;
  /** The bundle's own sequences whose events it gives. It may give none. */
  after: number;
  through: number;
  /** The end of the history before it, if there is any. */
  follows: Position | undefined;
  /** The sequences of `implied` are those of the whole history, and the others the bundle's own. */
  seam?: Omit<Seam, 'implied'> & { hole: Hole; start: number; implied: RecordedEvent[] };
}

export function laterOf(a: string, b: string): string {
  return BigInt(a) > BigInt(b) ? a : b;
}

function comparePositions(a: Position, b: Position): number {
  return Number(BigInt(a.time) - BigInt(b.time)) || a.sequence - b.sequence;
}

function describeNarrowing({ namespaces, controllers }: Extent): string {
  const flags = [
    ...(namespaces?.toSorted().map((name) => `-n ${name}`) ?? []),
    ...(controllers?.toSorted().map((name) => `-c ${name}`) ?? []),
  ];
  return flags.length > 0 ? `with ${flags.join(' ')}` : 'whole';
}

function refuseUnlike(bundles: Bundle[]): void {
  const [first] = bundles;
  const named = bundles.find(({ instance }) => instance !== undefined);
  for (const { path, instance, extent } of bundles) {
    if (named && instance !== undefined && instance !== named.instance) {
      throw new UserError(
        `${named.path} is of the instance "${named.instance}" and ${path} of "${instance}", so they are not one history.`,
      );
    }
    if (!first || describeNarrowing(extent) === describeNarrowing(first.extent)) continue;
    throw new UserError(
      `${first.path} was exported ${describeNarrowing(first.extent)} and ${path} ${describeNarrowing(extent)}. ` +
        'Bundles are read as one history only if they were narrowed alike.',
    );
  }
}

async function firstEvent(bundle: Bundle, from: number): Promise<RecordedEvent | undefined> {
  for await (const event of bundle.events({ from })) return event;
  return undefined;
}

interface Break {
  cause: Hole['cause'];
  /** Where `later` takes over, by its own sequences. */
  start: Position;
  sharedThrough?: number;
}

/** Undefined if `later` goes on from within `earlier`. A restored log keeps its id, and only the times betray it. */
async function breakBetween(earlier: Bundle, later: Bundle): Promise<Break | undefined> {
  const [{ end }, { horizon }] = [earlier.extent, later.extent];
  const beginsAfter = BigInt(horizon.time) > BigInt(end.time);
  if (horizon.log !== end.log) {
    if (beginsAfter) return { cause: 'wiped', start: horizon };
    throw new UserError(
      `${earlier.path} and ${later.path} are of two logs that were written at the same time, ` +
        'so they are of different clusters or instances.',
    );
  }
  if (horizon.sequence > end.sequence) return { cause: 'unexported', start: horizon };
  if (beginsAfter) return { cause: 'restored', start: horizon };
  const sharedThrough = await later.sequenceAt(millisecondsOf(end.time));
  const next = sharedThrough < end.sequence ? await firstEvent(later, sharedThrough + 1) : undefined;
  if (!next || next.sequence > end.sequence) return undefined;
  // The server's clock may have stepped back, and then both have that message.
  const own = await firstEvent(earlier, next.sequence);
  if (own && BigInt(own.time) >= BigInt(next.time)) return undefined;
  return { cause: 'restored', start: { ...horizon, sequence: sharedThrough, time: next.time }, sharedThrough };
}

/**
 * In one log, each implied event takes the last free sequence that it may have: the tombstone that it stands for had one.
 * Undefined if there are too few, which shows that the log was restored in the hole.
 */
function placeInHole({ kept, implied }: Seam, after: number, start: Position): RecordedEvent[] | undefined {
  if ([...kept].some(([sequence, { type }]) => type !== 'state' && sequence <= after)) return undefined;
  const placed: RecordedEvent[] = [];
  let [sequence, time] = [start.sequence + 1, start.time];
  const limitOf = ({ before }: Implied): number => Math.min(before, start.sequence + 1);
  for (const each of implied.toSorted((a, b) => limitOf(b) - limitOf(a))) {
    sequence = Math.min(sequence, limitOf(each));
    do time = kept.get(sequence)?.time ?? time;
    while (kept.has(--sequence));
    if (sequence <= after) return undefined;
    placed.push({ source: each.source, sequence, time, event: each.event });
  }
  return placed.reverse();
}

/** An implied `stopped` marker makes void all that comes before it. */
function shifted(implied: RecordedEvent[], offset: number): RecordedEvent[] {
  return implied.map(({ event, ...place }) => {
    const sequence = place.sequence + offset;
    return { ...place, sequence, event: event.type === 'state' ? { ...event, base: sequence - 1 } : event };
  });
}

async function partAfter(last: Part, later: Bundle, erased: Set<string>): Promise<Part> {
  const { bundle: earlier, lineage } = last;
  const { end } = earlier.extent;
  const from = { ...end, sequence: end.sequence + lineage.offset };
  const plain: Part = {
    bundle: later,
    lineage,
    after: end.sequence,
    through: later.extent.end.sequence,
    follows: from,
  };
  const found = await breakBetween(earlier, later);
  if (!found) return plain;
  const { start, sharedThrough } = found;
  const crossing = { earlier, later, start: start.sequence, sharedThrough };
  const holeOf = (cause: Hole['cause'], { caughtUp }: Seam, offset: number): Hole => ({
    cause,
    from,
    to: { ...start, sequence: start.sequence + offset, time: laterOf(start.time, end.time) },
    caughtUp: Object.fromEntries(
      [...caughtUp].flatMap(([source, at]) => (at > start.sequence ? [[source, at + offset]] : [])),
    ),
  });

  if (found.cause === 'unexported') {
    const seam = await seamOf({ ...crossing, isNewLog: false, isWantedAgain: () => false });
    const placed = placeInHole(seam, end.sequence, start);
    if (placed) {
      const [hole, implied] = [holeOf('unexported', seam, lineage.offset), shifted(placed, lineage.offset)];
      return { ...plain, seam: { ...seam, hole, start: start.sequence, implied } };
    }
  }
  // What was erased may be the very version that `earlier` has.
  const isWantedAgain = (source: string, key: string): boolean => erased.has(`${source} ${key}`);
  const seam = await seamOf({ ...crossing, isNewLog: true, isWantedAgain });
  // One sequence more, so that even an empty log begins after the end of the last.
  const offset = from.sequence + seam.implied.length + 1;
  const cause = found.cause === 'wiped' ? 'wiped' : 'restored';
  const hole = holeOf(cause, seam, offset);
  const earliest = [...seam.kept.values()].reduce(
    (least, { time }) => (laterOf(least, time) === least ? time : least),
    hole.to.time,
  );
  const time = laterOf(earliest, end.time);
  const placed = seam.implied.map(({ source, event }, at) => ({ source, sequence: at + 1, time, event }));
  return {
    ...plain,
    after: 0,
    lineage: { log: start.log, afterTime: BigInt(end.time), offset, caughtUp: seam.caughtUp },
    seam: { ...seam, hole, start: start.sequence, implied: shifted(placed, from.sequence) },
  };
}

/** Orders bundles, and refuses those that are not of one history. Each event comes from the first that has it. */
export async function partsOf(bundles: Bundle[]): Promise<Part[]> {
  const ordered = bundles.toSorted(
    (a, b) =>
      comparePositions(a.extent.horizon, b.extent.horizon) ||
      comparePositions(a.extent.end, b.extent.end) ||
      a.createdAt.localeCompare(b.createdAt),
  );
  refuseUnlike(ordered);
  const erased = new Set(bundles.flatMap(({ extent }) => extent.gaps.map(({ source, key }) => `${source} ${key}`)));
  const parts: Part[] = [];
  let last: Part | undefined;
  for (const bundle of ordered) {
    const { log, sequence } = bundle.extent.end;
    const lineage: Lineage = { log, afterTime: -1n, offset: 0, caughtUp: new Map() };
    const part: Part = last
      ? await partAfter(last, bundle, erased)
      : { bundle, lineage, after: -1, through: sequence, follows: undefined };
    parts.push(part);
    if (part.seam || part.through > part.after) last = part;
  }
  return parts;
}
