import { messageOf, truncate } from '../../../shared/process/errors.ts';
import { Notifier } from '../../../shared/process/notifier.ts';
import type { Inventory } from '../inventory.ts';
import type { Answer, OpaConnection } from './connection.ts';
import type { RegoCode } from './gate.ts';
import { InventoryCopy } from './inventory-copy.ts';
import { REVIEW_PATH } from './own-modules.ts';

/** How long changes to the inventory gather before a write, unless somebody waits for them. */
const GATHER_MS = 10;
/** A write holds new queries back only while every running one is younger than this. */
const QUICK_QUERY_MS = 250;
/** How stale slow queries may make the inventory, plus twice the start-up time of a child. */
const MAX_STALE_MS = 1000;
/** A child with an abandoned query is replaced at this age, plus ten times the time that it took to start. */
const MIN_LIFE_MS = 10_000;

/**
 * One child, with its code and its copy of the inventory.
 *
 * Inside `opa` a write waits for running queries, and new queries wait behind it, so one slow policy would stall every
 * review. A write is therefore sent only when no query runs. If slow queries leave no such moment, the server sets
 * `needsReplacing`, and a fresh one takes over with the inventory as it is then.
 *
 * Some built-ins cannot be interrupted, so a query that was given up may still be running. Such a server is never written
 * to again, and is replaced before long.
 */
export class OpaServer {
  readonly connection: OpaConnection;
  readonly #ids: Set<string>;
  readonly #copy: InventoryCopy | undefined;
  readonly #onChange: () => void;
  readonly #activity = new Notifier();
  /** Oldest first. */
  readonly #queries = new Set<{ startedAt: number }>();
  readonly #createdAt = performance.now();
  #startMs = 0;
  #holders = 0;
  #awaitedVersion = -1;
  #isWriting = false;
  #isRetired = false;
  #replacementTimer: NodeJS.Timeout | undefined;
  /** The server has every inventory change up to this version. */
  inventoryVersion: number;
  /** True if the server still answers, but has a stale inventory or an abandoned query. */
  needsReplacing = false;

  constructor(connection: OpaConnection, codes: RegoCode[], inventory: Inventory, onChange: () => void) {
    this.connection = connection;
    this.#ids = new Set(codes.map(({ id }) => id));
    this.#onChange = onChange;
    const isRead = codes.some(({ readsInventory }) => readsInventory);
    this.#copy = isRead ? new InventoryCopy(inventory, () => this.#activity.notify()) : undefined;
    this.inventoryVersion = isRead ? -1 : Infinity;
    connection.signal.addEventListener('abort', () => {
      this.#copy?.stop();
      clearTimeout(this.#replacementTimer);
      this.#activity.notify();
      onChange();
    });
  }

  get isAlive(): boolean {
    return !this.connection.signal.aborted;
  }

  has(code: RegoCode): boolean {
    return this.#ids.has(code.id);
  }

  /** Brings the server's inventory up to a version. Call it before `serve`. */
  async fill(version: number): Promise<void> {
    while (this.inventoryVersion < version) await this.#write();
  }

  /** Starts sending inventory changes as they happen. */
  serve(): void {
    this.#startMs = performance.now() - this.#createdAt;
    this.#follow().catch((error: unknown) => this.connection.kill(messageOf(error)));
  }

  /** Sends the changes up to this version without waiting for more. */
  hurry(version: number): void {
    this.#awaitedVersion = Math.max(this.#awaitedVersion, version);
    this.#activity.notify();
  }

  /** Keeps the server running, even once retired, until the returned function is called. */
  hold(): () => void {
    this.#holders++;
    return () => {
      this.#holders--;
      if (this.#isRetired) this.retire();
    };
  }

  retire(): void {
    this.#isRetired = true;
    this.#copy?.stop();
    if (this.#holders === 0) this.connection.kill('it was replaced');
  }

  async query(body: string, signal: AbortSignal, explain: boolean): Promise<Answer> {
    const query = { startedAt: 0 };
    try {
      while (this.#isWriting && this.isAlive) await this.#activity.after(this.#activity.version, signal);
      query.startedAt = performance.now();
      this.#queries.add(query);
      const path = explain ? `${REVIEW_PATH}?explain=full&pretty` : REVIEW_PATH;
      return await this.connection.request('POST', path, body, signal);
    } catch (error) {
      if (signal.aborted && this.isAlive) {
        const lifeMs = MIN_LIFE_MS + 10 * this.#startMs;
        this.#replacementTimer ??= setTimeout(
          () => this.#requestReplacement(),
          Math.max(0, this.#createdAt + lifeMs - performance.now()),
        );
      }
      throw error;
    } finally {
      this.#queries.delete(query);
      this.#activity.notify();
    }
  }

  #requestReplacement(): void {
    this.needsReplacing = true;
    this.#onChange();
  }

  /** How much longer the running queries count as quick. */
  #quickForMs(): number {
    const [oldest] = this.#queries;
    if (this.#replacementTimer) return 0;
    return QUICK_QUERY_MS - (oldest ? performance.now() - oldest.startedAt : 0);
  }

  async #follow(): Promise<void> {
    const { signal } = this.connection;
    const copy = this.#copy;
    while (copy) {
      await this.#activity.until(() => copy.backlog > 0, signal);
      await this.#activity.until(() => this.#awaitedVersion > this.inventoryVersion, signal, GATHER_MS);
      const staleTimer = setTimeout(() => this.#requestReplacement(), MAX_STALE_MS + 2 * this.#startMs);
      try {
        while (!(await this.#drainQueries(signal))) await this.#activity.until(() => this.#quickForMs() > 0, signal);
        clearTimeout(staleTimer);
        await this.#write();
      } finally {
        clearTimeout(staleTimer);
        this.#resumeQueries();
      }
      this.#onChange();
    }
  }

  /** Holds new queries back until the running ones have ended, unless one of those turns out slow. */
  async #drainQueries(signal: AbortSignal): Promise<boolean> {
    this.#isWriting = true;
    const isIdle = await this.#activity.until(() => this.#queries.size === 0, signal, this.#quickForMs());
    if (isIdle && !this.#replacementTimer) return true;
    this.#resumeQueries();
    return false;
  }

  #resumeQueries(): void {
    this.#isWriting = false;
    this.#activity.notify();
  }

  async #write(): Promise<void> {
    if (!this.#copy) return;
    const { body, version } = this.#copy.nextPatch();
    const answer = await this.connection.request('PATCH', '/v1/data/inventory', body);
    if (answer.status !== 204) throw new Error(`opa refused the inventory: ${truncate(answer.body, 300)}`);
    this.inventoryVersion = version;
  }
}
