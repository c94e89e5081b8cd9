import type { Command } from 'commander';
import { aboutAnObject, splitKindAndName, typedObject } from '../../arguments.ts';
import { archiveFlagsIn } from '../../connect/archive.ts';
import { withLog } from '../../connect/log.ts';
import { untilInterrupted } from '../../interruption.ts';
import { addSettings } from '../../options.ts';
import type { Terminal } from '../../output/terminal.ts';
import {
  changesSettings,
  statusSettings,
  tailSettings,
  whySettings,
  historySettings,
  runsSettings,
} from './settings.ts';

function addStatus(program: Command, out: Terminal): void {
  const status = program.command('status').description('show problems, members, sources, fights and failing keys');
  const readSettings = addSettings(status, statusSettings);
  status.action(() => {
    const settings = readSettings();
    return withLog(settings, async (log) => (await import('./status.ts')).printStatus(log, settings, out));
  });
}

function addTail(program: Command, out: Terminal, notes: Terminal): void {
  const tail = program.command('tail').description('follow events and runs as they happen');
  tail.argument('[kind[/name]]', 'only this kind or object, named as for kubectl');
  const readSettings = addSettings(tail, tailSettings);
  tail.action((target: string | undefined) => {
    const settings = readSettings();
    const typed = target ?? settings.kind;
    const [kind, name] = typed === undefined ? [] : splitKindAndName(typed);
    return untilInterrupted((signal) =>
      withLog(settings, async (log) =>
        (await import('./tail.ts')).tail(log, { ...settings, kind, name }, out, notes, signal),
      ),
    );
  });
}

function addChanges(program: Command, out: Terminal): void {
  const command = program.command('changes').description('list what people and pipelines changed, and what followed');
  const readSettings = addSettings(command, changesSettings);
  command.action(async () => {
    const settings = readSettings();
    await (await import('./changes.ts')).showChanges(settings, archiveFlagsIn(command.opts()), out);
  });
}

function addWhy(program: Command, out: Terminal, notes: Terminal): void {
  const command = aboutAnObject(
    program.command('why').description("trace an object's last change back to who began it"),
  );
  const readSettings = addSettings(command, whySettings);
  command.action(async (first: string, second: string | undefined) => {
    const settings = readSettings();
    const typed = typedObject(first, second, settings.namespace);
    await (await import('./why.ts')).showWhy(typed, settings, archiveFlagsIn(command.opts()), out, notes);
  });
}

function addHistory(program: Command, out: Terminal, notes: Terminal): void {
  const command = aboutAnObject(
    program.command('history').description("list an object's versions, and who wrote each"),
  );
  const readSettings = addSettings(command, historySettings);
  command.action(async (first: string, second: string | undefined) => {
    const settings = readSettings();
    const typed = typedObject(first, second, settings.namespace);
    await (await import('./history.ts')).showHistory(typed, settings, out, notes);
  });
}

function addRuns(program: Command, out: Terminal, notes: Terminal): void {
  const runs = program.command('runs').description('list runs, or show one in full');
  runs.argument('[id]', "a run's id, or its first characters");
  const settings = addSettings(runs, runsSettings);
  runs.action(async (id: string | undefined) => (await import('./runs.ts')).showRuns(id, settings(), out, notes));
}

export function addInspectCommands(program: Command, out: Terminal, notes: Terminal): void {
  addStatus(program, out);
  addTail(program, out, notes);
  addChanges(program, out);
  addWhy(program, out, notes);
  addHistory(program, out, notes);
  addRuns(program, out, notes);
}
