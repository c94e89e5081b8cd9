import { HistoryMovedError, type Archive } from '../../libs/history/archive/archive.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import {
  flagOf,
  PATH_SEPARATOR,
  someFiles,
  type SettingsOf,
  type SettingTable,
} from '../../libs/shared/process/settings.ts';
import { inspectSettings, withLog } from './log.ts';
import { Progress } from '../output/progress.ts';

/** The common fields of a flag that names bundles. */
export const bundlesSetting = { ...someFiles, value: 'bundle' } as const;

/** Where a command finds history. */
export const archiveSettings = {
  file: {
    ...bundlesSetting,
    short: '-f',
    help: 'read this bundle, or folder of them, in place of NATS; may be repeated',
  },
  ...inspectSettings,
} satisfies SettingTable;

export type ArchiveSettings = SettingsOf<typeof archiveSettings>;

/** Of the flags as they were typed, the words with which another command finds the same history. They hold no credentials. */
export function archiveFlagsIn(typed: Record<string, string | undefined>): string[] {
  if (typed.file !== undefined) return typed.file.split(PATH_SEPARATOR).flatMap((path) => ['-f', path]);
  const servers = typed.natsUrl === undefined ? undefined : archiveSettings.natsUrl.parse(typed.natsUrl);
  return Object.entries<SettingTable[string]>(inspectSettings).flatMap(([name, { confidential }]) => {
    const open = confidential ? undefined : typed[name];
    const value = name === 'natsUrl' ? servers?.map(({ protocol, host }) => `${protocol}//${host}`).join() : open;
    return value === undefined ? [] : [flagOf(name), value];
  });
}

/** `log` is undefined for a bundle. */
type Use<T> = (archive: Archive, progress: Progress, log?: LogConnection) => Promise<T>;

/** Opens the bundles, or else the live log. The progress line is gone by the time that this ends. */
export async function withArchive<T>(settings: ArchiveSettings, use: Use<T>): Promise<T> {
  const progress = new Progress();
  try {
    if (settings.file !== undefined) {
      const bundle = await (await import('../../libs/history/joined/open.ts')).openBundles(settings.file);
      return await use(bundle, progress).finally(() => bundle.close());
    }
    const { openLiveArchive } = await import('../../libs/history/archive/live-archive.ts');
    return await withLog(settings, async (log) => use(await openLiveArchive(log), progress, log));
  } finally {
    progress.clear();
  }
}

const MAX_ATTEMPTS = 5;

/** For work that has printed nothing when it fails, and so can start over if compaction overtakes it. */
export async function withSteadyArchive<T>(settings: ArchiveSettings, use: Use<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await withArchive(settings, use);
    } catch (error) {
      if (!(error instanceof HistoryMovedError) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
