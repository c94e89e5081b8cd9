import { DEFAULT_EXEMPT_ACCOUNT } from '../../../libs/policy/admission.ts';
import { constraintSettings } from '../../../libs/policy/constraints/settings.ts';
import {
  listOf,
  matching,
  onOrOff,
  type SettingsOf,
  type SettingTable,
} from '../../../libs/shared/process/settings.ts';
import { serverSettings } from '../../../libs/webhooks/settings.ts';
import { featureSettings } from '../features.ts';

const IGNORE = 'may have the label admission.gatekeeper.sh/ignore';

const namespaceParts = {
  default: '',
  repeatable: true,
  parse: listOf(
    matching(/^[a-z0-9-]{1,63}$/, 'Use lower-case letters, digits and hyphens, with commas between names.'),
  ),
};

export const webhookSettings = {
  ...featureSettings,
  ...serverSettings,
  exemptServiceAccount: {
    value: 'name',
    default: DEFAULT_EXEMPT_ACCOUNT,
    help: 'the service account, in the install namespace, whose requests are neither mutated nor validated',
    parse: matching(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, 'Give the name of a service account, with no namespace.'),
  },
  exemptNamespace: { ...namespaceParts, value: 'names', help: `namespaces that ${IGNORE}` },
  exemptNamespacePrefix: { ...namespaceParts, value: 'prefixes', help: `namespaces that begin so ${IGNORE}` },
  exemptNamespaceSuffix: { ...namespaceParts, value: 'suffixes', help: `namespaces that end so ${IGNORE}` },
  logMutations: { ...onOrOff, default: 'false', help: 'log which mutator changed which paths of each object' },
  mutationAnnotations: { ...onOrOff, default: 'false', help: 'annotate each mutated object with its mutators' },
  enableExternalData: { ...onOrOff, default: 'true', help: 'let policies look values up in Providers' },
  logDenies: { ...onOrOff, default: 'false', help: 'log each violation, whatever its action' },
  emitAdmissionEvents: { ...onOrOff, default: 'false', help: 'make a Kubernetes Event of each violation' },
  admissionEventsInvolvedNamespace: {
    ...onOrOff,
    default: 'false',
    help: "put each Event in its object's namespace, not in the install namespace",
  },
  disableEnforcementactionValidation: {
    ...onOrOff,
    default: 'false',
    help: 'store constraints with an unknown action or enforcement point; they are still not loaded',
  },
  ...constraintSettings,
} satisfies SettingTable;

export type WebhookSettings = SettingsOf<typeof webhookSettings>;
