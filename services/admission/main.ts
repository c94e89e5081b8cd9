import type { AddressInfo } from 'node:net';
import { Host } from '../../libs/engine/manager/host.ts';
import { configNamespaceOf, isBesideGatekeeper } from '../../libs/policy-feed/gatekeeper-mode.ts';
import { PolicyFeeds } from '../../libs/policy-feed/policy-feeds.ts';
import { deleteOwnStatuses } from '../../libs/policy-feed/reporters.ts';
import { DEFAULT_INSTALL_NAMESPACE } from '../../libs/resources/installation.ts';
import { UserError } from '../../libs/shared/process/errors.ts';
import type { Check } from '../../libs/shared/process/health.ts';
import { runService, type ServiceContext } from '../../libs/shared/process/service.ts';
import { sharedAbortController } from '../../libs/shared/process/tasks.ts';
import { ViolationPublisher } from '../../libs/shared/records/violation-publisher.ts';
import { hasGatekeeper, isWitnessAlone } from './features.ts';
import { addIngest, addIngestBeside, enforcingWith } from './policy-feed.ts';
import { exportPolicyGauges, providerCallMetric } from './metrics.ts';
import { namespaceFinder } from './namespaces.ts';
import { startProxy } from './proxy/index.ts';
import { createEndpoint } from './registration/index.ts';
import type { AdmissionSettings } from './settings.ts';
import { serveWebhooks } from './webhooks/serve.ts';
import { startWitness } from './witness/index.ts';

/** Never a reason to be unready: admission does not depend on NATS. */
function logCheck({ informers }: Host): Check {
  const detail = informers.lagging.length > 0 ? 'not followed, so policies come from the API server' : 'followed';
  return { name: 'log', ok: true, detail };
}

export async function serveAdmission(
  settings: AdmissionSettings,
  { readiness, ...context }: ServiceContext,
  onListening?: (address: AddressInfo) => void,
): Promise<void> {
  if (settings.gatekeeperMode === 'report' && settings.emitAdmissionEvents)
    throw new UserError(
      'Events would tell of denials that --gatekeeper-mode=report withholds. Drop --emit-admission-events.',
    );
  const { registry, stopping } = context;
  const { enableExternalData: externalData } = settings;
  // The witness needs a namespace only for its certificate, so outside a pod it takes one that every cluster has.
  const namespace = settings.podNamespace ?? (isWitnessAlone(settings) ? 'default' : DEFAULT_INSTALL_NAMESPACE);
  // Requests keep coming for a while after the signal to stop, and must meet current policies and certificates.
  const drained = sharedAbortController();
  const engine = { role: 'admission', settings, namespace, relistMs: settings.relistInterval };
  const host = await Host.open({ ...context, ...engine, stopping: drained.signal });
  let policies: PolicyFeeds | undefined;
  try {
    let isListening = false;
    const isLoaded = (): boolean => host.tracker.isSatisfied;
    const { transport } = host.cluster;
    const isServing = (): boolean => isListening && !stopping.aborted;
    const canAnswer = (): boolean => isServing() && isLoaded();
    const endpoint = createEndpoint({
      ...context,
      settings,
      instance: settings.instance,
      namespace,
      transport,
      canAnswer,
    });
    const { certificates } = endpoint;
    const publisher = new ViolationPublisher(context);
    host.logTasks.push((log, signal) => publisher.run(log, signal));
    const hasWitness = settings.features.includes('witness');
    const witness = hasWitness ? startWitness(host, endpoint, { settings, registry, publisher, isServing }) : undefined;

    policies = new PolicyFeeds(host, {
      namespace,
      configNamespace: configNamespaceOf(settings),
      externalData,
      annotations: settings.mutationAnnotations,
      constraints: settings,
      clientCertificate: () => certificates.current,
      onCall: providerCallMetric(registry),
    });
    exportPolicyGauges(registry, policies.mutation, host.informers);
    const ingest = { features: settings.features, externalData };
    const writesStatuses = hasGatekeeper(settings) && !isBesideGatekeeper(settings);
    if (writesStatuses) await addIngest(host, policies, ingest);
    else if (hasGatekeeper(settings)) addIngestBeside(host, policies, ingest);
    if (writesStatuses) policies.keepLastGood();
    readiness.report(() => [
      { name: 'serving', ok: isServing(), detail: stopping.aborted ? 'stopping' : undefined },
      host.tracker.check,
      ...endpoint.checks(),
      ...(witness?.checks() ?? []),
      logCheck(host),
    ]);

    const findNamespace = namespaceFinder(
      isWitnessAlone(settings) ? undefined : policies.watchNamespaces(),
      host.client,
    );
    const hasProxy = settings.features.includes('namespaced-webhooks');
    const proxy = hasProxy ? startProxy(host, endpoint, { settings, registry, findNamespace }) : undefined;
    const serving = serveWebhooks({
      ...context,
      settings,
      namespace,
      certificates,
      isLoaded,
      mutation: policies.mutation,
      excluder: policies.excluder,
      findNamespace,
      proxy: proxy?.route,
      witness: witness?.route,
      enforcing: enforcingWith(host, policies, {
        settings,
        registry,
        findNamespace,
        publisher,
        witness: witness?.route,
      }),
      onListening: (address) => {
        isListening = true;
        onListening?.(address);
      },
    });
    const reporting = host.run().catch((error: unknown) => {
      if (error !== drained.signal.reason) throw error;
    });
    const parts = [serving, reporting, endpoint.run(drained.signal)];
    await Promise.race(parts).finally(() => drained.abort(new Error('the webhooks have stopped')));
    await Promise.all(parts);
    proxy?.close();
    if (writesStatuses) await deleteOwnStatuses(host, settings.features);
  } finally {
    await policies?.close();
    await host.close();
  }
}

export function runAdmission(settings: AdmissionSettings): Promise<void> {
  return runService('admission', settings, (context) => serveAdmission(settings, context));
}
