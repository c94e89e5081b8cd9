import { parsePoint } from '../../../libs/history/archive/points.ts';
import { compileSelector, InvalidSelectorError, type Selector } from '../../../libs/shared/kube/selectors.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { listOf, oneOf, text, type SettingTable } from '../../../libs/shared/process/settings.ts';
import { archiveSettings } from '../../connect/archive.ts';
import { inspectSettings } from '../../connect/log.ts';
import { outputSettings } from '../../options.ts';

const point = { value: 'time|position', env: false, parse: parsePoint } as const;
const namespace = { value: 'name', short: '-n', env: false, parse: text } as const;

function selector(value: string): Selector {
  try {
    return compileSelector(value);
  } catch (error) {
    throw error instanceof InvalidSelectorError ? new UserError(`${error.message}.`) : error;
  }
}

function names(value: string): string[] {
  const all = [...new Set(listOf(text)(value))];
  if (all.length === 0) throw new UserError('Give at least one name.');
  return all;
}

export const stateSettings = {
  at: { ...point, default: 'now', help: 'a time, how long ago (10m), or a position in the log' },
  namespace: { ...namespace, help: 'only this namespace' },
  selector: { value: 'labels', short: '-l', env: false, help: 'only objects with these labels', parse: selector },
  output: {
    ...outputSettings.output,
    help: 'text, yaml, json or name',
    parse: oneOf(['text', 'yaml', 'json', 'name']),
  },
  ...archiveSettings,
} satisfies SettingTable;

const several = { repeatable: true, parse: names };

export const exportSettings = {
  file: { value: 'bundle', short: '-f', env: false, help: 'the file to write', parse: text },
  since: { ...point, help: 'begin here, and not with the oldest history' },
  until: { ...point, help: 'end here, and not now' },
  controller: {
    value: 'name',
    short: '-c',
    env: false,
    ...several,
    help: "only this controller's runs and kinds; may be repeated",
  },
  namespace: { ...namespace, ...several, help: 'only this namespace and cluster-scoped objects; may be repeated' },
  ...outputSettings,
  ...inspectSettings,
} satisfies SettingTable;

export const forgetSettings = {
  namespace: { ...namespace, help: "the object's namespace, if not default" },
  user: { value: 'name', env: false, parse: text, help: 'erase the requests and violations that name this user' },
  ...outputSettings,
  ...inspectSettings,
} satisfies SettingTable;
