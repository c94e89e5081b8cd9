import type { Activity, ChangeList, Entry, WarningGroup } from '../../../libs/history/changes/list.ts';
import { readChanges } from '../../../libs/history/changes/read-changes.ts';
import {
  AUTOMATIC_HEADING,
  describeAct,
  describeActivity,
  describeMeans,
  describeTally,
  describeWarnings,
  nameOf,
  remarksOn,
  WARNINGS_HEADING,
} from '../../../libs/history/changes/words.ts';
import { nameOfWriter } from '../../../libs/history/why/names.ts';
import type { Writer } from '../../../libs/history/why/writers.ts';
import { truncate } from '../../../libs/shared/process/errors.ts';
import { withSteadyArchive } from '../../connect/archive.ts';
import { CERTAINTY_STYLES, fieldLines, warningSpans, whyCommand } from '../../output/changes.ts';
import { CHANGE_STYLES, clockOf, counted } from '../../output/phrases.ts';
import { styled, type Span, type Terminal } from '../../output/terminal.ts';
import type { ChangesSettings } from './settings.ts';

const USUAL_RANGE_MS = 3_600_000;
const MAX_FIELDS = 4;
const MAX_WARNINGS = 3;
const WRITERS_WIDTH = 120;
const MARGIN = ' '.repeat('00:00:00  '.length);

function secondOf(time: string | number): string {
  return clockOf(time).slice(0, -'.000'.length);
}

function bySpans(writer: Writer): Span[] {
  const { certainty } = writer;
  if (certainty === 'unknown') return [styled('red', nameOfWriter(writer))];
  return [
    styled('bold', certainty === 'witnessed' ? writer.user : nameOfWriter(writer)),
    describeMeans(writer),
    styled(CERTAINTY_STYLES[certainty], ` (${certainty})`),
  ];
}

function groupSpans(group: WarningGroup): Span[] {
  return warningSpans(group, describeWarnings(group));
}

function warningLines(groups: WarningGroup[]): Span[][] {
  const more = groups.length - MAX_WARNINGS;
  return [
    ...groups.slice(-MAX_WARNINGS).map(groupSpans),
    ...(more > 0 ? [[styled('dim', `and ${counted(more, 'earlier warning')}, which -o json has`)]] : []),
  ];
}

function entryLines(entry: Entry, flags: string[]): Span[][] {
  const { time, change, writer, consequences, warnings } = entry;
  const details: Span[][] = [
    ...(change === 'modified' && (entry.changes.length > 0 || !entry.note) ? fieldLines(entry, MAX_FIELDS) : []),
    ...remarksOn(entry, secondOf).map((remark) => [styled('dim', remark)]),
    ...consequences.map((tally, at) => [styled('dim', at === 0 ? 'led to ' : '   and '), describeTally(tally)]),
    ...warningLines(warnings),
    [styled('dim', whyCommand(entry, flags))],
  ];
  const act = styled(CHANGE_STYLES[change], describeAct(entry));
  return [
    [`${secondOf(time)}  `, styled('bold', nameOf(entry)), ' ', act, ' by ', ...bySpans(writer)],
    ...details.map((line) => [MARGIN, ...line]),
  ];
}

function activityLines(activity: Activity, flags: string[]): Span[][] {
  const { latest, writers, warnings } = activity;
  const by = styled('dim', writers.length > 0 ? `, by ${truncate(writers.join(', '), WRITERS_WIDTH)}` : '');
  const details = [[describeActivity(activity)], ...warningLines(warnings), [styled('dim', whyCommand(latest, flags))]];
  return [
    [`${secondOf(latest.time)}  `, styled('bold', nameOf(activity)), by],
    ...details.map((line) => [MARGIN, ...line]),
  ];
}

function summaryOf({ namespace, since, until, changes, totals }: ChangeList, { kind, user }: ChangesSettings): string {
  const count = totals.changes === 0 ? 'No changes' : counted(totals.changes, 'change');
  const which = `${kind === undefined ? '' : ` that touched ${kind}`} by ${user === undefined ? 'people and pipelines' : `"${user}"`}`;
  const where = namespace === undefined ? '' : ` in ${namespace}`;
  const cut = totals.changes > changes.length ? ` These are the latest ${changes.length}; --limit shows more.` : '';
  return `${count}${which}${where} from ${secondOf(since)} to ${secondOf(until)}.${cut}`;
}

/** The changes come last but for the notes, so that the latest is nearest to the prompt. */
function printChanges(list: ChangeList, settings: ChangesSettings, flags: string[], out: Terminal): void {
  const { changes, automatic, warnings, totals, notes } = list;
  const print = (lines: Span[][]): void => {
    for (const line of [...lines, []]) out.line(...line);
  };
  const heading = (text: string, shown: number, total: number): Span[] => [
    styled('bold', text),
    total > shown ? ` (the latest ${shown} of ${total}; --limit shows more):` : ':',
  ];
  if (automatic.length > 0) {
    const lines = automatic.flatMap((activity) => activityLines(activity, flags));
    print([heading(AUTOMATIC_HEADING, automatic.length, totals.automatic), ...lines]);
  }
  if (warnings.length > 0) {
    const lines = warnings.map((group) => [`${secondOf(group.time)}  `, ...groupSpans(group)]);
    print([heading(WARNINGS_HEADING, warnings.length, totals.warnings), ...lines]);
  }
  if (changes.length > 0 && automatic.length + warnings.length > 0)
    out.line(styled('bold', 'What people and pipelines changed'), ':');
  for (const entry of changes) print(entryLines(entry, flags));
  out.line(styled('bold', summaryOf(list, settings)));
  for (const note of notes) out.line(styled('yellow', note));
}

/** `flags` are the words with which another command finds the same history. */
export async function showChanges(settings: ChangesSettings, flags: string[], out: Terminal): Promise<void> {
  const { namespace, since, until: untilMs, kind, user, limit, file } = settings;
  const sinceMs = since ?? (file === undefined ? (untilMs ?? Date.now()) - USUAL_RANGE_MS : undefined);
  const query = { namespace, sinceMs, untilMs, kind, user, limit };
  const list = await withSteadyArchive(settings, (archive, _progress, log) => readChanges(archive, query, log));
  if (settings.output === 'json') out.json(list, 2);
  else printChanges(list, settings, flags, out);
}
