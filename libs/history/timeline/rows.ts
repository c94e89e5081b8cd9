import type { Outcome } from '../../shared/records/results.ts';
import { ERRORS } from '../archive/code-versions.ts';
import { binOf, countIn, countRun, zeros, type Bins, type RunCounts } from './activity.ts';
import type { Marks, Row, RunMark, VersionMark } from './marks.ts';
import { nameTest, type RowNames } from './row-names.ts';

export interface RowQuery extends Bins, RowNames {
  /** `controller` and `outcomes` choose runs, and the objects that have such a run in the span. */
  controller?: string | undefined;
  outcomes?: Outcome['result'][] | undefined;
  order: 'name' | 'latest' | 'busiest';
  offset: number;
  limit: number;
}

/** The marks that fell into one bin. The one that is given is the most notable, and the latest among equals. */
export interface Cluster<Mark> {
  bin: number;
  count: number;
  mark: Mark;
}

export interface DrawnRow {
  kind: string;
  key: string;
  /** When it existed, cut to the span. */
  lives: [fromMs: number, toMs: number][];
  versions: Cluster<VersionMark>[];
  runs: Cluster<RunMark>[];
}

export interface RowPage extends Bins {
  /** How many rows there are, and what they hold between them. */
  total: number;
  counts: RunCounts & { versions: number[] };
  offset: number;
  rows: DrawnRow[];
}

function clustersOf<Mark extends { timeMs: number }>(
  marks: Mark[],
  span: Bins,
  weightOf: (mark: Mark) => number,
): Cluster<Mark>[] {
  const clusters = new Map<number, Cluster<Mark>>();
  for (const mark of marks) {
    const bin = binOf(mark.timeMs, span);
    if (bin === undefined) continue;
    const cluster = clusters.get(bin) ?? { bin, count: 0, mark };
    if ((weightOf(mark) - weightOf(cluster.mark) || mark.timeMs - cluster.mark.timeMs) >= 0) cluster.mark = mark;
    cluster.count++;
    clusters.set(bin, cluster);
  }
  return [...clusters.values()].sort((a, b) => a.bin - b.bin);
}

/** Lives that are less than a bin apart are joined, so that there are never more of them than bins. */
function livesOf(versions: VersionMark[], { fromMs, toMs, bins }: Bins): DrawnRow['lives'] {
  const lives: DrawnRow['lives'] = [];
  const add = (bornMs: number, diedMs: number): void => {
    if (diedMs < fromMs || bornMs > toMs) return;
    const last = lives.at(-1);
    if (last && bornMs - last[1] < (toMs - fromMs) / bins) last[1] = Math.min(diedMs, toMs);
    else lives.push([Math.max(bornMs, fromMs), Math.min(diedMs, toMs)]);
  };
  let bornMs: number | undefined;
  for (const { timeMs, isDeletion } of versions) {
    if (isDeletion && bornMs !== undefined) add(bornMs, timeMs);
    bornMs = isDeletion ? undefined : (bornMs ?? timeMs);
  }
  if (bornMs !== undefined) add(bornMs, Infinity);
  return lives;
}

/** A stretch of the rows of a timeline, with no more marks in each than there is room to draw. */
export function pageOfRows(marks: Marks, query: RowQuery): RowPage {
  const { fromMs, toMs, bins, search, controller, outcomes, order, offset, limit } = query;
  const isNamed = nameTest(marks, query);
  const isChosen = (run: RunMark): boolean =>
    run.controller === (controller ?? run.controller) && (outcomes?.includes(run.result) ?? true);
  const counts = { versions: zeros(query), runs: zeros(query), errors: zeros(query) };
  const found: { row: Row; lastMs: number; count: number }[] = [];
  /** Runs that are shown only for what they wrote. One may be in a thousand rows, and counts once. */
  const foreignRuns = new Set<RunMark>();

  for (const row of marks.rows) {
    if (!isNamed(row)) continue;
    const seen = { row, lastMs: 0, count: 0 };
    const see = ({ timeMs }: { timeMs: number }): number | undefined => {
      const bin = binOf(timeMs, query);
      if (bin === undefined) return undefined;
      seen.lastMs = Math.max(seen.lastMs, timeMs);
      seen.count++;
      return bin;
    };
    for (const run of row.runs) {
      const bin = isChosen(run) ? see(run) : undefined;
      if (bin === undefined) continue;
      if (run.key === row.key && run.kind === row.kind) countRun(counts, run, bin);
      else foreignRuns.add(run);
    }
    if ((controller ?? outcomes) && seen.count === 0) continue;
    for (const version of marks.versionsOf(row)) {
      const bin = see(version);
      if (bin !== undefined) countIn(counts.versions, bin);
    }
    if (seen.count > 0 || search) found.push(seen);
  }
  for (const run of foreignRuns) {
    const own = marks.row(run.kind, run.key);
    if (own && !isNamed(own)) countRun(counts, run, binOf(run.timeMs, query) ?? 0);
  }

  if (order !== 'name') found.sort((a, b) => (order === 'latest' ? b.lastMs - a.lastMs : b.count - a.count));
  const rows = found.slice(offset, offset + limit).map(({ row }): DrawnRow => {
    const versions = marks.versionsOf(row).toSorted((a, b) => a.sequence - b.sequence);
    return {
      kind: row.kind,
      key: row.key,
      lives: livesOf(versions, query),
      versions: clustersOf(versions, query, ({ isDeletion }) => Number(isDeletion)),
      runs: clustersOf(row.runs.filter(isChosen), query, ({ result }) =>
        ERRORS.has(result) ? 2 : Number(result !== 'success'),
      ),
    };
  });
  return { fromMs, toMs, bins, total: found.length, counts, offset, rows };
}
