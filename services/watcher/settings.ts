import { kubeSettings, scopeSettings } from '../../libs/shared/kube/settings.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { sourceOf, type Source } from '../../libs/shared/records/sources.ts';
import { UserError } from '../../libs/shared/process/errors.ts';
import { processSettings } from '../../libs/shared/process/service-settings.ts';
import {
  duration,
  integer,
  listOf,
  size,
  type SettingsOf,
  type SettingTable,
} from '../../libs/shared/process/settings.ts';

const MIB = 2 ** 20;
const DAY_MS = 86_400_000;

/** A comma ends an item of the list, so `&` joins the terms of a field selector. */
function recordedKind(text: string): Source {
  const [, apiVersion = '', kind = '', fields] = /^([^:]*)\/([^:/]*)(?::(.+))?$/.exec(text) ?? [];
  try {
    return sourceOf({ apiVersion, kind }, { fieldSelector: fields?.replaceAll('&', ',') });
  } catch {
    throw new UserError(
      'Write each kind after its API version, such as v1/Pod or apps/v1/Deployment. A field selector may follow, as in v1/Event:type=Warning.',
    );
  }
}

export const watcherSettings = {
  ...logSettings,
  ...kubeSettings,
  ...scopeSettings,
  ...processSettings,
  record: {
    value: 'kinds',
    default: '',
    repeatable: true,
    help: 'kinds to record although no controller asks for them, such as apps/v1/Deployment or v1/Event:type=Warning',
    parse: listOf(recordedKind),
  },
  retention: {
    value: 'duration',
    default: '24h',
    help: 'how long past versions, run records and violations are kept',
    parse: duration(1000, 3650 * DAY_MS),
  },
  sourceLinger: {
    value: 'duration',
    default: '1h',
    help: 'how long a source is still recorded after its last user left',
    parse: duration(0, 20 * DAY_MS),
  },
  watchTimeout: {
    value: 'duration',
    default: '4s',
    help: 'how often watches are renewed; a renewal that is a lease overdue holds the controllers that read its source',
    parse: duration(1000, 3_600_000),
  },
  eventsSize: { value: 'size', default: '1Gi', help: 'the size limit of EVENTS', parse: size(MIB) },
  requeuesSize: { value: 'size', default: '256Mi', help: 'the size limit of REQUEUES', parse: size(MIB) },
  resultsSize: { value: 'size', default: '512Mi', help: 'the size limit of RESULTS', parse: size(MIB) },
  violationsSize: { value: 'size', default: '256Mi', help: 'the size limit of VIOLATIONS', parse: size(MIB) },
  replicas: { value: 'count', default: '1', help: 'how many NATS servers hold each stream', parse: integer(1, 5) },
} satisfies SettingTable;

export type WatcherSettings = SettingsOf<typeof watcherSettings>;
