import type { EventRecorder } from '../../../libs/engine/worker/event-recorder.ts';
import type { PolicyFeeds } from '../../../libs/policy-feed/policy-feeds.ts';
import type { ExpandedReview, ExpandedViolation } from '../../../libs/policy/expansion/review.ts';
import { fieldOf, isJsonObject, textOf, type Json } from '../../../libs/shared/json/values.ts';
import { violationFields } from '../../../libs/policy-feed/violation-log.ts';
import { sourceId } from '../../../libs/shared/records/sources.ts';
import type { ViolationPublisher } from '../../../libs/shared/records/violation-publisher.ts';
import { cutToBytes, publishable, type AdmissionViolation } from '../../../libs/shared/records/violations.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import { Counter, type Registry } from 'prom-client';
import type { ReviewRequest } from '../../../libs/webhooks/http/route.ts';
import type { WitnessRoute } from '../witness/route.ts';
import type { EnforceOptions } from './enforce.ts';
import { identityOf, kindOf, namespaceOf } from './requests.ts';
import type { WebhookSettings } from './settings.ts';

export interface FindingsOptions {
  settings: Pick<
    WebhookSettings,
    'gatekeeperMode' | 'logDenies' | 'emitAdmissionEvents' | 'admissionEventsInvolvedNamespace'
  >;
  /** The install namespace. */
  namespace: string;
  policies: Pick<PolicyFeeds, 'config' | 'constraints' | 'cacheManager'>;
  publisher: Pick<ViolationPublisher, 'publish'>;
  witness?: Pick<WitnessRoute, 'note'> | undefined;
  events: Pick<EventRecorder, 'record'>;
  logger: Logger;
  registry: Registry;
}

const LOGGED_BYTES = 4096;
const EVENT_BYTES = 1024;
/** These names are Gatekeeper's. */
const EVENT_WORDS = new Map([
  ['deny', { reason: 'FailedAdmission', opening: 'Admission webhook "validation.gatekeeper.sh" denied request' }],
  [
    'warn',
    {
      reason: 'WarningAdmission',
      opening: 'Admission webhook "validation.gatekeeper.sh" raised a warning for this request',
    },
  ],
  ['dryrun', { reason: 'DryrunViolation', opening: 'Dryrun violation' }],
]);

function metadataOf({ object, whole }: ReviewRequest): Json | undefined {
  return fieldOf(object ?? whole.oldObject, 'metadata');
}

function textsIn(metadata: Json | undefined, field: string): Record<string, string> | undefined {
  const texts = fieldOf(metadata, field);
  return isJsonObject(texts) ? (texts as Record<string, string>) : undefined;
}

/** All that leaves the process of a request: who asked, the object's name and labels, and what the policy said. */
function recordOf(request: ReviewRequest, violation: ExpandedViolation): AdmissionViolation {
  const { uid, operation, username, dryRun, name } = request;
  const { constraint, msg, details, enforcementAction, actions } = violation;
  const annotations = textsIn(constraint.object.metadata, 'annotations');
  const labels = textsIn(metadataOf(request), 'labels');
  return publishable({
    constraint: { kind: constraint.kind, name: constraint.name, annotations },
    object: { ...kindOf(request), namespace: namespaceOf(request) || undefined, name, labels },
    message: msg,
    details,
    enforcementAction,
    enforcementActions: enforcementAction === 'scoped' ? actions : undefined,
    request: { uid, operation, username, ...(dryRun && { dryRun }) },
  });
}

function emitEvents(request: ReviewRequest, record: AdmissionViolation, options: FindingsOptions): void {
  // A dry run may have no side effects, and an Event about an Event could be the cause of the next.
  if (request.dryRun || request.kind === 'Event') return;
  const { constraint, object, message, enforcementAction, enforcementActions = [enforcementAction] } = record;
  const namespace = (options.settings.admissionEventsInvolvedNamespace && object.namespace) || options.namespace;
  // An object that is being created has a new uid with each attempt.
  const uid = request.operation === 'CREATE' ? '' : textOf(metadataOf(request), 'uid');
  const target = { ...kindOf(request), namespace, name: object.name, uid };
  for (const { reason, opening } of enforcementActions.flatMap((action) => EVENT_WORDS.get(action) ?? [])) {
    const text = `${opening}, Resource Namespace: ${object.namespace ?? ''}, Constraint: ${constraint.name}, Message: ${message}`;
    options.events.record('admission', [{ type: 'Warning', reason, message: cutToBytes(text, EVENT_BYTES), target }]);
  }
}

/** OPA's own trace quotes the object, so this one tells only what was decided. */
function trace(request: ReviewRequest, review: ExpandedReview, seconds: number, options: FindingsOptions): void {
  const { config, constraints, cacheManager } = options.policies;
  const wanted = config?.validation?.traces?.find(
    ({ user, kind: { group = '', version, kind } = {} }) =>
      user === request.username &&
      group === request.group &&
      kind === request.kind &&
      version === textOf(request.whole.kind, 'version'),
  );
  if (!wanted) return;
  const results = review.violations.map(({ constraint: { kind, name }, actions, failure, impliedBy }) => ({
    constraint: `${kind}/${name}`,
    actions,
    failure,
    impliedBy,
  }));
  const loaded = wanted.dump?.toLowerCase() === 'all' && {
    constraints: constraints.constraints().map(({ kind, name }) => `${kind}/${name}`),
    synced: Object.fromEntries(cacheManager.kinds().map((kind) => [sourceId(kind), kind.state])),
  };
  options.logger.info(
    { ...identityOf(request), matched: review.matched, results, seconds, ...loaded },
    'traced a review',
  );
}

/** A request that is known to be denied cannot be taken for the one that raced it. */
function tellWitness(
  request: ReviewRequest,
  { violations }: ExpandedReview,
  { witness, settings }: FindingsOptions,
): void {
  if (!witness || settings.gatekeeperMode === 'report') return;
  const denials = violations.filter(({ actions }) => actions.includes('deny'));
  const deniedBy = new Set(denials.map(({ constraint }) => `${constraint.kind}/${constraint.name}`));
  if (deniedBy.size > 0) witness.note(request.body, [...deniedBy]);
}

/** Tells the stream, the log, the cluster's Events and the metrics what a review found. Nothing here is waited for. */
export function findingsReporter(options: FindingsOptions): EnforceOptions['onReview'] {
  const { settings, publisher, logger, registry } = options;
  const failures = new Counter({
    name: 'tidelog_constraint_failures_total',
    help: 'Evaluations of a constraint at admission that ended in an error or ran out of time.',
    labelNames: ['failure'],
    registers: [registry],
  });
  for (const failure of ['error', 'timeout']) failures.inc({ failure }, 0);
  const opening = settings.gatekeeperMode === 'report' ? 'would have denied admission' : 'denied admission';
  return (request, review, seconds) => {
    trace(request, review, seconds, options);
    tellWitness(request, review, options);
    for (const violation of review.violations) {
      const { failure } = violation;
      if (failure) failures.inc({ failure });
      // An evaluator's error may quote the object.
      const record = recordOf(
        request,
        failure === 'error' ? { ...violation, msg: 'the constraint could not be evaluated' } : violation,
      );
      publisher.publish(record);
      if (settings.emitAdmissionEvents) emitEvents(request, record, options);
      if (!settings.logDenies) continue;
      const fields = {
        process: 'admission',
        event_type: 'violation',
        ...violationFields(record),
        request_username: request.username,
      };
      logger.info(fields, `${opening}: ${cutToBytes(record.message, LOGGED_BYTES)}`);
    }
  };
}
