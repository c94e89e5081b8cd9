import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import {
  decodeEvent,
  FINAL_HEADER,
  stateMarkerFilter,
  TOMBSTONE_LIFE_MS,
  type StateMarker,
} from '../../../libs/shared/records/events.ts';
import { HORIZON_KEY, type Horizon } from '../../../libs/shared/membership/members.ts';
import { scan, type LogMessage } from '../../../libs/shared/nats/reader.ts';
import { deleteOldMarkers, streamState, type StreamState } from '../../../libs/shared/nats/streams.ts';
import { horizonIn, PRESSURE_SHARE, RELIEVED_SHARE } from '../../../libs/shared/records/losses.ts';
import { Bucket } from '../../../libs/shared/nats/bucket.ts';
import { isStillStored } from '../../../libs/shared/nats/continuity.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import { Notifier } from '../../../libs/shared/process/notifier.ts';
import { scoped } from '../../../libs/shared/process/tasks.ts';
import { CompactionPlan, type CompactionGoal, type Outline } from './compaction-plan.ts';
import type { Lease } from './protocol.ts';
import { REMOVALS_AT_ONCE, removeAtOnce } from './removals.ts';

export interface CompactorDependencies {
  log: LogConnection;
  logger: Logger;
  metrics: { compacted: { inc(count: number): void } };
  retentionMs: number;
  maxBytes: number;
}

const SIZE_CHECK_MS = 1000;
const MAX_INTERVAL_MS = 600_000;
/** The bytes that the file store adds to each message, and the headers that every commit has. */
const MESSAGE_OVERHEAD_BYTES = 80;

function outlineOf({ subject, sequence, time, headers }: LogMessage): Outline {
  const bytes = Number(headers?.get('Nats-Msg-Size')) + subject.length + MESSAGE_OVERHEAD_BYTES;
  return { subject, sequence, time, bytes, final: headers?.has(FINAL_HEADER) ?? false };
}

/**
 * Removes history from EVENTS by age, and sooner as the stream nears its limit. It needs the watcher's lease but no
 * fence, since a full stream takes no fence marker. Sequences mean nothing in another log, so a pass ends with its
 * connection.
 */
export class Compactor {
  readonly #dependencies: CompactorDependencies;
  readonly #demands = new Notifier();
  #carried: { plan: CompactionPlan; horizon: Horizon } | undefined;

  constructor(dependencies: CompactorDependencies) {
    this.#dependencies = dependencies;
  }

  /** Asks for a pass at once, because EVENTS was too full for a commit. */
  requestPass(): void {
    this.#demands.notify();
  }

  async run(lease: Lease, signal: AbortSignal): Promise<never> {
    const { log, retentionMs } = this.#dependencies;
    const intervalMs = Math.min(retentionMs / 10, MAX_INTERVAL_MS);
    let last = { endedAt: -Infinity, restMs: 0, sequence: -1, bytes: 0, underPressure: false };
    for (let served = this.#demands.version; ;) {
      const demands = this.#demands.version;
      const state = await streamState(log, log.names.stream('events'));
      const underPressure = demands !== served || state.bytes > PRESSURE_SHARE * this.#limitOf(state);
      const startedAt = performance.now();
      // A pass that freed something may not have freed enough for the commit that waits.
      const changed = state.lastSequence !== last.sequence || state.bytes !== last.bytes;
      // When the objects themselves fill the stream, passes free little, and must not follow one another without a
      // rest.
      const mayRelieve = (changed || !last.underPressure) && startedAt - last.endedAt > last.restMs;
      if (startedAt - last.endedAt > intervalMs || (underPressure && mayRelieve)) {
        served = demands;
        await this.pass(lease, state, underPressure, signal);
        await deleteOldMarkers(log, state.now - TOMBSTONE_LIFE_MS, signal);
        const endedAt = performance.now();
        last = {
          endedAt,
          restMs: endedAt - startedAt,
          sequence: state.lastSequence,
          bytes: state.bytes,
          underPressure,
        };
      }
      await this.#demands.after(demands, signal, SIZE_CHECK_MS);
    }
  }

  async pass(lease: Lease, state: StreamState, underPressure: boolean, stop: AbortSignal): Promise<void> {
    const { log, logger, metrics, retentionMs } = this.#dependencies;
    await scoped([stop, log.link], async ({ signal }) => {
      const stream = log.names.stream('events');
      const stored = await new Bucket(log).get<Horizon>(HORIZON_KEY);
      const previousHorizon = (await horizonIn(log, state, stored?.value))?.sequence ?? 0;
      const plan = await this.#takePlan(state);
      const from = { sequence: (plan.horizon?.sequence ?? 0) + 1 };
      const goal: CompactionGoal = {
        previousHorizon,
        keepFromMs: state.now - retentionMs,
        bytesToFree: underPressure ? this.#bytesToFree(state) : 0,
        keepFinalsFromMs: state.now - TOMBSTONE_LIFE_MS,
        bases: await this.#bases(from, signal),
      };
      await scan(log, {
        stream,
        filter: log.names.subject('events', '>'),
        from,
        headersOnly: true,
        signal,
        // A marker beyond this sequence may be missing from the bases.
        onMessage: (message) =>
          message.sequence <= state.lastSequence && plan.add(outlineOf(message), goal) ? undefined : 'stop',
      });
      if (!plan.horizon) return;
      const horizon: Horizon = { log: state.id, ...plan.horizon };
      const rounds = plan.takeRemovals(goal);
      const removed = rounds[0].length + rounds[1].length;

      // Published first, so that nobody trusts history that is about to go.
      if (removed > 0 && horizon.sequence > previousHorizon && !(await lease.swap(HORIZON_KEY, stored, horizon)))
        throw new Error('another watcher moved the horizon');
      if ((await streamState(log, stream)).id !== state.id) throw new Error('EVENTS was replaced');
      for (const round of rounds) {
        for (let first = 0; first < round.length; first += REMOVALS_AT_ONCE) {
          const sequences = round.slice(first, first + REMOVALS_AT_ONCE);
          await lease.assertHeld();
          signal.throwIfAborted();
          await removeAtOnce(log, stream, sequences);
          metrics.compacted.inc(sequences.length);
        }
      }
      // Pressure that freed nothing has carried the plan into history that a later pass must keep.
      if (removed > 0 || !underPressure) this.#carried = { plan, horizon };
      if (removed === 0) return;
      if (underPressure) logger.warn({ removed, horizon: horizon.sequence }, 'dropped history early to make room');
      else logger.debug({ removed, horizon: horizon.sequence }, 'compacted');
    });
  }

  /** The plan of the last pass, if that pass ended well and the log still has the message that it ended at. */
  async #takePlan(state: StreamState): Promise<CompactionPlan> {
    const { log } = this.#dependencies;
    const carried = this.#carried;
    this.#carried = undefined;
    const goesOn =
      carried?.horizon.log === state.id && (await isStillStored(log, log.names.stream('events'), carried.horizon));
    return goesOn ? carried.plan : new CompactionPlan();
  }

  #bytesToFree(state: StreamState): number {
    const limit = this.#limitOf(state);
    // A refused commit calls for space even in a stream that is far from full: its object may be that large.
    return state.bytes > PRESSURE_SHARE * limit ? state.bytes - RELIEVED_SHARE * limit : Infinity;
  }

  /** A lowered limit is applied to the stream only once the stream fits under it. */
  #limitOf(state: StreamState): number {
    return Math.min(state.maxBytes, this.#dependencies.maxBytes);
  }

  async #bases(from: { sequence: number }, signal: AbortSignal): Promise<Map<number, number>> {
    const { log } = this.#dependencies;
    const bases = new Map<number, number>();
    await scan(log, {
      stream: log.names.stream('events'),
      filter: stateMarkerFilter(log.names),
      from,
      signal,
      onMessage: (message) => void bases.set(message.sequence, decodeEvent<StateMarker>(message).base),
    });
    return bases;
  }
}
