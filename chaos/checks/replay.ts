import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ControllerCounts, ReplayReport } from '../../libs/history/replay/report.ts';
import { moduleOf } from '../world/pod.ts';
import type { World } from '../world/world.ts';
import type { Finding } from './finding.ts';

const MUST_REPLAY = ['cluster-config-map', 'ticket', 'witness', 'sharded-witness', 'follower', 'treadmill', 'pulse'];

/** Promise 6. Each version of the code answers for the runs that it made, and the built-in controllers for theirs. */
export async function runsReplay(world: World, bundles: string[]): Promise<Finding> {
  const finding: Finding = { judged: 0, violations: [] };
  const codes = [[], ['--controllers', moduleOf('v1')], ['--controllers', moduleOf('v2')]];
  const counts: ControllerCounts[] = [];
  for (const [bundle, code] of bundles.flatMap((each) => codes.map((flags) => [each, flags] as const))) {
    const reportFile = join(world.supervisor.directory, `replay-${randomUUID()}.json`);
    const args = ['replay', '-f', bundle, '-o', 'json', '--limit', '100000', ...code];
    const child = await world.tidelog(args, reportFile);
    const text = await readFile(reportFile, 'utf8');
    if (text === '') {
      finding.violations.push(`tidelog ${args.join(' ')} failed: ${child.output()}`);
      continue;
    }
    const { same, divergences, controllers } = JSON.parse(text) as ReplayReport;
    counts.push(...controllers);
    const own = divergences.filter(({ isCodeUnchanged }) => isCodeUnchanged);
    finding.judged += same + own.length;
    for (const { run, controller, key, differences } of own)
      finding.violations.push(`${controller} ${key}: the run ${run} diverged: ${JSON.stringify(differences[0])}`);
  }
  for (const name of MUST_REPLAY) {
    if (!counts.some(({ controller, same }) => controller === name && same > 0))
      finding.violations.push(`no run of ${name} could be replayed`);
  }
  return finding;
}
