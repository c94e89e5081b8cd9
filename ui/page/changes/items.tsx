import type { ReactNode } from 'react';
import type { Activity, Place, WarningGroup } from '../../../libs/history/changes/list.ts';
import {
  describeAct,
  describeActivity,
  describeMeans,
  describeTally,
  describeWarnings,
  nameOf,
  remarksOn,
} from '../../../libs/history/changes/words.ts';
import { nameOfWriter } from '../../../libs/history/why/names.ts';
import type { Writer } from '../../../libs/history/why/writers.ts';
import { groupKindOf } from '../../../libs/shared/kube/objects.ts';
import type { ShownChanges } from '../../server/changes.ts';
import { Badge } from '../parts/badge.tsx';
import { Fields } from '../parts/fields.tsx';
import { Time } from '../parts/layout.tsx';
import { hrefOf } from '../route.ts';
import { clockOf, counted } from '../words.ts';

const MAX_WARNINGS = 3;

function hrefTo(view: 'object' | 'why', place: Place): string {
  return hrefOf(view, { kind: groupKindOf(place), key: place.key, at: place.sequence });
}

function Item({ time, why, children }: { time: string; why?: Place; children: ReactNode }): ReactNode {
  return (
    <li>
      <Time ms={Date.parse(time)} precision="seconds" />
      <div>{children}</div>
      {why && (
        <a href={hrefTo('why', why)} aria-label={`Why ${nameOf(why)} changed`}>
          Why
        </a>
      )}
    </li>
  );
}

function By({ writer }: { writer: Writer }): ReactNode {
  if (writer.certainty === 'unknown') return <span title={writer.reason}>an unknown writer</span>;
  return (
    <>
      <strong>{writer.certainty === 'witnessed' ? writer.user : nameOfWriter(writer)}</strong>
      {describeMeans(writer)} <Badge word={writer.certainty} />
    </>
  );
}

function WarningLine({ group }: { group: WarningGroup }): ReactNode {
  const { kind, key } = group.object;
  return (
    <p className="clamp">
      <Badge word="Warning" /> <a href={hrefOf('object', { kind, key })}>{describeWarnings(group)}</a>: {group.message}
    </p>
  );
}

function Warnings({ groups }: { groups: WarningGroup[] }): ReactNode {
  const more = groups.length - MAX_WARNINGS;
  return (
    <>
      {groups
        .slice(-MAX_WARNINGS)
        .reverse()
        .map((group) => (
          <WarningLine key={`${group.object.kind} ${group.reason}`} group={group} />
        ))}
      {more > 0 && <p className="dim">and {counted(more, 'earlier warning')}</p>}
    </>
  );
}

export function EntryItem({ entry }: { entry: ShownChanges['changes'][number] }): ReactNode {
  const { time, writer, fields, fieldCount, consequences, warnings } = entry;
  const remarks = remarksOn(entry, (timeMs) => clockOf(timeMs, 'seconds'));
  return (
    <Item time={time} why={entry}>
      <p>
        <a href={hrefTo('object', entry)}>
          <strong>{nameOf(entry)}</strong>
        </a>{' '}
        {describeAct(entry)} by <By writer={writer} />
      </p>
      <Fields fields={fields} />
      {fieldCount > fields.length && <p className="dim">and {counted(fieldCount - fields.length, 'more field')}</p>}
      {remarks.length > 0 && <p className="dim">{remarks.join(' ')}</p>}
      {consequences.length > 0 && (
        <p>
          <span className="dim">led to </span>
          {consequences.map((tally, at) => (
            <span key={groupKindOf(tally)}>
              {at > 0 && '; '}
              <a href={hrefTo('why', tally.latest)} title={`Why ${nameOf(tally.latest)} changed`}>
                {describeTally(tally)}
              </a>
            </span>
          ))}
        </p>
      )}
      <Warnings groups={warnings} />
    </Item>
  );
}

export function ActivityItem({ activity }: { activity: Activity }): ReactNode {
  const { kind, key, latest, writers, warnings } = activity;
  return (
    <Item time={latest.time} why={latest}>
      <p>
        <a href={hrefOf('object', { kind, key })}>{nameOf(activity)}</a>
      </p>
      <p>{describeActivity(activity)}</p>
      {writers.length > 0 && <p className="dim clamp">by {writers.join(', ')}</p>}
      <Warnings groups={warnings} />
    </Item>
  );
}

export function WarningItem({ group }: { group: WarningGroup }): ReactNode {
  return (
    <Item time={group.time}>
      <WarningLine group={group} />
    </Item>
  );
}
