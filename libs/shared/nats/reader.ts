import { DeliverPolicy, type ConsumerConfig } from '@nats-io/jetstream';
import { nanos, type Msg, type MsgHdrs } from '@nats-io/transport-node';
import { scoped, unlessAborted, whenAborted } from '../process/tasks.ts';
import type { LogConnection } from './connection.ts';
import { createConsumer, deleteConsumer } from './consumers.ts';
import { millisecondsOf, nanosecondsOf } from '../records/format.ts';

export interface LogMessage {
  readonly subject: string;
  readonly sequence: number;
  /** Nanoseconds since 1970. */
  readonly time: string;
  readonly data: Uint8Array;
  readonly headers: MsgHdrs | undefined;
}

export interface ReadOptions {
  stream: string;
  filters: string[];
  /** `latest` begins with the last message of each subject. */
  from: 'latest' | { sequence: number } | { time: Date };
  headersOnly?: boolean;
  signal: AbortSignal;
  /** Called in order. `pending` is the server's estimate of what is still to come. Returning `stop` ends the read. */
  onMessage: (message: LogMessage, pending: number) => 'stop' | void;
  /** The server has said that it has nothing more to send. */
  onIdle?: () => 'stop' | void;
}

export class ReadInterruptedError extends Error {
  override readonly name: string = 'ReadInterruptedError';

  constructor(stream: string, cause: string) {
    super(`reading ${stream} was interrupted: ${cause}`);
  }
}

const HEARTBEAT_MS = 1000;
const MAX_SILENT_HEARTBEATS = 3;
const CONTROL_STATUS = 100;

/** The part of a consumer's configuration that says which messages it delivers. */
export function selectionConfig({
  filters,
  from,
  headersOnly = false,
}: Pick<ReadOptions, 'filters' | 'from' | 'headersOnly'>): Partial<ConsumerConfig> {
  const start =
    from === 'latest'
      ? { deliver_policy: DeliverPolicy.LastPerSubject }
      : 'sequence' in from
        ? { deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: from.sequence }
        : { deliver_policy: DeliverPolicy.StartTime, opt_start_time: from.time.toISOString() };
  return {
    ...start,
    ...(filters.length === 1 ? { filter_subject: filters[0] } : { filter_subjects: filters }),
    headers_only: headersOnly,
  };
}

export class Delivery implements LogMessage {
  readonly subject: string;
  readonly sequence: number;
  readonly time: string;
  readonly ordinal: number;
  readonly pending: number;
  readonly #message: Msg;

  constructor(message: Msg) {
    // $JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<ordinal>.<time>.<pending>, or the same after a domain and an account.
    const tokens = (message.reply ?? '').split('.');
    const [sequence, ordinal, time = '', pending] = tokens.slice(tokens.length === 9 ? 5 : 7);
    this.subject = message.subject;
    this.sequence = Number(sequence);
    this.ordinal = Number(ordinal);
    this.time = time;
    this.pending = Number(pending);
    this.#message = message;
  }

  get data(): Uint8Array {
    return this.#message.data;
  }

  get headers(): MsgHdrs | undefined {
    return this.#message.headers;
  }
}

/**
 * Reads a stream in order, with no gaps, until told to stop. It goes on from its sequence on each socket of the link,
 * and rejects on anything that could hide a gap: the end of the link, a missing delivery, a silent or vanished consumer.
 * The client library's ordered consumer resumes by itself in those cases, even into a stream that was wiped meanwhile;
 * here the caller decides whether its position still means anything.
 */
export async function read(log: LogConnection, options: ReadOptions): Promise<void> {
  const { checkpoints } = log;
  let reached = 0;
  let skipThrough = 0;
  const onMessage: ReadOptions['onMessage'] = (message, pending) => {
    if (message.sequence <= skipThrough) return;
    reached = message.sequence;
    checkpoints.noteRead(options.stream, message);
    return options.onMessage(message, pending);
  };
  await log.acrossGaps(options.signal, (socket) => {
    // A read of the latest messages cannot begin at a sequence, so it passes over those that it has had.
    skipThrough = reached;
    const from = reached === 0 || options.from === 'latest' ? options.from : { sequence: reached + 1 };
    return readOn(socket, log, { ...options, from, onMessage });
  });
}

function readOn(socket: AbortSignal, log: LogConnection, options: ReadOptions): Promise<void> {
  const { stream, onMessage, onIdle } = options;
  return scoped([options.signal, socket], async (scope) => {
    const creating = createConsumer(log, stream, 'push', {
      ...selectionConfig(options),
      flow_control: true,
      idle_heartbeat: nanos(HEARTBEAT_MS),
      inactive_threshold: nanos(10_000),
    });
    void whenAborted(scope.signal)
      .then(() => creating)
      .then(
        ({ name }) => deleteConsumer(log, stream, name),
        () => {},
      );
    const inbox = (await unlessAborted(creating, scope.signal)).config.deliver_subject ?? '';

    const stopped = Symbol('stopped');
    const interrupt = (cause: string): void => scope.abort(new ReadInterruptedError(stream, cause));
    let delivered = 0;
    let silentHeartbeats = 0;

    const onControl = (message: Msg, headers: MsgHdrs): 'stop' | void => {
      if (headers.code !== CONTROL_STATUS) return interrupt(headers.description);
      // Flow control is answered in turn, after all that came before it has been handled.
      if (message.reply) return void message.respond();
      if (Number(headers.get('Nats-Last-Consumer')) !== delivered) return interrupt('a message was lost');
      const stalledOn = headers.get('Nats-Consumer-Stalled');
      return stalledOn ? log.nats.publish(stalledOn) : onIdle?.();
    };
    const receive = (message: Msg): 'stop' | void => {
      silentHeartbeats = 0;
      if (message.subject === inbox && message.headers) return onControl(message, message.headers);
      const delivery = new Delivery(message);
      if (delivery.ordinal !== ++delivered) return interrupt('a message was lost');
      return onMessage(delivery, delivery.pending);
    };

    const subscription = log.nats.subscribe(inbox, {
      callback: (error, message) => {
        if (scope.signal.aborted) return;
        try {
          if (error) throw error;
          if (receive(message) === 'stop') scope.abort(stopped);
        } catch (failure) {
          scope.abort(failure);
        }
      },
    });
    // Ticks are counted, not time, so that a pause of this process is not blamed on the server.
    const watchdog = setInterval(() => {
      if (++silentHeartbeats > MAX_SILENT_HEARTBEATS) interrupt('the server fell silent');
    }, HEARTBEAT_MS);

    await whenAborted(scope.signal);
    clearInterval(watchdog);
    subscription.unsubscribe();
    if (scope.signal.reason !== stopped) throw scope.signal.reason;
  });
}

/** One message by sequence, the first from a sequence on, or the last that matches a filter. The stream's leader answers. */
export async function getMessage(
  log: Pick<LogConnection, 'manager'>,
  stream: string,
  which: number | { from: number; filter?: string } | string,
): Promise<LogMessage | undefined> {
  const query =
    typeof which === 'string'
      ? { last_by_subj: which }
      : typeof which === 'number'
        ? { seq: which }
        : { seq: which.from, next_by_subj: which.filter ?? '>' };
  const stored = await log.manager.streams.getMessage(stream, query);
  if (!stored) return undefined;
  const { subject, seq: sequence, timestamp, data, header: headers } = stored;
  return { subject, sequence, time: nanosecondsOf(timestamp), data, headers };
}

export function isBefore({ sequence, time }: LogMessage, from: ReadOptions['from']): boolean {
  if (from === 'latest') return false;
  return 'sequence' in from ? sequence < from.sequence : millisecondsOf(time) < from.time.getTime();
}

export type ScanOptions = Omit<ReadOptions, 'filters' | 'onIdle'> & { filter: string | string[] };

/** The last message that matches any of the filters. */
export async function lastMatching(
  log: LogConnection,
  stream: string,
  filters: string[],
): Promise<LogMessage | undefined> {
  const found = await Promise.all(filters.map((filter) => getMessage(log, stream, filter)));
  return found.reduce((last, each) => ((each?.sequence ?? 0) > (last?.sequence ?? 0) ? each : last), undefined);
}

/**
 * Reads what matches a filter now, and resolves with the last sequence read. The end is found by sequence, because
 * the server's count of pending messages drifts while messages are being deleted.
 */
export async function scan(log: LogConnection, { filter, onMessage, ...options }: ScanOptions): Promise<number> {
  const filters = [filter].flat();
  const last = await lastMatching(log, options.stream, filters);
  if (!last) return 0;
  if (isBefore(last, options.from)) return 0;
  let fellIdle = false;
  let isStopped = false;
  let reached = 0;
  await read(log, {
    ...options,
    filters,
    onMessage: (message, pending) => {
      reached = message.sequence;
      isStopped = onMessage(message, pending) === 'stop';
      return isStopped || reached >= last.sequence ? 'stop' : undefined;
    },
    onIdle: () => {
      fellIdle = true;
      return 'stop';
    },
  });
  // A consumer may be placed on a replica that lags. Stopping short is right only if the last message was removed.
  if (fellIdle && (await getMessage(log, options.stream, last.sequence))) {
    throw new ReadInterruptedError(options.stream, 'the server that answered is behind the leader');
  }
  if (options.from !== 'latest' || isStopped) return reached;
  // A subject that was written just before the consumer was created has its latest message beyond `last`.
  return (await scan(log, { ...options, filter, onMessage, from: { sequence: reached + 1 } })) || reached;
}
