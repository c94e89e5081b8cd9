import type { TypedObject } from '../../../libs/history/archive/object-names.ts';
import { explain } from '../../../libs/history/why/explain.ts';
import type { Change } from '../../../libs/history/archive/object-history.ts';
import { conclusionOf, describeMutation } from '../../../libs/history/why/conclusion.ts';
import {
  branchesOf,
  isChange,
  runOf,
  type Explanation,
  type Link,
  type RepeatLink,
} from '../../../libs/history/why/links.ts';
import {
  CHANGE_WORDS,
  describeFight,
  describeLoop,
  describeSlowing,
  relationOf,
  remarkOn,
  REQUEUE_WORDS,
  describeFailures,
} from '../../../libs/history/why/words.ts';
import { isUnauthenticated, nameOfWriter, NOT_AUTHENTICATED } from '../../../libs/history/why/names.ts';
import { isDenial } from '../../../libs/shared/kube/errors.ts';
import { truncate } from '../../../libs/shared/process/errors.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { withArchive } from '../../connect/archive.ts';
import {
  CERTAINTY_STYLES,
  fieldLines,
  runSpans,
  stampSpan,
  warningSpans,
  whyCommand,
  writerSpans,
} from '../../output/changes.ts';
import { CHANGE_STYLES, clockOf } from '../../output/phrases.ts';
import { styled, type Span, type Terminal } from '../../output/terminal.ts';
import type { WhySettings } from './settings.ts';

const SUBJECT_FIELDS = 6;
const LINK_FIELDS = 3;
const MARGIN = ' '.repeat('inferred  '.length);

function changeSpans({ kind, key, change, time }: Change): Span[] {
  return [
    styled('bold', `${kind} ${key} `),
    styled(CHANGE_STYLES[change], CHANGE_WORDS[change]),
    styled('dim', ` at ${clockOf(time)}`),
  ];
}

function agoSpan(time: string): Span {
  return styled('dim', ` (${formatDuration(Date.now() - Date.parse(time))} ago)`);
}

function repeatSpans(link: RepeatLink): Span[] {
  const { pattern, runs, sinceMs, isOpen } = link;
  const count = `${runs}${isOpen ? ' or more' : ''} earlier ${runs === 1 && !isOpen ? 'run' : 'runs'}, back to ${clockOf(sinceMs)}`;
  if (pattern === 'loop') return [styled('red', 'a loop'), ` repeats this for ${count}`];
  return [`${pattern === 'timer' ? 'timers' : 'retries'} repeat this for ${count}`];
}

function causeSpans(link: Link): Span[] {
  switch (link.type) {
    case 'write':
      return ['by ', ...writerSpans(link)];
    case 'change':
    case 'follows':
      return changeSpans(link);
    case 'failing':
      return [`${clockOf(link.run.startedAt)}, the first of ${describeFailures(link)}: `, ...runSpans(link.run)];
    case 'deletion-request':
      return ['its deletion had been asked for', styled('dim', ` at ${clockOf(link.time)}`)];
    case 'requeue':
      if (link.run) return [`${REQUEUE_WORDS[link.reason]} `, ...runSpans(link.run)];
      return [link.reason === 'timer' ? 'a timer set outside any run' : 'an enqueue from outside any run'];
    case 'sweep':
      return ['a sweep'];
    case 'missing':
      return [link.cause];
    case 'repeat':
      return repeatSpans(link);
  }
}

function otherCauseSpans(links: Link[]): Span[] {
  const [cause, ...rest] = links;
  const writer = rest.findLast((link) => link.type === 'write');
  const by = writer && writer.certainty !== 'unknown' ? nameOfWriter(writer) : undefined;
  const spans = [...(cause ? causeSpans(cause) : []), by ? `, by ${by} (${writer?.certainty})` : ''];
  return [
    styled('dim', `also woken by ${spans.map((span) => (typeof span === 'string' ? span : span.text)).join('')}`),
  ];
}

/** A denial has a line for each constraint. */
function errorLines(error: string): string[] {
  return isDenial(error) ? error.split('\n') : [truncate(error, 200)];
}

function detailsOf(link: Link): Span[][] {
  const { outcome, loop } = runOf(link) ?? {};
  const error = outcome?.error;
  const remarks = [
    link.type === 'follows' ? link.evidence : undefined,
    isChange(link) ? link.note : undefined,
    ...(link.type === 'write' ? [remarkOn(link), link.doubt] : []),
    link.type === 'missing' ? link.reason : undefined,
  ];
  const { others = [], moreCauses = 0 } = 'others' in link || 'moreCauses' in link ? link : {};
  return [
    // All of a new object's fields are new, so a few of them would say nothing.
    ...(isChange(link) && link.type !== 'deletion-request' && link.change === 'modified'
      ? fieldLines(link, LINK_FIELDS)
      : []),
    ...(error ? errorLines(error).map((line) => [styled('red', line)]) : []),
    ...(loop ? [[styled('yellow', describeSlowing(loop))]] : []),
    ...remarks.flatMap((remark) => (remark ? [[styled('dim', remark)]] : [])),
    ...others.map(otherCauseSpans),
    ...(moreCauses > 0 ? [[styled('dim', `and by ${moreCauses} more`)]] : []),
  ];
}

function printLinks(links: Link[], subject: Explanation['subject'], out: Terminal, indent = ''): void {
  for (const [at, link] of links.entries()) {
    const certainty = styled(CERTAINTY_STYLES[link.certainty], link.certainty.padEnd(MARGIN.length));
    const above = links[at - 1] ?? subject;
    const stamp = link.type === 'write' && 'missingBefore' in above ? stampSpan(link, above) : '';
    out.line(indent, certainty, relationOf(link, above), ...causeSpans(link), stamp);
    for (const line of detailsOf(link)) out.line(indent, MARGIN, '  ', ...line);
  }
  for (const link of links.toReversed()) {
    if (link.type !== 'follows') continue;
    for (const alternative of link.alternatives ?? []) {
      out.line(indent, styled('yellow', `or, in place of ${link.kind} ${link.key} at ${clockOf(link.time)}:`));
      printLinks(alternative, subject, out, `${indent}  `);
    }
  }
}

function printChain(
  { subject, field, links, mutations = [] }: Pick<Explanation, 'field' | 'links' | 'mutations'> & { subject: Change },
  out: Terminal,
): void {
  out.line(...changeSpans(subject), agoSpan(subject.time));
  const isTelling = field !== undefined || subject.change === 'modified';
  for (const line of isTelling ? fieldLines(subject, SUBJECT_FIELDS) : []) out.line('  ', ...line);
  if (subject.note) out.line('  ', styled('dim', subject.note));
  out.line();
  for (const mutation of mutations) {
    const { certainty, evidence } = mutation;
    out.line(styled(CERTAINTY_STYLES[certainty], certainty.padEnd(MARGIN.length)), describeMutation(mutation));
    out.line(MARGIN, '  ', styled('dim', evidence));
  }
  printLinks(links, subject, out);
}

function printAsides({ subject, links, fight, meant, failing = [], warnings = [] }: Explanation, out: Terminal): void {
  if (meant) {
    out.line();
    out.line('That asks nothing new of it. The last change that someone meant:');
    printChain(meant, out);
    out.line();
    out.line(styled('bold', conclusionOf(meant)));
  }
  for (const chain of failing) {
    out.line();
    out.line(styled('red', `The controller ${runOf(chain[0])?.controller} is failing on it:`));
    printLinks(chain, subject, out);
    out.line();
    out.line(styled('bold', conclusionOf({ subject, links: chain })));
  }
  const shown = [links, meant?.links ?? [], ...failing].flatMap(branchesOf).flat();
  const names = [...shown.filter((link) => link.type === 'write'), ...(fight?.parties ?? [])];
  if (names.some(isUnauthenticated)) out.line(styled('yellow', NOT_AUTHENTICATED));
  if (warnings.length > 0) out.line();
  for (const warning of warnings) out.line(...warningSpans(warning));
}

export function printExplanation(explanation: Explanation, out: Terminal, archiveFlags: string[] = []): void {
  const { kind, key, subject, links, leads, fight } = explanation;
  if (subject.change === 'written') {
    out.line(
      styled('bold', `${kind} ${key}`),
      ` had a ${subject.verb} call`,
      styled('dim', ` at ${clockOf(subject.time)}`),
      agoSpan(subject.time),
    );
    out.line();
    printLinks(links, subject, out);
  } else printChain({ ...explanation, subject }, out);
  out.line();
  if (fight) out.line(styled('red', `Fight: ${describeFight(fight)}.`));
  for (const link of links) {
    if (link.type === 'repeat' && link.pattern === 'loop') out.line(styled('red', `Loop: ${describeLoop(link)}.`));
  }
  out.line(styled('bold', conclusionOf(explanation)));
  for (const lead of leads) {
    const [what, who] = lead.kind === 'Namespace' ? ['namespace', 'contents'] : ['owner', 'dependents'];
    out.line(
      `Its ${what}, ${lead.kind} ${lead.key}, was deleted at ${clockOf(lead.time)}, and Kubernetes deletes its ${who}.`,
    );
    out.line(`  ${whyCommand(lead, archiveFlags)}`);
  }
  printAsides(explanation, out);
}

export async function showWhy(
  typed: TypedObject,
  settings: WhySettings,
  archiveFlags: string[],
  out: Terminal,
  notes: Terminal,
): Promise<void> {
  const explanation = await withArchive(settings, (archive) => explain(archive, typed, settings));
  if (settings.output === 'json') return out.json(explanation, 2);
  for (const note of explanation.notes) notes.line(styled('yellow', note));
  printExplanation(explanation, out, archiveFlags);
}
