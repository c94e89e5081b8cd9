import { isDeepStrictEqual } from 'node:util';
import type { WebhookType } from '../engine/manager/webhook-definition.ts';
import { describeUnserved } from '../shared/kube/discovery.ts';
import { addressOf, type WebhookAddress } from '../shared/kube/webhook-target.ts';
import { messageOf } from '../shared/process/errors.ts';
import type { Webhook } from '../webhooks/registration/blueprint.ts';
import { Configuration, type ConfigurationOptions } from '../webhooks/registration/configuration.ts';
import type { Kept } from '../webhooks/registration/registrar.ts';
import { nameOf, webhookOf, type BlueprintOptions } from './blueprint.ts';
import { guardedKindOf, guardWebhooks } from './conversion-guard.ts';
import type { ResourceFinder } from './resources.ts';
import { CONFIGURATION_RESOURCES } from './settings.ts';

export interface RegistrationOptions extends BlueprintOptions {
  findResource: ResourceFinder;
  /** How long no pod must have asked for a webhook that this one lacks, before it is removed. */
  retireMs: number;
}

/**
 * A chart may register a validator of this name, which refuses writes until a pod has registered the handlers. Helm would
 * put it back if it were removed, so it is opened with a field that the chart does not set.
 */
const GATE = 'awaiting-first-pod';

/** One of a module's two webhook configurations. */
export class Registration implements Kept {
  readonly #type: WebhookType;
  readonly #options: RegistrationOptions;
  readonly #configuration: Configuration;
  #unserved: string[] = [];
  #wantsDeclared = false;
  #isComplete = false;

  constructor(type: WebhookType, options: RegistrationOptions, shared: ConfigurationOptions) {
    this.#type = type;
    this.#options = options;
    this.#configuration = new Configuration(
      { resource: CONFIGURATION_RESOURCES[type], name: options.site.configuration, webhooks: [] },
      {
        ...shared,
        isPlaceholder: (webhook) => this.#isGate(webhook),
        retained: (webhook, quietMs) => this.#retained(webhook, quietMs),
      },
    );
  }

  /** Whether the module's own handlers have been registered. */
  get isComplete(): boolean {
    return this.#isComplete;
  }

  get warning(): string | undefined {
    return this.#configuration.warning ?? (this.#unserved.join('; ') || undefined);
  }

  trusts(authority: string): boolean {
    return this.#configuration.registered.length === 0 || this.#configuration.trusts(authority);
  }

  rejects(authority: string): boolean {
    // Nothing has passed a new gate, so there are no calls that a new authority could break.
    const isInUse = !this.#configuration.registered.every((webhook) => this.#isGate(webhook));
    return isInUse && this.#configuration.rejects(authority);
  }

  async read(signal: AbortSignal): Promise<void> {
    await this.#configuration.read(signal);
    this.#wantsDeclared = this.#options.declared.isSealed;
    // Until the adders have run it is not known which handlers there are, so those that are registered stay.
    const webhooks = this.#wantsDeclared
      ? await this.#declaredWebhooks()
      : this.#configuration.registered.map((webhook) => ({ ...webhook, clientConfig: this.#addressHere(webhook) }));
    this.#configuration.want(webhooks);
  }

  async repair(authorities: string[], signal: AbortSignal): Promise<boolean> {
    const isRepaired = await this.#configuration.repair(authorities, signal);
    this.#isComplete ||= isRepaired && this.#wantsDeclared;
    return isRepaired;
  }

  async #declaredWebhooks(): Promise<Webhook[]> {
    const { declared, findResource, site } = this.#options;
    const webhooks: Webhook[] = [];
    const unserved: string[] = [];
    for (const definition of declared.definitions.filter(({ type }) => type === this.#type)) {
      const { name, kind, subresource } = definition;
      try {
        const resource = await findResource(kind);
        if (resource) webhooks.push(webhookOf(definition, resource, this.#options));
        else unserved.push(`"${name}" is not registered: ${describeUnserved(kind)}`);
        if (subresource !== undefined && resource?.subresources.includes(subresource) === false)
          unserved.push(`"${name}" is never called: ${kind.kind} has no ${subresource} subresource`);
      } catch (error) {
        // An aggregated API that is down holds up no other handler, and its own stay as they are registered.
        webhooks.push(...this.#configuration.registered.filter((each) => each.name === nameOf(definition, site)));
        unserved.push(`cannot look up the kind of "${name}": ${messageOf(error)}`);
      }
    }
    for (const converter of this.#type === 'validate' ? declared.converters.values() : []) {
      const resource = await findResource(guardedKindOf(converter));
      if (resource) webhooks.push(...guardWebhooks(converter, resource, this.#options));
    }
    this.#unserved = unserved;
    return webhooks;
  }

  #isGate({ name }: Webhook): boolean {
    return name === `${GATE}.${this.#options.site.configuration}`;
  }

  /** Until the adders have run, every registered webhook is wanted, so the gate opens with the write of the handlers. */
  #retained(webhook: Webhook, quietMs: number): Webhook | undefined {
    if (this.#isGate(webhook)) return { ...webhook, matchConditions: [{ name: 'opened', expression: 'false' }] };
    // A pod that has a handler keeps it registered through a rollout, by its challenges. Were the rollout undone,
    // there would otherwise be a time in which that pod alone served and was not asked.
    return quietMs < this.#options.retireMs && this.#leadsHere(webhook) ? webhook : undefined;
  }

  #addressHere({ clientConfig: { url, service } }: Webhook): WebhookAddress {
    const address = url ?? service?.path ?? '';
    return addressOf(this.#options.site.target, address.slice(address.indexOf(`/${this.#type}/`)));
  }

  #leadsHere(webhook: Webhook): boolean {
    const { caBundle: _caBundle, ...address } = webhook.clientConfig;
    return isDeepStrictEqual(address, this.#addressHere(webhook));
  }
}
