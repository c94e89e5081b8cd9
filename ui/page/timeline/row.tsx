import type { CSSProperties, ReactNode } from 'react';
import type { Bins } from '../../../libs/history/timeline/activity.ts';
import type { DrawnRow } from '../../../libs/history/timeline/rows.ts';
import { toneOf } from '../parts/badge.tsx';
import { hrefOf } from '../route.ts';
import { clockOf } from '../words.ts';

interface Mark {
  id: string;
  bin: number;
  count: number;
  timeMs: number;
  className: string;
  text: string;
  href: string;
}

function marksOf({ kind, key, versions, runs }: DrawnRow): Mark[] {
  const among = (count: number, plural: string): string => (count > 1 ? ` (one of ${count} ${plural} here)` : '');
  return [
    ...versions.map(({ bin, count, mark: { sequence, timeMs, isDeletion } }) => ({
      id: String(sequence),
      bin,
      count,
      timeMs,
      className: isDeletion ? 'version deletion' : 'version',
      text: `${isDeletion ? 'Deletion' : 'Version'} at ${clockOf(timeMs)}${among(count, 'versions')}`,
      href: hrefOf('object', { kind, key, at: sequence }),
    })),
    ...runs.map(({ bin, count, mark: { id, timeMs, controller, key: runKey, result, error } }) => ({
      id,
      bin,
      count,
      timeMs,
      className: `run ${toneOf(result)}`,
      text: `Run of ${controller} ${runKey} at ${clockOf(timeMs)}: ${result}${error ? `, ${error}` : ''}${among(count, 'runs')}`,
      href: hrefOf('run', { id }),
    })),
  ].sort((a, b) => a.timeMs - b.timeMs);
}

function percent(share: number): string {
  return `${(100 * share).toFixed(2)}%`;
}

export function Track({ row, span: { fromMs, toMs, bins } }: { row: DrawnRow; span: Bins }): ReactNode {
  // A life begins and ends where its marks are drawn, which is in the middle of their bins.
  const placeOf = (timeMs: number): number => {
    const share = (timeMs - fromMs) / (toMs - fromMs);
    return share <= 0 || share >= 1 ? share : (Math.floor(share * bins) + 0.5) / bins;
  };
  const stretchOf = ([bornMs, diedMs]: [number, number]): CSSProperties => ({
    left: percent(placeOf(bornMs)),
    right: percent(1 - placeOf(diedMs)),
  });
  return (
    <div role="gridcell" className="track">
      {row.lives.map((life, at) => (
        <span key={at} className="life" style={stretchOf(life)} />
      ))}
      {marksOf(row).map(({ id, bin, count, className, text, href }) => (
        <a
          key={id}
          href={href}
          tabIndex={-1}
          title={text}
          aria-label={text}
          className={`mark ${className}${count > 1 ? ' several' : ''}`}
          style={{ left: percent((bin + 0.5) / bins) }}
        />
      ))}
    </div>
  );
}

export function Legend(): ReactNode {
  const entries = {
    version: 'version',
    'version deletion': 'deletion',
    'run good': 'run',
    'run warn': 'conflict or aborted',
    'run bad': 'error',
    'version several': 'several',
  };
  return (
    <p className="legend dim">
      {Object.entries(entries).map(([className, text]) => (
        <span key={className}>
          <i className={`mark ${className}`} /> {text}
        </span>
      ))}
      <span className="hint">Drag across the chart to zoom. Arrow keys move among rows and marks.</span>
    </p>
  );
}
