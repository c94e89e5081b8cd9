import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { CLI_PATH, withoutOwnSettings } from '../../sandbox/services.ts';

/** Runs `tidelog` in a process of its own, whose start is measured too. */
export async function timed(args: string[], natsUrl: string): Promise<{ seconds: number; stdout: string }> {
  const began = performance.now();
  const env = { ...process.env, ...withoutOwnSettings(), NATS_URL: natsUrl };
  const { stdout } = await promisify(execFile)(process.execPath, [CLI_PATH, ...args], { env, maxBuffer: 2 ** 26 });
  return { seconds: (performance.now() - began) / 1000, stdout };
}
