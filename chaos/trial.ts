import { join } from 'node:path';
import { messageOf } from '../libs/shared/process/errors.ts';
import { AdmissionProber } from './checks/admission.ts';
import { convergence } from './checks/convergence.ts';
import { allOf, combined, type Finding } from './checks/finding.ts';
import { noKeySlowed } from './checks/loops.ts';
import { runsReplay } from './checks/replay.ts';
import { atLeastOnce, oneRunAtATime } from './checks/runs.ts';
import { noSecretInFiles, noSecretInNats } from './checks/secrets.ts';
import { oneSnapshot } from './checks/snapshots.ts';
import { backoffHolds, pulsesBeat } from './checks/timers.ts';
import { comesTrue, tick } from './clock.ts';
import { insist } from './faults/fault.ts';
import { addConstraint, furnish, mapFor } from './furniture.ts';
import { History } from './history.ts';
import { Random } from './random.ts';
import { Workload } from './workload.ts';
import type { World } from './world/world.ts';

export const PROMISES = [
  'convergence',
  'one run per key',
  'at least once',
  'one snapshot',
  'timers and backoff',
  'a function of its record',
  'no Secret value',
  'admission without NATS',
] as const;

export type PromiseName = (typeof PROMISES)[number];
export type Verdict = Record<PromiseName, Finding>;

export function isUpheld({ judged, violations }: Finding): boolean {
  return judged > 0 && violations.length === 0;
}

/** A world at work, and the evidence for and against each promise. */
export class Trial {
  readonly world: World;
  readonly history: History;
  readonly workload: Workload;
  readonly prober: AdmissionProber;
  readonly bundles: string[] = [];
  readonly #gathered: Partial<Verdict> = {};
  #pulses = { starter: '', natsLosses: -1 };
  #doomedKeys = 0;

  private constructor(world: World, prober: AdmissionProber, seed: number) {
    this.world = world;
    this.history = new History(world.traceFile);
    this.workload = new Workload(world, this.history, new Random(seed, 'workload'));
    this.prober = prober;
    void prober.run(world.ended);
  }

  static async begin(world: World, seed: number): Promise<Trial> {
    await furnish(world.client);
    await world.startServices();
    await addConstraint(world.client);
    return new Trial(world, await AdmissionProber.open(world), seed);
  }

  /** Pulses die with NATS's data, so new ones are started after each loss. Their starter goes, or a sweep would revive them. */
  async startPulses(): Promise<void> {
    const natsLosses = this.history.natsLosses.length;
    if (this.#pulses.natsLosses === natsLosses) return;
    this.#pulses = { starter: `pulse-${natsLosses}`, natsLosses };
    const starter = await this.world.client.create(mapFor('starter', 'default', this.#pulses.starter));
    await insist('start the pulses', async () => this.#pulsesSince(0).violations.length === 0);
    await this.world.client.delete(starter);
  }

  /** A fault that may restart a key's backoff excuses its next dozen runs, which can take minutes. A new key owes it nothing. */
  async addDoomedKey(): Promise<void> {
    const map = mapFor('doomed', 'default', `doomed-later-${this.#doomedKeys++}`);
    await insist('add a key that always fails', () => this.world.client.apply(map));
  }

  /** If the faults came so thickly that no key had the time to slow down, one is given it now. */
  async awaitBackoff(patienceMs: number): Promise<void> {
    const hasEvidence = async (): Promise<boolean> => backoffHolds(this.history).judged > 0;
    if (await hasEvidence()) return;
    await this.addDoomedKey();
    await comesTrue(hasEvidence, patienceMs, 1000);
  }

  /** Waits, with the parts back and the workload at rest, for what must come about. Resolves with whether it did. */
  async settle(patienceMs: number): Promise<boolean> {
    const mendedAt = tick();
    let latest: Partial<Verdict> = {};
    const unanswered = (error: unknown): Finding => ({ judged: 0, violations: [messageOf(error)] });
    const hasSettled = await comesTrue(
      async () => {
        latest = {
          convergence: await convergence(this.world, this.history, this.prober).catch(unanswered),
          'at least once': atLeastOnce(this.history),
          'timers and backoff': this.#pulsesSince(mendedAt),
        };
        return Object.values(latest).every(({ violations }) => violations.length === 0);
      },
      patienceMs,
      1000,
    );
    // Its evidence is the whole history, so the latest finding includes the earlier ones.
    delete this.#gathered['at least once'];
    for (const name of PROMISES) if (latest[name]) this.#gather(name, latest[name]);
    if (hasSettled) this.history.settledAt.push(tick());
    return hasSettled;
  }

  /** Takes what a fault could destroy: the contents of NATS. */
  async secureEvidence(): Promise<void> {
    const { world, workload } = this;
    const bundle = join(world.supervisor.directory, 'logs', `history-${this.bundles.length + 1}.tidelog.gz`);
    await insist('export a bundle', async () => {
      const child = await world.tidelog(['export', '-f', bundle]);
      if ((await child.exited).code !== 0) throw new Error(child.output());
    });
    this.bundles.push(bundle);
    await insist('read NATS', async () =>
      this.#gather('no Secret value', await noSecretInNats(world, workload.canary)),
    );
  }

  /** Ends the services, and judges. */
  async conclude(): Promise<Verdict> {
    const { world, history } = this;
    await world.stopServices();
    this.#gather('a function of its record', await runsReplay(world, this.bundles));
    const logs = world.everyPod.map(({ service }) => service.process.logFile);
    this.#gather('no Secret value', await noSecretInFiles([...logs, ...this.bundles], this.workload.canary));
    this.#gather('convergence', await noKeySlowed(logs));
    const crashed = (worker: string, from: number, to: number): boolean =>
      world.everyPod.some((pod) => pod.name === worker && pod.crashedBetween(from, to));
    this.#gather('one run per key', oneRunAtATime(history));
    this.#gather('one snapshot', oneSnapshot(history, crashed));
    this.#gathered['timers and backoff'] = allOf(
      this.#gathered['timers and backoff'] ?? combined(),
      backoffHolds(history),
    );
    this.#gather('admission without NATS', this.prober.finding);
    return Object.fromEntries(PROMISES.map((name) => [name, this.#gathered[name] ?? combined()])) as Verdict;
  }

  #pulsesSince(time: number): Finding {
    const { starter, natsLosses } = this.#pulses;
    return natsLosses === this.history.natsLosses.length ? pulsesBeat(this.history, starter, time) : combined();
  }

  #gather(name: PromiseName, finding: Finding): void {
    this.#gathered[name] = combined(this.#gathered[name] ?? combined(), finding);
  }
}
