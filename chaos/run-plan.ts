import { cp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../libs/shared/process/errors.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import type { Say } from '../sandbox/tools/index.ts';
import { tick } from './clock.ts';
import { EVENTS_MIB } from './faults/nats.ts';
import { during } from './history.ts';
import { FAULTS, type FaultName, type Plan, type Round } from './plan.ts';
import { Random } from './random.ts';
import { isUpheld, Trial, type Verdict } from './trial.ts';
import { World } from './world/world.ts';

export interface RunOptions {
  /** Gives the `tidelog` to put on trial, which it may build in that folder. */
  cliIn: (folder: string) => Promise<string>;
  /** How long the cluster may take to settle once the parts are back. */
  patienceMs: number;
  /** Where a run that fails leaves its logs and bundles. */
  keepIn: string;
  say: Say;
}

export interface Outcome {
  verdict: Verdict | undefined;
  /** Why the plan could not be carried out to its end. */
  mishap: string | undefined;
  faults: string[];
  changes: number;
  hasPassed: boolean;
}

const CHANGE_EVERY_MS = 120;
const LOSE_HISTORY: FaultName[] = ['wipe NATS', 'restore NATS', 'fill EVENTS'];

async function playRound(trial: Trial, round: Round, random: Random, { patienceMs, say }: RunOptions): Promise<void> {
  const { world, history, workload, prober } = trial;
  const tryNewAdmissionPod = (): Promise<void> => prober.tryNewPod(patienceMs);
  const mended = new AbortController();
  const lanes = round.map(async (steps) => {
    for (const { fault: name, afterMs, lastsMs } of steps) {
      await delay(afterMs);
      say(`  ${name}`);
      const context = { world, history, workload, random, last: () => delay(lastsMs), tryNewAdmissionPod };
      await during(history.faults, { name }, () => FAULTS[name](context));
    }
  });
  const allEnded = Promise.allSettled(lanes).then(() => mended.abort());
  await Promise.all([workload.run(CHANGE_EVERY_MS, mended.signal), allEnded]);
  await Promise.all(lanes);
}

async function playRounds(trial: Trial, { seed, rounds }: Plan, options: RunOptions): Promise<void> {
  const random = new Random(seed, 'victims');
  for (const [index, round] of rounds.entries()) {
    await trial.startPulses();
    if (index > 0) await trial.addDoomedKey();
    if (index > 0 && round.flat().some(({ fault }) => LOSE_HISTORY.includes(fault))) await trial.secureEvidence();
    options.say(`Round ${index + 1} of ${rounds.length}`);
    await playRound(trial, round, random, options);
    const mendedAt = tick();
    const hasSettled = await trial.settle(options.patienceMs);
    options.say(`  ${hasSettled ? 'settled' : 'NOT settled'} after ${((tick() - mendedAt) / 1000).toFixed(1)} s`);
    if (!hasSettled) return;
  }
  await trial.awaitBackoff(options.patienceMs);
}

function describe(error: unknown): string {
  return error instanceof Error && error.cause ? `${error.message}: ${describe(error.cause)}` : messageOf(error);
}

export async function runPlan(plan: Plan, options: RunOptions): Promise<Outcome> {
  const { keepIn, say } = options;
  const supervisor = await Supervisor.create();
  let [world, trial, verdict, mishap]: [World?, Trial?, Verdict?, string?] = [];
  const noteMishap = (error: unknown): void => void (mishap ??= describe(error));
  try {
    const watcherArgs = [`--events-size=${EVENTS_MIB}Mi`, '--requeues-size=1Mi'];
    world = await World.start(supervisor, {
      ...plan,
      cli: await options.cliIn(supervisor.directory),
      watcherArgs,
      say,
    });
    trial = await Trial.begin(world, plan.seed);
    await playRounds(trial, plan, options).catch(noteMishap);
    await trial.secureEvidence().catch(noteMishap);
    verdict = await trial.conclude();
  } catch (error) {
    noteMishap(error);
  }

  const hasPassed = mishap === undefined && verdict !== undefined && Object.values(verdict).every(isUpheld);
  await world?.stop();
  await rm(keepIn, { recursive: true, force: true });
  if (!hasPassed) {
    await cp(join(supervisor.directory, 'logs'), keepIn, { recursive: true });
    const account = { plan, mishap, verdict, wallClockLeadMs: Date.now() - tick(), history: trial?.history };
    await writeFile(join(keepIn, 'account.json'), JSON.stringify(account, undefined, 1));
  }
  await supervisor.stop();
  const faults = trial?.history.faults.filter(({ to }) => to < Infinity).map(({ name }) => name) ?? [];
  return { verdict, mishap, faults, changes: trial?.workload.made ?? 0, hasPassed };
}
