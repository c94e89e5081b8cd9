import type { InstanceStatus } from '../../../libs/history/live/status.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

/** The part of `tidelog status` that is about pauses. */
export function printPauses({ pauses }: InstanceStatus, out: Terminal): void {
  if (pauses.length === 0) return;
  out.line();
  const rows = pauses.map(({ controller, namespace, key, by, since, until, reason }) => [
    styled('yellow', controller),
    key ?? (namespace === null ? 'all' : `${namespace}/*`),
    by,
    `${formatDuration(Date.now() - Date.parse(since))} ago`,
    until === null ? 'on resume' : `in ${formatDuration(Date.parse(until) - Date.now())}`,
    reason ?? '',
  ]);
  out.table(['PAUSED', 'KEYS', 'BY', 'SINCE', 'ENDS', 'REASON'], rows);
  for (const { controller, unstored } of pauses)
    if (unstored !== null)
      out.line(styled('red', `Only the running workers hold the pause of ${controller}. ${unstored}`));
}
