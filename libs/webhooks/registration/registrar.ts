import { messageOf } from '../../shared/process/errors.ts';
import type { Check } from '../../shared/process/health.ts';
import type { Logger } from '../../shared/process/logger.ts';
import { Backoff } from '../../shared/process/tasks.ts';
import { certificatesIn, isExpired, type Clock } from '../certificates/pem.ts';
import type { CertificateSource } from '../certificates/source.ts';

/** A webhook configuration, or the part of one that is this replica's to keep. */
export interface Kept {
  /** Why the configuration, as last seen, enforces nothing although no repair is due. */
  readonly warning?: string | undefined;
  /** Whether the authority has been in every webhook for long enough to have reached the API servers. */
  trusts(authority: string): boolean;
  /** Whether the configuration, as last seen, has a webhook that does not know the authority. */
  rejects(authority: string): boolean;
  read(signal: AbortSignal): Promise<void>;
  /** Corrects what was last read. False if somebody wrote in between, which calls for another read. */
  repair(authorities: string[], signal: AbortSignal): Promise<boolean>;
}

export interface RegistrarOptions {
  /** Of its readiness check. */
  name: string;
  /** What a configuration's warning means, for the log. */
  consequence: string;
  configurations: Kept[];
  certificates: CertificateSource;
  canAnswer: () => boolean;
  clock: Clock;
  pollMs: number;
  logger: Logger;
}

/** How soon to look again while the pod cannot answer, or after a lost race. */
const SOON_MS = 50;

/**
 * Keeps the webhook configurations, but only while this pod can answer: a webhook that fails closed must not point at
 * nobody. They stay when the pod stops, for the other replicas.
 */
export class Registrar {
  readonly #options: RegistrarOptions;
  /** Stays true: trouble with the API server is no reason to take a pod out of service. */
  #isRegistered = false;
  /** Authorities that we had to add to webhooks already in use. Until they have spread, calls to this pod may fail. */
  readonly #introduced = new Set<string>();
  #awaited = 'waiting until this pod can answer';
  #problem: string | undefined;

  constructor(options: RegistrarOptions) {
    this.#options = options;
  }

  get check(): Check {
    const detail = this.#problem ?? (this.#isRegistered ? undefined : this.#awaited);
    return { name: this.#options.name, ok: this.#isRegistered, detail };
  }

  get isKept(): boolean {
    return this.#isRegistered && this.#problem === undefined;
  }

  isTrusted(authority: string): boolean {
    return (
      isExpired(authority, this.#options.clock()) ||
      this.#options.configurations.every((each) => each.trusts(authority))
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    const { configurations, certificates, canAnswer, consequence, pollMs, logger } = this.#options;
    const backoff = new Backoff(Math.min(100, pollMs), pollMs);
    while (!signal.aborted) {
      const { version } = certificates.changed;
      let pauseMs = SOON_MS;
      try {
        if (certificates.current && canAnswer() && (await this.#pass(signal))) {
          const warning = configurations.flatMap((each) => each.warning ?? []).join('; ') || undefined;
          if (warning && warning !== this.#problem) logger.warn({ cause: warning }, consequence);
          this.#problem = warning;
          backoff.reset();
          pauseMs = pollMs;
        }
      } catch (error) {
        if (signal.aborted) return;
        const cause = messageOf(error);
        if (cause !== this.#problem) logger.warn({ cause }, 'cannot keep the webhook configurations');
        this.#problem = cause;
        pauseMs = backoff.next();
      }
      await certificates.changed.after(version, signal, pauseMs).catch(() => {});
    }
  }

  /** False if another writer came between a read and its write. */
  async #pass(signal: AbortSignal): Promise<boolean> {
    const { configurations, certificates } = this.#options;
    if (!this.#isRegistered) this.#awaited = 'waiting for the API server';
    // All are read before any is written, so that a refusal leaves no half of an install.
    for (const configuration of configurations) await configuration.read(signal);

    const authorities = certificatesIn(certificates.caBundle ?? '');
    for (const authority of this.#isRegistered ? [] : authorities) {
      if (configurations.some((each) => each.rejects(authority))) this.#introduced.add(authority);
    }
    for (const configuration of configurations) if (!(await configuration.repair(authorities, signal))) return false;

    this.#awaited = 'waiting for a new certificate authority to reach the API servers';
    this.#isRegistered ||= authorities.every((each) => !this.#introduced.has(each) || this.isTrusted(each));
    return true;
  }
}
