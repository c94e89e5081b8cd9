import { parsePath } from '../../../libs/engine/fields/field-path.ts';
import { parsePoint, parseTime } from '../../../libs/history/archive/points.ts';
import {
  duration,
  integer,
  listOf,
  oneOf,
  onOrOff,
  text,
  type SettingsOf,
  type SettingTable,
} from '../../../libs/shared/process/settings.ts';
import { archiveSettings } from '../../connect/archive.ts';
import { inspectSettings } from '../../connect/log.ts';
import { outputSettings } from '../../options.ts';

export const OUTCOMES = ['success', 'conflict', 'error', 'terminal', 'timeout', 'aborted'] as const;

const objectSettings = {
  namespace: { value: 'name', short: '-n', env: false, help: 'its namespace, if not "default"', parse: text },
  field: { value: 'path', env: false, help: 'only changes to this field, such as spec.replicas', parse: parsePath },
} satisfies SettingTable;

const since = { value: 'time', env: false, help: 'from this time, or this long ago', parse: parseTime } as const;
const until = { ...since, help: 'up to this time, or this long ago' } as const;
const limit = {
  value: 'count',
  env: false,
  default: '100',
  help: 'show the latest this many',
  parse: integer(1, 100_000),
} as const;

export const statusSettings = {
  wait: {
    value: 'duration',
    env: false,
    help: 'wait this long for the instance to be at work, and fail if it is not',
    parse: duration(0, 86_400_000),
  },
  ...outputSettings,
  ...inspectSettings,
} satisfies SettingTable;

export const tailSettings = {
  kind: { value: 'kind', env: false, help: 'the same as the argument', parse: text },
  namespace: { value: 'name', short: '-n', env: false, help: 'only this namespace', parse: text },
  controller: { value: 'name', short: '-c', env: false, help: "only this controller's runs", parse: text },
  since: { value: 'duration', env: false, help: 'begin this long ago', parse: duration(0, 3650 * 86_400_000) },
  ...outputSettings,
  ...inspectSettings,
} satisfies SettingTable;

export const changesSettings = {
  namespace: { value: 'name', short: '-n', env: false, help: 'only this namespace', parse: text },
  since: { ...since, help: `${since.help}; by default an hour, or all of a bundle` },
  until,
  kind: { value: 'kind', env: false, help: 'only changes to this kind, or that led to some', parse: text },
  user: { value: 'name', env: false, help: 'only users and field managers with this in their name', parse: text },
  limit: { ...limit, default: '50' },
  ...outputSettings,
  ...archiveSettings,
} satisfies SettingTable;

export const whySettings = {
  ...objectSettings,
  at: { value: 'point', env: false, help: 'the last change up to this time or position', parse: parsePoint },
  ...outputSettings,
  ...archiveSettings,
} satisfies SettingTable;

export const historySettings = {
  ...objectSettings,
  since,
  ...outputSettings,
  ...archiveSettings,
} satisfies SettingTable;

export const runsSettings = {
  controller: { value: 'name', short: '-c', env: false, help: "only this controller's runs", parse: text },
  key: { value: 'key', env: false, help: 'only this key, such as shop/app', parse: text },
  outcome: {
    value: 'results',
    env: false,
    repeatable: true,
    help: `only these: ${OUTCOMES.join(', ')}, or failed for all but success`,
    parse: listOf(oneOf([...OUTCOMES, 'failed'])),
  },
  since,
  until,
  limit,
  byVersion: { ...onOrOff, env: false, help: 'sum up each version of the code, with its first error' },
  ...outputSettings,
  ...archiveSettings,
} satisfies SettingTable;

export type ChangesSettings = SettingsOf<typeof changesSettings>;
export type WhySettings = SettingsOf<typeof whySettings>;
export type HistorySettings = SettingsOf<typeof historySettings>;
export type RunsSettings = SettingsOf<typeof runsSettings>;
