import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { promisify } from 'node:util';
import type { CelSource } from '../../../policy/constraints/cel/source.ts';
import { privateDirectory, writeFiles } from '../../../policy/constraints/rego/directory.ts';
import { locateOpa } from '../../../policy/constraints/rego/locate.ts';
import { renameModule } from '../../../policy/constraints/rego/rename.ts';
import { requiredSyncData } from '../../../policy/constraints/sync-data.ts';
import { readTemplate } from '../../../policy/constraints/template.ts';
import type { ConstraintClient } from '../../../policy/constraints/types.ts';
import { fieldOf, stringifyJson, type Json, type JsonObject } from '../../../shared/json/values.ts';
import type { KindName } from '../../../shared/kube/objects.ts';
import { below, type Read } from './paths.ts';
import { readsOfRego, type RegoModule } from './rego.ts';

/** All that a template's verdict can depend on, beside its parameters. */
export interface TemplateReads {
  review: Read[];
  /** The kinds in the inventory. A field that is missing may have any value. */
  kinds: Partial<KindName>[];
  /** Within the objects of the inventory. */
  inventory: (Read & { kind: string | undefined })[];
  /** What no history has, such as `a Provider`. */
  outside: string | undefined;
}

const MAX_TREE_BYTES = 256 * 2 ** 20;

async function parseRego(opa: string, source: Json): Promise<RegoModule[]> {
  const texts = [fieldOf(source, 'rego'), fieldOf(source, 'libs') ?? []].flat() as string[];
  const isV1 = fieldOf(source, 'version') === 'v1';
  const cwd = await privateDirectory();
  try {
    const modules: RegoModule[] = [];
    for (const [at, text] of texts.entries()) {
      await writeFiles(cwd, { 'a.rego': renameModule(text, { id: 't', isMain: at === 0, isV1, externalData: false }) });
      const args = ['parse', '--v0-compatible', '--format=json', '--json-include=-comments', 'a.rego'];
      const { stdout } = await promisify(execFile)(opa, args, { cwd, env: {}, maxBuffer: MAX_TREE_BYTES });
      modules.push(JSON.parse(stdout) as RegoModule);
    }
    return modules;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}

function within(reads: Read[], root: string, field: string): Read[] {
  return reads.flatMap((read) => (read.path[0] === root && (read.path[1] ?? field) === field && below(read, 2)) || []);
}

/** The layouts are `cluster[apiVersion][kind][name]` and `namespace[namespace][apiVersion][kind][name]`. */
function inObjects(read: Read): TemplateReads['inventory'] {
  const [scope] = read.path;
  return (scope === undefined ? [2, 3] : [scope === 'namespace' ? 3 : 2]).flatMap((kindAt) => {
    const inner = below(read, kindAt + 2);
    return inner ? { ...inner, kind: read.path[kindAt] } : [];
  });
}

/** Where the code computes a kind, only the template's annotation can say which it means. */
function kindsRead(found: readonly Partial<KindName>[], template: JsonObject): Partial<KindName>[] {
  if (found.every(({ kind }) => kind !== undefined)) return [...found];
  try {
    const declared = requiredSyncData(template).flatMap((choices) => choices.map(({ kind }) => ({ kind })));
    return declared.length > 0 ? [...found.filter(({ kind }) => kind !== undefined), ...declared] : [...found];
  } catch {
    return [...found];
  }
}

/** By kind, for each template that has a constraint in force. */
export async function readsOfTemplates(
  client: ConstraintClient,
  chosenOpa: string | undefined,
): Promise<Map<string, TemplateReads>> {
  const all = new Map<string, TemplateReads>();
  const analysed = new Map<string, ReturnType<typeof readsOfRego>>();
  let opa: string | undefined;
  for (const kind of new Set(client.constraints().map((each) => each.kind))) {
    const inForce = client.templateStatus(kind.toLowerCase())?.inForce;
    if (!inForce) continue;
    const { rego = null, cel } = readTemplate(inForce.template);
    if (inForce.engine !== 'Rego') {
      const review = (await import('./cel.ts')).readsOfCel(cel as CelSource);
      all.set(kind, { review, kinds: [], inventory: [], outside: undefined });
      continue;
    }
    const text = stringifyJson(rego);
    opa ??= await locateOpa(chosenOpa);
    const { reads, isChanging } = analysed.get(text) ?? readsOfRego(await parseRego(opa, rego));
    analysed.set(text, { reads, isChanging });
    const { inventory, providers } = client.readsOf(kind);
    all.set(kind, {
      review: within(reads, 'input', 'review'),
      kinds: kindsRead(inventory, inForce.template),
      inventory: within(reads, 'data', 'inventory').flatMap(inObjects),
      outside: providers ? 'a Provider' : isChanging ? 'the clock or a random value' : undefined,
    });
  }
  return all;
}
