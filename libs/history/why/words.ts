import { keyOf } from '../../shared/kube/objects.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import { markerOf } from '../../shared/records/stand-ins.ts';
import type { Loop } from '../../shared/records/loops.ts';
import { formatDuration } from '../../shared/process/units.ts';
import type { Change } from '../archive/object-history.ts';
import type { Writer } from './writers.ts';
import { nameOf } from './fights.ts';
import type { Relation } from './causes.ts';
import {
  controllerAndKey,
  type Explanation,
  type FailingLink,
  type Fight,
  type Link,
  type RepeatLink,
} from './links.ts';

// Wording that the terminal and the page share.

export const CHANGE_WORDS: Record<Change['change'], string> = {
  created: 'created',
  modified: 'modified',
  deleted: 'deleted',
  found: 'first seen',
  left: 'deleted or relabelled',
};

export const REQUEUE_WORDS = {
  enqueue: 'an enqueue from',
  timer: 'a timer set by',
  retry: 'a retry of',
  stalled: 'a retry of',
};

const RELATION_WORDS: Record<Relation, string> = {
  owner: "carrying out its owner's change: ",
  replacement: 'as a replacement after ',
  correction: 'in answer to ',
  collection: 'as garbage after ',
  report: 'reporting on ',
  completion: 'completing ',
  schedule: "on its owner's schedule, some time after ",
  upkeep: 'for a cause that is not known, some time after ',
};

export const WITHHELD = {
  sensitive: 'It touched a Secret or a sensitive effect, so only verbs, targets and status codes were kept.',
  size: 'It was too large, so only verbs, targets and status codes were kept.',
};

const MAX_STAND_INS = 10;

/** A sentence for each of a record's first stand-ins. */
export function describeStandIns({ standIns = [], calls, effects }: RunRecord): string[] {
  const lines = standIns.slice(0, MAX_STAND_INS).map(({ origin, call = -1, effect = -1, heldBy: [place] = [] }, at) => {
    const where = place
      ? `${place.field}.${place.key} of Secret ${keyOf(place)}`
      : effects[effect]
        ? `a value of the effect "${effects[effect].name}"`
        : `a value of a ${calls[call]?.target.subresource ?? calls[call]?.target.kind}`;
    return `${markerOf(at + 1)} is ${where}${origin === 'made' ? ', which the handler supplied' : ''}.`;
  });
  return standIns.length > MAX_STAND_INS ? [...lines, `There are ${standIns.length - MAX_STAND_INS} more.`] : lines;
}

export function describeFailures({ runs, isOpen }: FailingLink): string {
  return `${runs}${isOpen ? ' or more' : ''} failed ${runs === 1 && !isOpen ? 'run' : 'runs'}`;
}

export function remarkOn(writer: Writer): string | undefined {
  if (writer.certainty === 'proven') return undefined;
  if (writer.certainty === 'unknown') return writer.reason;
  return writer.note ?? (writer.certainty === 'inferred' ? writer.noUser : undefined);
}

export function rivalsOf({ pattern, rivals }: Loop): string {
  return pattern === 'alone' ? 'itself' : rivals.join(', ') || 'an unknown writer';
}

export function fieldsOf({ fields }: Loop | Fight): string {
  return fields.join(', ') || 'whether it exists';
}

/** For the run after which a key had to wait. */
export function describeSlowing(loop: Loop): string {
  const { kind, object, delayMs } = loop;
  return `slowed by ${formatDuration(delayMs)} for a loop with ${rivalsOf(loop)} on ${kind} ${object}: ${fieldsOf(loop)}`;
}

export function describeFight(fight: Fight): string {
  const names = fight.parties.map(nameOf).join(' and ');
  return `${names} ${fight.fields.length > 0 ? `keep overwriting ${fieldsOf(fight)}` : 'keep creating and deleting it'}`;
}

export function describeLoop({ members }: RepeatLink): string {
  const names = members.map(controllerAndKey);
  return names.length === 1 ? `${names[0]} keeps waking itself` : `${names.join(' and ')} keep waking each other`;
}

export function beginsDeletion({ change, changes }: Change): boolean {
  return change === 'modified' && changes.some(({ path, before }) => path === 'metadata.deletionTimestamp' && !before);
}

/** Whether it is known to have changed no value. A note or the kind Secret means that one may have changed unseen. */
export function changesNothing({ kind, change, changes, note }: Change): boolean {
  return change === 'modified' && changes.length === 0 && note === undefined && kind !== 'Secret';
}

export function relationOf(link: Link, above: Link | Explanation['subject']): string {
  if (link.type === 'repeat' || link.type === 'deletion-request') return '';
  if (link.type === 'follows') return RELATION_WORDS[link.relation];
  if (link.type === 'failing') return 'failing since ';
  if (link.type !== 'write') return 'woken by ';
  if (!('change' in above)) return 'written ';
  if ('type' in above && above.type === 'deletion-request') return 'asked for ';
  if (above.change === 'deleted')
    return link.certainty === 'proven' && !link.verb.startsWith('delete') ? 'released ' : 'deleted ';
  if ('changes' in above && beginsDeletion(above)) return 'deleted ';
  return above.change === 'found' ? 'last written ' : 'written ';
}
