import { isBesideGatekeeper } from '../../../libs/policy-feed/gatekeeper-mode.ts';
import { hasGatekeeper } from '../features.ts';
import { SKIP, type BodyRoute, type Route } from '../../../libs/webhooks/http/route.ts';
import { serveReviews, type ReviewServerOptions } from '../../../libs/webhooks/http/server.ts';
import { WITNESS_PATH } from '../witness/webhooks.ts';
import { admitLabelRoute } from './admit-label.ts';
import { admitRoute, type AdmitOptions } from './admit.ts';
import { mutationMetrics, validationMetrics } from './metrics.ts';
import { mutateRoute, type MutateOptions } from './mutate.ts';
import { reportOnly } from './report-only.ts';
import type { WebhookSettings } from './settings.ts';

export interface WebhookOptions
  extends
    Omit<ReviewServerOptions, 'routes'>,
    Pick<MutateOptions, 'mutation' | 'excluder' | 'findNamespace'>,
    Pick<AdmitOptions, 'enforcing'> {
  settings: WebhookSettings;
  /** The install namespace. */
  namespace: string;
  /** Without it `/proxy` is not served. */
  proxy?: Route | undefined;
  /** Without it `/v1/witness` is not served. */
  witness?: BodyRoute | undefined;
}

/** Gatekeeper holds none of its own writes to the policies, such as those of the constraints' CRDs. Nor may we. */
function sparingGatekeeper(route: Route, { gatekeeperNamespace }: WebhookSettings): Route {
  const gatekeeper = `system:serviceaccount:${gatekeeperNamespace}:gatekeeper-admin`;
  return {
    ...route,
    review: (request, limits) => (request.username === gatekeeper ? SKIP : route.review(request, limits)),
  };
}

/**
 * Serves the webhooks, and returns once they have drained. Requests keep coming after `stopping` aborts, so whatever
 * they rely on must keep working until then.
 */
export function serveWebhooks(options: WebhookOptions): Promise<void> {
  const { settings, namespace, registry } = options;
  const exemptUser = `system:serviceaccount:${namespace}:${settings.exemptServiceAccount}`;
  const routes = new Map<string, Route>();
  if (settings.features.includes('mutation')) {
    const mutate = mutateRoute({ ...options, exemptUser, logMutations: settings.logMutations });
    routes.set('/v1/mutate', { ...mutate, onAnswered: mutationMetrics(registry) });
  }
  if (hasGatekeeper(settings)) {
    const admit = admitRoute({
      exemptUser,
      enforcing: options.enforcing,
      externalData: settings.enableExternalData,
      checksActions: !settings.disableEnforcementactionValidation,
    });
    routes.set('/v1/admit', { ...admit, onAnswered: validationMetrics(registry) });
    routes.set('/v1/admitlabel', admitLabelRoute(settings));
  }
  if (isBesideGatekeeper(settings)) {
    const withhold = settings.gatekeeperMode === 'report' ? reportOnly(registry, options.logger) : undefined;
    for (const [path, own] of routes) {
      const route = own.needsPolicy ? sparingGatekeeper(own, settings) : own;
      routes.set(path, withhold?.(path, route) ?? route);
    }
  }
  const served = new Map<string, Route | BodyRoute>(routes);
  if (options.proxy) served.set('/proxy', options.proxy);
  if (options.witness) served.set(WITNESS_PATH, options.witness);
  return serveReviews({ ...options, routes: served });
}
