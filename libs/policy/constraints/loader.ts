import { messageOf, UserError } from '../../shared/process/errors.ts';
import { Notifier } from '../../shared/process/notifier.ts';
import { Backoff, sleep } from '../../shared/process/tasks.ts';
import { isSameJson, type JsonObject } from '../../shared/json/values.ts';
import { compileTemplate, type Compilers, type WithCompilers } from './compile.ts';
import {
  fallbackOf,
  type CompiledTemplate,
  type CompileResult,
  type PolicyStore,
  type TemplateEntry,
} from './policy-store.ts';
import type { RegoCode } from './rego/gate.ts';
import { withOwnNames } from './rego/rename.ts';
import type { Supervisor } from './rego/supervisor.ts';

/** Templates that are applied together arrive within this of each other, and share one start of `opa`. */
const GATHER_MS = 10;

interface LoadAttempt {
  entry: TemplateEntry;
  object: JsonObject;
  result: CompileResult;
  /** The last good version, which comes into force because `object` was refused. */
  fallback?: TemplateEntry['inForce'];
}

function regoOf(template: CompiledTemplate | undefined): RegoCode | undefined {
  return template?.code.engine === 'Rego' ? template.code.rego : undefined;
}

function compiledOf({ result, fallback }: LoadAttempt): CompiledTemplate | undefined {
  return 'compiled' in result ? result.compiled : fallback;
}

function isBlamed(attempt: LoadAttempt, message: string): boolean {
  return Object.keys(regoOf(compiledOf(attempt))?.files ?? {}).some((file) => message.includes(`${file}:`));
}

function transientFailure(error: unknown): CompileResult {
  return { errors: [{ code: 'ingest_error', message: messageOf(error) }], retrying: true };
}

/**
 * Compiles the templates that changed, a batch at a time. A batch comes into force in the same instant as the `opa` that
 * holds its code, so no review finds a template without its rules.
 */
export class Loader {
  readonly #policies: PolicyStore;
  readonly #withCompilers: WithCompilers;
  readonly #supervisor: Supervisor;
  readonly #signal: AbortSignal;
  readonly #progress = new Notifier();
  #asked = 0;
  #done = 0;
  /** Ends when the signal aborts. */
  readonly running: Promise<void>;

  constructor(policies: PolicyStore, withCompilers: WithCompilers, supervisor: Supervisor, signal: AbortSignal) {
    this.#policies = policies;
    this.#withCompilers = withCompilers;
    this.#supervisor = supervisor;
    this.#signal = signal;
    this.running = this.#run().catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
  }

  wake(): void {
    this.#asked++;
    this.#progress.notify();
  }

  async settled(signal: AbortSignal): Promise<void> {
    const asked = this.#asked;
    await this.#progress.until(() => this.#done >= asked, signal);
    const failure = this.#transientFailure();
    if (failure !== undefined) throw new UserError(failure);
  }

  #transientFailure(): string | undefined {
    return [...this.#policies.templates.values()].find(({ status }) => status?.retrying)?.status?.errors[0]?.message;
  }

  async #run(): Promise<void> {
    const backoff = new Backoff(250, 10_000);
    for (;;) {
      const retryMs = this.#transientFailure() === undefined ? undefined : backoff.next();
      if (retryMs === undefined) backoff.reset();
      await this.#progress.until(() => this.#asked > this.#done, this.#signal, retryMs);
      await sleep(GATHER_MS, this.#signal);
      const asked = this.#asked;
      await this.#putInForce(await this.#compileChanged());
      this.#done = asked;
      this.#progress.notify();
    }
  }

  async #compileChanged(): Promise<LoadAttempt[]> {
    const changed = [...this.#policies.templates.values()].filter(
      ({ newest, attempted, status }) => newest !== attempted || status?.retrying,
    );
    const batch = await this.#withCompilers((compilers) =>
      Promise.all(changed.map((entry) => this.#compile(entry, compilers))),
    );
    this.#signal.throwIfAborted();
    return batch;
  }

  async #compile(entry: TemplateEntry, compilers: Compilers): Promise<LoadAttempt> {
    const { newest: object, inForce } = entry;
    const isUnchanged =
      inForce && inForce.object.apiVersion === object.apiVersion && isSameJson(inForce.object.spec, object.spec);
    const result = isUnchanged
      ? { compiled: inForce }
      : await compileTemplate(object, compilers).catch(transientFailure);
    return this.#withFallback({ entry, object, result }, compilers);
  }

  async #withFallback(attempt: LoadAttempt, compilers: Compilers): Promise<LoadAttempt> {
    const { entry, result } = attempt;
    const object = fallbackOf(entry);
    if ('compiled' in result || result.retrying || !object) return attempt;
    const earlier = await compileTemplate(object, compilers).catch(transientFailure);
    if ('compiled' in earlier) return { ...attempt, fallback: { ...earlier.compiled, object } };
    return earlier.retrying ? { ...attempt, result: earlier } : attempt;
  }

  async #putInForce(batch: LoadAttempt[]): Promise<void> {
    const next = new Map<TemplateEntry, CompiledTemplate | undefined>();
    for (const entry of this.#policies.templates.values()) next.set(entry, entry.inForce);
    for (const attempt of batch) {
      const compiled = compiledOf(attempt);
      if (compiled && next.has(attempt.entry)) next.set(attempt.entry, compiled);
    }
    const codes = [...next.values()].flatMap((template) => regoOf(template) ?? []);
    try {
      await this.#supervisor.deploy(codes, () => {
        for (const { entry, object, result, fallback } of batch) this.#policies.apply(entry, object, result, fallback);
      });
    } catch (error) {
      this.#signal.throwIfAborted();
      // Should the server refuse code that passed the gate, that template must not keep the others out.
      const culprit = batch.find((attempt) => isBlamed(attempt, messageOf(error)));
      if (culprit) {
        const result: CompileResult = { errors: [{ code: 'ingest_error', message: withOwnNames(messageOf(error)) }] };
        const refused = culprit.fallback
          ? { ...culprit, fallback: undefined }
          : await this.#withCompilers((compilers) => this.#withFallback({ ...culprit, result }, compilers));
        return this.#putInForce(batch.with(batch.indexOf(culprit), refused));
      }
      for (const attempt of batch) {
        const { entry, object, result, fallback } = attempt;
        const code = regoOf(compiledOf(attempt));
        if (code !== undefined && code.id !== regoOf(entry.inForce)?.id)
          this.#policies.apply(entry, object, transientFailure(error));
        else this.#policies.apply(entry, object, result, fallback);
      }
    }
  }
}
