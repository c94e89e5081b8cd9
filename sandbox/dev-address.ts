import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDirectory } from './tools/index.ts';

// The link points into the sandbox's directory, so it dangles as soon as the sandbox is gone, however that ended.
function linkPath(): string {
  return join(cacheDirectory(), 'dev-nats-url');
}

/** Lets commands in other terminals find the newest `tidelog dev` without NATS_URL. */
export function publishDevAddress(sandboxDirectory: string, natsUrl: string): void {
  const file = join(sandboxDirectory, 'nats-url');
  writeFileSync(file, natsUrl);
  mkdirSync(cacheDirectory(), { recursive: true });
  rmSync(linkPath(), { force: true });
  symlinkSync(file, linkPath());
}

export function devAddress(): string | undefined {
  return existsSync(linkPath()) ? readFileSync(linkPath(), 'utf8') : undefined;
}
