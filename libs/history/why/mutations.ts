import { MUTATOR_KINDS } from '../../resources/mutators.ts';
import type { Step } from '../../engine/fields/field-diff.ts';
import { compileMutator } from '../../policy/mutation/compile.ts';
import type { Mutator } from '../../policy/mutation/mutator.ts';
import { groupKindOf, splitKey, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { stepInto } from '../../engine/fields/field-path.ts';
import type { Archive } from '../archive/archive.ts';
import { isExact, type Version } from '../archive/versions.ts';
import type { Mutation } from './links.ts';
import { mutationsIn } from './mutated-fields.ts';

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

/** Undefined for one that is invalid, or that every admission pod has refused. */
function runnable(manifest: StoredObject): Mutator | undefined {
  const byPod = stepInto(stepInto(manifest, 'status'), 'byPod');
  const isRefusal = (pod: unknown): boolean =>
    stepInto(pod, 'observedGeneration') === manifest.metadata.generation && stepInto(pod, 'enforced') !== true;
  if (Array.isArray(byPod) && byPod.length > 0 && byPod.every(isRefusal)) return undefined;
  try {
    return compileMutator(manifest, { externalData: true });
  } catch {
    return undefined;
  }
}

/** What our mutators did to some versions of one object, by sequence. With `field`, only what they did there. */
export async function findMutations(
  archive: Archive,
  versions: Version[],
  field: readonly Step[] = [],
): Promise<Map<number, Mutation[]>> {
  const found = new Map<number, Mutation[]>();
  const sourcesOf = (kinds: string[]): string[] =>
    Object.entries(archive.extent.sources).flatMap(([id, source]) =>
      kinds.includes(groupKindOf(source)) && !isProjected(source) ? id : [],
    );
  const written = versions.filter((each) => each.facts.role === 'intent' && isExact(each));
  const [first] = written;
  const sources = sourcesOf(MUTATOR_KINDS.map(groupKindOf));
  if (!first || sources.length === 0) return found;
  const manifests = [...(await readTrails(archive, sources)).values()];
  if (manifests.length === 0) return found;

  const { namespace } = splitKey(first.key);
  const [own] = (await readTrails(archive, [first.source], first.key)).values();
  const [namespaces] = namespace ? (await readTrails(archive, sourcesOf(['Namespace']), namespace)).values() : [];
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
