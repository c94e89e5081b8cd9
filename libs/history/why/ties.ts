import { groupKindOf, keyOf, splitKey, type KindName, type OwnerReference } from '../../shared/kube/objects.ts';
import type { Archive } from '../archive/archive.ts';
import type { Version, Versions } from '../archive/versions.ts';
import { isEventKind } from '../archive/warnings.ts';
import { memoized } from './family.ts';

export type Named = KindName & { key: string };
type Edges = Map<string, Set<string>>;

const REFERENCES = Buffer.from('"ownerReferences":[');
/** The kinds that Kubernetes names after an owner, with a hyphen and a suffix, and the kinds of those owners. */
const NAMED_AFTER = new Map([
  ['Pod', ['ReplicaSet.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'Job.batch']],
  ['ReplicaSet.apps', ['Deployment.apps']],
  ['Job.batch', ['CronJob.batch']],
]);
const WORKLOADS = new Set([...NAMED_AFTER].flat(2));
/** With more objects than this that are named after no owner, it is quicker to read all of their kind. */
const MAX_STRAYS = 50;

export function idOf(object: Named): string {
  return `${groupKindOf(object)} ${object.key}`;
}

export function setsOwners({ changes }: Version): boolean {
  return changes.some(({ steps }) => steps[1] === 'ownerReferences');
}

/** Adds all that can be reached from the members of a set. */
export function extend(ids: Set<string>, edges: Edges): void {
  for (const id of ids) for (const next of edges.get(id) ?? []) ids.add(next);
}

/**
 * Who may own whom in one namespace, at any time. It decides only which objects are read: causes go by the references in
 * their versions. Objects go by kind and key, so that namesakes are found together.
 */
export class Ties {
  readonly objects: Map<string, Named> = new Map();
  readonly owners: Edges = new Map();
  readonly dependents: Edges = new Map();
  readonly #archive: Archive;
  readonly #versions: Versions;
  readonly #namespace: string;
  readonly #scanned = new Set<string>();
  #named: Promise<Set<string>> | undefined;

  constructor(archive: Archive, versions: Versions, namespace: string) {
    this.#namespace = namespace;
    this.#archive = archive;
    this.#versions = versions;
  }

  async addFrom(versions: readonly Version[]): Promise<void> {
    for (const version of versions.filter(setsOwners)) await this.#add(version, version.owners);
  }

  async #add(dependent: Named, references: readonly OwnerReference[]): Promise<void> {
    const { namespace } = splitKey(dependent.key);
    for (const { apiVersion, kind, name } of references) {
      const isClusterScoped = await this.#isClusterScoped(groupKindOf({ apiVersion, kind }));
      this.#link(dependent, { apiVersion, kind, key: isClusterScoped ? name : keyOf({ namespace, name }) });
    }
  }

  /** Reads enough to know the dependents of these objects. */
  async readFor(ids: Iterable<string>): Promise<void> {
    const named = await (this.#named ??= this.#linkByName());
    const isCovered = (id: string): boolean => WORKLOADS.has(id.slice(0, id.indexOf(' ')));
    const wantsAll = ![...ids].every(isCovered);
    const sources = Object.entries(this.#archive.extent.sources).flatMap(([id, source]) => {
      const isWanted = wantsAll ? !isEventKind(source) : NAMED_AFTER.has(groupKindOf(source));
      return isWanted && !named.has(id) && !this.#scanned.has(id) ? id : [];
    });
    // NATS is quickest with one source at a time. An archive without an index is read whole in any case.
    if (this.#archive.keys) await Promise.all(sources.map((id) => this.#scan([id])));
    else if (sources.length > 0) await this.#scan(Object.keys(this.#archive.extent.sources));
  }

  /**
   * Most versions are of objects that are named after their owners, and those need not be read. Returns the sources
   * that need no scan.
   */
  async #linkByName(): Promise<Set<string>> {
    const { extent } = this.#archive;
    const sources = Object.entries(extent.sources).filter(([, each]) => WORKLOADS.has(groupKindOf(each)));
    const lists = await Promise.all(
      sources.map(async ([source, { apiVersion, kind }]) => {
        const keys = this.#namespace ? await this.#archive.keys?.(source, this.#namespace) : undefined;
        const ownerKinds = NAMED_AFTER.get(groupKindOf({ apiVersion, kind }));
        return { source, ownerKinds, objects: keys?.map((key) => ({ apiVersion, kind, key })) };
      }),
    );
    const known = new Map(lists.flatMap(({ objects = [] }) => objects.map((each) => [idOf(each), each] as const)));
    const done = new Set<string>();
    for (const { source, ownerKinds, objects } of lists) {
      if (!objects || !ownerKinds) continue;
      const strays: Named[] = [];
      for (const object of objects) {
        const stem = /^(.+)-[^-/]+$/.exec(object.key)?.[1];
        const owners = stem ? ownerKinds.flatMap((kind) => known.get(`${kind} ${stem}`) ?? []) : [];
        for (const owner of owners) this.#link(object, owner);
        if (owners.length === 0) strays.push(object);
      }
      if (strays.length > MAX_STRAYS) continue;
      await Promise.all(strays.map(async ({ key }) => this.addFrom(await this.#versions.of(source, key))));
      done.add(source);
    }
    return done;
  }

  async #scan(sources: string[]): Promise<void> {
    const namespace = this.#namespace;
    const query = { from: 1, through: this.#archive.extent.end.sequence, sources, namespaces: [namespace] };
    const seen = new Set<string>();
    for await (const page of this.#archive.unparsed(query)) {
      for (const { source, key, json, parse } of page) {
        const [start, kind] = [json.indexOf(REFERENCES), this.#archive.extent.sources[source]];
        if (start < 0 || !kind || key === undefined || (splitKey(key).namespace ?? '') !== namespace) continue;
        // Only the first version with these references needs parsing.
        const mark = `${source} ${key} ${json.toString('latin1', start, json.indexOf(']', start))}`;
        const event = seen.has(mark) ? undefined : parse(json);
        seen.add(mark);
        if (event && 'object' in event)
          await this.#add(
            { apiVersion: kind.apiVersion, kind: kind.kind, key },
            event.object.metadata.ownerReferences ?? [],
          );
      }
    }
    for (const source of sources) this.#scanned.add(source);
  }

  #link(dependent: Named, owner: Named): void {
    const [from, to] = [idOf(dependent), idOf(owner)];
    this.objects.set(from, dependent).set(to, owner);
    this.owners.set(from, (this.owners.get(from) ?? new Set<string>()).add(to));
    this.dependents.set(to, (this.dependents.get(to) ?? new Set<string>()).add(from));
  }

  readonly #isClusterScoped = memoized(async (groupKind: string): Promise<boolean> => {
    const ofKind = Object.entries(this.#archive.extent.sources).filter(([, each]) => groupKindOf(each) === groupKind);
    const states = await Promise.all(ofKind.map(([id]) => this.#versions.statesOf(id)));
    return states.flat().some(({ namespaced }) => namespaced === false);
  });
}
