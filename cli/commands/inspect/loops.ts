import type { CurrentFight } from '../../../libs/history/live/current-fights.ts';
import type { InstanceStatus } from '../../../libs/history/live/status.ts';
import { nameOf } from '../../../libs/history/why/fights.ts';
import { NOT_AUTHENTICATED } from '../../../libs/history/why/names.ts';
import { hasUnauthenticated } from '../../../libs/history/why/parties.ts';
import { fieldsOf, rivalsOf } from '../../../libs/history/why/words.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

const MAX_FIGHTS = 20;

export function printFights(fights: CurrentFight[], out: Terminal): void {
  if (fights.length === 0) return;
  const shown = fights.slice(0, MAX_FIGHTS);
  out.line();
  out.table(
    ['FIGHT', 'KIND', 'OVER', 'BETWEEN', 'LAST WRITE'],
    shown.map((each) => [
      each.key,
      each.kind,
      fieldsOf(each),
      styled('red', each.parties.map(nameOf).join(' and ')),
      `${formatDuration(Math.max(0, Date.now() - Date.parse(each.lastWrite.time)))} ago`,
    ]),
  );
  if (fights.length > shown.length) out.line(`… and ${fights.length - shown.length} more; -o json has them all.`);
  if (shown.some(hasUnauthenticated)) out.line(styled('yellow', NOT_AUTHENTICATED));
  for (const { why } of shown) out.line('  ', styled('cyan', why));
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
