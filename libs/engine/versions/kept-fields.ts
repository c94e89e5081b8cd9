import { z } from 'zod';
import { schemaOfField } from '../../resources/schema/crd-parts.ts';
import type { StructuralSchema } from '../../resources/schema/structural-schema.ts';
import {
  canonicalJson,
  fieldOf,
  isJsonObject,
  isSameJson,
  parseJson,
  type Json,
  type JsonObject,
} from '../../shared/json/values.ts';
import { digest } from '../../shared/nats/names.ts';
import { hasTypesOf, schemaOfItems } from './prune.ts';

// What a conversion and its inverse do not bring back travels in annotations of the converted object. Each field has an
// annotation of its own, because a server-side apply removes a field by removing whatever it converts to.

export const KEPT_PREFIX = 'kept.tidelog.dev/';

/** A field's name, or a list's item: the digest of its keys, and which of the items with that digest it is. */
const stepSchema = z.union([z.string(), z.tuple([z.string(), z.int().min(0)])]);
const keptSchema = z.object({
  version: z.string(),
  path: z.array(stepSchema).min(1),
  /** Absent if the original had no such field. */
  value: z.custom<Json>().optional(),
  /** What the inverse gave. If it later gives something else, the field was edited in the other version, and that wins. */
  inverse: z.custom<Json>().optional(),
  /** How many of the objects around the field were lost with it. Any other that is missing was deleted on purpose. */
  lostParents: z.int().min(0).optional(),
  /** The object's, for a field of the status. Nobody knows it beforehand, so no object is created with a status. */
  uid: z.string().optional(),
});

type Step = z.infer<typeof stepSchema>;
export type KeptField = Omit<z.infer<typeof keptSchema>, 'version'>;

/** An item is known by its keys or, in a list without keys, by all of its content. */
function stepsOfItems(items: Json[], schema: StructuralSchema | undefined): [string, number][] {
  const keys = schema?.['x-kubernetes-list-map-keys'] as string[] | undefined;
  const counts = new Map<string, number>();
  return items.map((item) => {
    const identity = digest(canonicalJson(keys?.map((key) => fieldOf(item, key)) ?? item), 12);
    const count = counts.get(identity) ?? 0;
    counts.set(identity, count + 1);
    return [identity, count];
  });
}

function* differences(
  value: Json | undefined,
  inverse: Json | undefined,
  schema: StructuralSchema | undefined,
  path: Step[],
  lostParents = 0,
): Generator<KeptField> {
  if (isSameJson(value, inverse)) return;
  const isLostWhole = inverse === undefined && schema?.properties !== undefined;
  if (isJsonObject(value) && (isJsonObject(inverse) || (isLostWhole && Object.keys(value).length > 0))) {
    for (const name of new Set([...Object.keys(value), ...Object.keys(inverse ?? {})])) {
      const [own, lost] = [schema && schemaOfField(schema, name), inverse ? 0 : lostParents + 1];
      yield* differences(fieldOf(value, name), fieldOf(inverse, name), own, [...path, name], lost);
    }
  } else if (Array.isArray(value) && Array.isArray(inverse) && areSameItems(value, inverse, schema)) {
    for (const [index, step] of stepsOfItems(inverse, schema).entries())
      yield* differences(value[index], inverse[index], schema?.items, [...path, step]);
  } else {
    yield { path, value, inverse, ...(lostParents > 0 && { lostParents }) };
  }
}

function areSameItems(items: Json[], others: Json[], schema: StructuralSchema | undefined): boolean {
  const keys = (schema?.['x-kubernetes-list-map-keys'] ?? []) as string[];
  const isSame = (item: Json, other: Json | undefined): boolean =>
    isJsonObject(item) && keys.every((key) => isSameJson(fieldOf(item, key), fieldOf(other, key)));
  return items.length === others.length && items.every((item, index) => isSame(item, others[index]));
}

/** The fields in which what came back from a round trip differs from the original. */
export function lostFields(original: JsonObject, returned: JsonObject, schema: StructuralSchema): KeptField[] {
  return [...differences(original, returned, schema, [])];
}

/** As `kubectl explain` has it, with no step for a list. */
export function nameOf({ path }: KeptField): string {
  return path.filter((step) => typeof step === 'string').join('.');
}

/**
 * Where the inverse makes up a value, such as a default, a second annotation says that the field is otherwise absent.
 * It is the one that remains when a server-side apply removes the field.
 */
export function annotationsFor(version: string, fields: KeptField[], uid: string | undefined): Record<string, string> {
  const entries = fields
    .map((field) => (field.path[0] === 'status' ? { ...field, uid } : field))
    .flatMap((field) => (field.inverse === undefined ? [field] : [field, { ...field, value: undefined }]))
    .map((field) => [
      KEPT_PREFIX + digest(JSON.stringify([version, field.path, field.value === undefined]), 12),
      canonicalJson({ version, ...field }),
    ]);
  return Object.fromEntries(entries) as Record<string, string>;
}

function keptIn(name: string, text: string): z.infer<typeof keptSchema> | undefined {
  try {
    return name.startsWith(KEPT_PREFIX) ? keptSchema.parse(parseJson(text)) : undefined;
  } catch {
    // Someone edited the annotation, which is then one like any other.
    return undefined;
  }
}

/** Parts the fields that were kept for a version from all other annotations. */
export function takeKept(
  annotations: Record<string, string> = {},
  version: string,
): { kept: KeptField[]; others: Record<string, string> } {
  const kept: KeptField[] = [];
  const others = Object.entries(annotations).filter(([name, text]) => {
    const field = keptIn(name, text);
    if (field?.version === version) kept.push(field);
    return field?.version !== version;
  });
  return { kept, others: Object.fromEntries(others) };
}

function restored(
  current: Json | undefined,
  fields: KeptField[],
  schema: StructuralSchema | undefined,
  depth: number,
): Json | undefined {
  const ending = fields.filter(({ path }) => path.length === depth);
  const here = ending.find(({ value }) => value !== undefined) ?? ending[0];
  if (here) {
    const isValid = here.value === undefined || hasTypesOf(here.value, schema);
    return isValid && isSameJson(current, here.inverse) ? here.value : current;
  }
  const groups = new Map<string, KeptField[]>();
  for (const field of fields) {
    if (current === undefined && field.path.length - depth > (field.lostParents ?? 0)) continue;
    const step = String(field.path[depth]);
    const group = groups.get(step) ?? [];
    group.push(field);
    groups.set(step, group);
  }
  if (groups.size === 0) return current;
  if (Array.isArray(current)) {
    return stepsOfItems(current, schema).map((step, index) => {
      const [item = null, own = []] = [current[index], groups.get(String(step))];
      return restored(item, own, schema && schemaOfItems(schema), depth + 1) ?? item;
    });
  }
  if (current === undefined ? !hasTypesOf({}, schema) : !isJsonObject(current)) return current;
  const result = new Map(Object.entries(current ?? {}));
  for (const [name, own] of groups) {
    const value = restored(result.get(name), own, schema && schemaOfField(schema, name), depth + 1);
    if (value === undefined) result.delete(name);
    else result.set(name, value);
  }
  return current === undefined && result.size === 0 ? undefined : Object.fromEntries(result);
}

/** Anyone who writes an object can write its annotations, so a kept field must be of its type, and in `spec` or `status`. */
export function withKeptFields(
  content: JsonObject,
  kept: KeptField[],
  schema: StructuralSchema,
  uid: string | undefined,
): JsonObject {
  const allowed = kept.filter(
    ({ path: [part], uid: owner }) => part === 'spec' || (part === 'status' && owner === uid),
  );
  return restored(content, allowed, schema, 0) as JsonObject;
}

/** Bounds the work that one object's annotations can cause. It finds some tens of offenders among thousands of fields. */
const MAX_TRIALS = 256;

/** The fields that `isAccepted` takes together, found by halving. Those of one path stand or fall together. */
export async function acceptedFields(
  kept: KeptField[],
  isAccepted: (fields: KeptField[]) => Promise<boolean>,
): Promise<KeptField[]> {
  const byPath = new Map<string, KeptField[]>();
  for (const field of kept) {
    const key = JSON.stringify([nameOf(field), field.path]);
    byPath.set(key, [...(byPath.get(key) ?? []), field]);
  }
  let accepted: KeptField[] = [];
  // Breadth first, so that most of the innocent are in before the trials run out.
  const queue = [[...byPath.keys()].sort()];
  for (const [trial, keys] of queue.entries()) {
    if (trial === MAX_TRIALS) break;
    const fields = [...accepted, ...keys.flatMap((key) => byPath.get(key) ?? [])];
    if (await isAccepted(fields)) accepted = fields;
    else if (keys.length > 1) queue.push(keys.slice(0, keys.length >> 1), keys.slice(keys.length >> 1));
  }
  return accepted;
}
