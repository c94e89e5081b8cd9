import { millisecondsOf, type Position } from '../../shared/records/format.ts';
import { UserError } from '../../shared/process/errors.ts';
import { parseDuration } from '../../shared/process/units.ts';
import type { Archive, Extent } from './archive.ts';
import { describeHole, type Hole } from './holes.ts';

/** A point of history as a person names it. */
export type Point = { sequence: number } | { timeMs: number };

const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

export function parseTime(text: string, nowMs = Date.now()): number {
  if (text === 'now') return nowMs;
  if (/^[\d.]+[a-z][\da-z.]*$/.test(text)) return Math.max(0, nowMs - parseDuration(text));
  const [, day = '', clock = '00:00', zone = ''] = TIMESTAMP.exec(text) ?? [];
  const timeMs = Date.parse(`${day}T${clock}${zone.toUpperCase()}`);
  // JavaScript takes 30 February for a day in March.
  if (Number.isNaN(timeMs) || !new Date(day).toISOString().startsWith(day)) {
    throw new UserError('Give a time such as 2026-03-14T09:30:00Z, or how long ago, such as 10m.');
  }
  return timeMs;
}

/** Reads a sequence, a time (local, unless it names a zone), or how long ago. It suits a setting's `parse`. */
export function parsePoint(text: string): Point {
  return /^\d{1,15}$/.test(text) ? { sequence: Number(text) } : { timeMs: parseTime(text) };
}

export function formatTime(timeMs: number): string {
  return new Date(timeMs).toISOString();
}

/** Both parts can be typed back as a point. */
export function describePosition({ sequence, time }: Pick<Position, 'sequence' | 'time'>): string {
  return `${formatTime(millisecondsOf(time))} (position ${sequence})`;
}

export function describePoint(point: Point): string {
  return 'sequence' in point ? `position ${point.sequence}` : formatTime(point.timeMs);
}

export function isBeforeHorizon(point: Point, { horizon }: Extent): boolean {
  return 'sequence' in point ? point.sequence < horizon.sequence : point.timeMs < millisecondsOf(horizon.time);
}

function isWithin(point: Point, { from, to }: Hole): boolean {
  return 'sequence' in point
    ? point.sequence > from.sequence && point.sequence < to.sequence
    : point.timeMs > millisecondsOf(from.time) && point.timeMs < millisecondsOf(to.time);
}

/** The sequence of a point at which the archive is exact. A time after its end means the end. */
export async function resolvePoint(archive: Archive, point: Point): Promise<number> {
  const { horizon, end } = archive.extent;
  if (isBeforeHorizon(point, archive.extent)) {
    throw new UserError(
      `History does not reach back to ${describePoint(point)}. The earliest point is ${describePosition(horizon)}.`,
    );
  }
  const hole = archive.extent.holes?.find((each) => isWithin(point, each));
  if (hole) throw new UserError(`The state at ${describePoint(point)} is not known. ${describeHole(hole)}`);
  if ('timeMs' in point) return archive.sequenceAt(point.timeMs);
  if (point.sequence <= end.sequence) return point.sequence;
  throw new UserError(`History does not reach ${describePoint(point)}. The latest point is ${describePosition(end)}.`);
}
