import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { Semaphore } from 'async-mutex';
import { truncate, UserError } from '../../../shared/process/errors.ts';
import type { CodeProblem } from '../engine.ts';
import { privateDirectory, writeFiles } from './directory.ts';
import { smallHeapEnvironment } from './memory.ts';
import { PROVIDER_DECLARATION } from './own-modules.ts';
import { locationOf, withOwnNames } from './rename.ts';
import type { ParsedModule } from './rules.ts';

const MAX_PROBLEMS = 10;
const MAX_RUN_MS = 30_000;
const MAX_OUTPUT_BYTES = 256 * 2 ** 20;
/** Templates that take longer than this together are checked one by one. */
const MAX_JOINT_MS = 10_000;
/** It keeps the command line short, since a template can have a hundred libs. */
const MAX_JOINT_TEMPLATES = 64;
const FLAGS = ['--v0-compatible', '--format=json'];

interface OpaErrors {
  errors: { code?: string; message: string; location?: { file: string; row: number } }[];
}

export class Refusal extends Error {
  readonly problems: CodeProblem[];
  /** Those that `opa` found fault with. */
  readonly files: string[];

  constructor(problems: CodeProblem[], files: string[] = []) {
    super();
    this.files = files;
    this.problems = problems.slice(0, MAX_PROBLEMS).map((problem) => ({
      ...problem,
      message: truncate(withOwnNames(problem.message), 1000),
    }));
  }
}

/** Rejects with a `Refusal` if `opa` finds fault with the code, and otherwise only if it cannot be run. */
function run(opa: string, args: string[], cwd?: string, timeout: number = MAX_RUN_MS): Promise<string> {
  return new Promise((resolve, reject) => {
    const limits = { timeout, maxBuffer: MAX_OUTPUT_BYTES, killSignal: 'SIGKILL' } as const;
    execFile(opa, args, { cwd, env: smallHeapEnvironment(), ...limits }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      if (error.code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') {
        return reject(new Refusal([{ message: 'the code is too large to check' }]));
      }
      // A timeout counts as a refusal, since retrying it would keep every new pod unready.
      if (error.killed) return reject(new Refusal([{ message: `the code takes over ${timeout / 1000} s to compile` }]));
      try {
        const { errors } = JSON.parse(stderr) as OpaErrors;
        const problems = errors.map(({ code, message, location }) => ({
          message: code ? `${code}: ${message}` : message,
          ...(location && { location: locationOf(location.file, location.row) }),
        }));
        reject(
          new Refusal(
            problems,
            errors.flatMap(({ location }) => location?.file ?? []),
          ),
        );
      } catch {
        const cause = stderr.trim() || (error.signal ? `it was ended by ${error.signal}` : error.message);
        reject(new UserError(`opa ${args[0]} failed: ${truncate(cause, 500)}`));
      }
    });
  });
}

/** The text of a capabilities file. */
export async function capabilitiesWithout(opa: string, disabled: readonly string[]): Promise<string> {
  const all = JSON.parse(await run(opa, ['capabilities', '--current', '--v0-compatible'])) as {
    builtins: { name: string }[];
  };
  const builtins = all.builtins.filter(({ name }) => !disabled.includes(name));
  return JSON.stringify({ ...all, builtins, allow_net: [] });
}

export interface CompilerOptions {
  opa: () => Promise<string>;
  capabilities: () => Promise<string>;
  /** Stops what has yet to start. */
  signal: AbortSignal;
}

interface WaitingCheck {
  files: string[];
  /** Takes whether the files have compiled with others. */
  resolve: (hasPassed: boolean) => void;
}

/**
 * Runs `opa parse` and `opa check` for templates that arrive together, a process for each core, in one directory.
 * Starting `opa` costs more than compiling most templates, so those that wait for a check share one.
 */
export class Compiler {
  readonly #options: CompilerOptions;
  readonly #turns = new Semaphore(Math.min(availableParallelism(), 8));
  readonly #waiting: WaitingCheck[] = [];
  #directory: Promise<string> | undefined;
  #checkFiles: Promise<void> | undefined;

  constructor(options: CompilerOptions) {
    this.#options = options;
  }

  write(files: Readonly<Record<string, string>>): Promise<void> {
    return this.#inTurn((_, directory) => writeFiles(directory, files));
  }

  /** Locations make the tree several times as large. */
  parse(file: string, hasLocations: boolean): Promise<ParsedModule> {
    const args = ['parse', ...FLAGS, `--json-include=${hasLocations ? 'locations,' : ''}-comments`, file];
    return this.#inTurn(async (opa, directory) => JSON.parse(await run(opa, args, directory)) as ParsedModule);
  }

  /**
   * Takes the files of one template, which must refer to no other's: only then does it compile with others exactly if
   * it would alone. A refusal always comes from a check of the template alone.
   */
  async check(files: string[]): Promise<void> {
    const hasPassed = await new Promise<boolean>((resolve) => this.#enqueue([{ files, resolve }]));
    if (!hasPassed) await this.#inTurn((opa, directory) => this.#runCheck(opa, directory, files, MAX_RUN_MS));
  }

  /** Call it once nothing runs. */
  async close(): Promise<void> {
    const directory = await this.#directory?.catch(() => undefined);
    if (directory) await rm(directory, { recursive: true, force: true });
  }

  #inTurn<T>(work: (opa: string, directory: string) => Promise<T>): Promise<T> {
    return this.#turns.runExclusive(async () => {
      this.#options.signal.throwIfAborted();
      return work(await this.#options.opa(), await (this.#directory ??= privateDirectory()));
    });
  }

  /** Checks gather while the first of them waits for its turn. */
  #enqueue(checks: WaitingCheck[]): void {
    const isFirst = this.#waiting.length === 0;
    this.#waiting.push(...checks);
    if (isFirst && checks.length > 0) void this.#checkWaiting();
  }

  async #checkWaiting(): Promise<void> {
    let taken: WaitingCheck[] | undefined;
    try {
      const hasPassed = await this.#inTurn(async (opa, directory) => {
        taken = this.#waiting.splice(0, MAX_JOINT_TEMPLATES);
        this.#enqueue(this.#waiting.splice(0));
        if (taken.length === 1) return false;
        await this.#runCheck(
          opa,
          directory,
          taken.flatMap(({ files }) => files),
          MAX_JOINT_MS,
        );
        return true;
      });
      for (const { resolve } of taken ?? []) resolve(hasPassed);
    } catch (error) {
      const all = taken ?? this.#waiting.splice(0);
      const named = error instanceof Refusal ? error.files : [];
      const blamed = all.filter(({ files }) => files.some((file) => named.includes(file)));
      for (const { resolve } of blamed.length > 0 ? blamed : all) resolve(false);
      if (blamed.length > 0) this.#enqueue(all.filter((each) => !blamed.includes(each)));
    }
  }

  async #runCheck(opa: string, directory: string, files: string[], timeoutMs: number): Promise<void> {
    await (this.#checkFiles ??= this.#options
      .capabilities()
      .then((text) => writeFiles(directory, { 'provider.rego': PROVIDER_DECLARATION, 'capabilities.json': text })));
    const args = ['check', ...FLAGS, '--capabilities=./capabilities.json', ...files, 'provider.rego'];
    await run(opa, args, directory, timeoutMs);
  }
}
