import { setImmediate } from 'node:timers/promises';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { token } from '../../shared/nats/names.ts';
import type { LogMessage } from '../../shared/nats/reader.ts';
import { decodeRun, type RunRecord } from '../../shared/records/results.ts';
import { describeSource } from '../../shared/records/sources.ts';
import { messageOf } from '../../shared/process/errors.ts';
import type { Check } from '../../shared/process/health.ts';
import type { Logger } from '../../shared/process/logger.ts';
import { restarting, scoped, sleep, unlessAborted } from '../../shared/process/tasks.ts';
import { openLiveArchive } from '../archive/live-archive.ts';
import type { OfflineCode } from '../replay/offline-code.ts';
import type { Prepare } from '../replay/prepared-run.ts';
import { jobFor, judgeRun, UNDONE_BY_RESTORE } from '../replay/replay-runs.ts';
import { STATE_DROPPED, type Verdict } from '../replay/verdict.ts';
import type { Findings } from './findings.ts';
import { LiveState, StaleStateError } from './live-state.ts';
import { RunTail } from './run-tail.ts';
import { SetUps } from './set-ups.ts';
import { WakeWatch } from './wake-watch.ts';

export interface ShadowOptions {
  code: OfflineCode;
  findings: Findings;
  logger: Logger;
  /** The workers' namespace, for code that production has no record of. */
  namespace: string | undefined;
  /** Where to begin, if not at the present. */
  sinceMs: number | undefined;
  wakeTimeoutMs: number;
  /** Once it aborts, the shadow compares what is stored by then, and judges the keys that it is waiting for. */
  closing: AbortSignal;
  onFollowing: () => void;
}

interface StoredRun {
  record: RunRecord;
  storedAtMs: number;
}

const POLL_MS = 500;
/** A handler may sleep, and must not hold up all the others. */
const RUNS_AT_ONCE = 16;
/** How many records are unpacked and put in order at a time. */
const BATCH = 64;

/**
 * Runs code beside production, from the log alone. It reads in rounds: the records that RESULTS has gained, and EVENTS as
 * far as each one's snapshot. It asks NATS for the next page only when it is done with the last, so falling behind costs
 * no memory. It has no recovery path besides loading the state again, and going on from the same record.
 */
export class Shadow {
  readonly #log: LogConnection;
  readonly #options: ShadowOptions;
  readonly #setUps: SetUps;
  readonly #tail: RunTail;
  readonly #wakes: WakeWatch;
  /** Records that have been read and not yet compared: a page, and the batch that was unpacked from it. */
  #page: LogMessage[] = [];
  #batch: StoredRun[] = [];
  /** The tokens of the controllers that the code does not have. */
  readonly #foreign = new Set<string>();
  /** How far EVENTS had been followed, and over which connection. */
  #place: { log: string; sequence: number; timeMs: number; link: AbortSignal } | undefined;
  #problem: string | undefined = 'loading the state';
  #isClosed = false;

  constructor(log: LogConnection, options: ShadowOptions) {
    const { code, findings, namespace, sinceMs, wakeTimeoutMs } = options;
    this.#log = log;
    this.#options = options;
    this.#setUps = new SetUps(code, namespace);
    this.#wakes = new WakeWatch(log, code, this.#setUps.current, findings, wakeTimeoutMs);
    this.#tail = new RunTail(log, sinceMs === undefined ? undefined : new Date(sinceMs), (count, untilMs) => {
      if (count > 0 && !this.#isClosed) findings.missed(count, 'RESULTS dropped them first');
      this.#wakes.giveUp(untilMs);
    });
  }

  get check(): Check {
    return { name: 'log', ok: this.#problem === undefined, detail: this.#problem };
  }

  get unjudgedWakes(): number {
    return this.#wakes.unjudged;
  }

  /** Ends some time after `closing`, or at once with `giveUp`. It rejects only if the code cannot be set up. */
  async run(giveUp: AbortSignal): Promise<void> {
    const { logger, findings, closing } = this.#options;
    await scoped([], async (scope) => {
      const retrying = (task: (signal: AbortSignal) => Promise<unknown>): Promise<void> =>
        restarting(scope.signal, logger, 'the shadow is not following the log', async () => {
          try {
            const link = await this.#log.connected(closing);
            await scoped([giveUp, link], ({ signal }) => unlessAborted(task(signal), giveUp));
          } catch (error) {
            if (!giveUp.aborted) this.#problem = messageOf(this.#log.link.reason ?? error);
            if (closing.aborted) scope.abort();
            throw error;
          }
        });
      let lastRuns: RunRecord[] = [];
      await retrying(async (signal) => {
        await this.#tail.extend();
        lastRuns = await this.#setUps.lastRuns(this.#log, signal);
      });
      if (scope.signal.aborted) return;
      await this.#setUps.begin(lastRuns);
      await retrying((signal) => this.#follow(signal));
    });
    const unread = this.#isClosed ? 0 : this.#tail.unread + this.#page.length + this.#batch.length;
    if (unread > 0) findings.missed(unread, 'the shadow stopped before it came to them');
  }

  async #follow(signal: AbortSignal): Promise<void> {
    for (;;) {
      const state = await this.#load(signal);
      try {
        return await this.#rounds(state, signal);
      } catch (error) {
        if (!(error instanceof StaleStateError)) throw error;
        this.#options.logger.info({ cause: error.message }, 'loading the state again');
      } finally {
        await state.close();
      }
    }
  }

  async #load(signal: AbortSignal): Promise<LiveState> {
    const { sinceMs } = this.#options;
    const { link } = this.#log;
    const archive = await openLiveArchive(this.#log);
    const { end } = archive.extent;
    const old = this.#place;
    // Workers lose records when they lose NATS.
    if (old && (old.link !== link || old.log !== end.log)) this.#wakes.giveUp(millisecondsOf(end.time));
    const first = sinceMs === undefined ? end.sequence : await archive.sequenceAt(sinceMs);
    const sequence = !old ? first : old.log === end.log ? old.sequence : 0;
    const timeMs = old?.timeMs ?? sinceMs ?? millisecondsOf(end.time);
    this.#place = { log: end.log, sequence, timeMs, link };
    if (this.#setUps.areTooMany) this.#setUps.prune();
    return LiveState.load(this.#log, archive, this.#setUps.sources, { sequence, timeMs }, signal);
  }

  async #rounds(state: LiveState, signal: AbortSignal): Promise<void> {
    const { findings, closing, logger, onFollowing } = this.#options;
    if (this.#problem) logger.info({ controllers: [...this.#setUps.current.keys()] }, 'following the log');
    this.#problem = undefined;
    onFollowing();
    const yieldToEventLoop = async (): Promise<void> => {
      await setImmediate();
      signal.throwIfAborted();
    };
    for (; ; await sleep(POLL_MS, signal)) {
      const isLast = closing.aborted;
      // In this order, so that whatever a run saw is before the end.
      const { now } = await this.#tail.extend();
      await state.extend();
      await this.#processPage(state, now, yieldToEventLoop);
      for await (const page of this.#tail.pages()) {
        this.#page = page;
        await this.#processPage(state, now, yieldToEventLoop);
      }
      await this.#advance(state, Infinity);
      await this.#wakes.judge(state, now, yieldToEventLoop);
      findings.lagMs = 0;
      this.#describeCode(state);
      this.#isClosed ||= isLast;
      if (this.#isClosed && !this.#wakes.isWaiting) return;
    }
  }

  #describeCode(state: LiveState): void {
    const controllers = [...this.#setUps.current.values()];
    const sources = controllers.flatMap(({ definition }) =>
      [...definition.inputs.values()].map(({ source }) => source),
    );
    for (const { definition } of controllers) this.#options.findings.expect(definition.name);
    this.#options.findings.lacks([...new Set(sources.filter((each) => !state.isWhole(each)).map(describeSource))]);
  }

  async #advance(state: LiveState, through: number): Promise<void> {
    await state.advance(through, (message, applied) => {
      if (this.#place) Object.assign(this.#place, { sequence: message.sequence, timeMs: millisecondsOf(message.time) });
      if (!this.#isClosed) this.#wakes.observe(state, message, applied);
    });
  }

  async #processPage(state: LiveState, nowMs: number, yieldToEventLoop: () => Promise<void>): Promise<void> {
    const last = this.#page.at(-1);
    while (this.#batch.length + this.#page.length > 0) {
      if (this.#batch.length === 0) this.#batch = this.#unpack(this.#page.splice(0, BATCH));
      await this.#processBatch(state, yieldToEventLoop);
    }
    if (!last) return;
    this.#options.findings.lagMs = Math.max(0, nowMs - millisecondsOf(last.time));
    await this.#wakes.judge(state, millisecondsOf(last.time), yieldToEventLoop);
  }

  #unpack(messages: LogMessage[]): StoredRun[] {
    const runs = messages.flatMap((message) => {
      if (this.#foreign.has(message.subject.split('.', 3)[2] ?? '')) return [];
      try {
        const record = decodeRun(message);
        return [{ record, storedAtMs: millisecondsOf(message.time), sequence: record.snapshot.sequence }];
      } catch (error) {
        this.#options.findings.missed(1, messageOf(error));
        return [];
      }
    });
    return runs.sort((a, b) => a.sequence - b.sequence);
  }

  /** A run leaves the batch only as it starts, so that it is retried if the state has to be loaded again. */
  async #processBatch(state: LiveState, yieldToEventLoop: () => Promise<void>): Promise<void> {
    const running = new Set<Promise<void>>();
    try {
      for (let run; (run = this.#batch[0]);) {
        const prepared = await this.#prepare(state, run.record);
        this.#batch.shift();
        if (!prepared) continue;
        const task = this.#compare(run, prepared)
          .catch((error: unknown) => this.#options.findings.missed(1, messageOf(error)))
          .finally(() => running.delete(task));
        running.add(task);
        await yieldToEventLoop();
        if (running.size >= RUNS_AT_ONCE) await Promise.race(running);
      }
    } finally {
      await Promise.all(running);
    }
  }

  /** Undefined for a run of another program. */
  async #prepare(state: LiveState, record: RunRecord): Promise<Prepare | Verdict | undefined> {
    const { code, findings } = this.#options;
    const setUps = this.#setUps;
    if (!(await setUps.adopt(record))) {
      this.#foreign.add(token(record.controller));
      findings.skip(record.controller);
      return undefined;
    }
    if (setUps.areTooMany) throw new StaleStateError('production has had many different settings');
    if (![...setUps.current.values()].every((each) => state.serves(each)))
      throw new StaleStateError("with production's settings the code has other sources");
    const { log, sequence } = record.snapshot;
    if (log === state.extent.end.log) await this.#advance(state, sequence);
    if (this.#isClosed) return STATE_DROPPED;
    const job = await jobFor(record, code, state.extent);
    if (!job || !('record' in job)) return job;
    if (state.cache.wasUndoneByRestore(record.snapshot)) return UNDONE_BY_RESTORE;
    return (edits) => state.prepare(code, job.controller, record.key, sequence, edits);
  }

  async #compare({ record, storedAtMs }: StoredRun, prepared: Prepare | Verdict): Promise<void> {
    const isCounted = !this.#isClosed;
    const { verdict, echoes } =
      typeof prepared === 'function'
        ? await judgeRun(record, this.#options.code, prepared)
        : { verdict: prepared, echoes: undefined };
    if (record.snapshot.log === this.#place?.log) this.#wakes.ran(record, storedAtMs, echoes);
    if (isCounted) this.#options.findings.verdict(record, verdict);
  }
}
