import { Counter, type Registry } from 'prom-client';
import { messageOf } from '../process/errors.ts';
import type { Logger } from '../process/logger.ts';
import { Notifier } from '../process/notifier.ts';
import { restarting } from '../process/tasks.ts';
import { throttled } from '../process/throttle.ts';
import type { LogConnection } from '../nats/connection.ts';
import { PendingRequest, type WitnessedRequest } from './requests.ts';
import { PendingEntry, type AdmissionViolation } from './violations.ts';

const MAX_WAITING = 10_000;
const MAX_WAITING_BYTES = 16 * 2 ** 20;
const BATCH = 256;
const WARNING_INTERVAL_MS = 60_000;

type Pending = PendingEntry | PendingRequest;

/** Records of one sort that wait to be stored. Past its limit, new ones are counted and dropped. */
class Backlog {
  /** In order of arrival. */
  readonly #waiting = new Set<Pending>();
  #bytes = 0;
  readonly #lost: Counter;
  readonly #warn: (cause: string) => void;

  constructor(lost: Counter, warn: (cause: string) => void) {
    this.#lost = lost;
    this.#warn = throttled(WARNING_INTERVAL_MS, warn);
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(encode: () => Pending): void {
    if (this.size >= MAX_WAITING || this.#bytes >= MAX_WAITING_BYTES) {
      return this.countLoss(1, 'NATS is away or not keeping up');
    }
    try {
      const entry = encode();
      this.#waiting.add(entry);
      this.#bytes += entry.bytes;
    } catch (error) {
      this.countLoss(1, messageOf(error));
    }
  }

  storeBatch(log: LogConnection): Promise<void>[] {
    const stores: Promise<void>[] = [];
    for (const entry of this.#waiting) if (stores.push(this.#store(log, entry)) === BATCH) break;
    return stores;
  }

  countLoss(count: number, cause: string): void {
    this.#lost.inc(count);
    if (count > 0) this.#warn(cause);
  }

  async #store(log: LogConnection, entry: Pending): Promise<void> {
    await entry.store(log);
    this.#waiting.delete(entry);
    this.#bytes -= entry.bytes;
  }
}

/**
 * Takes violations and witnessed requests from reviews that are being answered, and stores them in the background.
 * While NATS is away they wait in memory, each within a limit of its own, so that requests cannot crowd out violations.
 */
export class ViolationPublisher {
  readonly #logger: Logger;
  readonly #arrivals = new Notifier();
  readonly #violations: Backlog;
  readonly #requests: Backlog;

  constructor({ logger, registry }: { logger: Logger; registry: Registry }) {
    const backlog = (noun: string, name: string, help: string): Backlog =>
      new Backlog(new Counter({ name, help, registers: [registry] }), (cause) =>
        logger.warn({ cause }, `dropping ${noun}`),
      );
    this.#logger = logger;
    this.#violations = backlog(
      'violations',
      'tidelog_violations_lost_total',
      'Violations found at admission that could not be stored.',
    );
    this.#requests = backlog(
      'witnessed requests',
      'tidelog_witness_requests_lost_total',
      'Requests that the witness saw and could not store.',
    );
  }

  /** Never waits or throws. A violation about a Secret loses its text and details here. */
  publish(violation: AdmissionViolation): void {
    const time = new Date().toISOString();
    this.#violations.add(() => new PendingEntry({ type: 'violation', source: 'admission', time, ...violation }));
    this.#arrivals.notify();
  }

  /** Never waits or throws. */
  publishRequest(request: WitnessedRequest): void {
    this.#requests.add(() => new PendingRequest(request));
    this.#arrivals.notify();
  }

  /** Stores until the signal aborts, and then has one more try at what is left. */
  async run(log: LogConnection, signal: AbortSignal): Promise<void> {
    const backlogs = [this.#violations, this.#requests];
    const hasWork = (): boolean => backlogs.some(({ size }) => size > 0);
    const storeBatch = async (): Promise<void> => {
      const stores = backlogs.flatMap((backlog) => backlog.storeBatch(log));
      await Promise.allSettled(stores);
      await Promise.all(stores);
    };
    await restarting(signal, this.#logger, 'cannot store violations; trying again', async () => {
      for (;;) {
        await this.#arrivals.until(hasWork, signal);
        await log.connected(signal);
        await storeBatch();
      }
    });
    try {
      while (hasWork()) await storeBatch();
    } catch (error) {
      for (const backlog of backlogs) backlog.countLoss(backlog.size, messageOf(error));
    }
  }
}
