import type { VersionEntry } from '../../server/objects.ts';
import type { Route } from '../route.ts';

export function isGone({ change }: VersionEntry): boolean {
  return change === 'deleted' || change === 'left';
}

/** The version in force at a position of the log. */
export function versionAt(versions: VersionEntry[], position: string): VersionEntry | undefined {
  return versions.findLast(({ sequence }) => sequence <= Number(position));
}

/**
 * A link names a version by a position, by a time, or as a write's answer does: by its uid and, unless the write
 * removed the object, its resource version. A link with none of these follows the latest version.
 */
export function chosenVersion(
  versions: VersionEntry[],
  { at, time, uid, rv }: Route['params'],
): VersionEntry | undefined {
  if (at !== undefined) return versionAt(versions, at);
  if (time !== undefined) return versions.findLast(({ timeMs }) => timeMs <= Date.parse(time));
  if (uid === undefined) return versions.at(-1);
  return versions.find((each) => each.uid === uid && (rv === undefined ? isGone(each) : each.resourceVersion === rv));
}

/** The parameters that choose this version, and clear every other way to choose one. */
export function choosing(version: VersionEntry | undefined): Record<string, number | undefined> {
  return { at: version?.sequence, time: undefined, uid: undefined, rv: undefined };
}

/** The version to compare with: the one that `from` names, unless that is the chosen one, and otherwise the one before. */
export function baseVersion(
  versions: VersionEntry[],
  chosen: VersionEntry,
  from: string | undefined,
): VersionEntry | undefined {
  const named = from === undefined ? undefined : versionAt(versions, from);
  return named && named !== chosen ? named : versions[versions.indexOf(chosen) - 1];
}

/** The versions whose changes add up to the difference between two, oldest first. */
export function versionsBetween(versions: VersionEntry[], a: VersionEntry, b: VersionEntry): VersionEntry[] {
  const [first, last] = [Math.min(a.sequence, b.sequence), Math.max(a.sequence, b.sequence)];
  return versions.filter(({ sequence }) => sequence > first && sequence <= last);
}

/** The chosen version heads the page, while in a narrow window the lists come after all of its text. */
export function showChosen(): void {
  scrollTo(0, 0);
}
