import { statSync } from 'node:fs';
import { isatty } from 'node:tty';
import { ExpansionError, ExpansionSystem } from '../../../../libs/policy/expansion/system.ts';
import { textOf, type JsonObject } from '../../../../libs/shared/json/values.ts';
import { MutationError, type MutationSystem } from '../../../../libs/policy/mutation/system.ts';
import { ExpansionTemplate } from '../../../../libs/resources/expansion-template.ts';
import { groupKindOf, type KindName } from '../../../../libs/shared/kube/objects.ts';
import { UserError } from '../../../../libs/shared/process/errors.ts';
import { idOf } from './constraints.ts';
import { readManifests, titleOf, type Manifest } from './files.ts';
import { warnOfMisspeltKinds } from './kinds.ts';
import { isMutator, loadMutators, mutatorsFor, offlineMutation } from './mutators.ts';
import type { Namespaces } from './namespaces.ts';
import type { Notes } from '../notes.ts';

const STDIN_WARNING_MS = 5000;

export type Expansion = Pick<ExpansionSystem, 'counts' | 'expand'>;

function kindOf(object: JsonObject): KindName {
  return { apiVersion: textOf(object, 'apiVersion'), kind: textOf(object, 'kind') };
}

/** Compares the group and the kind, not the version. */
export function isOfKind(object: JsonObject, kind: KindName): boolean {
  return groupKindOf(kindOf(object)) === groupKindOf(kind);
}

/** The objects in the files and, unless it is a terminal, on standard input. */
export async function readInput(paths: string[], notes: Notes): Promise<Manifest[]> {
  const manifests = await readManifests(paths);
  const origins = new Set(manifests.map(({ origin }) => origin));
  // A command that failed leaves an empty file, and that would pass every constraint.
  for (const path of paths.filter((each) => each !== '-' && !origins.has(each))) {
    if (!statSync(path).isDirectory()) notes.warn(`${path} has no object.`);
  }
  const timer = setTimeout(
    () => notes.warn('Waiting for standard input to end. If it has nothing, add </dev/null.'),
    STDIN_WARNING_MS,
  );
  const piped = await readManifests(isatty(0) || paths.includes('-') ? [] : ['-']).finally(() => clearTimeout(timer));
  if (manifests.length + piped.length === 0) throw new UserError('There is no input. Use --filename, or a pipe.');
  const input = [...manifests, ...piped];
  warnOfMisspeltKinds(input, input, notes);
  return input;
}

/** Keeps the last of several manifests with the same kind and name. */
export function latest(manifests: Manifest[], notes: Notes): Manifest[] {
  const byTitle = new Map<string, Manifest>();
  for (const manifest of manifests) {
    const { kind, name } = idOf(manifest.object);
    const title = `${kind}/${name}`;
    const earlier = byTitle.get(title);
    if (earlier) notes.warn(`${title} in ${manifest.origin} replaces the one in ${earlier.origin}.`);
    byTitle.set(title, manifest);
  }
  return [...byTitle.values()];
}

/** Loads the mutators and ExpansionTemplates among the manifests. Throws a `UserError` if one cannot run. */
export function loadExpansion(
  manifests: Manifest[],
  mutation: MutationSystem,
  expansion: ExpansionSystem,
  notes: Notes,
): void {
  const mutators = manifests.filter(({ object }) => isMutator(object));
  const { warnings = [], refusals = [] } = mutators.length > 0 ? loadMutators(mutators, mutation) : {};
  for (const warning of warnings) notes.warn(warning);
  const origins = new Map<string, string>();
  for (const { object, origin } of manifests.filter((each) => isOfKind(each.object, ExpansionTemplate))) {
    origins.set(textOf(object.metadata, 'name'), origin);
    expansion.upsert(object);
  }
  for (const [name, origin] of origins) {
    const reason = name ? expansion.statusOf(name)?.error?.message : 'metadata.name is missing';
    if (reason) refusals.push(`ExpansionTemplate/${name} in ${origin} is refused: ${reason}.`);
  }
  if (refusals.length > 0) throw new UserError(refusals.join(' '));
}

/** As in a cluster, a parent is mutated before it is expanded. Throws a `UserError` if a policy cannot run. */
export function expansionOf(
  manifests: Manifest[],
  ownerReferences: boolean,
  notes: Notes,
  namespaces?: Namespaces,
): Expansion {
  const mutation = offlineMutation(notes);
  const mutators = manifests.filter(({ object }) => isMutator(object));
  const mutate: MutationSystem['mutate'] = (request) => {
    namespaces?.track(() => mutatorsFor(request.object, mutators), request);
    return mutation.mutate(request);
  };
  const expansion = new ExpansionSystem({ mutation: { mutate }, ownerReferences });
  loadExpansion(manifests, mutation, expansion, notes);
  return {
    counts: () => expansion.counts(),
    async expand(request) {
      if (expansion.kindsFrom(kindOf(request.object)).length === 0) return [];
      const { object } = await mutate({ ...request, operation: 'CREATE' });
      return expansion.expand({ ...request, object });
    },
  };
}

/** Turns a failure to expand the manifest into a `UserError` that names it. */
export async function whileExpanding<T>({ object, origin }: Manifest, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!(error instanceof ExpansionError || error instanceof MutationError)) throw error;
    throw new UserError(`Cannot expand ${titleOf(object)} in ${origin}: ${error.message}.`, { cause: error });
  }
}
