import { groupKindOf, keyOf, splitKey, type KindName } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { isSelective } from '../../shared/records/sources.ts';
import type { Archive } from '../archive/archive.ts';
import type { Version, Versions } from '../archive/versions.ts';
import { Causes, type Account } from './causes.ts';
import { memoized } from './family.ts';

type Named = KindName & { key: string };
type Relative = Version & { user: string | undefined };

/** Who owns whom in one namespace, at any time. Objects go by kind and key, so that namesakes are found together. */
interface Ties {
  objects: Map<string, Named>;
  owners: Map<string, Set<string>>;
  dependents: Map<string, Set<string>>;
}

const REFERENCES = Buffer.from('"ownerReferences":[');
const NO_TIES: Ties = { objects: new Map(), owners: new Map(), dependents: new Map() };

function idOf(object: Named): string {
  return `${groupKindOf(object)} ${object.key}`;
}

/** Adds all that can be reached from the members of a set. */
function extend(ids: Set<string>, edges: Ties['owners']): void {
  for (const id of ids) for (const next of edges.get(id) ?? []) ids.add(next);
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
    const isOwned = version.owners.length > 0 || version.changes.some(({ steps }) => steps[1] === 'ownerReferences');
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
    const { objects, owners, dependents } = hasTies ? await this.#tiesIn(namespace) : NO_TIES;
    const ids = new Set([idOf(version)]);
    extend(ids, owners);
    const line = new Set(ids);
    extend(ids, dependents);
    const named = [...ids].map((id) => objects.get(id) ?? version);
    if (namespace) named.push({ apiVersion: 'v1', kind: 'Namespace', key: namespace });
    const members = (await this.#versionsOf(named))
      .flat()
      .map((each) => ({ ...each, user: each.credit?.type === 'witnessed' ? each.credit.user.username : undefined }));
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

  readonly #tiesIn = memoized(async (namespace: string): Promise<Ties> => {
    const { end, sources } = this.#archive.extent;
    const ties: Ties = { objects: new Map(), owners: new Map(), dependents: new Map() };
    const link = (edges: Ties['owners'], from: string, to: string): unknown =>
      edges.set(from, (edges.get(from) ?? new Set<string>()).add(to));
    const seen = new Set<string>();
    for await (const page of this.#archive.unparsed({ from: 1, through: end.sequence, namespaces: [namespace] })) {
      for (const { source, key, json, parse } of page) {
        const [start, kind] = [json.indexOf(REFERENCES), sources[source]];
        if (start < 0 || !kind || key === undefined || (splitKey(key).namespace ?? '') !== namespace) continue;
        // Only the first version with these references needs parsing.
        const mark = `${source} ${key} ${json.toString('latin1', start, json.indexOf(']', start))}`;
        const event = seen.has(mark) ? undefined : parse(json);
        seen.add(mark);
        if (!event || !('object' in event)) continue;
        const dependent = { apiVersion: kind.apiVersion, kind: kind.kind, key };
        ties.objects.set(idOf(dependent), dependent);
        for (const { name, ...ownerKind } of event.object.metadata.ownerReferences ?? []) {
          const owner = {
            ...ownerKind,
            key: (await this.#isClusterScoped(groupKindOf(ownerKind))) ? name : keyOf({ namespace, name }),
          };
          ties.objects.set(idOf(owner), owner);
          link(ties.owners, idOf(dependent), idOf(owner));
          link(ties.dependents, idOf(owner), idOf(dependent));
        }
      }
    }
    return ties;
  });

  readonly #isClusterScoped = memoized(async (groupKind: string): Promise<boolean> => {
    const ofKind = Object.entries(this.#archive.extent.sources).filter(([, each]) => groupKindOf(each) === groupKind);
    const states = await Promise.all(ofKind.map(([id]) => this.#versions.statesOf(id)));
    return states.flat().some(({ namespaced }) => namespaced === false);
  });
}
