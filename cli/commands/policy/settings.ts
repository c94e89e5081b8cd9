import { parseTime } from '../../../libs/history/archive/points.ts';
import { opaSettings } from '../../../libs/policy/constraints/settings.ts';
import { isDnsLabel } from '../../../libs/shared/kube/selectors.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import {
  integer,
  listOf,
  matching,
  oneOf,
  onOrOff,
  text,
  type SettingTable,
} from '../../../libs/shared/process/settings.ts';
import { bundlesSetting } from '../../connect/archive.ts';
import { inspectSettings } from '../../connect/log.ts';
import { outputSettings } from '../../options.ts';

export const mutateSettings = {
  output: {
    ...outputSettings.output,
    default: 'yaml',
    help: 'yaml, json, or diff to see which mutator made each change',
    parse: oneOf(['yaml', 'json', 'diff']),
  },
  namespace: { value: 'name', short: '-n', env: false, help: 'the namespace of objects that name none', parse: text },
  operation: {
    value: 'name',
    env: false,
    default: 'CREATE',
    help: 'the admission operation, CREATE or UPDATE',
    parse: oneOf(['CREATE', 'UPDATE']),
  },
  username: { value: 'name', env: false, help: 'who submits the objects', parse: text },
  source: {
    value: 'name',
    env: false,
    default: 'Original',
    help: 'what match.source sees, Original or Generated',
    parse: oneOf(['Original', 'Generated']),
  },
} satisfies SettingTable;

// `test`, `verify`, `expand` and `sync test` take the flags of Gatekeeper's gator, down to `-f=FILE` and `--flag=false`.

export const FORMATS = ['yaml', 'json'] as const;

/** Commander leaves the `=` of `-f=FILE` in the value. */
export const unglued = (value: string): string => value.replace(/^=/, '');

const expansionSettings = {
  ownerReferences: {
    ...onOrOff,
    env: false,
    default: 'true',
    help: 'make each parent an owner of what it gives rise to',
  },
} satisfies SettingTable;

const reviewSettings = { ...expansionSettings, ...opaSettings } satisfies SettingTable;

const namespaceSetting = {
  value: 'name',
  env: false,
  help: 'the namespace of objects that name none',
  parse(value: string): string {
    if (isDnsLabel(unglued(value))) return unglued(value);
    throw new UserError('Use at most 63 lower-case letters, digits and dashes.');
  },
} as const;

export const testSettings = {
  namespace: { ...namespaceSetting, short: '-n' },
  output: {
    value: 'format',
    short: '-o',
    env: false,
    default: 'text',
    help: 'text, yaml or json',
    parse: (value) => oneOf(['text', ...FORMATS])(unglued(value).toLowerCase() || 'text'),
  },
  ...reviewSettings,
} satisfies SettingTable;

export const verifySettings = {
  run: {
    value: 'pattern',
    short: '-r',
    env: false,
    help: 'run only matching tests and cases: NAME or TEST//CASE',
    parse: unglued,
  },
  ...reviewSettings,
} satisfies SettingTable;

export const expandSettings = {
  namespace: { ...namespaceSetting, help: `${namespaceSetting.help}; also -n` },
  format: { value: 'format', env: false, default: 'yaml', help: 'yaml or json', parse: oneOf(FORMATS) },
  outputfile: {
    value: 'file',
    short: '-o',
    env: false,
    help: 'write here, not to standard output',
    parse: (value) => text(unglued(value)),
  },
  ...expansionSettings,
} satisfies SettingTable;

const time = { value: 'time', env: false, parse: (typed: string): number => parseTime(typed) } as const;

export const violationSettings = {
  constraint: {
    value: 'name',
    env: false,
    help: "only this constraint's: its name, its kind, or KIND/NAME",
    parse: matching(/^[^/]+(\/[^/]+)?$/, "Give a constraint's name, its kind, or KIND/NAME."),
  },
  kind: { value: 'kind', env: false, help: 'only objects of this kind, named as for kubectl', parse: text },
  namespace: { value: 'name', short: '-n', env: false, help: 'only objects in this namespace', parse: text },
  action: { value: 'name', env: false, help: 'only deny, warn or dryrun', parse: oneOf(['deny', 'warn', 'dryrun']) },
  source: {
    value: 'name',
    env: false,
    default: 'audit',
    help: 'audit, admission or all',
    parse: oneOf(['audit', 'admission', 'all']),
  },
  since: { ...time, help: 'all that were found from this time on, or this long ago' },
  until: { ...time, help: 'all that were found up to this time' },
  ...outputSettings,
} satisfies SettingTable;

export const replaySettings = {
  bundle: { ...bundlesSetting, help: 'read this bundle, or folder of them, in place of NATS; may be repeated' },
  since: { ...time, help: 'changes from this time on, or this long ago; by default all of history' },
  until: { ...time, help: 'changes up to this time' },
  admitOperations: {
    value: 'operations',
    env: false,
    repeatable: true,
    help: 'what constraints are asked about; by default as the webhook is registered, or CREATE,UPDATE',
    parse: listOf(oneOf(['CREATE', 'UPDATE', 'DELETE'])),
  },
  limit: { value: 'count', env: false, default: '20', help: 'owners to show for each policy', parse: integer(1, 1000) },
  saveCase: {
    value: 'position',
    env: false,
    help: 'write the change at this position as a Suite for "policy verify"',
    parse: integer(1, Number.MAX_SAFE_INTEGER),
  },
  outputDir: { value: 'folder', env: false, help: 'where --save-case writes', parse: text },
  ...outputSettings,
  ...reviewSettings,
  ...inspectSettings,
} satisfies SettingTable;
