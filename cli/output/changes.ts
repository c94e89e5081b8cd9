import type { Change } from '../../libs/history/archive/object-history.ts';
import { excerpts } from '../../libs/history/why/excerpts.ts';
import type { Warning } from '../../libs/history/archive/warnings.ts';
import type { RunSummary, Writer } from '../../libs/history/why/writers.ts';
import { stringifyExact } from '../../libs/shared/json/exact.ts';
import { groupKindOf, groupOf, splitKey, type KindName } from '../../libs/shared/kube/objects.ts';
import { truncate } from '../../libs/shared/process/errors.ts';
import { shellQuote } from '../../libs/shared/process/shell-quote.ts';
import { clockOf, outcomeStyle, shortId } from './phrases.ts';
import { styled, type Span, type Style } from './terminal.ts';

const VALUE_WIDTH = 40;
const LONE_VALUE_WIDTH = 70;
const MESSAGE_WIDTH = 160;

export const CERTAINTY_STYLES: Record<Writer['certainty'], Style> = {
  proven: 'green',
  witnessed: 'cyan',
  inferred: 'yellow',
  unknown: 'red',
};

function fieldLine({ path, before, after }: Change['changes'][number]): Span[] {
  if (before === undefined || after === undefined) {
    const value = truncate(stringifyExact(before === undefined ? after : before), LONE_VALUE_WIDTH);
    return [before === undefined ? styled('green', '+ ') : styled('red', '- '), `${path}: ${value}`];
  }
  const [old, fresh] = excerpts(before, after, VALUE_WIDTH);
  return [styled('cyan', '~ '), `${path}: ${old} → ${fresh}`];
}

/** A line for each field, up to `most`. Metadata comes last, as it is seldom what was meant. */
export function fieldLines(
  { change, changes, kind }: Pick<Change, 'change' | 'changes' | 'kind'>,
  most: number,
): Span[][] {
  if (change === 'modified' && changes.length === 0) {
    const unseen = kind === 'Secret' ? "a Secret's values are not recorded" : 'only book-keeping such as managedFields';
    return [[styled('dim', `No difference to show: ${unseen}.`)]];
  }
  const isMetadata = ({ path }: { path: string }): number => Number(path.startsWith('metadata.'));
  const shown = changes
    .toSorted((a, b) => isMetadata(a) - isMetadata(b))
    .slice(0, changes.length > most ? most - 1 : most);
  const more = changes.length - shown.length;
  return [...shown.map(fieldLine), ...(more > 0 ? [[styled('dim', `  and ${more} more fields`)]] : [])];
}

export function runSpans({ id, controller, codeVersion, key, worker, startedAt, outcome }: RunSummary): Span[] {
  return [
    styled('bold', `${controller} ${key}`),
    styled('dim', `, run ${shortId(id)} on ${worker} at ${clockOf(startedAt)}, code ${codeVersion}`),
    styled(outcomeStyle(outcome), outcome.result === 'success' ? '' : ` (${outcome.result})`),
  ];
}

export function writerSpans(writer: Writer): Span[] {
  if (writer.certainty === 'proven') return runSpans(writer.run);
  if (writer.certainty === 'unknown') return ['an unknown writer'];
  if (writer.certainty === 'witnessed')
    return [styled('bold', writer.user), styled('dim', writer.manager ? `, with ${writer.manager}` : '')];
  return [styled('bold', writer.manager), styled('dim', ', going by managedFields')];
}

/** A version that the watcher did not see being made may be much older than its record. */
export function stampSpan(writer: Writer, { missingBefore }: Change): Span {
  if (missingBefore === undefined || writer.certainty !== 'inferred' || writer.time === undefined) return '';
  return styled('dim', `, which has its last write at ${clockOf(writer.time).slice(0, -4)}`);
}

/** `what` stands in for the reason and count, where the warning is one of several. */
export function warningSpans(warning: Warning, what?: string): Span[] {
  const { reason, count, message, time } = warning;
  const own = `${reason}${count > 1 ? `, ${count} times, last` : ''} at ${clockOf(time).slice(0, -4)}`;
  return [styled('yellow', `Warning ${what ?? own}`), `: ${truncate(message, MESSAGE_WIDTH)}`];
}

/** The command that explains an object's last change, or the one at `sequence`. `flags` say where history is. */
export function whyCommand(object: KindName & { key: string; sequence?: number }, flags: string[] = []): string {
  const { apiVersion, kind, key, sequence } = object;
  const { namespace, name } = splitKey(key);
  // Several custom kinds may have one name.
  const group = groupOf(apiVersion);
  const typed = group.includes('.') && !group.endsWith('.k8s.io') ? groupKindOf(object) : kind;
  const words = [
    `${typed.toLowerCase()}/${name}`,
    ...(namespace ? ['-n', namespace] : []),
    ...(sequence === undefined ? [] : ['--at', String(sequence)]),
    ...flags,
  ];
  return `tidelog why ${words.map(shellQuote).join(' ')}`;
}
