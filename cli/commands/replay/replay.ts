import { Console } from 'node:console';
import {
  describeDivergence,
  describeFailure,
  describeReasons,
  describeRun,
} from '../../../libs/history/replay/describe.ts';
import type { Archive } from '../../../libs/history/archive/archive.ts';
import { describeHole, holesWithin } from '../../../libs/history/archive/holes.ts';
import { OfflineCode } from '../../../libs/history/replay/offline-code.ts';
import { reportReplay, shortfallOf, type ReplayReport } from '../../../libs/history/replay/report.ts';
import { readSecretsFile } from '../../../libs/history/secrets-file.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { BUILT_IN_TO_REPLAY, moduleToReplay } from '../../../services/replay-code.ts';
import { loadUserModule } from '../../../services/reconcilers/user-module.ts';
import { withArchive, withSteadyArchive } from '../../connect/archive.ts';
import { COULD_NOT_REPLAY, withExitGuard } from './exit-status.ts';
import type { ReplaySettings } from './settings.ts';
import { printReactions } from './events.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

function checkChoices(
  { controllers, settings, run, since = 0, until = Infinity }: ReplaySettings,
  events: boolean,
): void {
  if (settings !== undefined && controllers === undefined)
    throw new UserError('--settings needs --controllers: the built-in controllers have no settings file.');
  if (events && run !== undefined) throw new UserError('--events replays no recorded run, so it takes no --run.');
  if (since > until) throw new UserError('--since is later than --until.');
}

/** As in a worker, a handler's uncaught error does not end the process. */
export function surviveStrayErrors({ ambient }: OfflineCode): void {
  const onStray = (error: unknown): void => {
    if (ambient.getStore()) return;
    console.error(error);
    process.exit(COULD_NOT_REPLAY);
  };
  process.on('uncaughtException', onStray).on('unhandledRejection', onStray);
}

function printReport(report: ReplayReport, isBuiltIn: boolean, out: Terminal): void {
  const { controllers, divergences, diverged, failures, failedAgain, skipped } = report;
  for (const failure of failures) {
    out.line(styled('yellow', 'Fails again: '), styled('bold', describeRun(failure)));
    for (const line of describeFailure(failure)) out.line(`  ${line}`);
    out.line();
  }
  for (const divergence of divergences) {
    out.line(styled('red', 'Diverged: '), styled('bold', describeRun(divergence)));
    for (const line of describeDivergence(divergence)) out.line(`  ${line}`);
    out.line();
  }
  if (diverged > divergences.length) {
    out.line(`${diverged - divergences.length} more diverged. --limit shows more, and --run one.`);
    out.line();
  }
  if (controllers.length === 0) return;
  out.table(
    ['CONTROLLER', 'SAME', 'DIVERGED', 'NOT REPLAYABLE'],
    controllers.map((counts) => [
      counts.controller,
      styled(counts.same > 0 && failedAgain === 0 ? 'green' : undefined, String(counts.same)),
      styled(counts.diverged > 0 ? 'red' : undefined, String(counts.diverged)),
      styled(counts.notReplayable > 0 ? 'yellow' : undefined, String(counts.notReplayable)),
    ]),
  );
  if (failedAgain > 0) {
    out.line();
    out.line(styled('yellow', `Of the runs that are the same, ${failedAgain} failed again, as recorded.`));
  }
  const dependent = controllers.flatMap(
    (counts) => counts.dependent?.map((field) => `${counts.controller}: ${field}`) ?? [],
  );
  if (dependent.length > 0) {
    out.line();
    out.line('Depends on a Secret, so not compared:');
    for (const line of dependent) out.line(`  ${line}`);
  }
  if (report.notReplayable > 0) {
    out.line();
    out.line('Not replayable:');
    for (const line of controllers.flatMap(describeReasons)) out.line(`  ${line}`);
  }
  if (skipped.length > 0) {
    const names = skipped.map(({ controller, count }) => `${controller} (${count})`).join(', ');
    out.line();
    out.line(styled('dim', `Skipped, as not ${isBuiltIn ? 'built in' : 'in this module'}: ${names}`));
  }
}

/** Resolves with the exit status. */
export async function replay(
  settings: ReplaySettings,
  events: boolean,
  out: Terminal,
  notes: Terminal,
): Promise<number> {
  const { controllers: file, run, controller, key, since: sinceMs, until: untilMs } = settings;
  checkChoices(settings, events);
  // A module's console output must not get into the report.
  globalThis.console = new Console(process.stderr);
  const module = file === undefined ? undefined : await withExitGuard(notes, () => loadUserModule(file));
  const code = new OfflineCode({
    ...(module ? moduleToReplay(module, settings) : BUILT_IN_TO_REPLAY),
    secrets: settings.secrets === undefined ? undefined : readSecretsFile(settings.secrets),
  });
  surviveStrayErrors(code);
  const noteHoles = ({ extent }: Archive): void => {
    for (const hole of holesWithin(extent, sinceMs, untilMs)) notes.line(styled('yellow', describeHole(hole)));
  };
  if (events) {
    await withArchive(settings, (archive, progress) => {
      noteHoles(archive);
      return printReactions(archive, code, settings, { out, notes, progress });
    });
    return 0;
  }

  const report = await withExitGuard(notes, () =>
    withSteadyArchive(settings, (archive, progress) => {
      noteHoles(archive);
      return reportReplay(
        archive,
        code,
        { run, controller, key, sinceMs, untilMs },
        { maxDivergences: settings.limit, onProgress: (count) => progress.update(() => `Replayed ${count} runs`) },
      );
    }),
  );
  if (settings.output === 'json') out.json(report, 2);
  else printReport(report, file === undefined, out);
  const shortfall = shortfallOf(report, settings.minReplayed ?? 0);
  const lacksModule = file === undefined && report.controllers.length === 0 && report.skipped.length > 0;
  if (shortfall)
    notes.line(styled('red', 'tidelog: '), shortfall, lacksModule ? ' Give their module with --controllers.' : '');
  return report.diverged > 0 ? 1 : shortfall ? COULD_NOT_REPLAY : 0;
}
