import { execFile, type ExecFileException } from 'node:child_process';
import { Mutex } from 'async-mutex';
import type { ReplayReport } from '../../../libs/history/replay/report.ts';
import { parseExact } from '../../../libs/shared/json/exact.ts';
import { flagOf, PATH_SEPARATOR, variableOf, type SettingTable } from '../../../libs/shared/process/settings.ts';
import { CLI_PATH } from '../../../sandbox/services.ts';
import { shellQuote } from '../../../libs/shared/process/shell-quote.ts';
import type { Replayed, Replayer } from '../../../ui/server/replayer.ts';
import { archiveSettings } from '../../connect/archive.ts';

/** Flag values as typed, by the name of their setting. */
export type Flags = Record<string, string | undefined>;

const MAX_REPLAY_MS = 120_000;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const MAX_QUOTED_LENGTH = 4000;
const REPORT_START = '{\n  "same": ';
const EXACT_PATHS = /^divergences\.\d+\.differences$/;
const ARCHIVE_SETTINGS: SettingTable = archiveSettings;

function verdictIn({
  same,
  divergences: [divergence],
  failures: [failure],
  controllers,
  skipped,
}: ReplayReport): Replayed | undefined {
  if (divergence) return { verdict: 'diverged', ...divergence };
  if (same > 0) return { verdict: 'same', failure, dependent: controllers[0]?.dependent };
  const lacking =
    skipped[0] && `The code has no controller "${skipped[0].controller}". Give its module with --controllers.`;
  const reason = controllers[0]?.reasons[0]?.detail ?? lacking;
  return reason === undefined ? undefined : { verdict: 'not-replayable', reason };
}

/**
 * Replays each run with `tidelog replay`, one at a time. A process of its own loads the module as it is now, and a
 * handler that never returns cannot stop the server.
 */
export class ReplayProcesses implements Replayer {
  readonly file: string | undefined;
  readonly #words: string[] = [];
  /** Flags for the printed command that the child gets through its environment, without the credentials. */
  readonly #shownWords: string[] = [];
  readonly #environment: NodeJS.ProcessEnv;
  readonly #signal: AbortSignal;
  readonly #mutex = new Mutex();

  constructor(flags: Flags, signal: AbortSignal, environment: NodeJS.ProcessEnv = {}) {
    this.#environment = { ...process.env, ...environment, NO_COLOR: '1' };
    this.file = flags.controllers;
    this.#signal = signal;
    for (const name of [...Object.keys(ARCHIVE_SETTINGS), 'controllers', 'settings']) {
      const [value, setting] = [flags[name], ARCHIVE_SETTINGS[name]];
      if (value === undefined) continue;
      if (setting?.confidential) this.#environment[variableOf(name, setting)] = value;
      else for (const each of value.split(PATH_SEPARATOR)) this.#words.push(flagOf(name), each);
    }
    const servers = flags.natsUrl === undefined ? [] : archiveSettings.natsUrl.parse(flags.natsUrl);
    if (servers.length > 0 && flags.file === undefined)
      this.#shownWords.push('--nats-url', servers.map(({ protocol, host }) => `${protocol}//${host}`).join());
  }

  commandFor(id: string): string {
    return ['tidelog', ...this.#argumentsFor(id), ...this.#shownWords].map(shellQuote).join(' ');
  }

  replay(id: string): Promise<Replayed> {
    return this.#mutex.runExclusive(() => this.#run(id));
  }

  #argumentsFor(id: string): string[] {
    return ['replay', ...this.#words, '--run', id];
  }

  #run(id: string): Promise<Replayed> {
    const limits = { timeout: MAX_REPLAY_MS, killSignal: 'SIGKILL', maxBuffer: MAX_OUTPUT_BYTES } as const;
    const options = { ...limits, env: this.#environment, signal: this.#signal };
    return new Promise((resolve) => {
      execFile(process.execPath, [CLI_PATH, ...this.#argumentsFor(id), '-o', 'json'], options, (error, output, notes) =>
        resolve(verdictOf(output) ?? { verdict: 'not-replayable', reason: whyNoVerdict(error, notes) }),
      );
    });
  }
}

/** A replay that could not start prints no report, and a module may print something before it. */
function verdictOf(output: string): Replayed | undefined {
  try {
    return verdictIn(parseExact(output.slice(output.lastIndexOf(REPORT_START)), EXACT_PATHS) as ReplayReport);
  } catch {
    return undefined;
  }
}

/** `notes` has what the module printed, and after that the command's own message, if it lived to give one. */
function whyNoVerdict(error: ExecFileException | null, notes: string): string {
  if (error?.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') return 'The replay printed too much, and was stopped.';
  if (error?.killed) return 'The replay took too long, and was stopped.';
  const [printed = '', ...messages] = notes.split(/^tidelog: /m).map((part) => part.trim());
  const ending = error?.signal ? `was killed by ${error.signal}` : `ended with status ${error?.code ?? 0}`;
  const lastWords = printed && ` It printed:\n${printed.slice(-MAX_QUOTED_LENGTH)}`;
  return messages.at(-1) || `The replay's process ${ending}, and gave no verdict.${lastWords}`;
}
