import type { Extent } from '../../../libs/history/archive/archive.ts';
import type { VersionSummary } from '../../../libs/history/archive/code-versions.ts';
import { describeHole, holesWithin } from '../../../libs/history/archive/holes.ts';
import { findRun, listRuns, type RunList } from '../../../libs/history/archive/run-list.ts';
import { isDenial } from '../../../libs/shared/kube/errors.ts';
import { describeSlowing, describeStandIns, WITHHELD } from '../../../libs/history/why/words.ts';
import { stringifyExact } from '../../../libs/shared/json/exact.ts';
import { groupKindOf, keyOf } from '../../../libs/shared/kube/objects.ts';
import type { CallRecord, Cause, RunRecord } from '../../../libs/shared/records/results.ts';
import { whyWithheld } from '../../../libs/shared/records/stand-ins.ts';
import { truncate } from '../../../libs/shared/process/errors.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { withArchive } from '../../connect/archive.ts';
import { clockOf, describeActions, outcomeStyle, shortId } from '../../output/phrases.ts';
import { styled, type Span, type Terminal } from '../../output/terminal.ts';
import { OUTCOMES, type RunsSettings } from './settings.ts';

const BODY_WIDTH = 200;

/** A denial names its constraint only after the request and the webhook, so it is never cut. */
function brief(text: string): string {
  return isDenial(text) ? text : truncate(text, 120);
}

function briefCause({ causes, moreCauses = 0 }: RunRecord): string {
  const [first] = causes;
  const more = Math.max(0, causes.length - 1) + moreCauses;
  const word = first?.type === 'event' ? first.change : first?.type === 'requeue' ? first.reason : (first?.type ?? '');
  return more > 0 ? `${word} +${more}` : word;
}

function printVersions(versions: VersionSummary[], out: Terminal, notes: Terminal): void {
  if (versions.length === 0) return notes.line('No run matches.');
  const rows = versions.map(
    ({ controller, codeVersion, workers, firstRunAt, lastRunAt, runs, errors, firstError: first }) => [
      controller,
      codeVersion,
      String(workers.length),
      clockOf(firstRunAt),
      clockOf(lastRunAt),
      String(runs),
      styled(errors > 0 ? 'red' : undefined, String(errors)),
      first ? brief(`${shortId(first.id)} at ${clockOf(first.startedAt)}, ${first.key}: ${first.outcome.error}`) : '',
    ],
  );
  out.table(['CONTROLLER', 'VERSION', 'WORKERS', 'FIRST RUN', 'LAST RUN', 'RUNS', 'ERRORS', 'FIRST ERROR'], rows);
}

export function printRuns({ runs, total, versions }: RunList, out: Terminal, notes: Terminal): void {
  if (total === 0) return notes.line('No run matches.');
  const successors = versions.filter(({ controller }, at) => controller === versions[at - 1]?.controller);
  const isSuccessor = ({ controller, codeVersion }: RunRecord): boolean =>
    successors.findLast((each) => each.controller === controller)?.codeVersion === codeVersion;
  const rows = runs.map((run) => [
    shortId(run.id),
    clockOf(run.startedAt),
    run.controller,
    styled(isSuccessor(run) ? 'cyan' : undefined, run.codeVersion),
    run.key,
    briefCause(run),
    formatDuration(run.durationMs),
    styled(outcomeStyle(run.outcome), run.outcome.result),
    brief([describeActions(run), run.loop && 'slowed', run.outcome.error].filter(Boolean).join('; ')),
  ]);
  out.table(['RUN', 'STARTED', 'CONTROLLER', 'VERSION', 'KEY', 'CAUSE', 'TOOK', 'OUTCOME', 'DID'], rows);
  const changed = [...new Set(successors.map(({ controller }) => controller))];
  if (changed.length > 0)
    notes.line(styled('dim', `The code of ${changed.join(', ')} has changed. --by-version compares the versions.`));
}

function describeCause(cause: Cause, { sources }: Extent): string {
  if (cause.type === 'sweep') return 'sweep';
  if (cause.type === 'requeue')
    return `${cause.reason} from ${cause.run ? `run ${shortId(cause.run)}` : 'outside any run'}`;
  const source = sources[cause.source];
  return `${source ? groupKindOf(source) : cause.source} ${cause.key} ${cause.change} at position ${cause.sequence}`;
}

function excerpt(value: unknown): string {
  return value === undefined ? '' : truncate(stringifyExact(value), BODY_WIDTH);
}

/** The line above the request names the object, and its metadata would use up the width. */
function withoutIdentity(request: unknown): unknown {
  if (typeof request !== 'object' || request === null || !('kind' in request)) return request;
  const { apiVersion: _apiVersion, kind: _kind, metadata: _metadata, ...rest } = request as Record<string, unknown>;
  return rest;
}

function callLines({ verb, target, code, wrote, request, failure }: CallRecord): Span[][] {
  const { kind, namespace, name = '', subresource } = target;
  const result = wrote && (wrote.resourceVersion ? ` → version ${wrote.resourceVersion}` : ' → removed');
  const sent = excerpt(withoutIdentity(request));
  return [
    [
      styled(code >= 200 && code < 300 ? 'green' : 'red', code ? String(code) : 'no answer'),
      ` ${verb} ${kind}${subresource ? `/${subresource}` : ''} ${keyOf({ namespace, name })}`,
      styled('dim', result ?? ''),
    ],
    ...(sent ? [[styled('dim', `    ${sent}`)]] : []),
    ...(failure?.message ? [[styled('red', `    ${failure.message}`)]] : []),
  ];
}

export function printRun(run: RunRecord, extent: Extent, out: Terminal): void {
  const { outcome, moreCauses, moreCalls } = run;
  const section = (title: string, lines: Span[][]): void => {
    for (const [at, line] of lines.entries()) out.line(styled('bold', (at === 0 ? title : '').padEnd(12)), ...line);
  };
  const andMore = (count: number | undefined): Span[][] => (count ? [[styled('dim', `and ${count} more`)]] : []);
  section('Run', [[run.id]]);
  section('Controller', [[run.controller, styled('dim', ` for ${groupKindOf(run.kind)}, code ${run.codeVersion}`)]]);
  section('Key', [[run.key]]);
  const attempt = run.attempt > 1 ? `, attempt ${run.attempt}` : '';
  section('Started', [
    [`${clockOf(run.startedAt)} on ${run.worker}, took ${formatDuration(run.durationMs)}${attempt}`],
  ]);
  const behind = run.missedOwnWrites ? ", without the key's latest writes" : '';
  const slots = run.snapshot.slots ? `, slot ${run.snapshot.slots.join(', ')}` : '';
  section('Read', [[`the log at position ${run.snapshot.sequence}${slots}${behind}`]]);
  section('Causes', [...run.causes.map((cause) => [describeCause(cause, extent)]), ...andMore(moreCauses)]);
  section('Calls', [...run.calls.flatMap(callLines), ...andMore(moreCalls)]);
  section(
    'Effects',
    run.effects.map(({ name, input, answer, error }) => [
      input === undefined ? `${name} ` : `${name}(${excerpt(input)}) `,
      error ? styled('red', error) : styled('dim', excerpt(answer)),
    ]),
  );
  section(
    'Requeues',
    run.requeues.map(({ controller, key, delayMs }) => [
      `${controller} ${key}${delayMs > 0 ? ` in ${formatDuration(delayMs)}` : ''}`,
    ]),
  );
  section(
    'Events',
    run.events.map(({ type, reason, message, target }) => [
      `${type} ${reason} on ${target.kind} ${target.name}: ${message}`,
    ]),
  );
  section(
    'Logs',
    run.logs.map(({ level, message, fields }) => [`${level.padEnd(5)} ${message} `, styled('dim', excerpt(fields))]),
  );
  section('Loop', run.loop ? [[styled('yellow', describeSlowing(run.loop))]] : []);
  const withheld = whyWithheld(run);
  section('Withheld', withheld ? [[WITHHELD[withheld]]] : []);
  section(
    'Stand-ins',
    describeStandIns(run).map((line) => [styled('dim', line)]),
  );
  section('Outcome', [[styled(outcomeStyle(outcome), outcome.result), outcome.error ? `: ${outcome.error}` : '']]);
}

export async function showRuns(
  id: string | undefined,
  settings: RunsSettings,
  out: Terminal,
  notes: Terminal,
): Promise<void> {
  const { controller, key, since: sinceMs, until: untilMs, limit, output } = settings;
  if (id !== undefined) {
    const [run, extent] = await withArchive(
      settings,
      async (archive) => [await findRun(archive, id), archive.extent] as const,
    );
    return output === 'json' ? out.json(run, 2) : printRun(run, extent, out);
  }
  const outcomes = settings.outcome?.flatMap((each) => (each === 'failed' ? OUTCOMES.slice(1) : [each]));
  const list = await withArchive(settings, (archive, progress) => {
    for (const hole of holesWithin(archive.extent, sinceMs, untilMs)) notes.line(styled('yellow', describeHole(hole)));
    return listRuns(archive, { controller, key, outcomes, sinceMs, untilMs }, limit, (count) =>
      progress.update(() => `Read ${count} runs`),
    );
  });
  if (settings.byVersion)
    return output === 'json' ? out.json(list.versions, 2) : printVersions(list.versions, out, notes);
  if (output === 'json') out.json(list.runs, 2);
  else printRuns(list, out, notes);
  if (list.total > limit)
    notes.line(styled('dim', `These are the latest ${limit} of ${list.total}. --limit shows more.`));
}
