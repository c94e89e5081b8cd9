import { stringifyExact } from '../../shared/json/exact.ts';
import type { LogLine } from '../../shared/records/results.ts';
import { truncate } from '../../shared/process/errors.ts';
import type { ControllerCounts, Divergence, Failure, NamedRun } from './report.ts';
import type { Difference, FieldDifference, Prediction } from './verdict.ts';

const MAX_VALUE_LENGTH = 200;
const LEAD_IN = 40;
const MAX_LINES = 12;
const MAX_FIELDS = 5;
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

function shown(value: unknown): string {
  return stringifyExact(value) ?? '(unset)';
}

/** Two long values are both cut near the place where they part. */
function describeChange(recorded: unknown, replayed: unknown): string {
  const texts = [shown(recorded), shown(replayed)] as const;
  let common = 0;
  while (common < texts[0].length && texts[0][common] === texts[1][common]) common++;
  const from = common < MAX_VALUE_LENGTH - LEAD_IN ? 0 : common - LEAD_IN;
  const [then, now] = texts.map((text) => truncate(`${from > 0 ? '…' : ''}${text.slice(from)}`, MAX_VALUE_LENGTH));
  return `was ${then}, now ${now}`;
}

/** What a write sends, without what its subject already says and what only the API server cares about. */
function describeContents(contents: unknown): string {
  if (contents === undefined) return '';
  const told = new Set(['apiVersion', 'kind', 'name', 'namespace']);
  const unread = new Set(['managedFields', 'resourceVersion', 'uid', 'creationTimestamp', 'generation']);
  const { metadata } = (contents ?? {}) as { metadata?: object };
  const text = stringifyExact(contents, undefined, function (this: unknown, name, value: unknown) {
    const isTop = metadata !== undefined && (this === contents || this === metadata);
    return name === LAST_APPLIED || (isTop && (told.has(name) || unread.has(name))) ? undefined : value;
  });
  return truncate(text.replace(/"metadata":\{\},|,"metadata":\{\}/, ''), MAX_VALUE_LENGTH);
}

/** A write as what it changes in its object, or if that is not known, as what it sends. */
export function describeWrite(request: unknown, changes: FieldDifference[] | undefined): string {
  if (!changes) return describeContents(request);
  const fields = changes
    .slice(0, MAX_FIELDS)
    .map(({ field, before, after }) => `${field} ${describeChange(before, after)}`);
  if (changes.length > MAX_FIELDS) fields.push(`and ${changes.length - MAX_FIELDS} more fields`);
  return fields.join('; ') || 'changes nothing';
}

export function describeDifference(difference: Difference): string {
  const { type, subject, field, recorded, replayed, changes } = difference;
  const detail =
    type === 'changed'
      ? `${field} ${describeChange(recorded, replayed)}`
      : describeWrite(recorded ?? replayed, changes);
  return `${type.padEnd(10)}${subject}${detail && `: ${detail}`}`;
}

function atMost(lines: string[]): string[] {
  return lines.length <= MAX_LINES ? lines : [...lines.slice(0, MAX_LINES), `and ${lines.length - MAX_LINES} more`];
}

function describePredictions(predictions: Prediction[]): string {
  const subjects = [
    ...new Set(predictions.map(({ subject, from }) => subject + (from === 'nothing' ? ' (a guess)' : ''))),
  ];
  const more = subjects.length > MAX_FIELDS ? ` and ${subjects.length - MAX_FIELDS} more` : '';
  return `the answer${subjects.length > 1 ? 's' : ''} to ${subjects.slice(0, MAX_FIELDS).join(', ')}${more}`;
}

export function describeRun({ controller, key, run, startedAt }: NamedRun): string {
  return `${controller} ${key}, run ${run} at ${startedAt}`;
}

function describeLogs(logs: LogLine[]): string[] {
  return atMost(logs.map(({ message, fields }) => `logged    ${message} ${describeContents(fields)}`));
}

export function describeFailure({ outcome, thrownAt, logs, count }: Failure): string[] {
  return [
    `${outcome.result.padEnd(10)}${outcome.error ?? ''}`,
    ...(thrownAt ? [`thrown    ${thrownAt}`] : []),
    ...describeLogs(logs),
    ...(count > 1 ? [`${count} runs fail in this way.`] : []),
  ];
}

export function describeDivergence({
  differences,
  predictions,
  stoppedAt,
  logs,
  thrownAt,
  suspects,
  isCodeUnchanged,
}: Divergence): string[] {
  const isAboutOutcome = differences.some(({ subject }) => subject === 'outcome');
  const resting = differences.filter(({ restsOn }) => restsOn !== undefined);
  const predicted = `predicted ${describePredictions(predictions)}${resting.length > 0 ? ', on which these rest:' : ''}`;
  return [
    ...atMost(differences.filter(({ restsOn }) => restsOn === undefined).map(describeDifference)),
    ...(resting.length > 0 || predictions.some(({ from }) => from !== 'record') ? [predicted] : []),
    ...atMost(resting.map(describeDifference)).map((line) => `  ${line}`),
    ...(isAboutOutcome && thrownAt ? [`thrown    ${thrownAt}`] : []),
    ...(stoppedAt ? [`stopped   at ${stoppedAt}, to which the record has no answer`] : []),
    ...describeLogs(logs),
    ...(suspects.length > 0 ? [`${isCodeUnchanged ? 'The code has not changed. ' : ''}The cause may be:`] : []),
    ...suspects.map((suspect) => `- ${suspect}`),
  ];
}

export function describeReasons({ controller, reasons }: Pick<ControllerCounts, 'controller' | 'reasons'>): string[] {
  return reasons.map(
    ({ reason, count, run, detail }) =>
      `${controller}: ${count} ${reason} (${count > 1 ? 'such as ' : ''}run ${run.slice(0, 8)}: ${detail})`,
  );
}
