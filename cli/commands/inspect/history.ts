import type { TypedObject } from '../../../libs/history/archive/object-names.ts';
import { readHistory, type ObjectHistory } from '../../../libs/history/archive/object-history.ts';
import { describeMutation } from '../../../libs/history/why/conclusion.ts';
import { isUnauthenticated, NOT_AUTHENTICATED } from '../../../libs/history/why/names.ts';
import { CHANGE_WORDS, remarkOn } from '../../../libs/history/why/words.ts';
import { withArchive } from '../../connect/archive.ts';
import { CERTAINTY_STYLES, fieldLines, stampSpan, writerSpans } from '../../output/changes.ts';
import { CHANGE_STYLES, clockOf } from '../../output/phrases.ts';
import { styled, type Terminal } from '../../output/terminal.ts';
import type { HistorySettings } from './settings.ts';

const MAX_FIELDS = 20;
const INDENT = '    ';

export function printHistory({ kind, key, versions }: ObjectHistory, out: Terminal): void {
  out.line(styled('bold', `${kind} ${key}`), `: ${versions.length} ${versions.length === 1 ? 'version' : 'versions'}`);
  for (const version of versions) {
    const { time, change, sequence, note, writer, mutations = [] } = version;
    out.line();
    out.line(
      `${clockOf(time)} `,
      styled(CHANGE_STYLES[change], CHANGE_WORDS[change]),
      styled('dim', ` at position ${sequence}`),
    );
    const certainty = styled(CERTAINTY_STYLES[writer.certainty], writer.certainty);
    out.line(
      INDENT,
      certainty,
      change === 'found' ? ': last written by ' : ': by ',
      ...writerSpans(writer),
      stampSpan(writer, version),
    );
    for (const remark of [remarkOn(writer), note]) if (remark) out.line(INDENT, styled('dim', remark));
    for (const line of fieldLines(version, MAX_FIELDS)) out.line(INDENT, ...line);
    for (const mutation of mutations) out.line(INDENT, styled('yellow', `${describeMutation(mutation)}.`));
  }
  if (!versions.some(({ writer }) => isUnauthenticated(writer))) return;
  out.line();
  out.line(styled('yellow', NOT_AUTHENTICATED));
}

export async function showHistory(
  typed: TypedObject,
  settings: HistorySettings,
  out: Terminal,
  notes: Terminal,
): Promise<void> {
  const options = { field: settings.field, sinceMs: settings.since };
  const found = await withArchive(settings, (archive) => readHistory(archive, typed, options));
  if (settings.output === 'json') return out.json(found, 2);
  for (const note of found.notes) notes.line(styled('yellow', note));
  printHistory(found, out);
}
