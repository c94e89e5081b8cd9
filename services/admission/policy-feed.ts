import type { Registry } from 'prom-client';
import type { Host } from '../../libs/engine/manager/host.ts';
import { addToManager } from '../../libs/engine/index.ts';
import { EventRecorder } from '../../libs/engine/worker/event-recorder.ts';
import { exportConstraintGauges } from '../../libs/policy-feed/metrics.ts';
import type { PolicyFeeds } from '../../libs/policy-feed/policy-feeds.ts';
import { reporterControllers, type ReporterOptions } from '../../libs/policy-feed/reporters.ts';
import { VERSION } from '../../libs/shared/process/version.ts';
import { logFaults } from './faults.ts';
import type { AdmissionSettings } from './settings.ts';
import type { EnforceOptions } from './webhooks/enforce.ts';
import { findingsReporter, type FindingsOptions } from './webhooks/findings.ts';
import { LoadShedder } from './webhooks/overload.ts';

type IngestOptions = Omit<ReporterOptions, 'operations'>;

function feedPolicies(policies: PolicyFeeds, { features, externalData }: IngestOptions): void {
  if (features.includes('mutation')) policies.feedMutators();
  policies.feedExcluder();
  if (externalData) policies.feedProviders();
  if (features.includes('constraints')) {
    policies.feedConstraints();
    policies.feedExpansion();
  }
}

/** Beside Gatekeeper, only Gatekeeper writes pod statuses, so a policy's load errors go to the log. */
export function addIngestBeside(host: Host, policies: PolicyFeeds, options: IngestOptions): void {
  feedPolicies(policies, options);
  logFaults(host, policies, options);
}

/** Feeds the features' policies, and adds the controllers that report on them. A replay does the same. */
export async function addIngest(
  host: Host,
  policies: PolicyFeeds,
  { features, externalData }: IngestOptions,
  pod = host.dependencies.pod,
): Promise<void> {
  feedPolicies(policies, { features, externalData });
  const operations = features.includes('mutation') ? ['mutation-webhook', 'webhook'] : ['webhook'];
  const settings = { installNamespace: pod.namespace, features };
  const manager = host.controllers.managerFor({ version: VERSION, settings });
  const reporters = reporterControllers(policies, { features, externalData, operations });
  await addToManager(manager, [reporters], { ...host.dependencies, pod });
}

/** What `/v1/admit` needs to enforce constraints, if that feature is on. */
export function enforcingWith(
  host: Host,
  policies: PolicyFeeds,
  options: { settings: AdmissionSettings; registry: Registry } & Pick<EnforceOptions, 'findNamespace'> &
    Pick<FindingsOptions, 'publisher' | 'witness'>,
): EnforceOptions | undefined {
  const { settings, registry, findNamespace } = options;
  if (!settings.features.includes('constraints')) return undefined;
  const { cluster, logger, dependencies } = host;
  const { name, namespace } = dependencies.pod;
  exportConstraintGauges(registry, policies);
  const events = new EventRecorder(cluster, logger, name);
  const onReview = findingsReporter({ ...options, namespace, policies, events, logger });
  const shedder = new LoadShedder({ registry, logger, providers: policies.providers });
  return { policies, shedder, logger, findNamespace, onReview };
}
