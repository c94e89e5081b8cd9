import { ERRORS } from '../../libs/history/archive/code-versions.ts';
import { activityOf, type Bins, type ControllerActivity } from '../../libs/history/timeline/activity.ts';
import type { Marks, RunMark } from '../../libs/history/timeline/marks.ts';
import type { CurrentFight } from '../../libs/history/live/current-fights.ts';
import { allClearOf, doubtOf, problemsOf, type Problem } from '../../libs/history/live/problems.ts';
import { describeReach } from '../../libs/history/live/reach-words.ts';
import type { FailingKey, InstanceStatus, SourceStatus } from '../../libs/history/live/status.ts';
import type { UnreadyObject } from '../../libs/history/live/unready.ts';
import { nameOf } from '../../libs/history/why/fights.ts';
import { controllerAndKey } from '../../libs/history/why/links.ts';
import { hasUnauthenticated } from '../../libs/history/why/parties.ts';
import { describeSlowing, fieldsOf } from '../../libs/history/why/words.ts';
import { groupKindOf } from '../../libs/shared/kube/objects.ts';
import { describeSource } from '../../libs/shared/records/sources.ts';
import type { HistorySource } from './history-source.ts';
import type { Health } from './live-health.ts';

const MAX_LISTED = 100;
const BINS = 60;

export interface Failure extends Omit<FailingKey, 'retryAt'> {
  /** Absent where no retry is stored, as in a bundle. */
  retryAt?: FailingKey['retryAt'];
  /** The run that failed last, unless its record was dropped. */
  run: { id: string; timeMs: number } | undefined;
}

/** Kinds have their group, as in the page's links. */
export interface LiveStatus
  extends Omit<InstanceStatus, 'failing' | 'slowed' | 'sources'>, Pick<Health, 'owners' | 'readAtMs' | 'stale'> {
  problems: Problem[];
  /** Set only if everything has been checked, just now, and no problem was found. */
  allClear: string | undefined;
  /** Sentences on how far back history goes. */
  reach: string[];
  sources: (SourceStatus & { doubt: string | undefined })[];
  slowed: { controller: string; key: string; text: string }[];
  unready: UnreadyObject[];
  unreadyCount: number;
  fights: (Omit<CurrentFight, 'parties'> & { parties: string[]; over: string; isUnauthenticated: boolean })[];
}

export interface Overview {
  span: Bins;
  activity: ControllerActivity[];
  /** The latest failures. */
  failing: Failure[];
  failingCount: number;
  /** A bundle knows nothing of members, and only the names of its sources. */
  live: LiveStatus | undefined;
  sourceNames: string[];
}

function failuresAmong(lastRuns: Iterable<RunMark>): Failure[] {
  return [...lastRuns]
    .filter(({ result }) => ERRORS.has(result))
    .map(({ controller, key, attempt, error = '', id, timeMs }) => ({
      controller,
      key,
      attempts: attempt,
      error,
      run: { id, timeMs },
    }));
}

/** A controller that runs on every replica keeps its retries in memory, so only the runs of each tell of its failures. */
function failuresOnReplicas(
  { runs }: Marks,
  { controllers, members }: Pick<InstanceStatus, 'controllers' | 'members'>,
): Failure[] {
  const replicated = new Set(controllers.filter(({ mode }) => mode === 'everyReplica').map(({ name }) => name));
  const live = new Set(members.filter(({ state }) => state !== 'silent').map(({ name }) => name));
  const last = new Map<string, RunMark>();
  for (const run of runs) {
    if (!replicated.has(run.controller) || !live.has(run.worker) || run.result === 'aborted') continue;
    const turn = `${run.worker} ${controllerAndKey(run)}`;
    if (run.timeMs >= (last.get(turn)?.timeMs ?? 0)) last.set(turn, run);
  }
  return [...new Map(failuresAmong(last.values()).map((failure) => [controllerAndKey(failure), failure])).values()];
}

function showHealth(health: Health, marks: Marks): { live: LiveStatus; failing: Failure[] } {
  const { owners, readAtMs, stale, findings = { unready: [], fights: [], unchecked: [] } } = health;
  const { failing, slowed, sources, ...status } = health.status;
  const problems = problemsOf(health.status, findings);
  const isClear = problems.length === 0 && health.findings !== undefined && !stale;
  return {
    live: {
      ...status,
      owners,
      readAtMs,
      stale,
      problems,
      allClear: isClear ? allClearOf(status) : undefined,
      reach: health.reach ? describeReach(health.reach) : [],
      sources: sources.map((each) => ({ ...each, doubt: doubtOf(each) })),
      slowed: slowed.map((each) => ({ controller: each.controller, key: each.key, text: describeSlowing(each) })),
      unready: findings.unready.slice(0, MAX_LISTED).map((each) => ({ ...each, kind: groupKindOf(each) })),
      unreadyCount: findings.unready.length,
      fights: findings.fights.map((each) => ({
        ...each,
        kind: groupKindOf(each),
        parties: each.parties.map(nameOf),
        over: fieldsOf(each),
        isUnauthenticated: hasUnauthenticated(each),
      })),
    },
    failing: failuresOnReplicas(marks, status).concat(
      failing.map((each) => {
        const last = marks.lastRuns.get(controllerAndKey(each));
        return { ...each, run: last && last.result !== 'success' ? { id: last.id, timeMs: last.timeMs } : undefined };
      }),
    ),
  };
}

export async function readOverview(source: HistorySource, sinceMs: number): Promise<Overview> {
  const { health, reader } = source;
  const { live, failing } = health
    ? showHealth(await health.read(), reader.marks)
    : { failing: failuresAmong(reader.marks.lastRuns.values()) };
  const { fromMs, toMs } = reader.span;
  const span = { fromMs: Math.min(Math.max(fromMs, sinceMs), toMs), toMs, bins: BINS };
  return {
    span,
    activity: activityOf(reader.marks, live?.controllers.map(({ name }) => name) ?? [], span),
    failing: failing.sort((a, b) => (b.run?.timeMs ?? 0) - (a.run?.timeMs ?? 0)).slice(0, MAX_LISTED),
    failingCount: failing.length,
    live,
    sourceNames:
      live?.sources.map(({ name }) => name) ??
      (await source.read(async ({ extent }) => Object.values(extent.sources).map(describeSource).sort())),
  };
}
