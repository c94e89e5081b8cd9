import type { ReactNode } from 'react';
import type { Warning } from '../../../libs/history/archive/warnings.ts';
import type { VersionList } from '../../server/objects.ts';
import { useAnswer } from '../api.ts';
import { Badge } from '../parts/badge.tsx';
import { Section, Some, Time } from '../parts/layout.tsx';
import { Answer, Empty } from '../parts/states.tsx';
import { counted } from '../words.ts';

/** Each answer reads all the Events of a namespace. */
const POLL_MS = 10_000;
const FIRST_FEW = 5;

function WarningList({ warnings }: { warnings: Warning[] }): ReactNode {
  if (warnings.length === 0) return <Empty>None was recorded.</Empty>;
  return (
    <Some of={warnings} first={FIRST_FEW}>
      {(shown) => (
        <ol className="lines">
          {shown.map(({ time, reason, count, message }, at) => (
            <li key={at}>
              <Time ms={Date.parse(time)} precision="seconds" /> <Badge word={reason} tone="warn" />{' '}
              {count > 1 && <span className="dim">{counted(count, 'time')}</span>}
              <p>{message}</p>
            </li>
          ))}
        </ol>
      )}
    </Some>
  );
}

/** Renders nothing where Events are not recorded. `uid` leaves out those of another object that had the same name. */
export function Warnings({ object, uid }: { object: VersionList['object']; uid: string | undefined }): ReactNode {
  const answer = useAnswer('warnings', { ...object, uid }, { everyMs: POLL_MS });
  if (!answer.data?.warnings && !answer.error) return undefined;
  return (
    <Section title="Warning Events" count={answer.data?.warnings?.length}>
      <Answer to={answer}>{({ warnings }) => warnings && <WarningList warnings={warnings} />}</Answer>
    </Section>
  );
}
