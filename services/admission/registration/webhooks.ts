import { isBesideGatekeeper, type GatekeeperMode } from '../../../libs/policy-feed/gatekeeper-mode.ts';
import {
  MUTATING_WEBHOOK,
  NOT_IGNORED,
  REVIEWED_SUBRESOURCES,
  VALIDATING_WEBHOOK,
} from '../../../libs/policy/admission.ts';
import { addressOf, type Target } from '../../../libs/shared/kube/webhook-target.ts';
import type { Blueprint, Webhook } from '../../../libs/webhooks/registration/blueprint.ts';
import type { WebhookScope } from './scope.ts';
import { storedSelector } from '../../../libs/webhooks/registration/selectors.ts';
import type { EndpointSettings } from './settings.ts';

export type ConfigurationKind = 'MutatingWebhookConfiguration' | 'ValidatingWebhookConfiguration';

/** Mutating configurations are called in the order of their names, so beside Gatekeeper we see what it has mutated. */
export function configurationNames(mode: GatekeeperMode): Record<ConfigurationKind, string> {
  const prefix = mode === 'none' ? 'gatekeeper' : 'tidelog';
  return {
    MutatingWebhookConfiguration: `${prefix}-mutating-webhook-configuration`,
    ValidatingWebhookConfiguration: `${prefix}-validating-webhook-configuration`,
  };
}

/** Statuses are left out: we write them ourselves, and often. */
const VALIDATED_GROUPS = ['config', 'constraints', 'expansion', 'externaldata', 'mutations', 'templates'].map(
  (group) => `${group}.gatekeeper.sh`,
);

function rule(apiGroups: string[], resources: string[], operations = ['CREATE', 'UPDATE']): object {
  return { apiGroups, apiVersions: ['*'], resources, operations, scope: '*' };
}

/** Every field that the API server would default is spelled out, so that a stored webhook equals its blueprint. */
export function blueprintsOf(settings: EndpointSettings, target: Target, namespace: string): Blueprint[] {
  const gatekeepers = isBesideGatekeeper(settings) ? [settings.gatekeeperNamespace] : [];
  const skipped = [...new Set([namespace, ...gatekeepers, ...settings.webhookSkipNamespace])].sort();
  const notSkipped = { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: skipped };
  const webhook = (name: string, path: string, fields: object): Webhook => ({
    name,
    clientConfig: addressOf(target, path),
    admissionReviewVersions: ['v1', 'v1beta1'],
    sideEffects: 'None',
    matchPolicy: 'Exact',
    namespaceSelector: { matchExpressions: [notSkipped] },
    objectSelector: {},
    ...fields,
    ...(settings.gatekeeperMode === 'report' && { failurePolicy: 'Ignore' }),
  });
  const scoped = (scope: WebhookScope, usual: object, operations?: string[]): object => {
    const { objectSelector = {}, matchConditions = [], exemptNamespaceLabels = {}, rules = [] } = scope;
    const notExempt = Object.entries(exemptNamespaceLabels).map(([key, values]) => ({
      key,
      operator: 'NotIn',
      values,
    }));
    return {
      rules:
        rules.length > 0
          ? rules.map((own) => ({ ...rule(own.apiGroups, own.resources, operations), ...own }))
          : [usual],
      namespaceSelector: { matchExpressions: [NOT_IGNORED, notSkipped, ...notExempt] },
      objectSelector: storedSelector(objectSelector),
      ...(matchConditions.length > 0 && { matchConditions }),
    };
  };

  const mutate = webhook(MUTATING_WEBHOOK, '/v1/mutate', {
    ...scoped(settings.mutateScope, rule(['*'], ['*', ...REVIEWED_SUBRESOURCES])),
    failurePolicy: settings.mutateFailurePolicy,
    timeoutSeconds: settings.mutateTimeout / 1000,
    reinvocationPolicy: settings.mutateReinvocationPolicy,
  });
  const admit = webhook(VALIDATING_WEBHOOK, '/v1/admit', {
    ...scoped(
      settings.admitScope,
      settings.features.includes('constraints')
        ? rule(['*'], ['*', ...REVIEWED_SUBRESOURCES], settings.admitOperations)
        : rule(VALIDATED_GROUPS, ['*']),
      settings.admitOperations,
    ),
    failurePolicy: settings.admitFailurePolicy,
    timeoutSeconds: settings.admitTimeout / 1000,
  });
  const admitLabel = webhook('check-ignore-label.gatekeeper.sh', '/v1/admitlabel', {
    rules: [rule([''], ['namespaces'])],
    failurePolicy: settings.admitLabelFailurePolicy,
    timeoutSeconds: settings.admitLabelTimeout / 1000,
  });
  const { MutatingWebhookConfiguration: mutating, ValidatingWebhookConfiguration: validating } = configurationNames(
    settings.gatekeeperMode,
  );
  const blueprints: Blueprint[] = [
    { resource: 'mutatingwebhookconfigurations', name: mutating, webhooks: [mutate] },
    { resource: 'validatingwebhookconfigurations', name: validating, webhooks: [admit, admitLabel] },
  ];
  return blueprints.filter(({ name }) => name !== mutating || settings.features.includes('mutation'));
}
