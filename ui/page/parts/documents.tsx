import { structuredPatch } from 'diff';
import { useMemo, type ReactNode } from 'react';
import { yamlLines } from '../../../libs/shared/yaml/format.ts';
import { Some } from './layout.tsx';
import { Empty } from './states.tsx';

const MAX_DIFF_MS = 2000;
const FIRST_LINES = 500;

interface Line {
  type: 'same' | 'added' | 'removed' | 'gap';
  text: string;
  before?: number;
  after?: number;
}

/** Sorted, as kubectl prints it, so that the order of keys never shows as a change. */
export function yamlOf(value: unknown): string {
  return value === undefined ? '' : `${yamlLines(value, { asKubectl: true }).join('\n')}\n`;
}

export function Yaml({ value }: { value: unknown }): ReactNode {
  return <pre className="code">{useMemo(() => yamlOf(value), [value])}</pre>;
}

/** Undefined if the diff takes too long. */
function linesOf(oldText: string, newText: string): Line[] | undefined {
  const patch = structuredPatch('', '', oldText, newText, '', '', { context: 5, timeout: MAX_DIFF_MS });
  return patch?.hunks.flatMap(({ oldStart, newStart, lines }): Line[] => {
    let [before, after] = [oldStart, newStart];
    const numbered = lines.map((line): Line => {
      const text = line.slice(1);
      if (line.startsWith('+')) return { type: 'added', text, after: after++ };
      if (line.startsWith('-')) return { type: 'removed', text, before: before++ };
      return { type: 'same', text, before: before++, after: after++ };
    });
    return oldStart > 1 ? [{ type: 'gap', text: '⋯' }, ...numbered] : numbered;
  });
}

function DiffLine({ type, text, before, after }: Line): ReactNode {
  const Text = type === 'added' ? 'ins' : type === 'removed' ? 'del' : 'span';
  return (
    <div className={type}>
      <span aria-hidden="true">{before}</span>
      <span aria-hidden="true">{after}</span>
      <Text>{text}</Text>
    </div>
  );
}

/** An undefined side is compared as an empty document. */
export function Diff({ before, after }: { before: unknown; after: unknown }): ReactNode {
  const lines = useMemo(() => linesOf(yamlOf(before), yamlOf(after)), [before, after]);
  if (!lines) return <Empty>These differ too much to compare line by line.</Empty>;
  if (lines.length === 0) return <Empty>Nothing that is shown here differs.</Empty>;
  return (
    <Some of={lines} first={FIRST_LINES}>
      {(shown) => (
        <div className="code diff">
          {shown.map((line, at) => (
            <DiffLine key={at} {...line} />
          ))}
        </div>
      )}
    </Some>
  );
}
