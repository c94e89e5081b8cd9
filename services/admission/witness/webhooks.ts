import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../../../libs/shared/kube/discovery.ts';
import { groupKindOf, groupOf, type KindName } from '../../../libs/shared/kube/objects.ts';
import { requirementsOf, type LabelRequirement } from '../../../libs/shared/kube/selectors.ts';
import { addressOf, type Target } from '../../../libs/shared/kube/webhook-target.ts';
import type { StateMarker } from '../../../libs/shared/records/events.ts';
import type { Webhook } from '../../../libs/webhooks/registration/blueprint.ts';
import { storedSelector } from '../../../libs/webhooks/registration/selectors.ts';

export const WITNESS_PATH = '/v1/witness';
/** The least that Kubernetes allows. It is all that a witness that hangs can add to a write. */
export const TIMEOUT_SECONDS = 1;

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

/** Events are many, and say themselves who reported them. The API server shows webhook configurations to no webhook. */
const UNWITNESSED = [
  'Event',
  'Event.events.k8s.io',
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
];

/** Those that change or delete their object. Others, such as `serviceaccounts/token`, leave no version to explain. */
const WRITING_SUBRESOURCES = [
  'approval',
  'binding',
  'ephemeralcontainers',
  'eviction',
  'finalize',
  'resize',
  'scale',
  'status',
];

/** Which requests about one kind the witness is sent. Each kind has a webhook of its own, since selectors are per webhook. */
export interface Coverage {
  /** Of the webhook. */
  name: string;
  group: string;
  resources: string[];
  /** Undefined means all. */
  namespaces: readonly string[] | undefined;
  labels: readonly LabelRequirement[];
}

export interface WitnessSite {
  target: Target;
  skippedNamespaces: readonly string[];
}

/** Namespaces keep two installs apart, as in the names of the chart's ClusterRoles. */
export function witnessConfigurationName(installNamespace: string): string {
  return `tidelog-witness-${installNamespace}`;
}

export function webhookNameOf(kind: KindName): string {
  return `${groupKindOf(kind).toLowerCase()}.witness.tidelog.dev`;
}

/** Pod statuses are left out too: only Tidelog's own pods write them, and often. */
export function isWitnessed(kind: KindName): boolean {
  return !UNWITNESSED.includes(groupKindOf(kind)) && groupOf(kind.apiVersion) !== 'status.gatekeeper.sh';
}

function namespacesOf(markers: StateMarker[]): string[] | undefined {
  const lists = markers.map(({ source, namespaces }) => (source.namespace ? [source.namespace] : (namespaces ?? [])));
  return lists.some((list) => list.length === 0) ? undefined : [...new Set(lists.flat())].sort();
}

function sharedLabelsOf(markers: StateMarker[]): LabelRequirement[] {
  const [first = [], ...rest] = markers.map(({ source }) => requirementsOf(source.labelSelector ?? ''));
  return first.filter((term) => rest.every((terms) => terms.some((each) => isDeepStrictEqual(each, term))));
}

/** Covers every object that one of a kind's sources can hold, and as few others as selectors allow. */
export function coverageOf(resource: Resource, markers: StateMarker[]): Coverage {
  const subresources = WRITING_SUBRESOURCES.filter((each) => resource.subresources?.includes(each));
  return {
    name: webhookNameOf(resource),
    group: groupOf(resource.apiVersion),
    resources: [resource.plural, ...subresources.map((each) => `${resource.plural}/${each}`)],
    namespaces: resource.namespaced ? namespacesOf(markers) : undefined,
    // A Scale or an Eviction lacks its object's labels, so a selector would hide it.
    labels: subresources.every((each) => each === 'status') ? sharedLabelsOf(markers) : [],
  };
}

/** The inverse of `webhookOf`. */
export function coverageIn({ name, rules, namespaceSelector, objectSelector }: Webhook): Coverage | undefined {
  const [rule] = (rules ?? []) as { apiGroups: string[]; resources: string[] }[];
  const only = namespaceSelector.matchExpressions?.find(
    ({ key, operator }) => key === NAMESPACE_NAME && operator === 'In',
  );
  return (
    rule && {
      name,
      group: rule.apiGroups[0] ?? '',
      resources: rule.resources,
      namespaces: only?.values,
      labels: objectSelector.matchExpressions ?? [],
    }
  );
}

/** Every field that the API server would default is spelled out, so that a stored webhook equals its blueprint. */
export function webhookOf(coverage: Coverage, { target, skippedNamespaces }: WitnessSite): Webhook {
  const { name, group, resources, namespaces = [], labels } = coverage;
  const namespaceTerms = [
    { key: NAMESPACE_NAME, operator: 'In', values: namespaces },
    { key: NAMESPACE_NAME, operator: 'NotIn', values: [...new Set(skippedNamespaces)].sort() },
  ];
  // A renewal of a Lease that is held up can cost the control plane its leader.
  const operations = group === 'coordination.k8s.io' ? ['CREATE', 'DELETE'] : ['CREATE', 'UPDATE', 'DELETE'];
  return {
    name,
    clientConfig: addressOf(target, WITNESS_PATH),
    admissionReviewVersions: ['v1'],
    failurePolicy: 'Ignore',
    timeoutSeconds: TIMEOUT_SECONDS,
    sideEffects: 'NoneOnDryRun',
    // Every version is taken as it comes, because a conversion that fails would fail the write.
    matchPolicy: 'Exact',
    rules: [{ apiGroups: [group], apiVersions: ['*'], resources, operations, scope: '*' }],
    namespaceSelector: storedSelector({ matchExpressions: namespaceTerms.filter(({ values }) => values.length > 0) }),
    objectSelector: storedSelector({ matchExpressions: labels }),
  };
}
