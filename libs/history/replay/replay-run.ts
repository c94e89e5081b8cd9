import { url as inspectorUrl } from 'node:inspector';
import type { Snapshot } from '../../engine/cache/snapshot.ts';
import { MAX_TIMER_MS, type ControllerDefinition } from '../../engine/manager/definition.ts';
import type { AmbientRun } from '../../engine/run/ambient.ts';
import { framesOf, isCrash } from '../../engine/run/failures.ts';
import { reconcile, type RunResult } from '../../engine/run/reconcile.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type { Logger } from '../../shared/process/logger.ts';
import { sharedAbortController } from '../../shared/process/tasks.ts';
import { compareOutcome, compareRequests } from './compare.ts';
import { sightingsOf, type Sighting } from './sightings.ts';
import type { Lens } from './stand-ins/lens.ts';
import { Tape, type TapeSources } from './tape.ts';
import { notReplayable, type Difference, type NotReplayable, type Traces, type Verdict } from './verdict.ts';

/** A controller, and the state that one run of it is to read. */
export interface RunEnvironment extends TapeSources {
  definition: ControllerDefinition;
  /** The end of the run closes this snapshot. */
  snapshot: Snapshot;
  ambient: AmbientRun;
  logger: Logger;
  /** The namespace that the controller was added with. */
  namespace: string;
}

/** What a replay takes from a record to set a run going, and to answer it. */
export type Script = Pick<
  RunRecord,
  | 'id'
  | 'key'
  | 'worker'
  | 'attempt'
  | 'snapshot'
  | 'startedAt'
  | 'clockOffsetMs'
  | 'durationMs'
  | 'seed'
  | 'calls'
  | 'effects'
  | 'effectInputs'
  | 'handlerInventories'
  | 'statusWrites'
>;

const GRACE_MS = 10_000;
const UNANSWERED = 'the replay was ended: the record has no answer to one of its calls';
const NEVER_LOST = sharedAbortController().signal;

/**
 * A controller's own limit suits its worker's machine. The replay's limit only ends a hang, and never a pause in a
 * debugger.
 */
function timeLimitOf({ durationMs }: Script): number {
  return inspectorUrl() ? MAX_TIMER_MS : Math.min(MAX_TIMER_MS, Math.ceil(2 * durationMs) + GRACE_MS);
}

export interface Played {
  result: RunResult;
  tape: Tape;
  sightings: Sighting[];
  /** What the run read from the cache. */
  seen: readonly unknown[];
}

/** Runs a key as a worker does, with the script in place of the cluster, the clock and all else. */
export async function playRun(
  script: Script,
  environment: RunEnvironment,
  { predicts = true, lens }: { predicts?: boolean; lens?: Lens } = {},
): Promise<Played> {
  const { id, key, worker, attempt, seed, startedAt, snapshot: position } = script;
  const { definition, snapshot, ambient, logger, namespace } = environment;
  const tape = new Tape(script, environment, predicts, lens);
  const queued = { causes: [], moreCauses: 0, missedOwnWrites: false, assertOwned: (): void => {} };
  const result = await reconcile(
    definition,
    { key, worker, attempt, snapshot, position, signal: NEVER_LOST, ...queued },
    {
      id,
      seed,
      startedAt,
      clockOffsetMs: script.clockOffsetMs,
      ambient,
      logger,
      timeoutMs: timeLimitOf(script),
      statusWrites: script.statusWrites,
      connect: (signal, _admit, abort) => ({
        ...tape.connect(signal, () => abort(UNANSWERED)),
        // A kind's scope is an effect, so the tape answers it. Pacing only spares an API server.
        sets: {
          namespace,
          isNamespaced: () => Promise.reject(new Error(UNANSWERED)),
          pace: async () => {},
          hasHandlerInventories: script.handlerInventories ?? false,
        },
      }),
    },
  );
  return { result, tape, sightings: sightingsOf(snapshot), seen: snapshot.seen };
}

/** Why a run is not replayable, if its record alone shows that. */
export function obstacleIn({ outcome, withheld, standIns }: RunRecord): NotReplayable | undefined {
  if (outcome.result === 'aborted' || outcome.result === 'timeout')
    return notReplayable('aborted', outcome.error || 'the run was aborted');
  if (standIns) return undefined;
  if (withheld === 'sensitive')
    return notReplayable('secret', 'the run handled a Secret, a token or a sensitive effect, so no contents were kept');
  return withheld && notReplayable('oversize', 'the record was too large, so no contents were kept');
}

/** Whether the run ended as sound code does on an answer that lacks what it relies on: in a crash, a failed parse or a hang. */
function hasStumbled({ outcome }: RunRecord, result: RunResult): boolean {
  const isFailedParse = (error: unknown): boolean =>
    error instanceof Error && /^(Syntax|\$?Zod)Error$/.test(error.name);
  const hasCrashed = result.failures.some(({ error }) => isCrash(error) || isFailedParse(error));
  return result.outcome.result === 'timeout' || (hasCrashed && result.outcome.error !== outcome.error);
}

/** Compares a record with the run that was played from it. The record must have passed `obstacleIn`. */
export function verdictOn(record: RunRecord, { result, tape, sightings }: Played): Verdict {
  const { departures } = tape;
  const { predictions, firstGuess, unknown, doubt } = departures;
  // What followed a guess on which the handler stumbled is the guess's doing, and is left out.
  const badGuess = firstGuess && hasStumbled(record, result) ? firstGuess : undefined;
  const stoppedAt = badGuess?.subject ?? departures.stoppedAt;
  const isCutShort = stoppedAt !== undefined || result.outcome.result === 'timeout';
  const asked = [
    ...compareRequests(record, isCutShort ? result.record(result.outcome) : result),
    ...(stoppedAt === undefined ? compareOutcome(record.outcome, result.outcome) : []),
  ];
  const atEnd = [...tape.unused, ...(tape.lens?.sift(asked) ?? asked)].flatMap((each): Difference[] => {
    if (isCutShort && each.type === 'missing') return [{ ...each, type: 'unreached' }];
    return badGuess ? [] : [departures.marked(each)];
  });
  const differences = [...departures.differences.slice(0, badGuess?.after), ...atEnd];
  const hasDiverged = differences.some(({ type }) => type !== 'unreached');
  const lack = unknown ?? (hasDiverged ? doubt : undefined);
  if (lack !== undefined) return notReplayable('unrecorded-error', lack);
  const { outcome } = result;
  const traces = (): Traces => ({
    logs: result.record(outcome).logs,
    stack: badGuess ? undefined : framesOf(result.failures[0]?.error),
  });
  if (hasDiverged) return { verdict: 'diverged', differences, predictions, sightings, stoppedAt, ...traces() };
  // A run that did as recorded on a predicted read might not have on the real one.
  const unanswered = stoppedAt ?? predictions[0]?.subject;
  if (unanswered !== undefined) return notReplayable('unrecorded-read', `the record has no answer to ${unanswered}`);
  return outcome.result === 'success' ? { verdict: 'same' } : { verdict: 'same', failure: { outcome, ...traces() } };
}
