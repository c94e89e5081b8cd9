import type { Registry } from 'prom-client';
import type { Host } from '../../../libs/engine/manager/host.ts';
import { targetOf } from '../../../libs/shared/kube/webhook-target.ts';
import type { Check } from '../../../libs/shared/process/health.ts';
import type { ViolationPublisher } from '../../../libs/shared/records/violation-publisher.ts';
import type { Endpoint } from '../../../libs/webhooks/endpoint.ts';
import { isWitnessAlone } from '../features.ts';
import type { AdmissionSettings } from '../settings.ts';
import { RecordedKinds } from './recorded-kinds.ts';
import { WitnessRegistration } from './registration.ts';
import { WitnessRoute } from './route.ts';

export interface WitnessOptions {
  settings: AdmissionSettings;
  registry: Registry;
  publisher: ViolationPublisher;
  isServing: () => boolean;
}

export interface Witness {
  route: WitnessRoute;
  checks: () => Check[];
}

/** How long a new pod waits for the log to name the kinds, before it is ready with those that are registered. */
const LOG_GRACE_MS = 5000;

function register(
  endpoint: Endpoint,
  kinds: RecordedKinds,
  { settings, isServing }: WitnessOptions,
): Witness['checks'] {
  const { configurationOptions } = endpoint;
  const target = targetOf(settings, configurationOptions.namespace);
  if (!target) return () => [];
  const registration = new WitnessRegistration(
    { target, skippedNamespaces: settings.webhookSkipNamespace, kinds },
    configurationOptions,
  );
  const registrar = endpoint.addRegistrar({
    name: 'witness',
    consequence: 'some requests are not witnessed',
    configurations: [registration],
    canAnswer: isServing,
  });
  const graceEndsAt = performance.now() + LOG_GRACE_MS;
  return () => {
    const { check } = registrar;
    const isWaiting = check.ok && !registration.isComplete && performance.now() < graceEndsAt;
    const waiting = isWaiting && { ok: false, detail: 'waiting for the log to name the recorded kinds' };
    // Trouble with the witness must not take a pod that enforces policies out of service.
    return [{ ...check, ...waiting, isAdvisory: !isWitnessAlone(settings) }];
  };
}

/** The witness needs none of the policies, so it registers and answers whether or not they have loaded. */
export function startWitness(host: Host, endpoint: Endpoint, options: WitnessOptions): Witness {
  const { settings, registry, publisher } = options;
  const { logger } = host;
  const authenticated = settings.clientCa !== undefined || settings.callersRestricted;
  const kinds = new RecordedKinds({ discovery: host.cluster.discovery, logger, onChange: endpoint.lookAgain });
  const route = new WitnessRoute({ kinds, publisher, authenticated, logger, registry });
  host.logTasks.push(
    (log, signal) => kinds.follow(log, signal),
    (_log, signal) => route.run(signal),
  );
  return { route, checks: register(endpoint, kinds, options) };
}
