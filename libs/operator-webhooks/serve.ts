import type { Host } from '../engine/manager/host.ts';
import type { SUSPENDER_TIMING } from '../engine/versions/suspender.ts';
import { addressOf } from '../shared/kube/webhook-target.ts';
import type { Check } from '../shared/process/health.ts';
import type { ServiceContext } from '../shared/process/service.ts';
import { sharedAbortController, together } from '../shared/process/tasks.ts';
import { endpointOf, type Timing } from '../webhooks/endpoint.ts';
import type { BodyRoute, Route } from '../webhooks/http/route.ts';
import { serveReviews } from '../webhooks/http/server.ts';
import { conversionRegistration } from './conversion-registration.ts';
import { CONVERSION_PATH, conversionRoute } from './conversion-route.ts';
import { handlerMetrics } from './metrics.ts';
import { Registration } from './registration.ts';
import { resourceFinder } from './resources.ts';
import { handlerRoute, type RouteOptions } from './route.ts';
import type { OperatorWebhookSettings, Site } from './settings.ts';

export interface ServeOptions extends Omit<ServiceContext, 'readiness'>, Pick<RouteOptions, 'isAddersWrite'> {
  host: Host;
  settings: OperatorWebhookSettings;
  site: Site;
  timing?: Partial<Timing & typeof TIMING & typeof SUSPENDER_TIMING> | undefined;
}

export interface Serving {
  checks: () => Check[];
  /** Registers the handlers now that all are declared. */
  noteSealed: () => void;
  /** Resolves when `stopping` has aborted and the last request is answered. */
  done: Promise<void>;
}

/** A pod with other handlers leaves a challenge within `challengeMs` and two polls, which `retireMs` must exceed. */
const TIMING = { challengeMs: 6000, retireMs: 16_000 };

/** Serves and registers a module's webhooks. It needs the API server, and neither NATS nor a running controller. */
export function serveOperatorWebhooks(options: ServeOptions): Serving {
  const { host, settings, site, registry, stopping } = options;
  const { transport, discovery } = host.cluster;
  const declared = host.controllers.webhooks;
  const timing = { ...TIMING, ...options.timing };
  const findResource = resourceFinder(declared, discovery);
  const registering = { declared, settings, site, findResource, retireMs: timing.retireMs };
  const registrations: Registration[] = [];
  let isListening = false;
  const canAnswer = (): boolean => isListening && !stopping.aborted;

  const endpoint = endpointOf({
    ...options,
    ...site,
    instance: settings.instance,
    defaultSecret: site.secret,
    transport,
    canAnswer,
    timing,
    configurationsWith(shared) {
      registrations.push(new Registration('mutate', registering, shared));
      registrations.push(new Registration('validate', registering, shared));
      return [
        ...registrations,
        conversionRegistration(declared.converters, addressOf(site.target, CONVERSION_PATH), shared),
      ];
    },
  });
  const handlers = handlerRoute({
    ...options,
    declared,
    findResource,
    client: host.client,
    cluster: host.cluster,
    observe: handlerMetrics(registry, declared.definitions),
  });
  const routes = new Map<string, Route | BodyRoute>([
    ['/mutate/*', handlers],
    ['/validate/*', handlers],
    [CONVERSION_PATH, conversionRoute(declared.converters, transport, options.logger)],
  ]);

  const { certificates } = endpoint;
  const onListening = (): void => void (isListening = true);
  return {
    checks: () => [
      { name: 'serving', ok: canAnswer(), detail: stopping.aborted ? 'stopping' : undefined },
      ...endpoint.checks(),
      // A pod that started early for an adder's sake must be ready before it knows its handlers.
      { name: 'handlers', ok: registrations.every((each) => each.isComplete), isAdvisory: true },
    ],
    noteSealed: endpoint.lookAgain,
    // Requests keep coming for a while after the signal to stop, and must meet a current certificate.
    done: together(sharedAbortController().signal, [
      () => serveReviews({ ...options, routes, certificates, isLoaded: () => true, onListening }),
      (signal) => endpoint.run(signal),
    ]),
  };
}
