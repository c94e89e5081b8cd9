import { groupKindOf, splitKey } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { isSelective } from '../../shared/records/sources.ts';
import type { Archive } from '../archive/archive.ts';
import type { Version, Versions } from '../archive/versions.ts';
import { Causes, type Account } from './causes.ts';
import { memoized } from './family.ts';
import { extend, idOf, setsOwners, Ties, type Named } from './ties.ts';

type Relative = Version & { user: string | undefined };

function withUser(version: Version): Relative {
  return { ...version, user: version.credit?.type === 'witnessed' ? version.credit.user.username : undefined };
}

/** Reads the owners, siblings and dependents of an object, so that `Causes` can judge its versions. */
export class Relatives {
  readonly #archive: Archive;
  readonly #versions: Versions;
  /** By the id of each member of a family. */
  readonly #families = new Map<string, { causes: Causes<Relative>; members: Relative[] }>();

  constructor(archive: Archive, versions: Versions) {
    this.#archive = archive;
    this.#versions = versions;
  }

  async accountFor(version: Version): Promise<Account<Version>> {
    const { role } = version.facts;
    const isOwned = version.owners.length > 0 || setsOwners(version);
    if (role === 'intent' && !isOwned) return { causes: [] };
    const { causes, members } =
      this.#families.get(idOf(version)) ?? (await this.#readFamily(version, isOwned || role === 'status'));
    const isGone = ({ change }: Version): boolean => change === 'deleted' || change === 'left';
    // The family may have the object from another source.
    const same = members.find(
      (each) =>
        each.uid === version.uid &&
        each.resourceVersion === version.resourceVersion &&
        isGone(each) === isGone(version),
    );
    return same ? causes.accountFor(same) : { causes: [] };
  }

  async #readFamily(version: Version, hasTies: boolean): Promise<{ causes: Causes<Relative>; members: Relative[] }> {
    const { namespace = '' } = splitKey(version.key);
    const ties = hasTies ? this.#tiesIn(namespace) : new Ties(this.#archive, this.#versions, namespace);
    const { objects, owners, dependents } = ties;
    const [line, ids] = [new Set([idOf(version)]), new Set<string>()];
    let members: Relative[] = [];
    // An object that was adopted has another owner than its name suggests, which shows only once it has been read.
    for (let read = 0; ; read = ids.size) {
      if (hasTies) await ties.readFor(line);
      extend(line, owners);
      for (const id of line) ids.add(id);
      extend(ids, dependents);
      if (ids.size === read) break;
      const named: Named[] = [...ids].map((id) => objects.get(id) ?? version);
      if (namespace) named.push({ apiVersion: 'v1', kind: 'Namespace', key: namespace });
      members = (await this.#versionsOf(named)).flat().map(withUser);
      if (hasTies) await ties.addFrom(members);
    }
    const family = { causes: new Causes(members), members };
    // Any other member may have owners that this family lacks, and a cluster-scoped one dependents elsewhere.
    for (const id of hasTies ? ids : []) {
      const isWhole = line.has(id) || [...(owners.get(id) ?? [])].every((owner) => ids.has(owner));
      if (isWhole && (splitKey(objects.get(id)?.key ?? '').namespace ?? '') === namespace)
        this.#families.set(id, family);
    }
    return family;
  }

  /** Each object's versions, from the fullest source that has it. */
  async #versionsOf(objects: Named[]): Promise<Version[][]> {
    const sources = Object.entries(this.#archive.extent.sources);
    const wanted = new Map<string, Set<string>>();
    const places = objects.map((object) =>
      sources
        .filter(([, source]) => groupKindOf(source) === groupKindOf(object))
        .map(([id, source]) => {
          wanted.set(id, (wanted.get(id) ?? new Set<string>()).add(object.key));
          return { id, key: object.key, lacks: Number(isSelective(source)) + 2 * Number(isProjected(source)) };
        }),
    );
    await this.#versions.preload(wanted);
    const fullest = async (candidates: (typeof places)[number]): Promise<Version[]> => {
      const all = await Promise.all(
        candidates.map(async ({ id, key, lacks }) => ({ lacks, versions: await this.#versions.of(id, key) })),
      );
      const latest = ({ versions }: (typeof all)[number]): number => Number(versions.at(-1)?.resourceVersion ?? 0);
      return all.sort((a, b) => latest(b) - latest(a) || a.lacks - b.lacks)[0]?.versions ?? [];
    };
    return Promise.all(places.map(fullest));
  }

  readonly #tiesIn = memoized((namespace: string) => new Ties(this.#archive, this.#versions, namespace));
}
