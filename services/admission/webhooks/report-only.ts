import { Counter, type Registry } from 'prom-client';
import { isPolicyKind } from '../../../libs/policy/admission.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import type { ReviewRequest, Route, AdmissionResponse } from '../../../libs/webhooks/http/route.ts';
import { identityOf, isNamespace } from './requests.ts';

const DECISIONS = ['deny', 'warn', 'mutate', 'error'] as const;

function decisionOf(response: AdmissionResponse): (typeof DECISIONS)[number] | undefined {
  if (response.outcome === 'deny' || response.outcome === 'error') return response.outcome;
  if (response.outcome === 'allow' && response.patch?.length) return 'mutate';
  return response.warnings?.length ? 'warn' : undefined;
}

/** A patch's values and a denial's text may quote the object, which may be a Secret. */
function detailsOf(request: ReviewRequest, response: AdmissionResponse): object {
  if (response.outcome === 'allow') return { paths: response.patch?.map((step) => (step as { path: string }).path) };
  return response.outcome === 'deny' && (isPolicyKind(request) || isNamespace(request))
    ? { cause: response.message }
    : {};
}

/** Gives what turns a route into one that allows every request as it is, and tells what it would have answered. */
export function reportOnly(registry: Registry, logger: Logger): (path: string, route: Route) => Route {
  const withheld = new Counter({
    name: 'tidelog_admission_withheld_total',
    help: 'Requests that were allowed as they were only because of --gatekeeper-mode=report.',
    labelNames: ['route', 'decision'],
    registers: [registry],
  });
  return (path, route) => {
    for (const decision of DECISIONS) withheld.inc({ route: path, decision }, 0);
    return {
      ...route,
      alwaysAllows: true,
      onAnswered: (request, response, seconds) => {
        route.onAnswered?.(request, response, seconds);
        const decision = decisionOf(response);
        if (!decision) return;
        withheld.inc({ route: path, decision });
        const fields = { route: path, decision, ...identityOf(request), ...detailsOf(request, response) };
        logger.info(fields, 'withheld a decision');
      },
    };
  };
}
