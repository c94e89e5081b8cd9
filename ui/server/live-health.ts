import { readFindings, type Findings } from '../../libs/history/live/findings.ts';
import { readReach, type HistoryReach } from '../../libs/history/live/reach.ts';
import { loadEntries, readStatus, type InstanceStatus } from '../../libs/history/live/status.ts';
import { assignmentKey, type Assignment } from '../../libs/shared/membership/members.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import { messageOf, UserError } from '../../libs/shared/process/errors.ts';
import { unlessAborted } from '../../libs/shared/process/tasks.ts';

export interface Health {
  status: InstanceStatus;
  /** For each controller that is partitioned, the id of each partition's owner. */
  owners: Record<string, Assignment['owners']>;
  readAtMs: number;
  /** Why it could not be read again since. */
  stale: string | undefined;
  /** Undefined until a recent search has ended. */
  findings: Findings | undefined;
  reach: HistoryReach | undefined;
}

const STATUS_WAIT_MS = 3000;
const FINDINGS_WAIT_MS = 500;
/** A search is followed by a rest this many times as long, so that an open page costs a large log little. */
const REST_FACTOR = 5;
/** Findings are dropped if nobody has asked for them for this long. */
const FINDINGS_LIFE_MS = 30_000;
const REACH_LIFE_MS = 60_000;

/** A read that callers share, and the last value that it gave. */
class Repeated<T> {
  last: { value: T; atMs: number; tookMs: number } | undefined;
  readonly #read: () => Promise<T>;
  #reading: Promise<void> | undefined;

  constructor(read: () => Promise<T>) {
    this.#read = read;
  }

  /** Rejects if the read fails, or takes longer than `waitMs`. It then goes on for the next caller. */
  refresh(waitMs: number | undefined): Promise<void> {
    this.#reading ??= this.#readOnce().finally(() => (this.#reading = undefined));
    return waitMs === undefined ? this.#reading : unlessAborted(this.#reading, AbortSignal.timeout(waitMs));
  }

  async #readOnce(): Promise<void> {
    const beganMs = Date.now();
    const value = await this.#read();
    this.last = { value, atMs: Date.now(), tookMs: Date.now() - beganMs };
  }
}

async function readOwnedStatus(log: LogConnection): Promise<Pick<Health, 'status' | 'owners'>> {
  log.link.throwIfAborted();
  const [status, entries] = await Promise.all([readStatus(log, log.link), loadEntries(log, log.link)]);
  const owners = status.controllers.flatMap(({ name, mode }) => {
    const assignment = entries.get(assignmentKey(name))?.value as Assignment | undefined;
    return assignment && mode !== 'everyReplica' ? [[name, assignment.owners] as const] : [];
  });
  return { status, owners: Object.fromEntries(owners) };
}

function describeFailure(error: unknown): string {
  if ((error as Error).name === 'TimeoutError') return 'NATS does not answer.';
  return error instanceof UserError ? error.message : `NATS cannot be read: ${messageOf(error)}`;
}

/** The health of a live instance. While NATS hangs or is away, it is the last that was known. */
export class LiveHealth {
  readonly #status: Repeated<Pick<Health, 'status' | 'owners'>>;
  readonly #findings: Repeated<Findings>;
  readonly #reach: Repeated<HistoryReach>;
  #askedAtMs = 0;

  constructor(log: LogConnection) {
    this.#status = new Repeated(() => readOwnedStatus(log));
    this.#findings = new Repeated(() => readFindings(log));
    this.#reach = new Repeated(() => readReach(log));
  }

  async read(): Promise<Health> {
    const before = this.#status.last;
    let stale: string | undefined;
    try {
      await this.#status.refresh(before && Math.max(STATUS_WAIT_MS, 3 * before.tookMs));
      await Promise.all([this.#refreshFindings(), this.#refreshReach()]);
    } catch (error) {
      stale = describeFailure(error);
    }
    const { last } = this.#status;
    if (!last) throw new Error(stale);
    return {
      ...last.value,
      readAtMs: last.atMs,
      stale,
      findings: this.#findings.last?.value,
      reach: this.#reach.last?.value,
    };
  }

  async #refreshReach(): Promise<void> {
    if (Date.now() - (this.#reach.last?.atMs ?? 0) < REACH_LIFE_MS) return;
    await this.#reach.refresh(FINDINGS_WAIT_MS).catch(() => {});
  }

  async #refreshFindings(): Promise<void> {
    const now = Date.now();
    if (now - this.#askedAtMs > FINDINGS_LIFE_MS) this.#findings.last = undefined;
    this.#askedAtMs = now;
    const { last } = this.#findings;
    const isResting = last?.value.unchecked.length === 0 && now - last.atMs < REST_FACTOR * last.tookMs;
    if (!isResting) await this.#findings.refresh(FINDINGS_WAIT_MS).catch(() => {});
  }
}
