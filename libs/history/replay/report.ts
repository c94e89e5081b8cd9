import type { RunRecord } from '../../shared/records/results.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { Archive, RunQuery } from '../archive/archive.ts';
import { formatTime } from '../archive/points.ts';
import { thrownAt } from './frames.ts';
import type { OfflineCode } from './offline-code.ts';
import { replayRuns } from './replay-runs.ts';
import { suspectsFor } from './suspects.ts';
import type { Diverged, Obstacle, Same, Verdict } from './verdict.ts';

export interface Counts {
  same: number;
  diverged: number;
  notReplayable: number;
}

export interface ControllerCounts extends Counts {
  controller: string;
  /** Each reason, with the first run that it applied to and that run's detail. */
  reasons: { reason: Obstacle; count: number; run: string; detail: string }[];
  /** The first few fields that derive from a Secret's value, and so were not compared. */
  dependent?: string[] | undefined;
}

export interface NamedRun {
  run: string;
  controller: string;
  key: string;
  startedAt: string;
  /** The frame of its `stack` that is in the author's code. */
  thrownAt: string | undefined;
}

/** The first of a controller's runs that fail again at one place. */
export interface Failure extends NamedRun, NonNullable<Same['failure']> {
  /** How many do. */
  count: number;
}

export interface Divergence extends NamedRun, Omit<Diverged, 'verdict' | 'sightings'> {
  /** Whether the record names this very version of the code. */
  isCodeUnchanged: boolean;
  suspects: string[];
}

export interface ReplayReport extends Counts {
  controllers: ControllerCounts[];
  /** The first `maxDivergences` of them. */
  divergences: Divergence[];
  /** How many of the runs that are the same fail, as they did when recorded. */
  failedAgain: number;
  /** The first `maxDivergences` places where they do. */
  failures: Failure[];
  /** Runs of controllers that the code does not have. They are in no other count. */
  skipped: { controller: string; count: number }[];
}

export interface RunSelection extends RunQuery {
  /** A run's id, or its beginning. */
  run?: string | undefined;
}

export interface ReportOptions {
  maxDivergences: number;
  onProgress?: ((count: number) => void) | undefined;
}

const MAX_DEPENDENT = 10;

async function* selected(archive: Archive, { run = '', ...query }: RunSelection): AsyncGenerator<RunRecord> {
  let found: RunRecord | undefined;
  for await (const record of archive.runs({ ...query, mentioning: run || undefined })) {
    if (run === '') yield record;
    else if (record.id.startsWith(run)) {
      if (found) throw new UserError(`Several runs begin with "${run}", such as ${found.id} and ${record.id}.`);
      found = record;
    }
  }
  if (found) yield found;
}

export function countVerdict(counts: ControllerCounts, run: string, verdict: Verdict): void {
  counts[verdict.verdict === 'not-replayable' ? 'notReplayable' : verdict.verdict]++;
  if (verdict.verdict !== 'not-replayable') {
    if (verdict.dependent)
      counts.dependent = [...new Set([...(counts.dependent ?? []), ...verdict.dependent])].slice(0, MAX_DEPENDENT);
    return;
  }
  const known = counts.reasons.find(({ reason }) => reason === verdict.reason);
  if (known) known.count++;
  else counts.reasons.push({ reason: verdict.reason, count: 1, run, detail: verdict.detail });
}

function named({ id: run, controller, key, startedAt }: RunRecord, stack: string | undefined): NamedRun {
  return { run, controller, key, startedAt: formatTime(startedAt), thrownAt: thrownAt(stack) };
}

/** Retries repeat a failure, and one fault fails many keys, so failures are told apart by their place. */
function countFailure(failures: Failure[], failure: Failure, limit: number): void {
  const identify = ({ controller, outcome, thrownAt: place }: Failure): string =>
    `${controller} ${outcome.result} ${place ?? outcome.error}`;
  const known = failures.find((each) => identify(each) === identify(failure));
  if (known) known.count++;
  else if (failures.length < limit) failures.push(failure);
}

export function divergenceOf(record: RunRecord, verdict: Diverged, code: OfflineCode): Divergence {
  const { verdict: _verdict, sightings, ...found } = verdict;
  const isCodeUnchanged = record.codeVersion === code.code.version;
  const suspects = suspectsFor(found.differences, sightings, isCodeUnchanged);
  return { ...named(record, found.stack), isCodeUnchanged, ...found, suspects };
}

/** Replays the selected runs. It keeps counts and the first divergences, so its size does not follow their number. */
export async function reportReplay(
  archive: Archive,
  code: OfflineCode,
  selection: RunSelection,
  { maxDivergences, onProgress }: ReportOptions,
): Promise<ReplayReport> {
  const byController = new Map<string, ControllerCounts>();
  const skipped = new Map<string, number>();
  const skip = (controller: string, runs: number): unknown =>
    skipped.set(controller, (skipped.get(controller) ?? 0) + runs);
  const divergences: Divergence[] = [];
  const failures: Failure[] = [];
  let [seen, failedAgain] = [0, 0];
  await replayRuns(archive, selected(archive, selection), code, (record, verdict) => {
    const { id: run, controller } = record;
    onProgress?.(++seen);
    if (!verdict) return void skip(controller, 1);
    const counts = byController.get(controller) ?? { controller, same: 0, diverged: 0, notReplayable: 0, reasons: [] };
    byController.set(controller, counts);
    countVerdict(counts, run, verdict);
    if (verdict.verdict === 'diverged' && divergences.length < maxDivergences)
      divergences.push(divergenceOf(record, verdict, code));
    if (verdict.verdict !== 'same' || !verdict.failure) return;
    failedAgain++;
    countFailure(failures, { ...named(record, verdict.failure.stack), ...verdict.failure, count: 1 }, maxDivergences);
  });

  // That the code cannot be set up with another program's settings is no fault of the code's.
  for (const [controller, { notReplayable }] of code.names.size > 0 ? byController : []) {
    if (!code.names.has(controller) && byController.delete(controller)) skip(controller, notReplayable);
  }
  const byName = (a: { controller: string }, b: { controller: string }): number =>
    a.controller.localeCompare(b.controller);
  const controllers = [...byController.values()].sort(byName);
  const total = (field: keyof Counts): number => controllers.reduce((sum, counts) => sum + counts[field], 0);
  return {
    same: total('same'),
    diverged: total('diverged'),
    notReplayable: total('notReplayable'),
    controllers,
    divergences,
    failedAgain,
    failures,
    skipped: [...skipped].map(([controller, runs]) => ({ controller, count: runs })).sort(byName),
  };
}

/** Why a replay proves too little, if it does. */
export function shortfallOf(report: ReplayReport, minPercent: number): string | undefined {
  const replayed = report.same + report.diverged;
  const all = replayed + report.notReplayable;
  if (all === 0 && report.skipped.length === 0) return 'No recorded run matches, so none was replayed.';
  if (all === 0) {
    const names = report.skipped.map(({ controller }) => controller).join(', ');
    return `No run was replayed: these controllers are not in the code that was given: ${names}.`;
  }
  if (replayed === 0) return `No run could be replayed, out of ${all}.`;
  if (replayed * 100 >= minPercent * all) return undefined;
  const percent = Math.floor((replayed / all) * 1000) / 10;
  return `Only ${replayed} of ${all} runs (${percent}%) could be replayed, and ${minPercent}% are required.`;
}
