import { useVirtualizer } from '@tanstack/react-virtual';
import { useEffect, useLayoutEffect, useRef, useState, type ReactNode, type SyntheticEvent } from 'react';
import type { RowPage } from '../../../libs/history/timeline/rows.ts';
import { useAnswer, useConnection } from '../api.ts';
import { Chart, useWidth } from '../parts/chart.tsx';
import { Time } from '../parts/layout.tsx';
import { useKeptScroll } from '../parts/place.ts';
import { Answer, Empty, Title } from '../parts/states.tsx';
import { hrefOf, hrefWith, type Route } from '../route.ts';
import { counted, sum } from '../words.ts';
import { Filters } from './filters.tsx';
import { useGridFocus } from './grid-focus.ts';
import { Label } from './label.tsx';
import { Legend, Track } from './row.tsx';
import { WindowControls } from './window-controls.tsx';
import { showWindow, spanOf, usualRange } from './window.ts';

const POLL_MS = 1000;
const HOLD_MS = 1500;
const ROW_HEIGHT = 32;
const BIN_WIDTH = 11;
const MAX_BINS = 300;
/** Rows are asked for in steps of this many, with a step to spare on each side of those in view. */
const STEP = 20;
const MAX_ROWS = 200;

function Totals({ page: { total, counts, fromMs, toMs } }: { page: RowPage }): ReactNode {
  const errors = sum(counts.errors);
  return (
    <p className="totals">
      <strong>{counted(total, 'object')}</strong>
      <span>
        {counted(sum(counts.versions), 'version')}, {counted(sum(counts.runs), 'run')}
        {errors > 0 && <span className="error">, {counted(errors, 'error')}</span>}
      </span>
      <span className="dim">
        <Time ms={fromMs} precision="seconds" /> to <Time ms={toMs} precision="seconds" />
      </span>
    </p>
  );
}

function Histogram({ page }: { page: RowPage }): ReactNode {
  const { span } = useConnection();
  const { versions, runs, errors } = page.counts;
  // Each is drawn over the one before, so the versions show as what rises above the runs.
  const series = { versions: versions.map((count, bin) => count + (runs[bin] ?? 0)), runs, errors };
  const onSelect = (fromMs: number, toMs: number): void => showWindow({ fromMs, toMs }, span);
  return (
    <Chart label="Versions, runs and errors over time" span={page} series={series} height={76} onSelect={onSelect} />
  );
}

function NoRows({ isAll }: { isAll: boolean }): ReactNode {
  const { counts, isLoaded } = useConnection();
  if (!isLoaded) return <Empty>Still reading history…</Empty>;
  if (counts.objects === 0)
    return <Empty>Nothing is recorded yet. Start a worker, or give the watcher --record.</Empty>;
  if (isAll)
    return (
      <Empty>
        Nothing in history matches. <a href={hrefOf('timeline', { since: 'all' })}>Clear the filters</a>
      </Empty>
    );
  return (
    <Empty>
      Nothing that matches happened in this time.{' '}
      <a href={hrefWith({ since: 'all', until: undefined, resume: undefined })}>Show all of history</a>
    </Empty>
  );
}

/** A mark that is about to be chosen must not move. Only the user's own move starts a hold, and it ends by itself. */
function useHold(): [isHeld: boolean, holdOnMark: (event: SyntheticEvent) => void] {
  const [isHeld, setHeld] = useState(false);
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  const holdOnMark = ({ target }: SyntheticEvent): void => {
    if (!(target as Element).matches('.mark')) return;
    setHeld(true);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setHeld(false), HOLD_MS);
  };
  return [isHeld, holdOnMark];
}

export function TimelineView({ params }: Pick<Route, 'params'>): ReactNode {
  const { isLive, span } = useConnection();
  const { search, kind, namespace, controller, outcome, order, until, resume, since = usualRange(isLive) } = params;
  const [axis, scroller] = [useRef<HTMLDivElement>(null), useRef<HTMLDivElement>(null)];
  const labels = useRef<HTMLDivElement>(null);
  const labelWidth = useWidth(labels);
  const bins = Math.min(MAX_BINS, Math.floor(useWidth(axis) / BIN_WIDTH));
  const [total, setTotal] = useState(0);
  const list = useVirtualizer({
    count: total,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 4,
  });
  const offset = Math.max(0, Math.floor((list.range?.startIndex ?? 0) / STEP) - 1) * STEP;
  const limit = Math.min(MAX_ROWS, (Math.ceil(innerHeight / ROW_HEIGHT / STEP) + 3) * STEP);
  const [isHeld, holdOnMark] = useHold();
  const focusHandlers = useGridFocus(scroller, total, (index) =>
    scroller.current?.scrollTo({ top: (index + 0.5) * ROW_HEIGHT - scroller.current.clientHeight / 2 }),
  );
  const filters = { search, kind, namespace, controller, outcome, order };
  const answer = useAnswer(
    'timeline',
    { ...filters, since: since === 'all' ? undefined : since, until, bins, offset, limit },
    { everyMs: isHeld ? undefined : POLL_MS, keepsLast: true, isWanted: bins > 0 },
  );
  const page = answer.data;
  if ((page?.total ?? 0) !== total) setTotal(page?.total ?? 0);
  const chosen = JSON.stringify(filters);
  useLayoutEffect(() => list.scrollToOffset(0), [list, chosen]);
  useKeptScroll('rows', () => scroller.current);
  // A key that is pressed before the answer to the one before must not start from the old window.
  const range = { since, until, resume };
  const shown = page && !answer.isPlaceholderData ? page : spanOf(range, span);

  return (
    <>
      <div className="heading">
        <Title text="Timeline" />
        <WindowControls range={range} shown={shown} />
      </div>
      <Filters params={params} />
      <div className="timeline card">
        <div className="axis">
          <div ref={labels} className="label">
            {page && <Totals page={page} />}
          </div>
          <div ref={axis}>{page && <Histogram page={page} />}</div>
        </div>
        {bins > 0 && (
          <Answer to={answer}>{() => total === 0 && <NoRows isAll={since === 'all' && until === undefined} />}</Answer>
        )}
        <div
          ref={scroller}
          className="rows"
          {...(total > 0 && { role: 'grid', 'aria-label': 'Objects', 'aria-rowcount': total, tabIndex: 0 })}
          {...focusHandlers}
          onPointerMove={holdOnMark}
          onFocusCapture={holdOnMark}
        >
          <div role={total > 0 ? 'rowgroup' : undefined} style={{ height: list.getTotalSize() }}>
            {list.getVirtualItems().map(({ index, start }) => {
              const row = page?.rows[index - page.offset];
              return (
                <div
                  key={row ? `${row.kind}/${row.key}` : index}
                  role="row"
                  aria-rowindex={index + 1}
                  style={{ top: start, height: ROW_HEIGHT }}
                >
                  {page && row ? (
                    <>
                      <Label row={row} among={page.rows} width={labelWidth} />
                      <Track row={row} span={page} />
                    </>
                  ) : (
                    <div role="gridcell" className="label dim">
                      …
                    </div>
                  )}
                </div>
              );
            })}
          </div>
        </div>
      </div>
      <Legend />
    </>
  );
}
