import type { ConnectionOptions } from 'node:tls';
import { jetstream, jetstreamManager, type JetStreamClient, type JetStreamManager } from '@nats-io/jetstream';
import { connect, credsAuthenticator, type NatsConnection, type NodeConnectionOptions } from '@nats-io/transport-node';
import { messageOf, UserError } from '../process/errors.ts';
import type { Logger } from '../process/logger.ts';
import { Notifier } from '../process/notifier.ts';
import { restarting, sharedAbortController, unlessAborted } from '../process/tasks.ts';
import { formatSize } from '../process/units.ts';
import { LogNames } from './names.ts';
import type { LogSettings } from './settings.ts';

export const WANTED_MAX_PAYLOAD = 8 * 2 ** 20;
const REQUEST_TIMEOUT_MS = 5000;

export class LogUnreachableError extends UserError {
  override readonly name: string = 'LogUnreachableError';
}

function addressesOf(settings: LogSettings): string {
  return settings.natsUrl.map(({ protocol, host }) => `${protocol}//${host}`).join(', ');
}

interface ConnectionSettings extends LogSettings {
  /** A local port that the API server forwards to the server in `natsUrl`. */
  forwardedPort?: number | undefined;
}

/** Without an authority, it is the API server that vouches for the pod at the other end of a forwarded port. */
function tlsOf({ natsUrl: [url], natsCa: ca, forwardedPort }: ConnectionSettings): ConnectionOptions {
  return forwardedPort === undefined ? { ca } : { ca, servername: url?.hostname, rejectUnauthorized: ca !== undefined };
}

function optionsOf(settings: ConnectionSettings, name: string): NodeConnectionOptions {
  const { natsUrl, natsUser, natsPassword, natsCreds, natsCa, forwardedPort } = settings;
  const { username = '', password = '' } = natsUrl.find((url) => url.username) ?? {};
  const [user, pass] = [natsUser ?? decodeURIComponent(username), natsPassword ?? decodeURIComponent(password)];
  const secure = natsCa !== undefined || natsUrl.some((url) => url.protocol === 'tls:');
  return {
    name,
    servers: forwardedPort === undefined ? natsUrl.map((url) => url.host) : `127.0.0.1:${forwardedPort}`,
    ignoreClusterUpdates: forwardedPort !== undefined,
    ...(pass ? { user, pass } : user && { token: user }),
    ...(natsCreds !== undefined && { authenticator: credsAuthenticator(Buffer.from(natsCreds)) }),
    ...(secure && { tls: tlsOf(settings) as NodeConnectionOptions['tls'] }),
    timeout: REQUEST_TIMEOUT_MS,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    ignoreAuthErrorAbort: true,
    pingInterval: 5000,
    noAsyncTraces: true,
  };
}

/** One connection to the NATS that holds an instance's streams. It reconnects for ever. */
export class LogConnection {
  readonly names: LogNames;
  readonly address: string;
  readonly nats: NatsConnection;
  readonly jetstream: JetStreamClient;
  readonly manager: JetStreamManager;
  readonly #changes = new Notifier();
  readonly #unanswered = new Set<(reason: unknown) => void>();
  readonly #settings: ConnectionSettings;
  readonly #name: string;
  #link = sharedAbortController();
  #bulk: Promise<LogConnection> | undefined;

  private constructor(
    settings: ConnectionSettings,
    name: string,
    nats: NatsConnection,
    manager: JetStreamManager,
    logger?: Logger,
  ) {
    this.#settings = settings;
    this.#name = name;
    this.names = new LogNames(settings.instance);
    this.address = addressesOf(settings);
    this.nats = nats;
    this.jetstream = jetstream(nats, { timeout: REQUEST_TIMEOUT_MS });
    this.manager = manager;
    this.#tieRequestsToLink();
    void this.#followStatus(logger);
  }

  /** Tries once. */
  static async open(settings: ConnectionSettings, name: string, logger?: Logger): Promise<LogConnection> {
    const nats = await connect(optionsOf(settings, name)).catch((error: unknown) => {
      throw new LogUnreachableError(
        `Cannot reach NATS at ${addressesOf(settings)} (${messageOf(error)}). ` +
          'Check that it is running and that NATS_URL has its address and credentials.',
        { cause: error },
      );
    });
    const manager = await jetstreamManager(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
    const log = new LogConnection(settings, name, nats, manager, logger);
    const problem = log.#serverProblem();
    if (problem) {
      await log.close();
      throw new UserError(`NATS at ${log.address} ${problem}.`);
    }
    return log;
  }

  /** Tries until NATS is there, since services start in any order. */
  static async await(settings: LogSettings, name: string, logger: Logger, signal: AbortSignal): Promise<LogConnection> {
    let log: LogConnection | undefined;
    await restarting(signal, logger, 'waiting for NATS', async () => {
      log = await LogConnection.open(settings, name, logger);
    });
    if (!log) throw signal.reason;
    logger.info({ nats: log.address, version: log.nats.info?.version }, 'connected to NATS');
    if (log.maxPayload < WANTED_MAX_PAYLOAD) {
      logger.warn(
        { maxPayload: formatSize(log.maxPayload), wanted: formatSize(WANTED_MAX_PAYLOAD) },
        'max_payload in NATS is low: a kind with a larger object cannot be recorded',
      );
    }
    return log;
  }

  /** Aborts when the present connection is lost. Whatever is on the other side afterwards may be another log. */
  get link(): AbortSignal {
    return this.#link.signal;
  }

  get maxPayload(): number {
    return this.nats.info?.max_payload ?? WANTED_MAX_PAYLOAD;
  }

  get hasAtomicBatches(): boolean {
    return this.#isAtLeast(2, 12);
  }

  /** Waits for a connection, and gives its `link`. */
  async connected(signal: AbortSignal): Promise<AbortSignal> {
    await this.#changes.until(() => !this.link.aborted, signal);
    return this.link;
  }

  /**
   * A second connection, for reading a whole source or stream. NATS sends up to 32 MiB ahead of a reader, and the answer
   * to a heartbeat must not wait behind that. It may lead to another log once this one's link has ended, so the signal
   * of what is read on it has to end with that link.
   */
  async forBulk(signal: AbortSignal): Promise<LogConnection> {
    signal.throwIfAborted();
    this.link.throwIfAborted();
    const opening = (this.#bulk ??= LogConnection.open(this.#settings, `${this.#name} bulk`));
    opening.catch(() => {
      if (this.#bulk === opening) this.#bulk = undefined;
    });
    const bulk = await unlessAborted(opening, signal);
    await bulk.connected(signal);
    return bulk;
  }

  async close(): Promise<void> {
    this.#endLink(new Error('the connection to NATS was closed'));
    await Promise.all([this.nats.close(), this.#closeBulk()]);
  }

  async #closeBulk(): Promise<void> {
    const opening = this.#bulk;
    this.#bulk = undefined;
    await (await opening?.catch(() => undefined))?.close();
  }

  /**
   * Every JetStream call is a request. Left to the client library, one that has lost its connection waits out its
   * timeout, and one made while reconnecting may be sent to what is by then another log.
   */
  #tieRequestsToLink(): void {
    const request = this.nats.request.bind(this.nats);
    this.nats.request = (...args) =>
      new Promise((resolve, reject) => {
        this.link.throwIfAborted();
        this.#unanswered.add(reject);
        void request(...args)
          .then(resolve, reject)
          .finally(() => this.#unanswered.delete(reject));
      });
  }

  #endLink(reason: Error): void {
    this.#link.abort(reason);
    for (const reject of this.#unanswered) reject(reason);
    this.#unanswered.clear();
  }

  #isAtLeast(wantedMajor: number, wantedMinor: number): boolean {
    const [major = 0, minor = 0] = (this.nats.info?.version ?? '').split('.').map(Number);
    return major > wantedMajor || (major === wantedMajor && minor >= wantedMinor);
  }

  #serverProblem(): string | undefined {
    return this.#isAtLeast(2, 10) ? undefined : `is version ${this.nats.info?.version}; Tidelog needs 2.10 or later`;
  }

  async #followStatus(logger: Logger | undefined): Promise<void> {
    for await (const status of this.nats.status()) {
      if (status.type === 'disconnect' && !this.link.aborted) {
        const message = `Lost the connection to NATS at ${this.address}. Check that it is running.`;
        this.#endLink(new LogUnreachableError(message));
        // It may be half open, and not know it yet.
        void this.#closeBulk();
        logger?.warn({ nats: this.address }, 'lost the connection to NATS');
      } else if (status.type === 'reconnect' && this.link.aborted) {
        this.#link = sharedAbortController();
        logger?.info({ nats: this.address }, 'reconnected to NATS');
      } else if (status.type === 'error') {
        logger?.warn({ cause: messageOf(status.error) }, 'NATS reported an error');
      }
      this.#changes.notify();
    }
  }
}
