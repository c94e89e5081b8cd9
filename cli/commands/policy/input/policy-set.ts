import { readsOfTemplates } from '../../../../libs/history/policy/reads/template.ts';
import type { PolicySet } from '../../../../libs/history/policy/trial.ts';
import { SET_UP_KINDS } from '../../../../libs/history/policy/webhooks.ts';
import { compileConstraint } from '../../../../libs/policy/constraints/constraint.ts';
import { readTemplate } from '../../../../libs/policy/constraints/template.ts';
import { nameOf, POINTS, type ConstraintClient } from '../../../../libs/policy/constraints/types.ts';
import { ExpansionSystem } from '../../../../libs/policy/expansion/system.ts';
import { targetsOf } from '../../../../libs/policy/mutation/apply-to.ts';
import { compileMutator } from '../../../../libs/policy/mutation/compile.ts';
import { MutationSystem } from '../../../../libs/policy/mutation/system.ts';
import { ConstraintTemplate } from '../../../../libs/resources/constraint-template.ts';
import { ExpansionTemplate } from '../../../../libs/resources/expansion-template.ts';
import { withoutNulls } from '../../../../libs/shared/json/nulls.ts';
import { canonicalJson, fieldOf, textOf, type JsonObject } from '../../../../libs/shared/json/values.ts';
import { groupKindOf, type StoredObject } from '../../../../libs/shared/kube/objects.ts';
import { UserError } from '../../../../libs/shared/process/errors.ts';
import type { Notes } from '../notes.ts';
import { idOf, isConstraint, refusalIn } from './constraints.ts';
import { readManifests, type Manifest } from './files.ts';
import { isMutator } from './mutators.ts';
import { isOfKind, latest, loadExpansion } from './objects.ts';
import { asStored, isNamespace } from './scopes.ts';

/** The files of one set of policies, by what they hold. */
export interface PolicyFiles {
  templates: Manifest[];
  constraints: Manifest[];
  mutators: Manifest[];
  expansions: Manifest[];
  /** Namespaces, Configs and webhook configurations. */
  setUp: StoredObject[];
}

function isSetUp(object: JsonObject): boolean {
  const kind = groupKindOf({ apiVersion: textOf(object, 'apiVersion'), kind: textOf(object, 'kind') });
  return (isNamespace(object) || SET_UP_KINDS.includes(kind)) && idOf(object).name !== '';
}

export async function readPolicyFiles(paths: string[], notes: Notes): Promise<PolicyFiles> {
  const manifests = await readManifests(paths);
  const used = new Set<Manifest>();
  const those = (fits: (object: JsonObject) => boolean): Manifest[] => {
    const found = manifests.filter(({ object }) => fits(object));
    for (const each of found) used.add(each);
    return latest(found, notes);
  };
  const files = {
    templates: those((object) => isOfKind(object, ConstraintTemplate)),
    constraints: those(isConstraint),
    mutators: those(isMutator),
    expansions: those((object) => isOfKind(object, ExpansionTemplate)),
    setUp: those(isSetUp).map(({ object }) => withoutNulls(asStored(object)) as unknown as StoredObject),
  };
  const others = manifests.filter((each) => !used.has(each));
  const kinds = new Set(files.templates.map(({ object }) => idOf(object).name));
  // A constraint with a misspelt group would otherwise let every change pass.
  const stray = others.find(({ object }) => kinds.has(idOf(object).kind.toLowerCase()));
  if (stray)
    throw new UserError(`${nameOf(idOf(stray.object))} in ${stray.origin} needs the group constraints.gatekeeper.sh.`);
  const ignored = [...new Set(others.map(({ object }) => idOf(object).kind))];
  if (ignored.length > 0) notes.warn(`These kinds in the policy files are ignored: ${ignored.join(', ')}.`);
  return files;
}

const titleOf = ({ object }: Manifest): string => nameOf(idOf(object));

/** Each of the first list that the second has with the same spec. */
function sameIn(own: Manifest[], others: Manifest[]): Manifest[] {
  const textOfSpec = (each: Manifest): string => titleOf(each) + canonicalJson(each.object.spec ?? null);
  const texts = new Set(others.map(textOfSpec));
  return own.filter((each) => texts.has(textOfSpec(each)));
}

/** Equal for two sets whose Configs and webhook configurations take the same requests. */
function reachOf({ setUp }: PolicyFiles): string {
  const parts = setUp.map((each) => fieldOf(each, 'webhooks') ?? fieldOf(fieldOf(each, 'spec'), 'match'));
  return parts
    .flatMap((part) => (Array.isArray(part) ? part.map((each) => canonicalJson(each)) : []))
    .sort()
    .join();
}

/** Lends the candidates the templates that they lack, and drops from both sets the constraints that cannot differ. */
export function compared(
  given: PolicyFiles,
  inForce: PolicyFiles,
): { candidates: PolicyFiles; inForce: PolicyFiles; unchanged: Set<string>; reachDiffers: boolean } {
  const own = new Set(given.templates.map(titleOf));
  const templates = [...given.templates, ...inForce.templates.filter((each) => !own.has(titleOf(each)))];
  const seeTheSame = (['mutators', 'expansions'] as const).every((part) =>
    [given, inForce].every((files) => files[part].length === sameIn(given[part], inForce[part]).length),
  );
  const sameKinds = sameIn(templates, inForce.templates).map(({ object }) => idOf(object).name);
  const idle = sameIn(given.constraints, inForce.constraints)
    .filter(({ object }) => seeTheSame && sameKinds.includes(idOf(object).kind.toLowerCase()))
    .map(titleOf);
  const changing = (files: PolicyFiles): PolicyFiles => {
    const constraints = files.constraints.filter((each) => !idle.includes(titleOf(each)));
    const needed = constraints.map(({ object }) => idOf(object).kind.toLowerCase());
    const isNeeded = ({ object }: Manifest): boolean =>
      needed.includes(idOf(object).name) || !sameKinds.includes(idOf(object).name);
    return { ...files, constraints, templates: files.templates.filter(isNeeded) };
  };
  return {
    candidates: changing({ ...given, templates }),
    inForce: changing(inForce),
    unchanged: new Set(sameIn(given.mutators, inForce.mutators).map(titleOf)),
    reachDiffers: reachOf(given) !== reachOf(inForce),
  };
}

async function loadConstraints(client: ConstraintClient, files: PolicyFiles, notes: Notes): Promise<void> {
  const { templates, constraints } = files;
  for (const { object } of templates) client.upsertTemplate(object);
  for (const { object } of constraints) client.upsertConstraint(object);
  await client.settled();
  const broken = templates.flatMap((each) => refusalIn(client.templateStatus(idOf(each.object).name), each) ?? []);
  const refused = constraints.flatMap((each) => refusalIn(client.constraintStatus(idOf(each.object)), each) ?? []);
  if (broken.length + refused.length > 0) throw new UserError((broken.length > 0 ? broken : refused).join(' '));
  for (const { object, ...id } of client.constraints()) {
    const template = readTemplate(client.templateStatus(id.kind.toLowerCase())?.inForce?.template ?? {});
    if (compileConstraint(object, template, 'drop').actionsAt.has(POINTS.webhook)) continue;
    notes.warn(`${nameOf(id)} is left out, since it has no action at ${POINTS.webhook}.`);
    client.removeConstraint(id);
  }
}

/** Throws a `UserError` if a cluster would refuse one of them. */
export async function loadPolicySet(
  client: ConstraintClient,
  files: PolicyFiles,
  { opa, ownerReferences }: { opa?: string | undefined; ownerReferences: boolean },
  notes: Notes,
): Promise<PolicySet> {
  let lookUps = 0;
  const mutation = new MutationSystem({
    lookUp() {
      lookUps++;
      return Promise.reject(new Error('a replay asks no Provider'));
    },
  });
  const expansion = new ExpansionSystem({ mutation, ownerReferences });
  loadExpansion([...files.mutators, ...files.expansions], mutation, expansion, notes);
  await loadConstraints(client, files, notes);
  const mutators = files.mutators
    .filter(({ object }) => mutation.statusOf(idOf(object))?.enforced)
    .map(({ object }) => ({ ...compileMutator(object, { externalData: true }), manifest: object }));
  const parents = files.expansions.flatMap(({ object: { spec } }) =>
    targetsOf(withoutNulls(fieldOf(spec, 'applyTo') ?? []) as Parameters<typeof targetsOf>[0]).map(
      ({ group, version, kind }) => ({
        apiVersion: group ? `${group}/${version}` : version,
        kind,
        source: textOf(spec, 'templateSource').split('.'),
      }),
    ),
  );
  const reads = await readsOfTemplates(client, opa);
  return { client, reads, mutation, mutators, expansion, parents, lookUps: () => lookUps };
}
