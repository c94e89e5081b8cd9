import { existsSync } from 'node:fs';
import { Option, type Command } from 'commander';
import { isDnsLabel } from '../../../libs/shared/kube/selectors.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { inspectSettings, withLog } from '../../connect/log.ts';
import { addSettings, appended } from '../../options.ts';
import { styled, type Terminal } from '../../output/terminal.ts';
import type { ReviewOptions } from './input/constraints.ts';
import {
  mutateSettings,
  replaySettings,
  FORMATS,
  unglued,
  testSettings,
  verifySettings,
  expandSettings,
  violationSettings,
} from './settings.ts';

const collect = (value: string, earlier?: string[]): string[] => appended(unglued(value), earlier);

/** A flag that takes `=true` or `=false`, but never the next word. The function returned reads it. */
function addSwitch(command: Command, flags: string, help: string, isOn: boolean = false): () => boolean {
  const option = new Option(flags, help);
  command.addOption(option).on(`option:${option.name()}`, () => (isOn = true));
  for (const value of [true, false]) {
    const spelled = new Option(`${option.long}=${value}`).hideHelp();
    command.addOption(spelled).on(`option:${spelled.name()}`, () => (isOn = value));
  }
  return () => isOn;
}

function addReviewSwitches(command: Command): () => Pick<ReviewOptions, 'trace' | 'enableK8sNativeValidation'> {
  const trace = addSwitch(command, '-t, --trace', 'show how each constraint was evaluated');
  const cel = addSwitch(
    command,
    '--enable-k8s-native-validation',
    "run CEL; with =false, each template's Rego runs",
    true,
  );
  return () => ({ trace: trace(), enableK8sNativeValidation: cel() });
}

function addInputs(command: Command): void {
  command.option('-f, --filename <path>', 'policies and objects: a file or a folder; may be repeated', collect);
  const refuse = (): never => {
    throw new UserError('OCI bundles are not supported. Pull the bundle into a folder, and name that with --filename.');
  };
  command.addOption(new Option('-i, --image <url>').hideHelp().argParser(refuse));
  command.addOption(new Option('-d, --tempdir <folder>').hideHelp());
}

/** Failure is the exit code until the work is done, so a reader that hangs up early cannot turn it into success. */
async function exitWith(work: () => Promise<boolean>): Promise<void> {
  process.exitCode = 1;
  if (await work()) process.exitCode = 0;
}

function addMutate(policy: Command, out: Terminal, notes: Terminal): void {
  const mutate = policy
    .command('mutate')
    .description('print objects as the mutators would leave them')
    .argument('<object...>', 'a YAML or JSON file, a folder, or - for standard input')
    .requiredOption(
      '-f, --file <policy>',
      'mutators and Namespaces: a file, a folder, or - for standard input; may be repeated',
      appended,
    );
  const settings = addSettings(mutate, mutateSettings);
  mutate.option('--mutation-annotations', 'annotate each changed object with its mutators');
  mutate.action(async (objectPaths: string[], flags: { file: string[]; mutationAnnotations?: true }) => {
    const options = { ...settings(), objectPaths, policyPaths: flags.file, annotations: !!flags.mutationAnnotations };
    process.exitCode = await (await import('./mutate.ts')).mutateFiles(options, out, notes);
  });
}

function addTest(policy: Command, out: Terminal, notes: Terminal): void {
  const test = policy
    .command('test')
    .description('check objects against templates and constraints, as gator test does');
  addInputs(test);
  const denyOnly = addSwitch(test, '--deny-only', 'show only the violations that deny');
  const stats = addSwitch(test, '--stats', 'show how long each template takes');
  const switches = addReviewSwitches(test);
  const settings = addSettings(test, testSettings);
  test.action(({ filename: paths = [] }: { filename?: string[] }) => {
    const options = { ...settings(), ...switches(), paths, denyOnly: denyOnly(), stats: stats() };
    return exitWith(async () => (await import('./test.ts')).testFiles(options, out, notes));
  });
}

function addReplay(policy: Command, out: Terminal, notes: Terminal): void {
  const replay = policy
    .command('replay')
    .description('name the recorded changes that policies would have denied')
    .option(
      '-f, --filename <path>',
      'the policies: a file, a folder, or - for standard input; may be repeated',
      collect,
    )
    .option(
      '--in-force <path>',
      'the policies that these replace, to see only the difference; may be repeated',
      appended,
    )
    .addHelpText('after', '\nExits 1 if a change is in violation, 0 if all were checked and none is, and otherwise 2.');
  const denyOnly = addSwitch(replay, '--deny-only', 'exit 1 only for the action deny, and not for warn or dryrun');
  const settings = addSettings(replay, replaySettings);
  // 1 is a verdict, so a usage error, a crash or a reader that hangs up must end in 2.
  replay.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
  replay.action(async (flags: { filename?: string[]; inForce?: string[] }) => {
    let code = 2;
    process.once('exit', () => (process.exitCode = code));
    const { filename: paths = [], inForce: inForcePaths = [] } = flags;
    const command = { ...settings(), paths, inForcePaths, denyOnly: denyOnly(), typed: replay.opts() };
    code = await (await import('./replay.ts')).replayFiles(command, out, notes);
  });
}

function addVerify(policy: Command, out: Terminal, notes: Terminal): void {
  const verify = policy.command('verify').description('run Suite files, as gator verify does');
  verify.argument('<path...>', 'a Suite file, a folder, or FOLDER/... for all that is below it');
  const verbose = addSwitch(verify, '-v, --verbose', 'show every test and case');
  const switches = addReviewSwitches(verify);
  const settings = addSettings(verify, verifySettings);
  verify.action((paths: string[]) => {
    const options = { ...settings(), ...switches(), paths, verbose: verbose() };
    return exitWith(async () => (await import('./verify.ts')).verifySuites(options, out, notes));
  });
}

function addExpand(policy: Command, out: Terminal, notes: Terminal): void {
  const expand = policy.command('expand').description('print what objects will give rise to, as gator expand does');
  addInputs(expand);
  expand.addOption(new Option('-n <path>').hideHelp().argParser(collect));
  const settings = addSettings(expand, expandSettings);
  expand.action(({ filename = [], n = [] }: { filename?: string[]; n?: string[] }) => {
    const { format, outputfile, ...rest } = settings();
    // For gator expand -f is the format, and for our other commands -o is. No file is likely to be called json or yaml.
    const formatIn = (word: string | undefined): typeof format | undefined => FORMATS.find((each) => each === word);
    // For gator expand -n names an input, and for our other commands a namespace.
    const isNamespace = (word: string): boolean => isDnsLabel(word) && !existsSync(word);
    for (const word of n.filter((each) => isDnsLabel(each) && !isNamespace(each))) {
      notes.line(styled('yellow', 'warning: '), `-n ${word} is read as a path. For the namespace, use --namespace.`);
    }
    const options = {
      ...rest,
      namespace: rest.namespace ?? n.findLast(isNamespace),
      format: [...filename, outputfile].map(formatIn).findLast(Boolean) ?? format,
      outputfile: formatIn(outputfile) ? undefined : outputfile,
      paths: [...filename.filter((word) => !formatIn(word)), ...n.filter((word) => !isNamespace(word))],
    };
    return exitWith(async () => (await import('./expand.ts')).expandFiles(options, out, notes));
  });
}

function addSyncTest(policy: Command, out: Terminal, notes: Terminal): void {
  const test = policy
    .command('sync')
    .description('check what is synced for templates that read the inventory')
    .command('test')
    .description('check that the kinds which templates require are synced, as gator sync test does');
  addInputs(test);
  const omitsManifest = addSwitch(test, '-o, --force-omit-gvk-manifest', 'assume that the cluster serves every kind');
  test.action(({ filename: paths = [] }: { filename?: string[] }) => {
    const options = { paths, omitsManifest: omitsManifest() };
    return exitWith(async () => (await import('./sync-test.ts')).testSync(options, out, notes));
  });
}

function addViolations(policy: Command, out: Terminal, notes: Terminal): void {
  const violations = policy
    .command('violations')
    .description("list the latest audit's violations, or earlier ones and admission's");
  const given = addSettings(violations, { ...violationSettings, ...inspectSettings });
  violations.action(() => {
    const settings = given();
    return withLog(settings, async (log) =>
      (await import('./violations.ts')).printViolations(log, settings, out, notes),
    );
  });
}

export function addPolicyCommands(program: Command, out: Terminal, notes: Terminal): void {
  const policy = program.command('policy').description('try policies on manifests and on history, and list violations');
  addMutate(policy, out, notes);
  addTest(policy, out, notes);
  addReplay(policy, out, notes);
  addVerify(policy, out, notes);
  addExpand(policy, out, notes);
  addSyncTest(policy, out, notes);
  addViolations(policy, out, notes);
}
