import { notes, rounded, type Figure } from '../report.ts';
import { costOf, counted, cpuEach, sum, type Cost } from './meters.ts';
import { CONCURRENCY, WAIT_MS, type Tally } from './pod-controller.ts';
import type { Work } from './pod.ts';
import { growTo, onStage, pollGently, type Stage } from './stage.ts';

const EVENTS = 30_000;
/** At this rate batches are small, and each event bears more of their cost. */
const STEADY_PER_SECOND = 1000;
const STEADY_EVENTS = 4 * STEADY_PER_SECOND;
/** Six seconds of work. */
const RUNS_PER_WORKER = (6000 / WAIT_MS) * CONCURRENCY;
const WARM_UP_RUNS = RUNS_PER_WORKER / 5;

interface Sent extends Cost<string> {
  /** From when every cache had all the changes, so that taking them in is not counted against the runs. */
  runsPerSecond: number;
}

interface Traffic {
  workers: number;
  events: Sent;
  runs: Sent;
}

/** From the first change until every worker's cache has them all, and all the runs that they earn have ended. */
async function send(stage: Stage, count: number, work: Work, perSecond?: number): Promise<Sent> {
  const { workers, watcher, nats, source } = stage;
  const total = async (): Promise<Omit<Tally, 'heapBytes'>> => {
    const tallies = await Promise.all(workers.map((worker) => worker.tally()));
    return {
      changes: sum(tallies.map(({ changes }) => changes)),
      runs: sum(tallies.map(({ runs }) => runs)),
      lastAt: Math.max(...tallies.map(({ lastAt }) => lastAt)),
    };
  };
  const before = await total();
  const lapses = (): number =>
    sum(workers.map((each) => each.process.output().split('not a member of the log').length));
  const lapsesBefore = lapses();
  let backlog: { runs: number; at: number } | undefined;
  const isDone = async (): Promise<boolean> => {
    // No predicate is asked while a worker has no lease, so the count would never be full.
    if (lapses() > lapsesBefore) return true;
    const askedAt = Date.now();
    const { changes, runs } = await total();
    if (changes - before.changes < count * workers.length) return false;
    const left = (work === 'wait' ? count : 0) - (runs - before.runs);
    backlog ??= { runs: left, at: askedAt };
    return left <= 0;
  };
  const pids = { watcher: watcher.process.pid, NATS: nats.process.pid, 'one worker': workers[0]?.process.pid ?? NaN };
  const began = Date.now();
  const { micros } = await costOf(pids, async () => {
    await (perSecond ? source.changeSteadily(count, work, perSecond) : source.change(count, work));
    await pollGently(watcher, isDone);
  });
  if (lapses() > lapsesBefore || !backlog) {
    notes.line(`One of ${workers.length} workers lost its lease, which voids a figure. The machine is too busy.`);
    return { micros, seconds: NaN, runsPerSecond: NaN };
  }
  const { lastAt } = await total();
  return { micros, seconds: (lastAt - began) / 1000, runsPerSecond: (1000 * backlog.runs) / (lastAt - backlog.at) };
}

async function traffic(stage: Stage, workers: number): Promise<Traffic> {
  await growTo(stage, workers);
  // A new worker would otherwise spend the measure compiling.
  await send(stage, workers * WARM_UP_RUNS, 'wait');
  const runs = await send(stage, workers * RUNS_PER_WORKER, 'wait');
  return { workers, runs, events: await send(stage, EVENTS, 'none') };
}

async function figuresAt(objects: number, stage: Stage): Promise<Figure[]> {
  const one = await traffic(stage, 1);
  const steady = await send(stage, STEADY_EVENTS, 'none', STEADY_PER_SECOND);
  const [two, four] = [await traffic(stage, 2), await traffic(stage, 4)];
  const at = `${counted(objects)} objects`;
  return [
    ...[one, two, four].map(({ workers, events }) => ({
      what: `Events into the cache of ${workers} ${workers === 1 ? 'worker' : 'workers'}, ${at}`,
      value: EVENTS / events.seconds,
      unit: '/s',
      atLeast: workers === 1 ? 5000 : undefined,
      detail: cpuEach(events, EVENTS),
    })),
    {
      what: `Events sent at ${counted(STEADY_PER_SECOND)} a second to 1 worker, ${at}`,
      value: STEADY_EVENTS / steady.seconds,
      unit: '/s',
      detail: cpuEach(steady, STEADY_EVENTS),
    },
    ...[two, four].map((many) => ({
      what: `Runs of ${WAIT_MS} ms on ${many.workers} workers against 1, ${at}`,
      value: many.runs.runsPerSecond / one.runs.runsPerSecond,
      unit: 'x',
      atLeast: many === four ? 3.6 : undefined,
      detail: `${rounded(many.runs.runsPerSecond)} and ${rounded(one.runs.runsPerSecond)} a second, ${CONCURRENCY} at a time on each; ${cpuEach(many.runs, many.workers * RUNS_PER_WORKER)}`,
    })),
  ];
}

/** Events and runs a second, with one, two and four workers. */
export async function measureTraffic(sizes: number[]): Promise<Figure[]> {
  const figures: Figure[] = [];
  // With fewer objects than changes, the runs of one key would merge.
  for (const objects of sizes.filter((size) => size >= 4 * RUNS_PER_WORKER)) {
    figures.push(...(await onStage(objects, (stage) => figuresAt(objects, stage))));
  }
  return figures;
}
