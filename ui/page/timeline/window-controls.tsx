import type { ReactNode } from 'react';
import type { Span } from '../../../libs/history/timeline/marks.ts';
import { useConnection } from '../api.ts';
import { Choice, useKeys } from '../parts/controls.tsx';
import { change, usePinnedParams } from '../route.ts';
import { durationOf } from '../words.ts';
import { fixedAt, follow, lasting, moved, RANGES, reachOf, showWindow, zoomed, type Range } from './window.ts';

export function WindowControls({ range, shown }: { range: Range; shown: Span }): ReactNode {
  const { isLive, span } = useConnection();
  const { since, until } = range;
  const isFixed = until !== undefined;
  const isFollowing = isLive && !isFixed;
  const resume = isFollowing ? since : range.resume;
  const lengthMs = shown.toMs - shown.fromMs;
  usePinnedParams(isLive || isFixed || since !== 'all' ? fixedAt(shown, resume) : {});
  // History may be shorter than the range. Zooming in starts from what is in view, and zooming out from the range.
  const zoom = (factor: number): void =>
    isFollowing
      ? follow(lasting(factor * (factor < 1 ? lengthMs : reachOf(since))))
      : showWindow(zoomed(shown, factor), span);
  const steps: [key: string, label: string, sign: string, act: () => void][] = [
    ['[', 'Earlier', '←', () => showWindow(moved(shown, -0.5), span, resume)],
    ['-', 'Zoom out', '−', () => zoom(2)],
    ['+', 'Zoom in', '+', () => zoom(0.5)],
    [']', 'Later', '→', () => showWindow(moved(shown, 0.5), span, resume)],
  ];
  const toggleFollowing = (): void => (isFixed ? follow(resume ?? lasting(lengthMs)) : change(fixedAt(shown, resume)));
  useKeys({
    ...Object.fromEntries(steps.map(([key, , , act]) => [key, act])),
    '=': () => zoom(0.5),
    f: isLive ? toggleFollowing : undefined,
  });
  const isRange = !isFixed && (isLive ? since in RANGES : since === 'all');
  const ranges = {
    ...(isLive ? RANGES : { all: RANGES.all }),
    ...(!isRange && { '': durationOf(isFollowing ? reachOf(since) : lengthMs) }),
  };
  return (
    <div className="toolbar">
      <Choice label="Time range" value={isRange ? since : ''} choices={ranges} onChoose={follow} />
      <span className="joined">
        {steps.map(([key, label, sign, act]) => (
          <button key={key} aria-label={label} title={`${label}  ( ${key} )`} onClick={act}>
            {sign}
          </button>
        ))}
      </span>
      {isLive && (
        <button aria-pressed={isFollowing} title="Keep the present in view  ( f )" onClick={toggleFollowing}>
          Follow
        </button>
      )}
    </div>
  );
}
