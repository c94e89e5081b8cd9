import { AsyncLocalStorage } from 'node:async_hooks';
import { LRUCache } from 'lru-cache';
import { Registry } from 'prom-client';
import type { Cluster } from '../../engine/client/call.ts';
import type { ControllerDefinition } from '../../engine/manager/definition.ts';
import { Host, type HostOptions } from '../../engine/manager/host.ts';
import { Router, type FaultListener } from '../../engine/queue/router.ts';
import type { AmbientRun } from '../../engine/run/ambient.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import { UserError } from '../../shared/process/errors.ts';
import { createLogger } from '../../shared/process/logger.ts';
import { sharedAbortController } from '../../shared/process/tasks.ts';
import type { GivenSecret } from '../secrets-file.ts';
import { describeCall } from './compare.ts';
import { watchForSightings } from './sightings.ts';
import { vocabularyOf, type Vocabulary } from './stand-ins/vocabulary.ts';
import { sourceTextOf } from './stand-ins/source-text.ts';
import { controlDraws } from './stand-ins/surroundings.ts';

/** The arguments that a process gave its adders. Records with equal set-ups share one set of controllers. */
export interface SetUp {
  namespace: string;
  settings: Record<string, unknown>;
  dependencies: Record<string, unknown>;
}

export type Origin = Pick<RunRecord, 'controller' | 'worker' | 'namespace' | 'settings' | 'dependencies'>;

/** The controllers to replay. */
export interface ReplayCode {
  /** The code version as run records have it, if known. */
  version: string | undefined;
  /** The source text by path, in which to look for the cause of a divergence. */
  files?: ReadonlyMap<string, string> | undefined;
  /** Where there are no `files`, these lead to the source text. */
  adders?: readonly Function[] | undefined;
  /** Real values, in place of stand-ins. */
  secrets?: readonly GivenSecret[] | undefined;
  /** By name, the answers to effects that a record lacks. */
  effectAnswers?: Readonly<Record<string, unknown>> | undefined;
  /** Undefined for a record that is plainly another program's. */
  setUpOf(origin: Origin): SetUp | undefined;
  add(host: Host, setUp: SetUp): Promise<void>;
}

export interface OfflineController {
  definition: ControllerDefinition;
  router: Router;
  namespace: string;
}

/** Nothing of a replay holds an address or a credential. Any use of the cluster is a bug in Tidelog. */
export const NO_CLUSTER: Cluster = new Proxy({} as Cluster, {
  get: (): never => {
    throw new Error('a replay has no cluster');
  },
});

/** A program's controllers as its processes had them, with no cluster, no NATS, and metrics that nobody reads. */
export class OfflineCode {
  readonly ambient: AmbientRun = new AsyncLocalStorage();
  readonly logger = createLogger('silent', {}, { write: () => {} });
  readonly code: ReplayCode;
  /** The name of every controller in any set-up so far. */
  readonly names = new Set<string>();
  /** The ids of the probes that changed nothing. */
  readonly idleProbes: LRUCache<string, true> = new LRUCache({ max: 50_000 });
  #vocabulary: Vocabulary | undefined;
  #onFault: FaultListener | undefined;
  readonly #built = new Map<string, Promise<Map<string, OfflineController>>>();

  constructor(code: ReplayCode, onFault?: FaultListener) {
    this.code = code;
    this.#onFault = onFault;
    if (!code.files) return;
    // A sighting names its wrapper's caller, so its wrappers must be the outer ones.
    controlDraws();
    watchForSightings(code.files, this.ambient);
  }

  get vocabulary(): Vocabulary {
    const { files, adders = [] } = this.code;
    return (this.#vocabulary ??= vocabularyOf(files ? [...files.values()].join('\n') : sourceTextOf(adders)));
  }

  get setUps(): number {
    return this.#built.size;
  }

  /** Sends the faults of predicates, mappers and indexers to `listener` while `task` runs. Tasks must not overlap. */
  async withFaultListener<T>(listener: FaultListener, task: () => Promise<T>): Promise<T> {
    const usual = this.#onFault;
    this.#onFault = listener;
    return task().finally(() => (this.#onFault = usual));
  }

  /** A set-up is built again when a record next asks for it. */
  forgetSetUps(): void {
    this.#built.clear();
  }

  /** The controllers by name. Rejects with the error of an adder that throws. */
  async controllersFor(origin: Origin): Promise<ReadonlyMap<string, OfflineController>> {
    const setUp = this.code.setUpOf(origin);
    if (!setUp) return new Map();
    const id = JSON.stringify(setUp);
    const built = this.#built.get(id) ?? this.#build(setUp, origin.worker);
    this.#built.set(id, built);
    return built;
  }

  async #build(setUp: SetUp, name: string): Promise<Map<string, OfflineController>> {
    const { ambient, logger } = this;
    const { namespace } = setUp;
    const caller = (call: Parameters<typeof describeCall>[0]): Promise<never> =>
      Promise.reject(new UserError(`a replay has no cluster, and no record of "${describeCall(call)}" outside a run`));
    const options = {
      name,
      namespace,
      logger,
      role: 'replay',
      registry: new Registry(),
      stopping: sharedAbortController().signal,
      // Only a running host reads these settings.
      settings: {} as HostOptions['settings'],
      controllerSettings: setUp.settings,
      offline: { caller, ambient },
    };
    const host = new Host(options, NO_CLUSTER);
    await this.code.add(host, setUp);
    const controllers = new Map<string, OfflineController>();
    for (const definition of host.controllers.definitions.values()) {
      const router = new Router(definition, (...fault) => this.#onFault?.(...fault));
      controllers.set(definition.name, { definition, router, namespace });
      this.names.add(definition.name);
    }
    return controllers;
  }
}
