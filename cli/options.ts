import { statSync } from 'node:fs';
import { dirname, extname } from 'node:path';
import { Option, type Command } from 'commander';
import { UserError } from '../libs/shared/process/errors.ts';
import {
  flagOf,
  oneOf,
  PATH_SEPARATOR,
  resolveSettings,
  variableOf,
  type SettingsOf,
  type SettingTable,
} from '../libs/shared/process/settings.ts';

export const outputSettings = {
  output: {
    value: 'format',
    short: '-o',
    env: false,
    default: 'text',
    help: 'text or json',
    parse: oneOf(['text', 'json']),
  },
} satisfies SettingTable;

export function percent(value: string): number {
  const [, number] = /^(\d+(?:\.\d+)?)%?$/.exec(value) ?? [];
  if (!(Number(number) <= 100)) throw new UserError('Give a percentage from 0 to 100.');
  return Number(number);
}

/** Parses an option that may be repeated into the list of its values. */
export function appended(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Whether a word is another file of the glob that gave `first`, and not an argument such as `pods` or `cm/app.conf`. */
function isSibling(word: string, first: string): boolean {
  try {
    if (word.startsWith('-') || !statSync(word).isFile()) return false;
  } catch {
    return false;
  }
  return extname(word) === extname(first)
    ? extname(word) !== '' || word.includes('/')
    : dirname(word) !== '.' && dirname(word) === dirname(first);
}

/** A shell turns `-f *.gz` into one flag and many words. A variadic option would take the command's arguments too. */
function takeGlobs(command: Command, { short, long }: Option): void {
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (words) => {
    let first: string | undefined;
    const flagged = words.flatMap((word, at) => {
      if (first !== undefined && isSibling(word, first)) return `${long}=${word}`;
      first = at > 0 && [short, long].includes(words[at - 1]) ? word : undefined;
      return word;
    });
    return parseOptions(flagged);
  };
}

/** Adds a flag for each setting. The function returned reads and checks them all, once the command has been chosen. */
export function addSettings<Table extends SettingTable>(
  command: Command,
  table: Table,
): (environment?: NodeJS.ProcessEnv) => SettingsOf<Table> {
  for (const [name, setting] of Object.entries(table)) {
    const variable = variableOf(name, setting);
    const notes = [setting.default && `default: ${setting.default}`, variable && `env: ${variable}`]
      .filter(Boolean)
      .join(', ');
    const value = setting.bare === undefined ? `<${setting.value}>` : `[${setting.value}]`;
    const flags = `${setting.short ? `${setting.short}, ` : ''}${flagOf(name)} ${value}`;
    const option = new Option(flags, notes ? `${setting.help} (${notes})` : setting.help);
    if (setting.bare !== undefined) option.preset(setting.bare);
    const separator = setting.files ? PATH_SEPARATOR : ',';
    if (setting.repeatable || setting.files)
      option.argParser((value: string, earlier?: string) => (earlier ? earlier + separator + value : value));
    if (setting.files) takeGlobs(command, option);
    command.addOption(option);
  }
  return (environment = process.env) => resolveSettings(table, command.opts(), environment);
}
