import type { Step } from '../../engine/fields/field-diff.ts';
import type { KindName } from '../../shared/kube/objects.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { Archive, Extent } from './archive.ts';
import { findObject, whyNoVersions, type TypedObject } from './object-names.ts';
import { RunSearch } from './run-search.ts';
import { describeBreak, isExact, refuseHiddenField, touchingField, Versions, type Version } from './versions.ts';
import type { Mutation } from '../why/mutated-fields.ts';
import { findMutations } from '../why/mutations.ts';
import { findWriter, ownerAsWriter, type Writer } from '../why/writers.ts';

/** A version as commands print it. */
export interface Change
  extends
    KindName,
    Pick<Version, 'key' | 'sequence' | 'time' | 'change' | 'uid' | 'resourceVersion' | 'missingBefore'> {
  changes: { path: string; before?: unknown; after?: unknown }[];
  /** Says what `missingBefore` means here. */
  note?: string | undefined;
}

export interface ObjectHistory extends KindName {
  key: string;
  notes: string[];
  /** Oldest first. */
  versions: (Change & { writer: Writer; mutations?: Mutation[] | undefined })[];
}

export function changeOf(version: Version, extent: Extent): Change {
  const {
    source: _source,
    managers: _managers,
    owners: _owners,
    facts: _facts,
    credit: _credit,
    changes,
    ...rest
  } = version;
  const plain = changes.map(({ path, before, after }) => ({ path, before, after }));
  return { ...rest, changes: plain, note: describeBreak(version, extent) };
}

/** That a run wrote a version proves nothing of one field, if the field may have been set in a version that is missing. */
export function canProve(version: Version, field: readonly Step[] | undefined): boolean {
  return !field || isExact(version) || version.change === 'deleted';
}

export async function readHistory(
  archive: Archive,
  typed: TypedObject,
  { field, sinceMs = 0 }: { field?: Step[] | undefined; sinceMs?: number | undefined } = {},
): Promise<ObjectHistory> {
  const { extent } = archive;
  const versions = new Versions(archive);
  const found = await findObject(typed, extent, versions, field);
  if (!found) throw new UserError(whyNoVersions(typed, extent));
  if (field) refuseHiddenField(extent.sources[found.source] ?? found, field);
  const { source, ...object } = found;
  const all = await versions.of(source, found.key, field);
  const search = new RunSearch(archive);
  const mutations = await findMutations(archive, await versions.of(source, found.key), field);
  const history: ObjectHistory = { ...object, versions: [] };
  for (const version of field ? touchingField(all) : all) {
    if (Date.parse(version.time) < sinceMs) continue;
    const writer = canProve(version, field)
      ? (await findWriter(version, search, extent)).writer
      : ownerAsWriter(version);
    history.versions.push({ ...changeOf(version, extent), writer, mutations: mutations.get(version.sequence) });
  }
  return history;
}
