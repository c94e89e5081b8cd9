import { kubeSettings } from '../../libs/shared/kube/settings.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { processSettings } from '../../libs/shared/process/service-settings.ts';
import { duration, type SettingsOf, type SettingTable } from '../../libs/shared/process/settings.ts';
import { proxySettings } from './proxy/settings.ts';
import { endpointSettings } from './registration/settings.ts';
import { webhookSettings } from './webhooks/settings.ts';
import { witnessSettings } from './witness/settings.ts';

export const admissionSettings = {
  ...logSettings,
  ...kubeSettings,
  ...processSettings,
  ...webhookSettings,
  ...endpointSettings,
  ...proxySettings,
  ...witnessSettings,
  relistInterval: {
    value: 'duration',
    default: '30s',
    help: 'how often policies are listed from the API server while the log is unavailable',
    parse: duration(100, 3_600_000),
  },
} satisfies SettingTable;

export type AdmissionSettings = SettingsOf<typeof admissionSettings>;
