import type { ApiCall } from '../../engine/client/call.ts';
import { fieldDiff } from '../../engine/fields/field-diff.ts';
import { MAX_ERROR_LENGTH } from '../../engine/run/failures.ts';
import { parseExact, stringifyExact } from '../../shared/json/exact.ts';
import { groupKindOf, keyOf } from '../../shared/kube/objects.ts';
import { truncate } from '../../shared/process/errors.ts';
import {
  REQUEUES_NOT_STORED,
  type CallRecord,
  type CallTarget,
  type EventRecord,
  type Outcome,
  type RequeueRecord,
  type RunRecord,
} from '../../shared/records/results.ts';
import { PREDICTED } from './predict-write.ts';
import type { Difference } from './verdict.ts';

type Requests = Pick<RunRecord, 'requeues' | 'events'>;

function describeTarget({ namespace, name, subresource, ...kind }: CallTarget): string {
  const which = name === undefined ? namespace && `in ${namespace}` : keyOf({ namespace, name });
  return `${groupKindOf(kind)}${subresource ? `/${subresource}` : ''}${which ? ` ${which}` : ''}`;
}

export function describeCall({ verb, target }: Pick<CallRecord, 'verb' | 'target'>): string {
  return `${verb} ${describeTarget(target)}`;
}

export function grouped<T>(items: T[], identify: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const identity = identify(item);
    if (!groups.get(identity)?.push(item)) groups.set(identity, [item]);
  }
  return groups;
}

export function changesIn(subject: string, recorded: unknown, replayed: unknown): Difference[] {
  if (stringifyExact(recorded) === stringifyExact(replayed)) return [];
  return fieldDiff(recorded, replayed).map(({ path, before, after }) => ({
    type: 'changed',
    subject,
    field: path || 'body',
    recorded: before,
    replayed: after,
  }));
}

export function requestOf({ body }: ApiCall): unknown {
  return body === undefined ? undefined : parseExact(body);
}

/** A version that the replay made up differs from the recorded one, and says nothing of the code. */
function isOfSubstance({ field, recorded, replayed }: Difference): boolean {
  const isMadeUp = typeof replayed === 'string' && replayed.startsWith(PREDICTED);
  return !(isMadeUp && recorded !== undefined && field?.endsWith('resourceVersion'));
}

export function compareWrite(recorded: CallRecord, call: ApiCall): Difference[] {
  const subject = describeCall(call);
  const optionsOf = ({ query, contentType, as }: CallRecord | ApiCall): object => ({ query, contentType, as });
  const isSameText = call.body === stringifyExact(recorded.request);
  return [
    ...(isSameText ? [] : changesIn(subject, recorded.request, requestOf(call)).filter(isOfSubstance)),
    ...changesIn(subject, optionsOf(recorded), optionsOf(call)),
  ];
}

/** Things with one subject are paired by occurrence, so the order between different subjects does not count. */
function compareLists(recorded: [string, object][], replayed: [string, object][]): Difference[] {
  const left = new Map<string, object[]>();
  for (const [subject, value] of recorded) left.set(subject, [...(left.get(subject) ?? []), value]);
  const differences = replayed.flatMap(([subject, value]): Difference[] => {
    const old = left.get(subject)?.shift();
    return old ? changesIn(subject, old, value) : [{ type: 'extra', subject, replayed: value }];
  });
  for (const [subject, values] of left)
    for (const value of values) differences.push({ type: 'missing', subject, recorded: value });
  return differences;
}

function describeEvent({ reason, target }: EventRecord): string {
  return `event ${reason} on ${describeTarget(target)}`;
}

/** Requeues and Kubernetes Events: what a run asks for, and gets no answer to. */
export function compareRequests(recorded: RunRecord, replayed: Requests): Difference[] {
  const hasNoEvents = recorded.events.length + replayed.events.length === 0;
  const isSame = ({ controller, key, delayMs }: RequeueRecord, index: number): boolean => {
    const old = recorded.requeues[index];
    return old?.controller === controller && old.key === key && old.delayMs === delayMs;
  };
  if (hasNoEvents && recorded.requeues.length === replayed.requeues.length && replayed.requeues.every(isSame))
    return [];
  const listed = ({ requeues, events }: Requests): [string, object][] => [
    ...requeues.map(({ controller, key, delayMs }): [string, object] => [
      controller === recorded.controller ? `requeue ${key}` : `requeue ${key} of ${controller}`,
      { delayMs },
    ]),
    ...events.map((event): [string, object] => [describeEvent(event), { type: event.type, message: event.message }]),
  ];
  return compareLists(listed(recorded), listed(replayed));
}

/** An older record has less of a long denial than a run keeps now. */
function isSameError(recorded = '', replayed = ''): boolean {
  return recorded === replayed || recorded === truncate(replayed, MAX_ERROR_LENGTH);
}

export function compareOutcome(recorded: Outcome, replayed: Outcome): Difference[] {
  if (recorded.result === replayed.result && isSameError(recorded.error, replayed.error)) return [];
  // The worker replaced the handlers' own outcome with this error.
  return recorded.error?.startsWith(REQUEUES_NOT_STORED) ? [] : changesIn('outcome', recorded, replayed).reverse();
}
