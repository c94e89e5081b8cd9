import type { InstanceStatus } from '../libs/history/status.ts';
import { nameOf } from '../libs/history/why/fights.ts';
import type { Fight } from '../libs/history/why/links.ts';
import type { Loop } from '../libs/shared/log/loops.ts';
import { formatDuration } from '../libs/shared/process/units.ts';
import { styled, type Terminal } from './terminal.ts';

function rivalsOf({ pattern, rivals }: Loop): string {
  return pattern === 'alone' ? 'itself' : rivals.join(', ') || 'an unknown writer';
}

function fieldsOf({ fields }: Loop | Fight): string {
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

export function printSlowed({ slowed, controllers }: InstanceStatus, out: Terminal): void {
  if (slowed.length === 0) return;
  out.line();
  out.table(
    ['SLOWED KEY', 'CONTROLLER', 'FOR', 'WAITS', 'OBJECT', 'AGAINST', 'OVER'],
    slowed.map((each) => [
      each.key,
      each.controller,
      formatDuration(Math.max(0, Date.now() - Date.parse(each.since))),
      formatDuration(each.delayMs),
      `${each.kind} ${each.object}`,
      styled('red', rivalsOf(each)),
      fieldsOf(each),
    ]),
  );
  const more = controllers.reduce((sum, { slowedKeys }) => sum + slowedKeys, 0) - slowed.length;
  if (more > 0) out.line(`… and ${more} more; the workers' logs name them all.`);
}
