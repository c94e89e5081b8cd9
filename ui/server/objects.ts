import type { Archive } from '../../libs/history/archive/archive.ts';
import type { Marks, RunMark } from '../../libs/history/timeline/marks.ts';
import { readHistory, type Change } from '../../libs/history/archive/object-history.ts';
import { keysOf, type TypedObject } from '../../libs/history/archive/object-names.ts';
import { describeMutation } from '../../libs/history/why/conclusion.ts';
import { isUnauthenticated, NOT_AUTHENTICATED } from '../../libs/history/why/names.ts';
import { CHANGE_WORDS, remarkOn } from '../../libs/history/why/words.ts';
import type { Writer } from '../../libs/history/why/writers.ts';
import { splitKey, type KindName, type StoredObject } from '../../libs/shared/kube/objects.ts';
import { isSecretKind } from '../../libs/shared/kube/redaction.ts';
import { UserError } from '../../libs/shared/process/errors.ts';

const MAX_PATHS = 3;
const MAX_RUNS = 1000;

export interface ObjectAddress {
  /** The kind, with its group. */
  kind: string;
  key: string;
  at?: number | undefined;
}

export interface VersionEntry extends Pick<Change, 'sequence' | 'change' | 'uid' | 'resourceVersion'> {
  timeMs: number;
  /** The change, in words. */
  status: string;
  /** The first few field paths that a modification touched. */
  paths: string[];
  pathCount: number;
  writer: Writer;
  remarks: string[];
}

export interface VersionList {
  /** As history names it, whatever the link called it. */
  object: KindName & { key: string };
  notes: string[];
  /** Oldest first. */
  versions: VersionEntry[];
}

export interface ObjectActivity {
  /** The sequence of the object's latest version. The page reads the versions again when it changes. */
  lastSequence: number | undefined;
  lastTimeMs: number;
  /** The latest runs, newest first. */
  runs: RunMark[];
  runCount: number;
}

export function typedObject({ kind, key, at }: ObjectAddress): TypedObject {
  return { kind, ...splitKey(key), holding: at };
}

export async function readVersions(archive: Archive, address: ObjectAddress): Promise<VersionList> {
  const { notes, versions, ...object } = await readHistory(archive, typedObject(address));
  return {
    object,
    notes: isSecretKind(object)
      ? [...notes, "A Secret's values are not recorded, so a change to one shows no difference."]
      : notes,
    versions: versions.map(
      ({ sequence, change, uid, resourceVersion, time, changes, writer, note, mutations = [] }) => {
        const paths = change === 'modified' ? changes.map(({ path }) => path) : [];
        return {
          sequence,
          change,
          uid,
          resourceVersion,
          timeMs: Date.parse(time),
          status: CHANGE_WORDS[change],
          paths: paths.slice(0, MAX_PATHS),
          pathCount: paths.length,
          writer,
          remarks: [
            note,
            remarkOn(writer),
            isUnauthenticated(writer) ? NOT_AUTHENTICATED : undefined,
            ...mutations.map((mutation) => `${describeMutation(mutation)}.`),
          ].filter((remark) => remark !== undefined),
        };
      },
    ),
  };
}

/** Null for a deletion. */
export async function readVersion(archive: Archive, key: string, sequence: number): Promise<StoredObject | null> {
  for (const each of keysOf(splitKey(key))) {
    for await (const { event } of archive.events({ key: each, from: sequence, through: sequence })) {
      return 'object' in event ? event.object : null;
    }
  }
  throw new UserError(`History no longer has a version of ${key} at position ${sequence}.`);
}

export function activityOfObject(marks: Marks, { kind, key }: ObjectAddress): ObjectActivity {
  const row = marks.row(kind, key);
  const versions = [...(row?.versions.values() ?? [])].flat();
  const runs = row?.runs ?? [];
  return {
    lastSequence: versions.reduce((last, { sequence }) => Math.max(last, sequence), 0) || undefined,
    lastTimeMs: versions.reduce((last, { timeMs }) => Math.max(last, timeMs), 0),
    runs: runs.toSorted((a, b) => b.timeMs - a.timeMs).slice(0, MAX_RUNS),
    runCount: runs.length,
  };
}
