import { millisecondsOf, type Position } from '../../shared/records/format.ts';

/**
 * A span between two bundles that neither has. The events in it are only the differences between the states on its two
 * sides, so each may stand for several changes, and a deletion among them has neither its true position nor its time.
 */
export interface Hole {
  /** `unexported` if the log itself went on unbroken. */
  cause: 'unexported' | 'wiped' | 'restored';
  /** The state is exact up to `from`, and again at `to`. */
  from: Position;
  to: Position;
  /** By id, the sources that caught up with the cluster only after `to`, and at which sequence. */
  caughtUp: Record<string, number>;
}

interface WithHoles {
  holes?: Hole[] | undefined;
}

function lastOf({ to, caughtUp }: Hole, source: string): number {
  return Math.max(to.sequence, caughtUp[source] ?? 0);
}

/** The hole after which this event was found, if it was not seen as it happened. */
export function holeAt({ holes }: WithHoles, source: string, sequence: number): Hole | undefined {
  return holes?.find((hole) => sequence > hole.from.sequence && sequence <= lastOf(hole, source));
}

/** The hole for which a source's state at this sequence is not known. */
export function holeAround({ holes }: WithHoles, source: string, sequence: number): Hole | undefined {
  return holes?.find((hole) => sequence > hole.from.sequence && sequence < lastOf(hole, source));
}

export function holesWithin({ holes = [] }: WithHoles, sinceMs = 0, untilMs = Infinity): Hole[] {
  return holes.filter(({ from, to }) => millisecondsOf(to.time) >= sinceMs && millisecondsOf(from.time) < untilMs);
}

const CAUSES = { unexported: '', wiped: ', when the log was wiped', restored: ', when the log was restored' };

export function describeHole({ cause, from, to }: Hole): string {
  const [since, until] = [from, to].map(({ time }) => new Date(millisecondsOf(time)).toISOString());
  return `No bundle has the history from ${since} to ${until}${CAUSES[cause]}.`;
}
