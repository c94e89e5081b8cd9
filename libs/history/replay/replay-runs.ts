import { kindId } from '../../engine/cache/snapshot.ts';
import { keyOf, splitKey } from '../../shared/kube/objects.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import { messageOf } from '../../shared/process/errors.ts';
import type { Archive, Extent, RecordedEvent } from '../archive/archive.ts';
import { holeAround } from '../archive/holes.ts';
import { describePosition } from '../archive/points.ts';
import { PastState, type Rewind } from './blind-spots.ts';
import type { OfflineCode, OfflineController } from './offline-code.ts';
import { PastObjects } from './past-objects.ts';
import type { Judged, Prepare, PreparedRun } from './prepared-run.ts';
import { obstacleIn, playRun, verdictOn } from './replay-run.ts';
import { ReplayCache } from './replay-cache.ts';
import { judgeWithStandIns } from './stand-ins/judge.ts';
import { edited, isAppliedDigest, type Change } from './stand-ins/lens.ts';
import { notReplayable, STATE_DROPPED, type Difference, type NotReplayable, type Verdict } from './verdict.ts';

/** The verdict is undefined for a run of a controller that the code does not have. */
export type VerdictListener = (record: RunRecord, verdict: Verdict | undefined) => void;

/** Told the echoes of each run that did as it was recorded. */
type EchoListener = (record: RunRecord, echoes: ReadonlySet<string>) => void;

export interface Job {
  record: RunRecord;
  controller: OfflineController;
}

/** How many records are held to be put in order. Each of a record's calls counts as one more. */
const WINDOW = 500;
/** How many records are set aside before they are worth another pass over the events. */
const MAX_PASSED_BY = 10_000;

export const UNDONE_BY_RESTORE: NotReplayable = notReplayable(
  'unknown-state',
  'it read messages that a restore of NATS has since taken back',
);

function beforeHorizon({ horizon }: Extent): NotReplayable {
  return notReplayable('before-horizon', `it read the state from before ${describePosition(horizon)}`);
}

/** A quiet source stands at an old position, and is as the run saw it if nothing happened from there to the horizon. */
function outOfReach({ snapshot, startedAt }: RunRecord, extent: Extent): NotReplayable | undefined {
  const { horizon, end } = extent;
  if (snapshot.log !== horizon.log) return notReplayable('before-horizon', 'it read a log that has since been wiped');
  if (snapshot.sequence > end.sequence) return notReplayable('unknown-state', 'history ends before its snapshot');
  const [hole] = Object.keys(snapshot.sources).flatMap((id) => holeAround(extent, id, snapshot.sequence) ?? []);
  if (hole) return notReplayable('unknown-state', 'it read the state at a point that none of the bundles has');
  const isGone = snapshot.sequence < horizon.sequence && startedAt < millisecondsOf(horizon.time);
  return isGone ? beforeHorizon(extent) : undefined;
}

async function judgePlainly(record: RunRecord, prepare: Prepare): Promise<Judged> {
  const prepared = prepare();
  if (!prepared) return { verdict: STATE_DROPPED };
  const played = await playRun(record, prepared.environment);
  const verdict = prepared.state.blindSpot ?? verdictOn(record, played);
  return { verdict, echoes: verdict.verdict === 'same' ? played.result.echoes : undefined };
}

/** A child's digest follows its other fields, so it is shown only where none of them differs. */
function withoutDigests(differences: Difference[]): Difference[] {
  const isOther = ({ field = '' }: { field?: string | undefined }): boolean => !isAppliedDigest(field);
  const explained = new Set(differences.filter(isOther).map(({ subject }) => subject));
  return differences
    .filter((each) => isOther(each) || !explained.has(each.subject))
    .map((each) => (each.changes?.some(isOther) ? { ...each, changes: each.changes.filter(isOther) } : each));
}

/** Replays a record that has passed `obstacleIn`. One with stand-ins is played many times. */
export async function judgeRun(record: RunRecord, code: OfflineCode, prepare: Prepare): Promise<Judged> {
  const judged = await (record.standIns ? judgeWithStandIns(record, code, prepare) : judgePlainly(record, prepare));
  const { verdict } = judged;
  if (verdict.verdict !== 'diverged') return judged;
  return { verdict: { ...verdict, differences: withoutDigests(verdict.differences) } };
}

function withEdits(rewind: Rewind | undefined, edits: readonly Change[]): Rewind {
  return (track) => {
    const { state, overlay } = rewind?.(track) ?? { state: track.store.state, overlay: undefined };
    const objects = new Map(overlay);
    for (const edit of edits) {
      const { kind, namespace, name = '' } = edit.target ?? {};
      const key = keyOf({ namespace, name });
      const object = objects.has(key) ? objects.get(key) : track.store.objects.get(key)?.object;
      if (object && kind === track.source.kind) objects.set(key, edited(object, edit));
    }
    return { state, overlay: objects };
  };
}

interface RunPlace {
  key: string;
  sequence: number;
  rewind?: Rewind;
  failed?: string[] | undefined;
  edits?: readonly Change[] | undefined;
}

/** The environment for one run of a key, on the state that a cache has reached or is rewound to. */
export function prepareRun(
  cache: ReplayCache,
  code: OfflineCode,
  { definition, router, namespace }: OfflineController,
  { key, sequence, rewind, failed, edits }: RunPlace,
): PreparedRun {
  const setNamespace = definition.hasCrossNamespaceChildren ? undefined : splitKey(key).namespace;
  const state = new PastState(cache, sequence, setNamespace, edits?.length ? withEdits(rewind, edits) : rewind);
  const { ambient, logger } = code;
  const scopeOf = (id: string): boolean | undefined => cache.scopeOf(id);
  const snapshot = router.snapshot(state.stores, key, failed);
  return {
    state,
    environment: {
      definition,
      snapshot,
      past: new PastObjects(definition, snapshot, state),
      effectAnswers: code.code.effectAnswers,
      ambient,
      logger,
      namespace,
      scopeOf,
    },
  };
}

/** A buffer of records, taken in the order of their snapshots. */
class Backlog {
  #jobs: Job[] = [];
  #weight = 0;
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get isFull(): boolean {
    return this.#weight >= this.#capacity;
  }

  add(job: Job): void {
    this.#jobs.push(job);
    this.#weight += 1 + job.record.calls.length;
  }

  take(share: number): Job[] {
    const jobs = this.#jobs.sort((a, b) => a.record.snapshot.sequence - b.record.snapshot.sequence);
    const taken = jobs.splice(0, Math.ceil(jobs.length * share));
    for (const { record } of taken) this.#weight -= 1 + record.calls.length;
    return taken;
  }
}

/** One reading of an archive's events, which gives runs their states for as long as they ask for later ones. */
class Pass {
  readonly #cache: ReplayCache;
  readonly #code: OfflineCode;
  readonly #events: AsyncIterator<RecordedEvent>;
  readonly #onEchoes: EchoListener | undefined;
  #next: IteratorResult<RecordedEvent> | undefined;

  constructor(archive: Archive, code: OfflineCode, onEchoes: EchoListener | undefined) {
    this.#onEchoes = onEchoes;
    this.#cache = new ReplayCache(archive.extent);
    this.#code = code;
    this.#events = archive.events()[Symbol.asyncIterator]();
  }

  /** Undefined if one of the run's sources has changed since its snapshot. */
  async replay({ record, controller }: Job): Promise<Verdict | undefined> {
    const cache = this.#cache;
    const { sequence, failed } = record.snapshot;
    const reach = Math.max(sequence, cache.extent.horizon.sequence);
    for (this.#next ??= await this.#events.next(); !this.#next.done && this.#next.value.sequence <= reach;) {
      cache.apply(this.#next.value);
      this.#next = await this.#events.next();
    }
    if (cache.wasUndoneByRestore(record.snapshot)) return UNDONE_BY_RESTORE;
    for (const { source } of controller.definition.inputs.values())
      if ((cache.trackOf(source)?.changedAt ?? 0) > sequence) return undefined;
    const prepare = (edits?: readonly Change[]): PreparedRun =>
      prepareRun(cache, this.#code, controller, { key: record.key, sequence: reach, failed, edits });
    const { verdict, echoes } = await judgeRun(record, this.#code, prepare);
    if (echoes) this.#onEchoes?.(record, echoes);
    return verdict;
  }

  async close(): Promise<void> {
    await this.#events.return?.();
  }
}

/** The verdict, where it needs no replay. Undefined for a controller that the code does not have. */
export async function jobFor(record: RunRecord, code: OfflineCode, extent: Extent): Promise<Job | Verdict | undefined> {
  let controller: OfflineController | undefined;
  try {
    controller = (await code.controllersFor(record)).get(record.controller);
  } catch (error) {
    return notReplayable('set-up', messageOf(error));
  }
  if (!controller) return undefined;
  const [now, then] = [kindId(controller.definition.kind), kindId(record.kind)];
  if (now !== then) return notReplayable('set-up', `the controller serves ${now}, and the run was for ${then}`);
  return obstacleIn(record) ?? outOfReach(record, extent) ?? { record, controller };
}

/**
 * Replays records, each on the state that it read. Runs are stored as they end, so a window of them is put in the order
 * of their snapshots, and one pass over the events serves nearly all. Those that it has passed by, as it does a long
 * run, are set aside for a pass of their own. So memory holds two states and two windows, however long history is.
 */
export async function replayRuns(
  archive: Archive,
  records: AsyncIterable<RunRecord>,
  code: OfflineCode,
  onVerdict: VerdictListener,
  onEchoes?: EchoListener,
): Promise<void> {
  const [waiting, passedBy] = [new Backlog(WINDOW), new Backlog(MAX_PASSED_BY)];
  const main = new Pass(archive, code, onEchoes);
  const goBack = async (): Promise<void> => {
    const pass = new Pass(archive, code, onEchoes);
    try {
      // In order from the start, only a change before the horizon can be in the way.
      for (const job of passedBy.take(1))
        onVerdict(job.record, (await pass.replay(job)) ?? beforeHorizon(archive.extent));
    } finally {
      await pass.close();
    }
  };
  const replayEarliest = async (share: number): Promise<void> => {
    for (const job of waiting.take(share)) {
      const verdict = await main.replay(job);
      if (verdict) onVerdict(job.record, verdict);
      else passedBy.add(job);
    }
  };
  try {
    for await (const record of records) {
      const job = await jobFor(record, code, archive.extent);
      if (job && 'record' in job) waiting.add(job);
      else onVerdict(record, job);
      if (waiting.isFull) await replayEarliest(0.5);
      if (passedBy.isFull) await goBack();
    }
    await replayEarliest(1);
  } finally {
    await main.close();
  }
  await goBack();
}
