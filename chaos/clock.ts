import { setTimeout as delay } from 'node:timers/promises';

/** Milliseconds on the machine's monotonic clock, which all of its processes share. */
export function tick(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

/** Resolves with false if the condition did not come true in time. A rejection counts as "not yet". */
export async function comesTrue(
  condition: () => boolean | Promise<boolean>,
  withinMs: number,
  everyMs = 200,
): Promise<boolean> {
  for (const deadline = tick() + withinMs; tick() < deadline; await delay(everyMs)) {
    if (await (async () => condition())().catch(() => false)) return true;
  }
  return false;
}
