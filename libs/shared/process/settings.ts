import { UserError } from './errors.ts';
import { formatDuration, formatSize, parseDuration, parseSize } from './units.ts';

/** One setting. Its key in a table gives the flag (`healthAddr`, `--health-addr`) and the variable (`TIDELOG_HEALTH_ADDR`). */
export interface Setting<T> {
  /** What the value is, as the help shows it. */
  value: string;
  help: string;
  /** Such as `-n`. */
  short?: string;
  /** The environment variable, where custom has already named it, or false for a choice made anew each time. */
  env?: string | false;
  /** The default, as a user would type it. */
  default?: string | undefined;
  /** The flag may be repeated; the values are joined with commas before they are parsed. */
  repeatable?: boolean;
  /** The flag names files, and may be repeated or followed by more of them. Use `PATH_SEPARATOR` to part the values. */
  files?: boolean;
  /** What the flag means when it is given no value. Without this it needs one. */
  bare?: string;
  /** The value may hold a password, so no message repeats it. */
  confidential?: boolean;
  parse: (text: string) => T;
}

/** No path can contain it. */
export const PATH_SEPARATOR = '\0';

export type SettingTable = Record<string, Setting<unknown>>;

export type SettingsOf<Table extends SettingTable> = {
  [Name in keyof Table]:
    ReturnType<Table[Name]['parse']> | (Table[Name] extends { default: string } ? never : undefined);
};

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

export function variableOf(name: string, setting: Setting<unknown>): string {
  if (setting.env === false) return '';
  return setting.env ?? `TIDELOG_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}

/** A flag wins over its variable, and that over the default. An empty variable counts as unset. */
export function resolveSettings<Table extends SettingTable>(
  table: Table,
  flags: Record<string, string | undefined>,
  environment: Record<string, string | undefined>,
): SettingsOf<Table> {
  const entries = Object.entries(table).map(([name, setting]) => {
    const variable = variableOf(name, setting);
    const given = flags[name] ?? (environment[variable]?.trim() || setting.default);
    try {
      return [name, given === undefined ? undefined : setting.parse(given)];
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      const origin = flags[name] === undefined ? variable : flagOf(name);
      const shown = setting.confidential ? '' : ` ${JSON.stringify(given)}`;
      throw new UserError(`${origin}${shown} is not valid. ${error.message}`);
    }
  });
  return Object.fromEntries(entries) as SettingsOf<Table>;
}

export function text(value: string): string {
  if (value === '') throw new UserError('It cannot be empty.');
  return value;
}

/** The common fields of a setting that names one file or more. */
export const someFiles = {
  files: true,
  env: false,
  parse: (value: string): string[] => value.split(PATH_SEPARATOR).map(text),
} as const;

export function matching(pattern: RegExp, advice: string): (value: string) => string {
  return (value) => {
    if (!pattern.test(value)) throw new UserError(advice);
    return value;
  };
}

export function oneOf<const Choice extends string>(choices: readonly Choice[]): (value: string) => Choice {
  return (value) => {
    const choice = choices.find((each) => each === value);
    if (choice === undefined) throw new UserError(`Choose from ${choices.join(', ')}.`);
    return choice;
  };
}

/** The common fields of a boolean setting: `--flag`, `--flag=true` or `--flag=false`. */
export const onOrOff = {
  value: 'true|false',
  bare: 'true',
  parse: (value: string): boolean => oneOf(['true', 'false'])(value) === 'true',
};

export function listOf<T>(parse: (item: string) => T): (value: string) => T[] {
  return (value) =>
    value
      .split(/[,\s]+/)
      .filter(Boolean)
      .map(parse);
}

export function integer(min: number, max: number): (value: string) => number {
  return (value) => {
    if (!/^\d+$/.test(value) || Number(value) < min || Number(value) > max) {
      throw new UserError(`Give a whole number from ${min} to ${max}.`);
    }
    return Number(value);
  };
}

export function duration(minMs: number, maxMs: number): (value: string) => number {
  return (value) => {
    const durationMs = parseDuration(value);
    if (durationMs < minMs || durationMs > maxMs) {
      throw new UserError(`Give a duration from ${formatDuration(minMs)} to ${formatDuration(maxMs)}.`);
    }
    return durationMs;
  };
}

export function size(minBytes: number): (value: string) => number {
  return (value) => {
    const bytes = parseSize(value);
    if (bytes < minBytes || !Number.isSafeInteger(bytes)) {
      throw new UserError(`Give a size of at least ${formatSize(minBytes)}.`);
    }
    return bytes;
  };
}

export interface Address {
  /** Undefined means every interface. */
  host: string | undefined;
  port: number;
}

export function address(value: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/.exec(value) ?? [];
  if (port === undefined || Number(port) > 65_535) throw new UserError('Give HOST:PORT, or :PORT for every interface.');
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}
