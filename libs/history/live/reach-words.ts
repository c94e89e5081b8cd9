import { formatDuration, formatSize } from '../../shared/process/units.ts';
import { WEEK_MS, type HistoryReach, type Reach } from './reach.ts';

const MIB = 2 ** 20;

/** Rounded up, as a flag takes it. */
function sizeFlagValue(bytes: number): string {
  return bytes > 1024 * MIB ? `${Math.ceil(bytes / (102.4 * MIB)) / 10}Gi` : `${Math.max(1, Math.ceil(bytes / MIB))}Mi`;
}

function describeLimit({ limitedBy, forecast }: Reach, flag: string, retentionMs: number): string {
  if (limitedBy !== 'start') return `, limited by ${limitedBy === 'size' ? flag : '--retention'}`;
  const fitsMs = forecast?.fitsMs ?? Infinity;
  return fitsMs < retentionMs
    ? `, and ${flag} will limit that to about ${formatDuration(fitsMs)}`
    : `, and --retention allows ${formatDuration(retentionMs)}`;
}

function describeWeek({ forecast, maxBytes }: Reach, flag: string, retentionMs: number): string {
  if (!forecast) return 'It is too early to tell what a week takes.';
  const { measuredOverMs, weekBytes } = forecast;
  const needs = [
    ...(retentionMs < WEEK_MS ? ['--retention 7d'] : []),
    ...(weekBytes > maxBytes ? [`${flag} ${sizeFlagValue(weekBytes)}`] : []),
  ];
  const room = `a week takes ${formatSize(weekBytes)} of ${formatSize(maxBytes)}`;
  return `At the rate of the last ${formatDuration(measuredOverMs)}, ${room}${needs.length > 0 ? `, and needs ${needs.join(' ')}` : ''}.`;
}

/** A line on the objects' history, and one on the witness's records if there are any. */
export function describeReach({ at, retentionMs, events, witness }: HistoryReach): string[] {
  const describe = (subject: string, reach: Reach, flag: string): string =>
    `${subject} back ${formatDuration(Date.parse(at) - Date.parse(reach.from))}` +
    `${describeLimit(reach, flag, retentionMs)}. ${describeWeek(reach, flag, retentionMs)}`;
  return [
    describe('History reaches', events, '--events-size'),
    ...(witness ? [describe("The witness's records reach", witness, '--violations-size')] : []),
  ];
}
