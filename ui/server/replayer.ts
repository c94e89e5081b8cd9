import type { Divergence, Failure } from '../../libs/history/replay/report.ts';
import type { Same } from '../../libs/history/replay/verdict.ts';

export type Replayed =
  | (Same & { failure: Failure | undefined })
  | ({ verdict: 'diverged' } & Divergence)
  | { verdict: 'not-replayable'; reason: string };

/** Runs a recorded run again, on the code that the command was given. */
export interface Replayer {
  /** The module, or undefined for the built-in controllers. */
  file: string | undefined;
  /** The equivalent command line, without credentials. */
  commandFor(id: string): string;
  replay(id: string): Promise<Replayed>;
}
