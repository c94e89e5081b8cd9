import {
  DEFAULT_EXEMPT_ACCOUNT,
  isPolicyKind,
  MUTATING_WEBHOOK,
  NOT_IGNORED,
  REVIEWED_SUBRESOURCES,
  VALIDATING_WEBHOOK,
} from '../../policy/admission.ts';
import { ProcessExcluder } from '../../policy/excluder.ts';
import { CONFIG_NAME } from '../../resources/config.ts';
import { CONSTRAINT_GROUP } from '../../resources/constraint-template.ts';
import { DEFAULT_INSTALL_NAMESPACE, OWNER_ANNOTATION } from '../../resources/installation.ts';
import { fieldOf, textOf, type JsonObject } from '../../shared/json/values.ts';
import { groupKindOf, groupOf, type StoredObject } from '../../shared/kube/objects.ts';
import { compileSelector, type LabelSelector, type Selector } from '../../shared/kube/selectors.ts';
import { messageOf, UserError } from '../../shared/process/errors.ts';
import { isBuiltIn, regularPluralOf } from './requests.ts';
import type { Asked } from './writes.ts';

const REGISTRATION_GROUP = 'admissionregistration.k8s.io';
const CONFIG_KIND = 'Config.config.gatekeeper.sh';
const NAME_LABEL = 'kubernetes.io/metadata.name';

/** The kinds that say which requests are reviewed. */
export const SET_UP_KINDS: readonly string[] = [
  CONFIG_KIND,
  `MutatingWebhookConfiguration.${REGISTRATION_GROUP}`,
  `ValidatingWebhookConfiguration.${REGISTRATION_GROUP}`,
];

export interface SetUpOptions {
  /** Configs and webhook configurations that take the place of the recorded ones. */
  given: StoredObject[];
  installNamespace?: string | undefined;
  /** In place of those that the validating webhook is registered for. */
  operations?: string[] | undefined;
}

interface Rule {
  apiGroups?: string[];
  resources?: string[];
  operations?: string[];
  scope?: string;
}

interface Registered {
  name?: string;
  rules?: Rule[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  matchConditions?: unknown[];
}

interface Webhook {
  rules: Rule[];
  namespaces: Selector;
  /** The part of `namespaces` that can be told without the Namespace. */
  namespaceNames: Selector;
  objects: Selector;
  hasConditions: boolean;
}

const USUAL_RULE: Rule = {
  apiGroups: ['*'],
  resources: ['*', ...REVIEWED_SUBRESOURCES],
  operations: ['CREATE', 'UPDATE'],
};

const has = (list: string[] = [], value: string): boolean => list.includes('*') || list.includes(value);

function selectorOf(selector: LabelSelector): Selector {
  try {
    return compileSelector(selector);
  } catch (cause) {
    throw new UserError(`A webhook configuration has a malformed selector: ${messageOf(cause)}.`, { cause });
  }
}

function byNameOnly({ matchLabels, matchExpressions }: LabelSelector): LabelSelector {
  return {
    matchLabels: Object.fromEntries(Object.entries(matchLabels ?? {}).filter(([key]) => key === NAME_LABEL)),
    matchExpressions: (matchExpressions ?? []).filter(({ key }) => key === NAME_LABEL),
  };
}

function webhooksIn(configuration: StoredObject): Registered[] {
  const webhooks = fieldOf(configuration, 'webhooks');
  return Array.isArray(webhooks) ? (webhooks as Registered[]) : [];
}

function fitsRule(
  { apiGroups, resources = [], operations, scope = '*' }: Rule,
  asked: Asked,
  of: StoredObject,
): boolean {
  const plural = regularPluralOf(of);
  // A custom kind's plural is not recorded, and mostly differs from the regular one only in its ending.
  const isNamed = (name: string): boolean =>
    name === '*' || name === plural || (!isBuiltIn(of) && name.startsWith(of.kind.toLowerCase().slice(0, -1)));
  const fitsResource = (resource: string): boolean => {
    const [name = '', subresource] = resource.split('/');
    return (subresource === '*' || subresource === asked.subresource) && isNamed(name);
  };
  return (
    has(operations, asked.operation) &&
    has(apiGroups, groupOf(of.apiVersion)) &&
    (scope === '*' || (scope === 'Namespaced') === Boolean(of.metadata.namespace)) &&
    resources.some(fitsResource)
  );
}

/** Which requests reach the mutators and the constraints, given the Config and the webhook configurations of a moment. */
export class Webhooks {
  readonly installNamespace: string;
  readonly excluder: ProcessExcluder = new ProcessExcluder();
  /** Equal for two that keep the same objects out of the inventory. */
  readonly exclusions: string;
  readonly #mutating: Webhook;
  readonly #validating: Webhook;

  constructor(recorded: StoredObject[], { given, installNamespace, operations }: SetUpOptions) {
    const all = [...given, ...recorded];
    const configs = all.filter((each) => groupKindOf(each) === CONFIG_KIND && each.metadata.name === CONFIG_NAME);
    const ours = all.filter((each) =>
      webhooksIn(each).some(({ name }) => name === VALIDATING_WEBHOOK || name?.endsWith('.witness.tidelog.dev')),
    );
    const owners = ours.map(({ metadata }) => metadata.annotations?.[OWNER_ANNOTATION]?.split('/')[0]);
    const candidates = [installNamespace, ...owners, ...configs.map(({ metadata }) => metadata.namespace)];
    this.installNamespace = candidates.find(Boolean) ?? DEFAULT_INSTALL_NAMESPACE;
    const config = configs.find((each) => given.includes(each) || each.metadata.namespace === this.installNamespace);
    this.excluder.replace(config);
    this.exclusions = JSON.stringify(fieldOf(fieldOf(config, 'spec'), 'match') ?? []);
    const registered = all.flatMap(webhooksIn);
    const named = (name: string): Registered | undefined => registered.find((each) => each.name === name);
    this.#mutating = this.#compile(named(MUTATING_WEBHOOK));
    this.#validating = this.#compile(named(VALIDATING_WEBHOOK), operations);
  }

  /** `matchConditions` are not evaluated, so a request that they might have kept away cannot be called denied. */
  get hasConditions(): boolean {
    return this.#validating.hasConditions;
  }

  get takesDeletes(): boolean {
    return this.#validating.rules.some(({ operations }) => has(operations, 'DELETE'));
  }

  /** `namespace` is undefined if it is not known. `needsOptIn` says that only a label on it would let the request in. */
  reach(
    asked: Asked,
    subject: StoredObject,
    request: JsonObject,
    namespace: StoredObject | undefined,
  ): { isMutated: boolean; isValidated: boolean; needsOptIn: boolean } {
    const group = groupOf(subject.apiVersion);
    const username = textOf(request.userInfo, 'username');
    const isNamespace = groupKindOf(subject) === 'Namespace';
    const name = isNamespace ? subject.metadata.name : (subject.metadata.namespace ?? '');
    const labels = { ...(isNamespace ? subject : namespace)?.metadata.labels, [NAME_LABEL]: name };
    const isGenerated =
      subject.kind === 'CustomResourceDefinition' && textOf(fieldOf(subject, 'spec'), 'group') === CONSTRAINT_GROUP;
    // The API server shows the configuration of admission to no webhook.
    const isSpared =
      group === REGISTRATION_GROUP ||
      username === `system:serviceaccount:${this.installNamespace}:${DEFAULT_EXEMPT_ACCOUNT}`;
    const labelsOf = (object: unknown): Record<string, string> | undefined =>
      fieldOf(fieldOf(object, 'metadata'), 'labels') as Record<string, string> | undefined;
    const isKnown = isNamespace || namespace !== undefined;
    const isSent = ({ rules, namespaces, namespaceNames, objects }: Webhook): boolean =>
      !isSpared &&
      rules.some((rule) => fitsRule(rule, asked, subject)) &&
      (name === '' || (name !== this.installNamespace && (isKnown ? namespaces : namespaceNames).matches(labels))) &&
      [request.object, request.oldObject].some((object) => object && objects.matches(labelsOf(object)));
    const [isPolicy, isWrite] = [isPolicyKind({ group }), asked.operation !== 'DELETE'];
    return {
      isMutated: isWrite && !isPolicy && isSent(this.#mutating) && !this.excluder.excludes('mutation-webhook', name),
      isValidated:
        (isWrite || !isPolicy) && !isGenerated && isSent(this.#validating) && !this.excluder.excludes('webhook', name),
      needsOptIn: !isKnown && name !== '' && !this.#validating.namespaces.matches(labels),
    };
  }

  #compile(registered: Registered | undefined, operations?: string[]): Webhook {
    const { rules = [], objectSelector, matchConditions } = registered ?? {};
    // Until constraints are switched on, the webhook is sent only policies. Enforcing one will widen it.
    const isInUse = rules.some(({ apiGroups }) => apiGroups?.some((group) => !isPolicyKind({ group })));
    const namespaces = registered ? (registered.namespaceSelector ?? {}) : { matchExpressions: [NOT_IGNORED] };
    return {
      rules: (isInUse ? rules : [USUAL_RULE]).map((rule) => ({ ...rule, ...(operations && { operations }) })),
      namespaces: selectorOf(namespaces),
      namespaceNames: selectorOf(byNameOnly(namespaces)),
      objects: selectorOf(objectSelector ?? {}),
      hasConditions: Boolean(matchConditions?.length),
    };
  }
}
