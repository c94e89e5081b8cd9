import { isSecretKind } from '../../../libs/shared/kube/redaction.ts';
import type { StateMarker } from '../../../libs/shared/records/events.ts';
import { Configuration, type ConfigurationOptions } from '../../../libs/webhooks/registration/configuration.ts';
import type { Kept } from '../../../libs/webhooks/registration/registrar.ts';
import type { RecordedKind, RecordedKinds } from './recorded-kinds.ts';
import {
  coverageIn,
  coverageOf,
  webhookOf,
  witnessConfigurationName,
  type Coverage,
  type WitnessSite,
} from './webhooks.ts';

export interface WitnessRegistrationOptions extends WitnessSite {
  kinds: Pick<RecordedKinds, 'current'>;
}

/** A source of Secrets may have failed because the right to read them was taken away, and they must then stop coming. */
function isInterrupted({ state, source }: StateMarker): boolean {
  return state === 'listing' || (state === 'failed' && !isSecretKind(source));
}

function wantedFor({ name, markers, resource }: RecordedKind, before: Coverage[]): Coverage | undefined {
  const complete = markers.filter(({ state }) => state === 'complete');
  if (resource && complete.length > 0) return coverageOf(resource, complete);
  const staysAsItIs = complete.length > 0 || markers.some(isInterrupted);
  return staysAsItIs ? before.find((coverage) => coverage.name === name) : undefined;
}

/**
 * The witness's webhook configuration, which follows the kinds that are recorded. A kind joins only once the watcher has
 * listed it, so the watcher's rights also bound what the witness is sent. What cannot be learnt now stays as registered.
 */
export class WitnessRegistration implements Kept {
  readonly #options: WitnessRegistrationOptions;
  readonly #configuration: Configuration;
  #wanted: Coverage[] = [];
  #wantsAllSources = false;
  #isComplete = false;

  constructor(options: WitnessRegistrationOptions, shared: ConfigurationOptions) {
    this.#options = options;
    this.#configuration = new Configuration(
      { resource: 'validatingwebhookconfigurations', name: witnessConfigurationName(shared.namespace), webhooks: [] },
      { ...shared, isPlaceholder: () => false },
    );
  }

  /** Whether the webhooks have at some time followed a log in which no source was still being listed. */
  get isComplete(): boolean {
    return this.#isComplete;
  }

  get warning(): string | undefined {
    const faults = this.#options.kinds.current?.flatMap(({ fault }) => fault ?? []);
    return this.#configuration.warning ?? (faults?.join('; ') || undefined);
  }

  trusts(authority: string): boolean {
    return this.#configuration.registered.length === 0 || this.#configuration.trusts(authority);
  }

  rejects(authority: string): boolean {
    return this.#configuration.rejects(authority);
  }

  async read(signal: AbortSignal): Promise<void> {
    await this.#configuration.read(signal);
    const registered = this.#configuration.registered.flatMap((webhook) => coverageIn(webhook) ?? []);
    const before = registered.length > 0 ? registered : this.#wanted;
    const kinds = this.#options.kinds.current;
    this.#wanted = kinds?.flatMap((kind) => wantedFor(kind, before) ?? []) ?? before;
    this.#wantsAllSources = kinds?.every(({ markers }) => markers.every(({ state }) => state !== 'listing')) ?? false;
    this.#configuration.want(this.#wanted.map((coverage) => webhookOf(coverage, this.#options)));
  }

  async repair(authorities: string[], signal: AbortSignal): Promise<boolean> {
    const isRepaired = await this.#configuration.repair(authorities, signal);
    this.#isComplete ||= isRepaired && this.#wantsAllSources;
    return isRepaired;
  }
}
