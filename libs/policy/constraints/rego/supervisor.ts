import { Mutex } from 'async-mutex';
import { messageOf } from '../../../shared/process/errors.ts';
import type { Logger } from '../../../shared/process/logger.ts';
import { Notifier } from '../../../shared/process/notifier.ts';
import { Backoff, sleep, unlessAborted } from '../../../shared/process/tasks.ts';
import type { Inventory } from '../inventory.ts';
import { OpaConnection } from './connection.ts';
import type { ExternalData } from './external-data.ts';
import type { RegoCode } from './gate.ts';
import { guardMemory } from './memory.ts';
import { OpaServer } from './server.ts';

/** The templates changed while a review waited for `opa`, so it must choose its constraints again. */
export class SupersededError extends Error {
  override readonly name: string = 'SupersededError';
}

export interface SupervisorOptions {
  opa: () => Promise<string>;
  inventory: Inventory;
  externalData: ExternalData | undefined;
  logger: Logger;
  signal: AbortSignal;
}

const HEALTHY_AFTER_MS = 1000;

/**
 * Keeps one `opa` serving the code in force, and none if there is no such code. A child's code never changes: for new
 * code, as after a crash, a fresh child is started and given the inventory, and takes over in one step. The old one
 * finishes the reviews that it has.
 */
export class Supervisor {
  readonly #options: SupervisorOptions;
  readonly #changes = new Notifier();
  readonly #children = new Set<OpaConnection>();
  readonly #deployment = new Mutex();
  readonly #watching: Promise<void>;
  #codes: RegoCode[] = [];
  #current: OpaServer | undefined;
  #stopGuarding: (() => void) | undefined;

  constructor(options: SupervisorOptions) {
    this.#options = options;
    this.#watching = this.#watch().catch((error: unknown) => {
      if (!options.signal.aborted) throw error;
    });
  }

  get signal(): AbortSignal {
    return this.#options.signal;
  }

  get pids(): number[] {
    return [...this.#children].flatMap(({ pid }) => pid ?? []);
  }

  /** Calls `commit` at the moment from which the code is served. If it rejects, nothing has changed. */
  deploy(given: RegoCode[], commit: () => void): Promise<void> {
    const codes = [...new Map(given.map((code) => [code.id, code])).values()];
    return this.#deployment.runExclusive(async () => {
      const finish = (): void => {
        this.#codes = codes;
        commit();
      };
      if (!codes.every((code) => this.#current?.has(code))) return this.#replace(codes, finish);
      // The code of a removed template can stay where it is, since no query names it.
      if (codes.length === 0) this.#switchTo(undefined);
      finish();
    });
  }

  /** Runs `use` with a live server that has the code, waiting for one if need be. */
  async withServer(codes: RegoCode[], signal: AbortSignal, use: (server: OpaServer) => Promise<void>): Promise<void> {
    while (this.#current?.isAlive === false) await this.#changes.after(this.#changes.version, signal);
    const server = this.#current;
    if (!server || !codes.every((code) => server.has(code))) throw new SupersededError();
    const release = server.hold();
    try {
      await use(server);
    } finally {
      release();
    }
  }

  /** Resolves when every later review will see this version of the inventory. */
  async holds(version: number, signal: AbortSignal): Promise<void> {
    this.#current?.hurry(version);
    await this.#changes.until(() => (this.#current?.inventoryVersion ?? Infinity) >= version, signal);
  }

  /** Call it once the signal has aborted. */
  async close(): Promise<void> {
    await Promise.all([this.#watching, this.#deployment.waitForUnlock()]);
    for (const child of this.#children) child.kill('the client was closed');
    await Promise.all([...this.#children].map((child) => child.ended));
  }

  #needsReplacing(): boolean {
    return this.#current !== undefined && (!this.#current.isAlive || this.#current.needsReplacing);
  }

  async #watch(): Promise<void> {
    const { signal, logger } = this.#options;
    const backoff = new Backoff(20, 2000);
    for (;;) {
      const since = performance.now();
      await this.#changes.until(() => this.#needsReplacing(), signal);
      if (performance.now() - since > HEALTHY_AFTER_MS) backoff.reset();
      const lost = this.#current?.connection.signal;
      if (lost?.aborted) logger.warn({ cause: messageOf(lost.reason) }, 'restarting opa');
      await sleep(backoff.next(), signal);
      await this.#deployment
        .runExclusive(async () => {
          if (this.#needsReplacing()) await this.#replace(this.#codes, () => {});
        })
        .catch((error: unknown) => {
          signal.throwIfAborted();
          logger.error({ cause: messageOf(error) }, 'cannot start opa');
        });
    }
  }

  async #replace(codes: RegoCode[], commit: () => void): Promise<void> {
    const { opa, inventory, externalData, logger, signal } = this.#options;
    signal.throwIfAborted();
    const connection = await OpaConnection.open(await opa(), codes, externalData);
    this.#adopt(connection);
    const server = new OpaServer(connection, codes, inventory, () => this.#changes.notify());
    try {
      await unlessAborted(connection.whenServing(), signal);
      await unlessAborted(server.fill(inventory.version), signal);
      // No review may see an older inventory than the one before it did.
      const served = (): number => Math.min(this.#current?.inventoryVersion ?? Infinity, inventory.version);
      while (server.inventoryVersion < served()) await unlessAborted(server.fill(inventory.version), signal);
    } catch (error) {
      connection.kill(messageOf(error));
      throw error;
    }
    server.serve();
    this.#switchTo(server);
    commit();
    logger.info({ opaPid: connection.pid, socket: connection.socket, templates: codes.length }, 'opa is serving');
  }

  #adopt(child: OpaConnection): void {
    if (this.#children.size === 0) this.#stopGuarding = guardMemory(this.#children);
    this.#children.add(child);
    void child.ended.then(() => {
      this.#children.delete(child);
      if (this.#children.size === 0) this.#stopGuarding?.();
    });
  }

  #switchTo(server: OpaServer | undefined): void {
    const old = this.#current;
    this.#current = server;
    old?.retire();
    this.#changes.notify();
  }
}
