import { rm } from 'node:fs/promises';
import type { Server as HttpServer } from 'node:http';
import { join } from 'node:path';
import { Pool } from 'undici';
import { UserError } from '../../../shared/process/errors.ts';
import { sharedAbortController, sleep } from '../../../shared/process/tasks.ts';
import { startChild, type Child } from './child.ts';
import { privateDirectory, writeFiles } from './directory.ts';
import type { ExternalData } from './external-data.ts';
import type { RegoCode } from './gate.ts';
import { smallHeapEnvironment } from './memory.ts';
import { providerModule, REVIEW_MODULE } from './own-modules.ts';

const MAX_START_MS = 60_000;
const MAX_ANSWER_BYTES = 32 * 2 ** 20;
/** The size of `sun_path` on macOS, which has the smallest. */
const MAX_SOCKET_PATH_LENGTH = 103;

export interface Answer {
  status: number;
  body: string;
}

/** One `opa run --server` on a socket in a private directory, and the connection pool for it. */
export class OpaConnection {
  readonly #child: Child;
  readonly #pool: Pool;
  readonly #life = sharedAbortController();
  readonly socket: string;
  /** Resolves, with the cause, once the process, its directory and its connections are gone. */
  readonly ended: Promise<string>;

  private constructor(child: Child, socket: string, callbacks: HttpServer | undefined) {
    this.#child = child;
    this.socket = socket;
    // No limit on connections, so that no query waits for another's.
    this.#pool = new Pool('http://localhost', {
      socketPath: socket,
      headersTimeout: 0,
      bodyTimeout: 0,
      maxResponseSize: MAX_ANSWER_BYTES,
    });
    this.ended = child.ended.then(async (cause) => {
      this.#life.abort(new UserError(`opa ended with ${cause}`));
      callbacks?.close().closeAllConnections();
      await this.#pool.destroy();
      return cause;
    });
  }

  static async open(opa: string, codes: RegoCode[], externalData: ExternalData | undefined): Promise<OpaConnection> {
    const directory = await privateDirectory();
    try {
      const [socket, callbackSocket] = [join(directory, 'opa'), join(directory, 'ext')];
      if (Buffer.byteLength(socket) > MAX_SOCKET_PATH_LENGTH) {
        throw new UserError(`${socket} is too long for a socket. Set TMPDIR to a shorter path.`);
      }
      const files = {
        ...Object.fromEntries(codes.flatMap((code) => Object.entries(code.files))),
        'review.rego': REVIEW_MODULE,
        'provider.rego': providerModule(callbackSocket),
        'data.json': '{"inventory":{}}',
      };
      await writeFiles(directory, files);
      const callsProviders = codes.some((code) => code.callsProviders);
      const callbacks = callsProviders ? await externalData?.listen(callbackSocket) : undefined;
      const flags = ['--server', '--v0-compatible', '--skip-version-check', '--log-level=error'];
      const command = [opa, 'run', ...flags, `--addr=unix://${socket}`, ...Object.keys(files)];
      const env = codes.some((code) => code.readsInventory) ? {} : smallHeapEnvironment();
      return new OpaConnection(startChild(directory, command, env), socket, callbacks);
    } catch (error) {
      await rm(directory, { recursive: true, force: true });
      throw error;
    }
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  /** Aborts as soon as the process is known to be ending. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  async answers(): Promise<boolean> {
    return (await this.request('GET', '/health').catch(() => undefined))?.status === 200;
  }

  async whenServing(): Promise<void> {
    const giveUp = setTimeout(() => this.kill('it did not start in time'), MAX_START_MS);
    try {
      while (!(await this.answers())) await sleep(10, this.signal);
    } finally {
      clearTimeout(giveUp);
    }
  }

  /** Aborting closes the connection, which stops the evaluation. */
  async request(method: string, path: string, body?: string, signal?: AbortSignal): Promise<Answer> {
    const reply = await this.#pool.request({ method, path, body, signal });
    return { status: reply.statusCode, body: await reply.body.text() };
  }

  kill(reason: string): void {
    this.#life.abort(new UserError(`opa was stopped: ${reason}`));
    this.#child.kill();
  }
}
