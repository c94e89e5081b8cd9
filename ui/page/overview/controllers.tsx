import type { ReactNode } from 'react';
import type { ControllerActivity } from '../../../libs/history/timeline/activity.ts';
import type { Overview } from '../../server/overview.ts';
import { Badge } from '../parts/badge.tsx';
import { Chart } from '../parts/chart.tsx';
import { Section, Some, Table, Time } from '../parts/layout.tsx';
import { Empty } from '../parts/states.tsx';
import { hrefOf } from '../route.ts';
import { counted, durationOf, sum } from '../words.ts';

const FIRST_CONTROLLERS = 12;

function rateOf(runs: number, spanMs: number): string {
  const perMinute = (runs * 60_000) / Math.max(1000, spanMs);
  return perMinute.toLocaleString('en', { maximumSignificantDigits: perMinute < 10 ? 2 : 3 });
}

export function Controllers({
  overview: { activity, span, live },
  since,
}: {
  overview: Overview;
  since: string;
}): ReactNode {
  const spanMs = span.toMs - span.fromMs;
  const rowOf = ({ controller, runs, errors, lastError }: ControllerActivity): ReactNode[] => {
    const versions = live?.controllers.find(({ name }) => name === controller)?.versions;
    const isOff = live?.unhosted.some(({ name, state }) => name === controller && state === 'off');
    const code = !versions ? (
      <Badge word={isOff ? 'switched off' : 'no worker'} tone={isOff ? 'plain' : 'warn'} />
    ) : versions.length > 1 ? (
      <Badge word={`${versions.length} versions`} tone="warn" />
    ) : (
      <code>{versions}</code>
    );
    return [
      <a href={hrefOf('timeline', { controller, since })}>{controller}</a>,
      <Chart label={`${counted(sum(runs), 'run')} over time`} span={span} series={{ runs, errors }} height={24} />,
      sum(runs).toLocaleString('en'),
      rateOf(sum(runs), spanMs),
      lastError ? (
        <>
          <a className="error" href={hrefOf('timeline', { controller, since, outcome: 'failed' })}>
            {counted(sum(errors), 'error')}
          </a>
          , the last at{' '}
          <a href={hrefOf('run', { id: lastError.id })}>
            <Time ms={lastError.timeMs} precision="seconds" />
          </a>
        </>
      ) : (
        <span className="dim">none</span>
      ),
      ...(live ? [code] : []),
    ];
  };
  const headings = [
    'Controller',
    `Over ${durationOf(spanMs)}`,
    'Runs',
    'A minute',
    'Errors',
    ...(live ? ['Code'] : []),
  ];
  const busiest = activity.toSorted((a, b) => sum(b.errors) - sum(a.errors) || sum(b.runs) - sum(a.runs));
  return (
    <Section title="Controllers" count={activity.length}>
      {activity.length === 0 ? (
        <Empty>No controller has run. The timeline still shows what was recorded.</Empty>
      ) : (
        <Some of={busiest} first={FIRST_CONTROLLERS}>
          {(shown) => <Table headings={headings} rows={shown.map(rowOf)} />}
        </Some>
      )}
    </Section>
  );
}
