import type { Change, Finding, Group, Report, Section } from '../../../libs/history/policy/findings.ts';
import type { Named } from '../../../libs/history/policy/owners.ts';
import { keyOf } from '../../../libs/shared/kube/objects.ts';
import { truncate } from '../../../libs/shared/process/errors.ts';
import { CERTAINTY_STYLES, fieldLines, whyCommand } from '../../output/changes.ts';
import { clockOf, counted } from '../../output/phrases.ts';
import { styled, type Span, type Terminal } from '../../output/terminal.ts';

interface Layout {
  /** How many owners each policy shows. */
  limit: number;
  isDifference: boolean;
  /** The words with which `why` finds the same history. */
  flags: string[];
}

const MAX_SHOWN = 3;
const MAX_FIELDS = 6;
const MESSAGE_WIDTH = 400;

export function whyOf({ object, position }: Change, flags: string[]): string {
  return whyCommand({ ...object, key: keyOf(object), sequence: position }, flags);
}

const titleOf = (object: Named): string => `${object.kind} ${keyOf(object)}`;
const secondOf = (time: string): string => clockOf(time).slice(0, -'.000'.length);

function headlineOf({ totals, blindSpots }: Report, isDifference: boolean): Span[][] {
  const { violating, denied, resolved, mutated, unchecked } = totals;
  const newly = isDifference ? 'newly ' : '';
  const isAllChecked = unchecked === 0 && blindSpots.length === 0;
  const lines: (Span | false)[] = [
    denied > 0 && styled('red', `${counted(denied, 'change')} would ${newly}be denied.`),
    violating > denied &&
      styled('red', `${counted(violating - denied, 'change')} would ${newly}be denied if warn and dryrun were deny.`),
    violating === 0 &&
      (isAllChecked
        ? styled('green', `No change would ${newly}be denied.`)
        : `Of what could be checked, no change would ${newly}be denied.`),
    resolved > 0 && `${counted(resolved, 'change')} would no longer be in violation.`,
    mutated > 0 && `${counted(mutated, 'change')} would ${newly}be mutated.`,
    unchecked > 0 && styled('yellow', `${counted(unchecked, 'change')} could not be checked.`),
    blindSpots.length > 0 && styled('yellow', 'History may lack changes that the policies match.'),
  ];
  return lines.flatMap((line) => (line === false ? [] : [[line]]));
}

function headingOf({ type, policy, action, changes }: Section): Span[] {
  const count = counted(changes, 'change');
  const words = {
    violation: ` (${action}): ${count}`,
    resolved: ` (${action} until now): ${count} no longer in violation`,
    mutation: `: ${count} mutated`,
    unchecked: `: ${count} not checked`,
  };
  return [styled('bold', policy), words[type]];
}

function writerSpans(writers: Group['writers']): Span[] {
  const spans = writers
    .slice(0, MAX_SHOWN)
    .flatMap(({ certainty, name }, at): Span[] => [
      at > 0 ? ', ' : '',
      name ?? 'an unknown writer',
      name === undefined ? '' : styled(CERTAINTY_STYLES[certainty], ` (${certainty})`),
    ]);
  return [...spans, writers.length > MAX_SHOWN ? ' and others' : ''];
}

function detailsOf(latest: Finding, messages: string[]): Span[][] {
  if (latest.type === 'mutation') {
    const changes = latest.fields.map((field) => ({ ...field, steps: [] }));
    return fieldLines({ change: 'modified', kind: latest.change.object.kind, changes }, MAX_FIELDS);
  }
  const lines = messages.slice(0, MAX_SHOWN).map((message): Span[] => [truncate(message, MESSAGE_WIDTH)]);
  return messages.length > MAX_SHOWN ? [...lines, [styled('dim', 'and other messages, which -o json has')]] : lines;
}

function groupLines({ changes, writers, messages, since, latest }: Group, flags: string[]): Span[][] {
  const { owner, object, operation, subresource, time } = latest.change;
  const [first, last] = [secondOf(since), secondOf(time)];
  const when = first === last ? `at ${last}` : `from ${first} to ${last}`;
  const title = latest.type === 'unchecked' ? `Because ${latest.reason}` : styled('bold', titleOf(owner));
  const request = `${operation} of ${titleOf(object)}${subresource ? ` through ${subresource}` : ''}`;
  const details = [
    ...detailsOf(latest, messages),
    [styled('dim', changes > 1 ? `latest: ${request}` : request)],
    [styled('dim', whyOf(latest.change, flags))],
  ];
  return [
    ['  ', title, `: ${counted(changes, 'change')} by `, ...writerSpans(writers), ` ${when}`],
    ...details.map((line) => ['    ', ...line]),
  ];
}

function sectionLines(section: Section, { limit, flags }: Layout): Span[][] {
  const shown = section.groups.slice(0, limit);
  const rest = section.changes - shown.reduce((sum, { changes }) => sum + changes, 0);
  const more = styled('dim', `  and ${counted(rest, 'other change')}; --limit shows more, and -o json all`);
  return [headingOf(section), ...shown.flatMap((group) => groupLines(group, flags)), ...(rest > 0 ? [[more]] : [])];
}

export function printReport(report: Report, layout: Layout, out: Terminal): void {
  const { since, until, totals, sections, blindSpots, notes } = report;
  const leftOut = totals.leftOut > 0 ? `, and left out ${totals.leftOut} that admission would not review` : '';
  const range = `from ${secondOf(since)} to ${secondOf(until)}`;
  const spots = blindSpots.flatMap(({ reason, policies }): Span[][] => {
    const more = policies.length > MAX_SHOWN ? ` and ${policies.length - MAX_SHOWN} more` : '';
    return [
      ['  ', styled('bold', policies.length > 0 ? `${policies.slice(0, MAX_SHOWN).join(', ')}${more}: ` : ''), reason],
    ];
  });
  const paragraphs: Span[][][] = [
    [
      [styled('bold', `Replayed ${counted(totals.reviewed, 'change')}`), ` ${range}${leftOut}.`],
      ...headlineOf(report, layout.isDifference),
    ],
    ...sections.map((section) => sectionLines(section, layout)),
    spots.length > 0 ? [[styled('yellow', 'Not checked:')], ...spots] : [],
    notes.map((note) => [styled('dim', note)]),
  ];
  for (const [at, lines] of paragraphs.filter((each) => each.length > 0).entries())
    for (const line of at > 0 ? [[], ...lines] : lines) out.line(...line);
}
