import type { ChangeList } from '../../libs/history/changes/list.ts';
import { readChanges, type ChangesQuery } from '../../libs/history/changes/read-changes.ts';
import { controllerNames } from '../../libs/history/live/status.ts';
import { excerpts } from '../../libs/history/why/excerpts.ts';
import type { HistorySource } from './history-source.ts';

const MAX_FIELDS = 4;
const VALUE_WIDTH = 100;

interface BriefField {
  path: string;
  before: string | undefined;
  after: string | undefined;
}

export interface ShownChanges extends Omit<ChangeList, 'changes'> {
  /** Whole values may be megabytes, so each entry has only excerpts of its first fields. */
  changes: (ChangeList['changes'][number] & { fields: BriefField[]; fieldCount: number })[];
  /** How long the answer took. The page asks again less often if that was long. */
  tookMs: number;
}

export async function showChanges(source: HistorySource, query: ChangesQuery): Promise<ShownChanges> {
  const began = performance.now();
  const reading = source.read((archive) => readChanges(archive, query, source.log));
  source.reader.giveWayTo(reading);
  const list = await reading;
  const changes = list.changes.map((entry) => ({
    ...entry,
    changes: [],
    fields: entry.changes.slice(0, MAX_FIELDS).map(({ path, before, after }) => {
      const [old, fresh] = excerpts(before, after, VALUE_WIDTH);
      return { path, before: old, after: fresh };
    }),
    fieldCount: entry.changes.length,
  }));
  return { ...list, changes, tookMs: performance.now() - began };
}

/** Whether no controller is there, and none has left a run. */
export async function isRecorder(source: HistorySource): Promise<boolean> {
  const { log } = source;
  if (log && (await controllerNames(log, log.link)).length > 0) return false;
  return source.read(async (archive) => {
    const runs = archive.runs()[Symbol.asyncIterator]();
    const { done = false } = await runs.next();
    await runs.return?.();
    return done;
  });
}
