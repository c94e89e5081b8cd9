import type { LogLine, Outcome } from '../../shared/records/results.ts';
import type { Sighting } from './sightings.ts';

export interface FieldDifference {
  field: string;
  before?: unknown;
  after?: unknown;
}

/** An answer that a replayed run got, and that is not simply its record's. */
export interface Prediction {
  subject: string;
  /**
   * `record`: the recorded answer to a call that has changed, amended to fit if it is an object. `state`: worked out from
   * the objects that the run could read. `given`: a test gave it. `nothing`: a guess that the call succeeds.
   */
  from: 'record' | 'state' | 'given' | 'nothing';
}

/** One way in which a replayed run departs from its record. */
export interface Difference {
  /**
   * An `extra` thing is in the replay only, and a `missing` one in the record only. An `unreached` one is in the record,
   * and the replay stopped before it could tell.
   */
  type: 'changed' | 'extra' | 'missing' | 'unreached';
  /** Such as `patch ConfigMap shop/app`, `requeue shop/app`, `effect "notify"` or `outcome`. */
  subject: string;
  /** With `changed`: such as `data.colour` or `delayMs`. */
  field?: string | undefined;
  recorded?: unknown;
  replayed?: unknown;
  /** With an `extra` write to an object that the run could read: what it would change there. */
  changes?: FieldDifference[] | undefined;
  /** The subject of a prediction that came before. With the real answer, the run might have done otherwise. */
  restsOn?: string | undefined;
}

/** Why a run is not replayable. */
export type Obstacle =
  | 'aborted'
  | 'secret'
  | 'oversize'
  | 'before-horizon'
  | 'forgotten'
  | 'narrowed'
  | 'unrecorded-read'
  | 'unrecorded-error'
  | 'unknown-state'
  | 'set-up';

export interface NotReplayable {
  verdict: 'not-replayable';
  reason: Obstacle;
  detail: string;
}

/** What the handlers left behind in a replay. */
export interface Traces {
  logs: LogLine[];
  /** Where one of them threw. */
  stack?: string | undefined;
}

export interface Diverged extends Traces {
  verdict: 'diverged';
  differences: Difference[];
  predictions: Prediction[];
  sightings: Sighting[];
  /** The call that the record has no answer to, and past which no prediction took the replay. */
  stoppedAt?: string | undefined;
  dependent?: Same['dependent'];
}

export interface Same {
  verdict: 'same';
  /** Set if doing as recorded meant failing again. */
  failure?: (Traces & { outcome: Outcome }) | undefined;
  /** The fields that derive from a Secret's value, and so were not compared, each after its subject. */
  dependent?: string[] | undefined;
}

export type Verdict = Same | Diverged | NotReplayable;

export function notReplayable(reason: Obstacle, detail: string): NotReplayable {
  return { verdict: 'not-replayable', reason, detail };
}

export const STATE_DROPPED: NotReplayable = notReplayable(
  'before-horizon',
  'the shadow no longer has the state that it read',
);
