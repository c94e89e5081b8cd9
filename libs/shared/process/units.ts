import { UserError } from './errors.ts';

const DURATION_UNITS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const SIZE_UNITS: Record<string, number> = { Ti: 2 ** 40, Gi: 2 ** 30, Mi: 2 ** 20, Ki: 2 ** 10 };

function rounded(amount: number): number {
  if (!Number.isFinite(amount)) throw new UserError('The number is too large.');
  return Math.round(amount);
}

/** Reads `500ms`, `90s`, `1h30m` or `7d` as milliseconds. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  if (!/^(\d+(\.\d+)?(ms|[smhd]))+$/.test(text)) throw new UserError('Give a duration such as 500ms, 90s or 1h30m.');
  let totalMs = 0;
  for (const [, amount, unit = ''] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    totalMs += Number(amount) * (DURATION_UNITS[unit] ?? 0);
  }
  return rounded(totalMs);
}

/** Reads `512Mi`, `2GiB` or a plain number as bytes. */
export function parseSize(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)(?:([KMGT]i)B?)?$/.exec(text) ?? [];
  if (amount === undefined) throw new UserError('Give a size such as 512Mi or 2Gi.');
  return rounded(Number(amount) * (SIZE_UNITS[unit] ?? 1));
}

function inLargestUnit(amount: number, units: Record<string, number>, smallest: string): [string, string] {
  const [unit, size] = Object.entries(units).find(([, each]) => amount >= each) ?? [smallest, 1];
  return [String(Number((amount / size).toFixed(size > 1 && amount < 10 * size ? 1 : 0))), unit];
}

export function formatDuration(durationMs: number): string {
  return inLargestUnit(Math.max(0, durationMs), DURATION_UNITS, 'ms').join('');
}

export function formatSize(bytes: number): string {
  return `${inLargestUnit(bytes, SIZE_UNITS, '').join(' ')}B`;
}
