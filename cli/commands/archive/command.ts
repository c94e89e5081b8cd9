import type { Command } from 'commander';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { kindAndName, typedObject } from '../../arguments.ts';
import { withLog } from '../../connect/log.ts';
import { addSettings } from '../../options.ts';
import type { Terminal } from '../../output/terminal.ts';
import { stateSettings, exportSettings, forgetSettings } from './settings.ts';

function addState(program: Command, out: Terminal, notes: Terminal): void {
  const state = program
    .command('state')
    .description('print objects as they were at a point of history')
    .argument('[kind[/name]]', 'only these kinds or this object, named as for kubectl')
    .argument('[name]')
    .option('-A, --all-namespaces', 'every namespace, as for a list without -n')
    .option('--show-managed-fields', 'keep managedFields in YAML and JSON');
  const settings = addSettings(state, stateSettings);
  state.action(async (first?: string, second?: string) => {
    const [kinds, name] = kindAndName([first, second]);
    const { allNamespaces = false, showManagedFields = false } = state.opts<Record<string, boolean | undefined>>();
    const request = {
      ...settings(),
      kinds: kinds?.split(','),
      name,
      allNamespaces,
      showManagedFields,
    };
    await (await import('./state.ts')).printState(request, out, notes);
  });
}

function addExport(program: Command, out: Terminal, notes: Terminal): void {
  const command = program
    .command('export')
    .description('write history to a bundle, which needs no cluster to read')
    .option('--without-users', "leave out the witness's requests, which name users");
  const settings = addSettings(command, exportSettings);
  command.action(async ({ withoutUsers = false }: { withoutUsers?: boolean }) =>
    (await import('./export.ts')).exportHistory({ ...settings(), withoutUsers }, out, notes),
  );
}

function addForget(program: Command, out: Terminal): void {
  const command = program
    .command('forget')
    .description("erase an object's earlier versions and the records that hold it, or a user's name")
    .argument('[kind[/name]]', 'the object, named as for kubectl')
    .argument('[name]')
    .option('--dry-run', 'only say what would be erased');
  const readSettings = addSettings(command, forgetSettings);
  command.action(async (first: string | undefined, second: string | undefined, options: { dryRun?: boolean }) => {
    const { dryRun = false } = options;
    const settings = readSettings();
    const { user, namespace, output } = settings;
    const { forgetObject, forgetUser } = await import('./forget.ts');
    if (user === undefined) {
      if (first === undefined) throw new UserError('Name one object, such as configmap/app, or give --user NAME.');
      const { kind, name } = typedObject(first, second, namespace);
      const request = { kind, name, namespace: namespace ?? 'default', dryRun };
      return withLog(settings, (log) => forgetObject(log, request, output, out), 'admin');
    }
    if (first !== undefined || namespace !== undefined) {
      throw new UserError('--user erases a name everywhere, so it takes neither an object nor a namespace.');
    }
    await withLog(settings, (log) => forgetUser(log, { user, dryRun }, output, out), 'admin');
  });
}

export function addArchiveCommands(program: Command, out: Terminal, notes: Terminal): void {
  addState(program, out, notes);
  addExport(program, out, notes);
  addForget(program, out);
}
