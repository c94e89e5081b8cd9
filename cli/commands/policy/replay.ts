import type { Finding, Report } from '../../../libs/history/policy/findings.ts';
import { replayPolicies, type Case, type ReplayOptions } from '../../../libs/history/policy/replay.ts';
import { stringifyExact } from '../../../libs/shared/json/exact.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import type { SettingsOf } from '../../../libs/shared/process/settings.ts';
import { archiveFlagsIn, withArchive, withSteadyArchive } from '../../connect/archive.ts';
import type { Terminal } from '../../output/terminal.ts';
import { withClient } from './input/constraints.ts';
import { compared, loadPolicySet, readPolicyFiles } from './input/policy-set.ts';
import { Notes } from './notes.ts';
import { writeCase } from './replay-case.ts';
import { printReport, whyOf } from './replay-report.ts';
import type { replaySettings } from './settings.ts';

export interface ReplayCommand extends SettingsOf<typeof replaySettings> {
  paths: string[];
  inForcePaths: string[];
  denyOnly: boolean;
  /** The flags as they were typed. */
  typed: Record<string, string | undefined>;
}

type Outcome = 'violations' | 'unchecked' | 'passed';

const EXIT_CODES: Record<Outcome, number> = { passed: 0, violations: 1, unchecked: 2 };

/** The words with which `why` finds the same history. */
function flagsOf({ typed }: ReplayCommand): string[] {
  return archiveFlagsIn({ ...typed, file: typed.bundle });
}

function outcomeOf({ totals, blindSpots }: Report, denyOnly: boolean): Outcome {
  if ((denyOnly ? totals.denied : totals.violating) > 0) return 'violations';
  return totals.unchecked > 0 || blindSpots.length > 0 ? 'unchecked' : 'passed';
}

function replay(command: ReplayCommand, options: ReplayOptions): Promise<Report> {
  // Findings that have been printed cannot be taken back, so that replay cannot start over.
  const open = options.onFinding ? withArchive : withSteadyArchive;
  return open({ ...command, file: command.bundle }, (archive, progress, log) => {
    const onProgress = (share: number, reviewed: number): void =>
      progress.update(() => `Replaying: ${Math.floor(share * 100)}%, ${reviewed} changes reviewed`);
    const isOnOneScreen = options.onFinding && process.stdout.isTTY;
    return replayPolicies(archive, { ...options, onProgress: isOnOneScreen ? undefined : onProgress }, log);
  });
}

/** One document whose findings are printed as they are found, a line each, so that none has to be held. */
async function printJson(command: ReplayCommand, options: ReplayOptions, out: Terminal): Promise<Outcome> {
  const flags = flagsOf(command);
  let held = '{"findings":[';
  let separator = '';
  const onFinding = (finding: Finding): void => {
    out.line(held + separator);
    [held, separator] = [stringifyExact({ ...finding, why: whyOf(finding.change, flags) }), ','];
  };
  const report = await replay(command, { ...options, onFinding });
  const outcome = outcomeOf(report, command.denyOnly);
  out.line(held);
  out.line(`],${stringifyExact({ outcome, ...report }).slice(1)}`);
  return outcome;
}

/** Returns the exit code. */
export async function replayFiles(command: ReplayCommand, out: Terminal, stderr: Terminal): Promise<number> {
  const { paths, inForcePaths, saveCase, outputDir, since: sinceMs, until: untilMs } = command;
  if (paths.length === 0) throw new UserError('Name the policies with -f: a file, a folder, or - for standard input.');
  if ((saveCase === undefined) !== (outputDir === undefined))
    throw new UserError('--save-case and --output-dir go together.');
  const notes = new Notes(stderr);
  const given = await readPolicyFiles(paths, notes);
  if (given.constraints.length + given.mutators.length === 0)
    throw new UserError('The policy files have no constraint and no mutator.');
  const current = inForcePaths.length > 0 ? await readPolicyFiles(inForcePaths, notes) : undefined;
  const files = current ? compared(given, current) : { candidates: given, inForce: undefined };

  return withClient(command, (client) =>
    withClient(command, async (second) => {
      const [candidates, inForce] = [
        await loadPolicySet(client, files.candidates, command, notes),
        files.inForce && (await loadPolicySet(second, files.inForce, command, notes)),
      ];
      const options: ReplayOptions = {
        ...files,
        candidates,
        inForce,
        sinceMs,
        untilMs,
        given: [...given.setUp, ...(current?.setUp ?? [])],
        installNamespace: command.installNamespace,
        operations: command.admitOperations,
      };
      if (saveCase !== undefined && outputDir !== undefined) {
        let found: Case | undefined;
        await replay(command, { ...options, only: { position: saveCase, onCase: (each) => (found = each) } });
        if (!found) throw new UserError(`Position ${saveCase} is not a change that these policies match.`);
        await writeCase(found, files.candidates, outputDir, out, notes);
        return EXIT_CODES.passed;
      }
      if (command.output === 'json') return EXIT_CODES[await printJson(command, options, out)];
      const report = await replay(command, options);
      printReport(report, { ...command, isDifference: Boolean(inForce), flags: flagsOf(command) }, out);
      return EXIT_CODES[outcomeOf(report, command.denyOnly)];
    }),
  );
}
