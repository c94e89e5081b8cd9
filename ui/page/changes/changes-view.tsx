import { useState, type ReactNode } from 'react';
import { parseTime } from '../../../libs/history/archive/points.ts';
import { AUTOMATIC_HEADING, WARNINGS_HEADING } from '../../../libs/history/changes/words.ts';
import type { ShownChanges } from '../../server/changes.ts';
import { useAnswer, useConnection } from '../api.ts';
import { Choice, NameFilter, TimeField } from '../parts/controls.tsx';
import { Section } from '../parts/layout.tsx';
import { Answer, Empty, Notes, Title } from '../parts/states.tsx';
import { change, usePinnedParams, type Route } from '../route.ts';
import { RANGES, usualRange } from '../timeline/window.ts';
import { isoOf } from '../words.ts';
import { ActivityItem, EntryItem, WarningItem } from './items.tsx';

const POLL_MS = 3000;
/** Each answer is a read of the whole range, so the server rests this many times as long as the last one took. */
const REST = 10;
const USUAL_LIMIT = 50;
const MAX_LIMIT = 800;

/** The start of a range, so that it no longer moves with the present. */
function fixed(since: string): string {
  return since === 'all' ? since : isoOf(parseTime(since));
}

/** Each answer is a read of the whole range, so it asks only once the name is finished. */
function UserFilter({ user = '' }: { user: string | undefined }): ReactNode {
  const [draft, setDraft] = useState<string>();
  const choose = (): void => {
    if (draft !== undefined) change({ user: draft.trim() });
    setDraft(undefined);
  };
  return (
    <input
      type="search"
      aria-label="User or field manager"
      placeholder="User or field manager"
      value={draft ?? user}
      onChange={({ target }) => setDraft(target.value)}
      onBlur={choose}
      onKeyDown={({ key }) => key === 'Enter' && choose()}
    />
  );
}

function Filters({ params, list }: Pick<Route, 'params'> & { list: ShownChanges | undefined }): ReactNode {
  const { kinds, namespaces, isLive } = useConnection();
  const { since = usualRange(isLive), until } = params;
  const isRange = until === undefined && since in RANGES;
  const ranges = { ...(isLive ? RANGES : { all: RANGES.all }), ...(!isRange && { '': 'Chosen times' }) };
  return (
    <div className="toolbar" role="search">
      <NameFilter label="Namespace" names={namespaces} />
      <NameFilter label="Kind" names={kinds} />
      <UserFilter user={params.user} />
      <Choice
        label="Time range"
        value={isRange ? since : ''}
        choices={ranges}
        onChoose={(range) => change({ since: range, until: undefined })}
      />
      <div className="toolbar">
        <TimeField
          label="From"
          valueMs={list && Date.parse(list.since)}
          onChoose={(ms) => change({ since: isoOf(ms) })}
        />
        <TimeField
          label="To"
          valueMs={list && Date.parse(list.until)}
          onChoose={(ms) => change({ since: fixed(since), until: isoOf(ms) })}
        />
      </div>
    </div>
  );
}

function More({ shown, total, limit }: { shown: number; total: number; limit: number }): ReactNode {
  if (shown >= total) return null;
  if (limit >= MAX_LIMIT) return <Empty>These are the latest {shown}. Narrow the filters to see the others.</Empty>;
  return (
    <button className="more" onClick={() => change({ limit: Math.min(4 * limit, MAX_LIMIT) }, 'replace')}>
      Show more of {total.toLocaleString('en')}
    </button>
  );
}

function Lists({ list, limit }: { list: ShownChanges; limit: number }): ReactNode {
  const { changes, automatic, warnings, totals } = list;
  return (
    <div className="changes">
      <Section title="What people and pipelines changed" count={totals.changes}>
        {changes.length === 0 && <Empty>No such change is recorded in this range.</Empty>}
        <ol>
          {changes.toReversed().map((entry) => (
            <EntryItem key={entry.sequence} entry={entry} />
          ))}
        </ol>
        <More shown={changes.length} total={totals.changes} limit={limit} />
      </Section>
      <div>
        {warnings.length > 0 && (
          <Section title={WARNINGS_HEADING} count={totals.warnings}>
            <ol>
              {warnings.toReversed().map((group) => (
                <WarningItem key={`${group.object.kind} ${group.object.key} ${group.reason}`} group={group} />
              ))}
            </ol>
            <More shown={warnings.length} total={totals.warnings} limit={limit} />
          </Section>
        )}
        {automatic.length > 0 && (
          <Section title={AUTOMATIC_HEADING} count={totals.automatic}>
            <ol>
              {automatic.toReversed().map((activity) => (
                <ActivityItem key={`${activity.kind} ${activity.key}`} activity={activity} />
              ))}
            </ol>
            <More shown={automatic.length} total={totals.automatic} limit={limit} />
          </Section>
        )}
      </div>
    </div>
  );
}

export function ChangesView({ params }: Pick<Route, 'params'>): ReactNode {
  const { isLive } = useConnection();
  const { namespace, kind, user, since = usualRange(isLive), until } = params;
  const limit = Math.min(Math.ceil(Number(params.limit)) || USUAL_LIMIT, MAX_LIMIT);
  const [tookMs, setTookMs] = useState(0);
  const answer = useAnswer(
    'changes',
    { namespace, kind, user, since: since === 'all' ? undefined : since, until, limit },
    { keepsLast: true, isWhole: true, everyMs: until === undefined ? Math.max(POLL_MS, REST * tookMs) : undefined },
  );
  const { data } = answer;
  if (data && data.tookMs !== tookMs) setTookMs(data.tookMs);
  usePinnedParams(data && isLive && !answer.isPlaceholderData ? { since: fixed(since), until: data.until } : {});
  return (
    <>
      <Title text="Changes" />
      <Filters params={params} list={data} />
      <Answer to={answer}>
        {(list) => (
          <>
            <Notes notes={list.notes} />
            <Lists list={list} limit={limit} />
          </>
        )}
      </Answer>
    </>
  );
}
