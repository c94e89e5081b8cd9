import type { Manager } from '../../libs/engine/index.ts';
import type { Archive } from '../../libs/history/archive/archive.ts';
import { openBundles } from '../../libs/history/joined/open.ts';
import type { Origin } from '../../libs/history/replay/offline-code.ts';
import { readSecretsFile, type GivenSecret } from '../../libs/history/secrets-file.ts';
import { BUILT_IN_CRDS } from '../../libs/resources/crds.ts';
import { KubeTransport } from '../../libs/shared/kube/transport.ts';
import { UserError } from '../../libs/shared/process/errors.ts';
import { startCluster, type ClusterOptions, type SandboxCluster } from '../cluster.ts';
import type { Supervisor } from '../supervisor.ts';
import { readOutsideChanges, type OutsideChange } from './changes.ts';
import { forkServerArgs } from './disarm.ts';
import type { RecordedEffect } from './effects.ts';
import type { ModuleFacts } from './module.ts';
import { Notes, type ForkNote } from './notes.ts';
import { momentOf, Past, type ForkPoint, type Moment } from './past.ts';
import { Player } from './play.ts';
import { Restorer } from './restore.ts';
import { SecretValues } from './secrets.ts';
import { Store } from './store.ts';
import type { ForkClock, WorkerSetUp } from './worker.ts';

export interface ForkRequest {
  /** The paths of bundles, or of folders of them. */
  from: string[];
  at: ForkPoint | undefined;
  /** The path of a file of Secrets. */
  secrets: string | undefined;
  inspect: (origins: Origin[]) => Promise<ModuleFacts>;
}

export interface PlayHooks {
  /** Called before the first change and after each. */
  settle: () => Promise<void>;
  /** Called when the clock has moved, before the change that it moved to. */
  onClock?: () => void;
}

async function withBundle<T>(paths: string[], read: (bundle: Archive) => Promise<T>): Promise<T> {
  const bundle = await openBundles(paths);
  return read(bundle).finally(() => bundle.close());
}

/** A sandbox's cluster that begins as a recorded one was. It starts that cluster itself, and can write to no other. */
export class Fork {
  clock: ForkClock;
  /** How many objects were restored. */
  restored = 0;
  readonly #from: string[];
  readonly #past: Past;
  readonly #module: ModuleFacts;
  readonly #secrets: SecretValues;
  readonly #notes: Notes;
  #transport: KubeTransport | undefined;
  #player: Player | undefined;
  /** Those that have not been played. */
  #changes: OutsideChange[] | undefined;

  private constructor(from: string[], past: Past, module: ModuleFacts, given: GivenSecret[], notes: Notes) {
    this.#from = from;
    this.#past = past;
    this.#module = module;
    this.#notes = notes;
    this.#secrets = new SecretValues(given, past.moment.timeMs, notes);
    const stretch = { from: past.moment.sequence, until: Infinity };
    this.clock = { reachedMs: past.moment.timeMs, sinceMs: Date.now(), stretch };
  }

  /** Reads the files, so that a bad one is refused before any server starts. */
  static async open({ from, at, secrets, inspect }: ForkRequest): Promise<Fork> {
    const notes = new Notes();
    const given = secrets === undefined ? [] : readSecretsFile(secrets);
    const past = await withBundle(from, (bundle) => Past.read(bundle, at, notes));
    const module = await inspect([...past.origins.values()]);
    if (module.failure !== undefined)
      notes.add(
        'missing',
        undefined,
        `The controllers' CRDs may be unknown, since adding them failed: ${module.failure}`,
      );
    const fork = new Fork(from, past, module, given, notes);
    // Which of the later answers to effects are due depends on the next outside change.
    if (past.effects.some(({ sequence }) => sequence >= 0)) await fork.#unplayed();
    return fork;
  }

  get moment(): Moment {
    return this.#past.moment;
  }

  get notes(): ForkNote[] {
    return this.#notes.all;
  }

  get effects(): RecordedEffect[] {
    return this.#past.effects;
  }

  get setUp(): WorkerSetUp {
    return { namespace: this.#module.namespace, settings: this.#module.settings };
  }

  /** The objects are in place before the controller manager starts. `crds` are installed over the recorded ones. */
  startCluster(
    supervisor: Supervisor,
    options: Pick<ClusterOptions, 'controllerManager' | 'say'>,
    crds: Parameters<Manager['installCrds']>[0],
  ): Promise<SandboxCluster> {
    const prepare = async (kubeconfig: string, etcdUrl: string): Promise<void> => {
      options.say?.('Starting from the bundle');
      this.#transport = await KubeTransport.open({ kubeconfig, context: undefined }, { userAgent: 'tidelog-fork' });
      const store = new Store(this.#transport, etcdUrl, this.#notes);
      const parts = { store, past: this.#past, secrets: this.#secrets, notes: this.#notes };
      const given = crds.map((each) => ('crd' in each ? each.crd : each));
      const restorer = new Restorer(parts, [...given, ...this.#module.crds, ...BUILT_IN_CRDS]);
      this.restored = await restorer.restore(crds, this.#module.namespace);
      this.#player = new Player(parts, restorer);
      this.clock = { ...this.clock, sinceMs: Date.now() };
    };
    return startCluster(supervisor, { ...options, ...forkServerArgs(supervisor.directory), prepare });
  }

  /** Refuses a point that the bundle does not reach, or that the fork has passed. */
  async resolve(until: ForkPoint): Promise<Moment> {
    const moment = await withBundle(this.#from, (bundle) => momentOf(bundle, until));
    const { from } = this.clock.stretch;
    if (moment.sequence >= from) return moment;
    throw new UserError(`Cannot play back to position ${moment.sequence}: the fork is at position ${from}.`);
  }

  /** Plays the outside changes up to a point, or all that are left, and resolves with how many it made. */
  async play(until: ForkPoint | undefined, { settle, onClock }: PlayHooks): Promise<number> {
    const limit = until && (await this.resolve(until));
    const timeLimitMs = until && 'timeMs' in until ? until.timeMs : Infinity;
    const changes = await this.#unplayed();
    let played = 0;
    await settle();
    for (let next; (next = changes[0]);) {
      if (next.sequence > (limit?.sequence ?? Infinity) || next.timeMs > timeLimitMs) break;
      changes.shift();
      this.#advanceClock(next, changes[0]);
      onClock?.();
      if (!(await this.#player?.play(next))) continue;
      played++;
      await settle();
    }
    return played;
  }

  async close(): Promise<void> {
    await this.#transport?.close();
  }

  async #unplayed(): Promise<OutsideChange[]> {
    this.#changes ??= await withBundle(this.#from, (bundle) => readOutsideChanges(bundle, this.#past));
    this.clock.stretch.until = this.#changes[0]?.sequence ?? Infinity;
    return this.#changes;
  }

  /** The clock never goes back, although playing may take longer than the changes did. */
  #advanceClock({ sequence, timeMs }: Moment, following: Moment | undefined): void {
    const { reachedMs, sinceMs } = this.clock;
    const now = Date.now();
    const stretch = { from: sequence, until: following?.sequence ?? Infinity };
    this.clock = { reachedMs: Math.max(timeMs, reachedMs + now - sinceMs), sinceMs: now, stretch };
  }
}
