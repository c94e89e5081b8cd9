const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000 };
const DAY = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });
const CLOCK = new Intl.DateTimeFormat('en-GB', { hour: '2-digit', minute: '2-digit', second: '2-digit' });

/** Local time, with the day unless that is today. */
export function clockOf(timeMs: number, precision: 'seconds' | 'milliseconds' = 'milliseconds'): string {
  const time = new Date(timeMs);
  const day = time.toDateString() === new Date().toDateString() ? '' : `${DAY.format(time)} `;
  const fraction = precision === 'seconds' ? '' : `.${String(time.getMilliseconds()).padStart(3, '0')}`;
  return `${day}${CLOCK.format(time)}${fraction}`;
}

/** For an axis whose ticks are a step apart. Midnight is named by its day. */
export function tickOf(timeMs: number, stepMs: number): string {
  const clock = CLOCK.format(timeMs);
  if (stepMs < UNITS.second) return clockOf(timeMs).slice(-'00:00.000'.length);
  if (stepMs < UNITS.minute) return clock;
  return clock === '00:00:00' ? DAY.format(timeMs) : clock.slice(0, '00:00'.length);
}

export function durationOf(durationMs: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => durationMs >= each) ?? ['millisecond', 1];
  const amount = durationMs / size;
  return amount.toLocaleString('en', {
    style: 'unit',
    unit,
    unitDisplay: 'narrow',
    maximumFractionDigits: amount < 10 ? 1 : 0,
  });
}

export function isoOf(timeMs: number): string {
  return new Date(timeMs).toISOString();
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function sum(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
