// What the webhooks are sent and what they spare. The admission service and `policy replay` must agree on it.
import { fieldOf, isJsonObject, textOf, type Json, type JsonObject } from '../shared/json/values.ts';
import type { LabelRequirement } from '../shared/kube/selectors.ts';

export const MUTATING_WEBHOOK = 'mutation.gatekeeper.sh';
export const VALIDATING_WEBHOOK = 'validation.gatekeeper.sh';
export const DEFAULT_EXEMPT_ACCOUNT = 'gatekeeper-admin';
export const NOT_IGNORED: LabelRequirement = { key: 'admission.gatekeeper.sh/ignore', operator: 'DoesNotExist' };

/** The subresources that Gatekeeper's chart covers. A `*` covers no subresource, and these can change what runs or reach into it. */
export const REVIEWED_SUBRESOURCES: readonly string[] = [
  ...['attach', 'binding', 'ephemeralcontainers', 'eviction', 'exec', 'log', 'portforward', 'proxy', 'resize'].map(
    (subresource) => `pods/${subresource}`,
  ),
  ...['deployments', 'replicasets', 'replicationcontrollers', 'statefulsets'].map((resource) => `${resource}/scale`),
  'nodes/proxy',
  'services/proxy',
  'services/status',
];

const POLICY_GROUPS = new Set(
  ['templates', 'constraints', 'mutations', 'config', 'externaldata', 'expansion', 'status'].map(
    (name) => `${name}.gatekeeper.sh`,
  ),
);

/** Policies, their settings and their statuses. They are never mutated, so no mutator can stand in the way of its repair. */
export function isPolicyKind({ group }: { group: string }): boolean {
  return POLICY_GROUPS.has(group);
}

function ephemeralContainersOf(pod: Json | undefined): Json[] {
  const containers = fieldOf(fieldOf(pod, 'spec'), 'ephemeralContainers');
  return Array.isArray(containers) ? containers : [];
}

/**
 * Undoes the mutation of the ephemeral containers that a Pod has already. The API server refuses any change to those,
 * so one that predates a mutator would block every later write to its Pod. `request` is an AdmissionRequest.
 */
export function sparingEphemeralContainers(mutated: JsonObject, { kind, object, oldObject }: JsonObject): JsonObject {
  if (textOf(kind, 'group') !== '' || textOf(kind, 'kind') !== 'Pod' || !isJsonObject(mutated.spec)) return mutated;
  const stored = new Set(ephemeralContainersOf(oldObject).map((container) => textOf(container, 'name')));
  if (stored.size === 0) return mutated;
  const submitted = new Map(ephemeralContainersOf(object).map((container) => [textOf(container, 'name'), container]));
  const ephemeralContainers = ephemeralContainersOf(mutated).map((container) => {
    const name = textOf(container, 'name');
    return (stored.has(name) && submitted.get(name)) || container;
  });
  return { ...mutated, spec: { ...mutated.spec, ephemeralContainers } };
}
