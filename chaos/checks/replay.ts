import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ReplayReport } from '../../libs/history/replay/report.ts';
import { moduleOf } from '../world/pod.ts';
import type { World } from '../world/world.ts';
import type { Finding } from './finding.ts';

/** Promise 6. Each version of the code answers for the runs that it made, and the built-in controllers for theirs. */
export async function runsReplay(world: World, bundle: string): Promise<Finding> {
  const finding: Finding = { judged: 0, violations: [] };
  for (const code of [[], ['--controllers', moduleOf('v1')], ['--controllers', moduleOf('v2')]]) {
    const reportFile = join(world.supervisor.directory, `replay-${randomUUID()}.json`);
    const args = ['replay', '-f', bundle, '-o', 'json', '--limit', '100000', ...code];
    const child = await world.tidelog(args, reportFile);
    const text = await readFile(reportFile, 'utf8');
    if (text === '') {
      finding.violations.push(`tidelog ${args.join(' ')} failed: ${child.output()}`);
      continue;
    }
    const { same, divergences } = JSON.parse(text) as ReplayReport;
    const own = divergences.filter(({ isCodeUnchanged }) => isCodeUnchanged);
    finding.judged += same + own.length;
    for (const { run, controller, key, differences } of own)
      finding.violations.push(`${controller} ${key}: the run ${run} diverged: ${JSON.stringify(differences[0])}`);
  }
  return finding;
}
