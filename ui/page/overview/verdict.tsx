import type { ReactNode } from 'react';
import type { Problem } from '../../../libs/history/live/problems.ts';
import type { LiveStatus } from '../../server/overview.ts';
import { useConnection } from '../api.ts';
import { Badge } from '../parts/badge.tsx';
import { Time } from '../parts/layout.tsx';

/** Each of these has a section of the overview, and needs no banner besides. */
const LISTED = new Set<Problem['type']>(['failing', 'unready', 'fights', 'brakes']);

function Banner({ problem: { severity, summary, details } }: { problem: Problem }): ReactNode {
  const className = `note ${severity === 'error' ? 'bad' : 'warn'}`;
  if (details.length === 0) return <p className={className}>{summary}</p>;
  return (
    <details className={className}>
      <summary>{summary}</summary>
      <ul>
        {details.map((detail, at) => (
          <li key={at}>{detail}</li>
        ))}
      </ul>
    </details>
  );
}

export function Verdict({ live, isAnswered }: { live: LiveStatus; isAnswered: boolean }): ReactNode {
  const { isConnected } = useConnection();
  const { problems, allClear, readAtMs, stale } = live;
  const isCurrent = isConnected && isAnswered && !stale;
  return (
    <div className="verdict">
      {!isCurrent && (
        <p>
          <Badge word="stale" /> This is how things stood at <Time ms={readAtMs} precision="seconds" />. {stale}
        </p>
      )}
      {problems
        .filter(({ type }) => !LISTED.has(type))
        .map((problem, at) => (
          <Banner key={`${problem.type} ${at}`} problem={problem} />
        ))}
      {isCurrent && problems.length === 0 && (
        <p className={allClear ? 'note good' : 'dim'}>
          {allClear ?? 'Looking for fights and objects that are not ready…'}
        </p>
      )}
    </div>
  );
}
