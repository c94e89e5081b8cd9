import { gatekeeperSettings } from '../../../libs/policy-feed/gatekeeper-mode.ts';
import type { Feature } from '../../../libs/resources/crds.ts';
import { kubeSettings } from '../../../libs/shared/kube/settings.ts';
import { processSettings } from '../../../libs/shared/process/service-settings.ts';
import { listOf, matching, oneOf, onOrOff, text, type SettingTable } from '../../../libs/shared/process/settings.ts';

export type RetiredFeature = Feature | 'witness';

export const FEATURES: RetiredFeature[] = [
  'cluster-config-maps',
  'mutation',
  'constraints',
  'namespaced-webhooks',
  'witness',
];
const label = matching(/^[a-z0-9][a-z0-9-]{0,62}$/, 'Use up to 63 lower-case letters, digits and hyphens.');

const installSettings = {
  ...kubeSettings,
  podNamespace: {
    ...processSettings.podNamespace,
    default: 'gatekeeper-system',
    help: 'the install namespace',
    parse: label,
  },
};

export const setupSettings = {
  crds: { ...onOrOff, default: 'false', help: 'install the CRDs, and create the install namespace' },
  natsUsers: {
    value: 'names',
    default: '',
    help: 'give each a password in a Secret, unless it has one',
    parse: listOf(label),
  },
  secretPrefix: { value: 'name', default: 'tidelog-nats', help: "the start of those Secrets' names", parse: label },
  ...installSettings,
} satisfies SettingTable;

const ownerNamespaces = {
  value: 'names',
  default: '',
  env: false,
  help: 'where to mend owner references in kinds that cannot be listed across the cluster',
  parse: listOf(label),
} as const;

export const migrateSettings = {
  to: { value: 'version', env: false, help: 'store every object in this version', parse: text },
  remove: { value: 'version', env: false, help: 'take this version out of the CRD', parse: text },
  force: {
    ...onOrOff,
    default: 'false',
    env: false,
    help: 'with --remove: go on although some fields were last applied in that version',
  },
  namespaces: ownerNamespaces,
  ...kubeSettings,
} satisfies SettingTable;

export const retireSettings = {
  features: {
    value: 'names',
    env: false,
    help: `which to retire: ${FEATURES.join(', ')}`,
    parse: listOf(oneOf(FEATURES)),
  },
  crds: {
    value: 'names',
    default: '',
    env: false,
    help: "an operator's CRDs, whose objects are to stay readable without its conversion webhook",
    parse: listOf(text),
  },
  namespaces: ownerNamespaces,
  operator: {
    value: 'name',
    env: false,
    help: 'the Deployment of a packaged operator, which is deleted with its webhooks, passwords and pauses',
    parse: label,
  },
  instance: { value: 'name', env: false, help: "with --operator: the operator's instance", parse: label },
  inventories: {
    value: 'list',
    default: '',
    env: false,
    help: 'with --operator: the controllers whose inventories are deleted, each as NAME/KIND.GROUP',
    parse: listOf(matching(/^[^/]+\/[^/]+$/, 'Write each as NAME/KIND.GROUP.')),
  },
  rolePrefix: { value: 'name', env: false, help: "first unbind the chart's ClusterRoles that begin so", parse: text },
  check: { ...onOrOff, default: 'false', env: false, help: 'change nothing, and fail if one of those roles exists' },
  gatekeeperMode: gatekeeperSettings.gatekeeperMode,
  ...kubeSettings,
  podNamespace: { ...installSettings.podNamespace, default: undefined },
} satisfies SettingTable;
