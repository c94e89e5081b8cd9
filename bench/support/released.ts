import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../libs/shared/process/errors.ts';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import { cacheDirectory } from '../../sandbox/tools/index.ts';
import { notes } from './report.ts';

export const RELEASE = '605006d';

const run = promisify(execFile);

async function build(folder: string): Promise<void> {
  await run('git', ['cat-file', '-e', `${RELEASE}^{commit}`], { cwd: PACKAGE_ROOT }).catch(() => {
    throw new Error('this checkout lacks its history. In a shallow clone, run "git fetch --unshallow".');
  });
  notes.line(`Building commit ${RELEASE}, which takes a minute the first time`);
  const cwd = `${folder}.${process.pid}`;
  await mkdir(cwd, { recursive: true });
  try {
    await run('git', ['archive', `--output=${join(cwd, 'source.tar')}`, RELEASE], { cwd: PACKAGE_ROOT });
    await run('tar', ['-xf', 'source.tar'], { cwd });
    await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit'], { cwd });
    await run('npm', ['run', 'build'], { cwd });
    await rename(cwd, folder);
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

/** The path of the released `tidelog`. If it cannot be built, this says why and gives undefined. */
export async function buildRelease(): Promise<string | undefined> {
  const folder = join(cacheDirectory(), 'bench', `release-${RELEASE}`);
  try {
    if (!existsSync(folder)) await build(folder);
    return join(folder, 'dist', 'cli', 'main.js');
  } catch (error) {
    notes.line(`Commit ${RELEASE} cannot be built: ${messageOf(error).trim()}`);
    notes.line('Going on without the comparison.');
    return undefined;
  }
}

/** The CPU time of the children that have ended, with that of their own. NaN without `/proc`. */
export function endedChildrenCpuSeconds(): number {
  if (!existsSync('/proc/self/stat')) return NaN;
  const [user, system] = readFileSync('/proc/self/stat', 'utf8').split(') ')[1]?.split(' ').slice(13, 15) ?? [];
  return (Number(user) + Number(system)) / 100;
}
