import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import { lastMatching } from '../../libs/shared/nats/reader.ts';
import { streamState } from '../../libs/shared/nats/streams.ts';
import { requestSubject } from '../../libs/shared/records/requests.ts';
import { violationSubject } from '../../libs/shared/records/violations.ts';
import { sleep } from '../../libs/shared/process/tasks.ts';
import { withRetries } from './retries.ts';

/** Shares of the stream's limit. The watcher trims from 85% on, and the rest is for admission. */
const MAX_FULLNESS = 0.92;
const CHECK_EVERY = 0.02;
const MAX_WAIT_MS = 30_000;
/** The part of that time that is worth waiting while admission and the witness have no record to lose. */
const WAIT_WHEN_ALONE = 0.1;
const POLL_MS = 50;

/** Keeps one audit from filling VIOLATIONS, at which NATS would drop the oldest records, admission's among them. */
export class AuditQuota {
  readonly #log: LogConnection;
  readonly #maxWaitMs: number;
  #bytesUntilCheck = 0;
  #fullSince: number | undefined;

  constructor(log: LogConnection, maxWaitMs = MAX_WAIT_MS) {
    this.#log = log;
    this.#maxWaitMs = maxWaitMs;
  }

  /** Counts a record that may be stored at once. If this returns false, call `wait` once all counted records are stored. */
  takes(bytes: number): boolean {
    if (bytes > this.#bytesUntilCheck) return false;
    this.#bytesUntilCheck -= bytes;
    return true;
  }

  /** Resolves once the record may be stored, and rejects if the watcher frees no space for it. */
  async wait(bytes: number, signal: AbortSignal): Promise<void> {
    const log = this.#log;
    const stream = log.names.stream('violations');
    for (; ; await sleep(POLL_MS, signal)) {
      const { bytes: used, maxBytes } = await withRetries(() => streamState(log, stream), signal);
      this.#bytesUntilCheck = maxBytes * CHECK_EVERY;
      if (used + bytes <= maxBytes * MAX_FULLNESS) {
        this.#fullSince = undefined;
        return;
      }
      const waitedMs = performance.now() - (this.#fullSince ??= performance.now());
      if (waitedMs < this.#maxWaitMs * WAIT_WHEN_ALONE) continue;
      const others = [violationSubject(log.names, 'admission', 'violation'), requestSubject(log.names, '*', {})];
      if (!(await lastMatching(log, stream, others))) return;
      if (waitedMs >= this.#maxWaitMs) {
        throw new Error(
          "VIOLATIONS has no room for them beside admission's. Check that a watcher is active, or raise its --violations-size",
        );
      }
    }
  }
}
