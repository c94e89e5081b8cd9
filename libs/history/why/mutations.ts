import type { Step } from '../../engine/fields/field-diff.ts';
import type { Mutator } from '../../policy/mutation/mutator.ts';
import { groupKindOf, groupOf, splitKey, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import type { Source } from '../../shared/records/sources.ts';
import type { Archive } from '../archive/archive.ts';
import { isExact, type Version } from '../archive/versions.ts';
import type { Mutation } from './mutated-fields.ts';

const MUTATORS_GROUP = 'mutations.gatekeeper.sh';

/** An object's versions, oldest first. A tombstone has no object. */
type Trail = { sequence: number; object: StoredObject | undefined }[];

function lastAt(trail: Trail | undefined, sequence: number): StoredObject | undefined {
  return trail?.findLast((each) => each.sequence < sequence)?.object;
}

/** By source and key. */
async function readTrails(archive: Archive, sources: string[], key?: string): Promise<Map<string, Trail>> {
  const trails = new Map<string, Trail>();
  for await (const { source, sequence, event } of archive.events({ sources, key })) {
    if (event.type === 'state' || event.type === 'progress') continue;
    const object = event.type === 'deleted' ? undefined : event.object;
    const id = `${source} ${event.type === 'deleted' ? event.name : event.object.metadata.name}`;
    if (!trails.has(id)) trails.set(id, []);
    trails.get(id)?.push({ sequence, object });
  }
  return trails;
}

/** What our mutators did to some versions of one object, by sequence. With `field`, only what they did there. */
export async function findMutations(
  archive: Archive,
  versions: Version[],
  field: readonly Step[] = [],
): Promise<Map<number, Mutation[]>> {
  const found = new Map<number, Mutation[]>();
  const sourcesOf = (isWanted: (source: Source) => boolean): string[] =>
    Object.entries(archive.extent.sources).flatMap(([id, source]) =>
      isWanted(source) && !isProjected(source) ? id : [],
    );
  const written = versions.filter((each) => each.facts.role === 'intent' && isExact(each));
  const [first] = written;
  const sources = sourcesOf(({ apiVersion }) => groupOf(apiVersion) === MUTATORS_GROUP);
  if (!first || sources.length === 0) return found;
  const manifests = [...(await readTrails(archive, sources)).values()];
  if (manifests.length === 0) return found;
  // The mutators' schemas are slow to load, and most clusters have no mutator.
  const { mutationsIn, runnable } = await import('./mutated-fields.ts');

  const { namespace } = splitKey(first.key);
  const [own] = (await readTrails(archive, [first.source], first.key)).values();
  const [namespaces] = namespace
    ? (
        await readTrails(
          archive,
          sourcesOf((source) => groupKindOf(source) === 'Namespace'),
          namespace,
        )
      ).values()
    : [];
  const compiled = new Map<StoredObject, Mutator | undefined>();
  for (const { sequence, change, managers } of written) {
    const object = lastAt(own, sequence + 1);
    const mutators = manifests.flatMap((trail) => {
      const manifest = lastAt(trail, sequence);
      if (manifest && !compiled.has(manifest)) compiled.set(manifest, runnable(manifest));
      return (manifest && compiled.get(manifest)) ?? [];
    });
    const previous = change === 'created' ? undefined : lastAt(own, sequence);
    const write = object && { object, previous, managers, namespace: lastAt(namespaces, sequence) };
    const mutations = write ? mutationsIn(write, mutators, field) : [];
    if (mutations.length > 0) found.set(sequence, mutations);
  }
  return found;
}
