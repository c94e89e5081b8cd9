import type { Writer } from '../why/writers.ts';
import type { Activity, Entry, Tally, WarningGroup } from './list.ts';

// Wording that the terminal and the page share.

const MAX_FIELDS = 2;

export const AUTOMATIC_HEADING = 'What controllers did by themselves';
export const WARNINGS_HEADING = 'Warnings about other objects';

const ACTS: Record<Entry['change'], string> = {
  created: 'created',
  modified: 'changed',
  deleted: 'deleted',
  found: 'appeared, last written',
  left: 'deleted or relabelled',
};

function howMany(count: number, kind: string): string {
  const name = kind.split('.')[0] ?? kind;
  const plural = name.endsWith('ss') ? `${name}es` : name.replace(/s$/, '').replace(/(?<=[^aeiou])y$/, 'ie') + 's';
  return `${count.toLocaleString('en')} ${count === 1 ? name : plural}`;
}

function times(count: number): string {
  return count === 1 ? 'once' : `${count.toLocaleString('en')} times`;
}

/** It is followed by "by" and the writer. */
export function describeAct({ change }: Entry): string {
  return ACTS[change];
}

/** What follows the name of a witnessed user, such as " with kubectl-edit". */
export function describeMeans(writer: Writer): string {
  if (writer.certainty !== 'witnessed') return '';
  if (writer.subresource === 'eviction') return ' with an eviction';
  return writer.manager ? ` with ${writer.manager}` : '';
}

/** `clockOf` says a time as its reader is used to. */
export function remarksOn(entry: Entry, clockOf: (timeMs: number) => string): string[] {
  const { kind, repeats, isEarlier, note, candidates, doubt } = entry;
  const others =
    repeats && repeats.objects > 1 ? `, to ${howMany(repeats.objects, kind)} of ${nameOf(repeats.owner)}` : '';
  return [
    repeats &&
      `The last of ${howMany(repeats.count, 'such change')} since ${clockOf(Date.parse(repeats.since))}${others}.`,
    isEarlier && 'This was before the range. Only what it led to within the range is counted.',
    note,
    candidates,
    doubt,
  ].filter((remark) => typeof remark === 'string');
}

/** Without the kind's group. */
export function nameOf({ kind, key }: { kind: string; key: string }): string {
  return `${kind.split('.')[0]} ${key}`;
}

/** Such as "10 Pods created, 10 deleted". */
export function describeTally(tally: Tally): string {
  const { kind, created, modified, deleted, isOneObject, latest, controllers, isShared } = tally;
  const parts = Object.entries({ created, changed: modified, deleted }).filter(([, count]) => count > 0);
  const counts = isOneObject
    ? `${nameOf(latest)} ${parts.map(([act]) => act).join(' and ')}`
    : parts
        .map(([act, count], at) => `${at === 0 ? howMany(count, kind) : count.toLocaleString('en')} ${act}`)
        .join(', ');
  const by = controllers.length > 0 ? ` by ${controllers.join(', ')}` : '';
  return `${counts}${by}${isShared ? ' (some may follow from another change)' : ''}`;
}

export function describeActivity({ writes, fields, tallies }: Activity): string {
  const more = fields.length > MAX_FIELDS ? ` and ${fields.length - MAX_FIELDS} more` : '';
  const what = fields.slice(0, MAX_FIELDS).join(', ') + more;
  const own = writes > 0 ? [`${what && `${what} `}changed ${times(writes)}`] : [];
  return [...own, ...tallies.map(describeTally)].join('; ');
}

/** Such as "BackOff, 12 times on 3 Pods, last on shop/web-1". */
export function describeWarnings({ reason, count, objects, object }: WarningGroup): string {
  const where = objects === 1 ? nameOf(object) : `${howMany(objects, object.kind)}, last on ${object.key}`;
  return `${reason}${count > 1 ? `, ${times(count)}` : ''} on ${where}`;
}
