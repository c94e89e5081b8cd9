import { basename } from 'node:path';
import { HistoryMovedError, type Archive } from '../../libs/history/archive/archive.ts';
import { describeHole } from '../../libs/history/archive/holes.ts';
import { openLiveArchive } from '../../libs/history/archive/live-archive.ts';
import { ArchiveMarks } from '../../libs/history/timeline/archive-marks.ts';
import { LiveMarks } from '../../libs/history/timeline/live-marks.ts';
import type { MarkReader } from '../../libs/history/timeline/marks.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import { LiveHealth } from './live-health.ts';

const MAX_ATTEMPTS = 5;

export type Origin =
  | { type: 'live'; instance: string; address: string }
  | {
      type: 'bundle';
      name: string;
      namespaces: string[] | undefined;
      controllers: string[] | undefined;
      holes: string[];
    };

/** The history that the page shows. */
export interface HistorySource {
  origin: Origin;
  reader: MarkReader;
  /** Undefined for a bundle. */
  log?: LogConnection;
  health?: LiveHealth;
  read<T>(use: (archive: Archive) => Promise<T>): Promise<T>;
}

export function liveSource(log: LogConnection): HistorySource {
  return {
    origin: { type: 'live', instance: log.names.instance, address: log.address },
    reader: new LiveMarks(log),
    log,
    health: new LiveHealth(log),
    async read(use) {
      for (let attempt = 1; ; attempt++) {
        log.link.throwIfAborted();
        try {
          return await use(await openLiveArchive(log));
        } catch (error) {
          if (!(error instanceof HistoryMovedError) || attempt === MAX_ATTEMPTS) throw error;
        }
      }
    },
  };
}

export function bundleSource(bundle: Archive, path: string): HistorySource {
  const { namespaces, controllers, holes = [] } = bundle.extent;
  return {
    origin: { type: 'bundle', name: basename(path), namespaces, controllers, holes: holes.map(describeHole) },
    reader: new ArchiveMarks(bundle),
    read: (use) => use(bundle),
  };
}
