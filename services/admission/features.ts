import { gatekeeperSettings } from '../../libs/policy-feed/gatekeeper-mode.ts';
import { UserError } from '../../libs/shared/process/errors.ts';
import { listOf, oneOf, type SettingTable } from '../../libs/shared/process/settings.ts';

const POLICY_FEATURES = ['mutation', 'constraints', 'namespaced-webhooks'] as const;
const FEATURES = [...POLICY_FEATURES, 'witness'] as const;

export type AdmissionFeature = (typeof FEATURES)[number];

function features(value: string): AdmissionFeature[] {
  const chosen = listOf(oneOf(FEATURES))(value);
  if (chosen.length === 0) throw new UserError(`Give at least one of ${FEATURES.join(', ')}.`);
  return chosen;
}

export const featureSettings = {
  features: {
    value: 'names',
    default: POLICY_FEATURES.join(),
    repeatable: true,
    help: `what to load, serve and register: ${FEATURES.join(', ')}`,
    parse: features,
  },
  ...gatekeeperSettings,
} satisfies SettingTable;

export function isWitnessAlone({ features: chosen }: { features: readonly AdmissionFeature[] }): boolean {
  return chosen.every((feature) => feature === 'witness');
}

/** Whether any feature needs the parts that all Gatekeeper features use: the Config, Providers, pod statuses and the validating webhooks. */
export function hasGatekeeper({ features: chosen }: { features: readonly AdmissionFeature[] }): boolean {
  return chosen.includes('mutation') || chosen.includes('constraints');
}
