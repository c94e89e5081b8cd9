import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { KubeSettings } from '../libs/shared/kube/settings.ts';
import { cacheDirectory } from './tools/index.ts';

const CLUSTER_FILE = 'cluster.json';

// The link points into the sandbox's directory, so it dangles as soon as the sandbox is gone, however that ended.
function linkPath(): string {
  return join(cacheDirectory(), 'dev-nats-url');
}

/** Lets commands in other terminals find the newest `tidelog dev` without NATS_URL. */
export function publishDevAddress(sandboxDirectory: string, natsUrl: string, cluster: KubeSettings): void {
  writeFileSync(join(sandboxDirectory, CLUSTER_FILE), JSON.stringify(cluster));
  const file = join(sandboxDirectory, 'nats-url');
  writeFileSync(file, natsUrl);
  mkdirSync(cacheDirectory(), { recursive: true });
  rmSync(linkPath(), { force: true });
  symlinkSync(file, linkPath());
}

export function devAddress(): string | undefined {
  return existsSync(linkPath()) ? readFileSync(linkPath(), 'utf8') : undefined;
}

/** The cluster of that `tidelog dev`, which is seldom the one that the shell points at. */
export function devCluster(): KubeSettings {
  return JSON.parse(readFileSync(join(dirname(realpathSync(linkPath())), CLUSTER_FILE), 'utf8')) as KubeSettings;
}
