import type { ReactNode } from 'react';
import { NOT_AUTHENTICATED } from '../../../libs/history/why/names.ts';
import type { Failure, LiveStatus, Overview } from '../../server/overview.ts';
import { Badge } from '../parts/badge.tsx';
import { Section, Some, Table, Time } from '../parts/layout.tsx';
import { hrefOf } from '../route.ts';
import { durationOf } from '../words.ts';

const FIRST_ROWS = 10;

function retryOf({ retryAt }: Failure, nowMs: number): string {
  if (!retryAt) return retryAt === null ? 'on change' : 'on its replica';
  const leftMs = Date.parse(retryAt) - nowMs;
  return leftMs > 0 ? `in ${durationOf(leftMs)}` : 'due';
}

export function Failing({ overview: { failing, failingCount, live, span } }: { overview: Overview }): ReactNode {
  if (failingCount === 0) return !live && <p className="note good">No key's last run failed.</p>;
  const rowOf = (failure: Failure): ReactNode[] => {
    const { controller, key, run, attempts, error } = failure;
    return [
      <a href={run ? hrefOf('run', { id: run.id }) : hrefOf('timeline', { controller, search: key, since: 'all' })}>
        {key}
      </a>,
      controller,
      <span className="error clamp">{error}</span>,
      run && <Time ms={run.timeMs} precision="seconds" />,
      attempts,
      ...(live ? [retryOf(failure, span.toMs)] : []),
    ];
  };
  const headings = ['Key', 'Controller', 'Error', 'Last run', 'Attempts', ...(live ? ['Retry'] : [])];
  return (
    <Section title="Failing keys" count={failingCount}>
      <Some of={failing} first={FIRST_ROWS}>
        {(shown) => <Table headings={headings} rows={shown.map(rowOf)} />}
      </Some>
      {failingCount > failing.length && (
        <p>
          These are the latest. The <a href={hrefOf('timeline', { outcome: 'failed', since: 'all' })}>timeline</a> has
          them all.
        </p>
      )}
    </Section>
  );
}

export function Unready({ live: { unready, unreadyCount } }: { live: LiveStatus }): ReactNode {
  if (unreadyCount === 0) return undefined;
  const rowOf = ({ kind, key, condition, reason, message, since }: LiveStatus['unready'][number]): ReactNode[] => {
    const sinceMs = Date.parse(since ?? '');
    return [
      <a href={hrefOf('object', { kind, key })}>{key}</a>,
      kind,
      <Badge word={condition} tone="bad" />,
      <span className="error clamp">{[reason, message].filter(Boolean).join(': ')}</span>,
      !Number.isNaN(sinceMs) && <Time ms={sinceMs} precision="seconds" />,
    ];
  };
  return (
    <Section title="Objects that are not ready" count={unreadyCount}>
      <Some of={unready} first={FIRST_ROWS}>
        {(shown) => <Table headings={['Object', 'Kind', 'Condition', 'Why', 'Since']} rows={shown.map(rowOf)} />}
      </Some>
      {unreadyCount > unready.length && (
        <p>
          These are the first. <code>tidelog status -o json</code> has them all.
        </p>
      )}
    </Section>
  );
}

export function Fights({ live: { fights } }: { live: LiveStatus }): ReactNode {
  if (fights.length === 0) return undefined;
  const rowOf = ({ kind, key, over, parties, lastWrite, why }: LiveStatus['fights'][number]): ReactNode[] => [
    <a href={hrefOf('object', { kind, key })}>{key}</a>,
    kind,
    over,
    parties.join(' and '),
    <Time ms={Date.parse(lastWrite.time)} precision="seconds" />,
    <a href={hrefOf('why', { kind, key, at: lastWrite.sequence })}>
      <code>{why}</code>
    </a>,
  ];
  return (
    <Section title="Fights" count={fights.length}>
      <Some of={fights} first={FIRST_ROWS}>
        {(shown) => (
          <Table headings={['Object', 'Kind', 'Over', 'Between', 'Last write', 'Why']} rows={shown.map(rowOf)} />
        )}
      </Some>
      {fights.some(({ isUnauthenticated }) => isUnauthenticated) && <p className="dim">{NOT_AUTHENTICATED}</p>}
    </Section>
  );
}

export function Paused({ live: { pauses, slowed } }: { live: LiveStatus }): ReactNode {
  const rows = [
    ...pauses.map(({ controller, namespace, key, by, reason, since, until, unstored }) => [
      <a
        href={hrefOf('timeline', {
          controller,
          namespace: namespace ?? undefined,
          search: key ?? undefined,
          since: 'all',
        })}
      >
        {key ?? (namespace ? `all in ${namespace}` : 'all')}
      </a>,
      controller,
      <Badge word="paused" />,
      <>
        By {by} at <Time ms={Date.parse(since)} precision="seconds" />
        {until && (
          <>
            , until <Time ms={Date.parse(until)} precision="seconds" />
          </>
        )}
        {reason && `: ${reason}`}
        {unstored && <span className="error"> It is not stored: {unstored}</span>}
      </>,
    ]),
    ...slowed.map(({ controller, key, text }) => [
      <a href={hrefOf('timeline', { controller, search: key, since: 'all' })}>{key}</a>,
      controller,
      <Badge word="slowed" />,
      text,
    ]),
  ];
  if (rows.length === 0) return undefined;
  return (
    <Section title="Paused and slowed keys" count={rows.length}>
      <Table headings={['Keys', 'Controller', 'State', 'Why']} rows={rows} />
    </Section>
  );
}
