/**
 * What is kept of an object whose source leaves fields out. Nothing of a left-out field survives: not its value, not
 * the copy that `kubectl apply` keeps in an annotation, and not the key names that managedFields lists beneath it.
 *
 * A path never leads into a list. A merge patch replaces a list whole, so an edit of a list with holes would erase them.
 */
import { fieldOf, isJsonObject } from '../json/values.ts';
import type { KindName, ManagedFields, StoredObject } from './objects.ts';
import { isSecretKind, redactSecret } from './redaction.ts';

/**
 * Lists what an object lacks. It is a field of both the object and its metadata, so it stays on a copy that replaces
 * either, and the client can refuse to write that whole. It is no annotation, which a write could store in the cluster.
 */
export const PARTIAL_FIELD = 'tidelog.dev/partial';
const LAST_APPLIED = ['metadata', 'annotations', 'kubectl.kubernetes.io/last-applied-configuration'];
const IDENTITY = ['apiVersion', 'kind', 'metadata'];
/** In that list, this stands for every field outside the metadata. */
const CONTENT = '*';

export interface Projection {
  readonly metadataOnly?: boolean | undefined;
  /** Paths in their normal form, sorted. */
  readonly omit?: readonly string[] | undefined;
}

type Path = readonly string[];

const STEP = /\.([\w$-]+)|\["([^"\\\p{Cc}]+)"\]/guy;

function stepsOf(path: string): Path {
  const steps = [...`.${path}`.matchAll(STEP)];
  if (typeof path === 'string' && steps.map(([text]) => text).join('') === `.${path}`)
    return steps.map(([, name, key]) => name ?? key ?? '');
  const examples = 'status, spec.template or data["ca.crt"]';
  throw new TypeError(`cannot omit ${JSON.stringify(path)}: give a path such as ${examples}, that enters no list`);
}

function textOf(path: Path): string {
  return path.map((step, index) => (/^[\w$-]+$/.test(step) ? (index ? '.' : '') + step : `["${step}"]`)).join('');
}

function startsWith(path: readonly unknown[], prefix: readonly unknown[]): boolean {
  return prefix.every((step, index) => step === path[index]);
}

/** Checks a projection, and gives its normal form, in which nothing is said twice. */
export function projectionOf({ metadataOnly = false, omit = [] }: Projection): Projection {
  if (typeof metadataOnly !== 'boolean') throw new TypeError('metadataOnly is true or false');
  if (!Array.isArray(omit)) throw new TypeError("omit is a list of paths, such as ['status']");
  const paths = omit.map(stepsOf);
  for (const path of paths) {
    const isOptional = startsWith(path, ['metadata', 'annotations']) || textOf(path) === 'metadata.managedFields';
    if (IDENTITY.includes(path[0] ?? '') && !isOptional)
      throw new TypeError(`cannot omit ${textOf(path)}: of the metadata, only annotations and managedFields can go`);
  }
  const needed = paths
    .filter((path) => !metadataOnly || path[0] === 'metadata')
    .filter((path) => !paths.some((other) => other.length < path.length && startsWith(path, other)));
  return {
    ...(metadataOnly && { metadataOnly }),
    ...(needed.length > 0 && { omit: [...new Set(needed.map(textOf))].sort() }),
  };
}

export function isProjected({ metadataOnly, omit }: Projection): boolean {
  return metadataOnly === true || omit !== undefined;
}

/** Copies only what lies along the path. A list that is in the way goes whole, and `onList` is told its depth. */
function without(value: unknown, [step = '', ...rest]: Path, onList: (depth: number) => void, depth = 1): unknown {
  if (!isJsonObject(value) || !Object.hasOwn(value, step)) return value;
  const { [step]: child, ...others } = value;
  if (rest.length === 0) return others;
  if (!Array.isArray(child)) return { ...value, [step]: without(child, rest, onList, depth + 1) };
  onList(depth);
  return others;
}

/** Keeps that a manager owns something at the path, and drops what. */
function collapsed(fields: unknown, [step, ...rest]: Path): unknown {
  if (step === undefined) return {};
  const child = fieldOf(fields, `f:${step}`);
  return child === undefined ? fields : { ...(fields as object), [`f:${step}`]: collapsed(child, rest) };
}

function projectManager(entry: ManagedFields, metadataOnly: boolean, paths: Path[]): ManagedFields {
  if (!entry.fieldsV1) return entry;
  const content = metadataOnly ? Object.keys(entry.fieldsV1).filter((name) => name !== 'f:metadata') : [];
  const all = [...paths, ...content.map((name) => [name.slice(2)])];
  return { ...entry, fieldsV1: all.reduce<unknown>(collapsed, entry.fieldsV1) as object };
}

/** An object as a source holds it. It may be given whole, as PartialObjectMetadata, or as this has given it before. */
export function asRecorded(source: KindName & Projection, given: StoredObject): StoredObject {
  const { apiVersion, kind, metadataOnly = false, omit = [] } = source;
  const object = isSecretKind(source) ? redactSecret(given) : given;
  if (!isProjected(source)) return object;
  const paths = omit.map(stepsOf);
  let kept: unknown = metadataOnly ? { apiVersion, kind, metadata: object.metadata } : object;
  for (const [index, path] of [...paths, LAST_APPLIED].entries())
    kept = without(kept, path, (depth) => (paths[index] = path.slice(0, depth)));
  const { metadata } = kept as StoredObject;
  const lacks = { [PARTIAL_FIELD]: [...(metadataOnly ? [CONTENT] : []), ...paths.map(textOf)] };
  const managedFields = metadata.managedFields?.map((entry) => projectManager(entry, metadataOnly, paths));
  return {
    ...(kept as StoredObject),
    metadata: { ...metadata, ...(managedFields && { managedFields }), ...lacks },
    ...lacks,
  };
}

/** The fields that an object lacks because its source leaves them out. */
export interface LeftOut {
  /** Such as `all but its metadata`, or `status and data["ca.crt"]`. */
  readonly text: string;
  /** Whether the field at this path is left out. */
  covers(path: readonly unknown[]): boolean;
  /** Whether the field at this path, or one within it, is left out. */
  touches(path: readonly unknown[]): boolean;
}

export function leftOutBy({ metadataOnly, omit = [] }: Projection): LeftOut {
  const paths = [...omit.map(stepsOf), LAST_APPLIED];
  const covers = (path: readonly unknown[]): boolean =>
    (metadataOnly === true && path.length > 0 && !IDENTITY.includes(path[0] as string)) ||
    paths.some((each) => startsWith(path, each));
  return {
    text: [metadataOnly && 'all but its metadata', omit.join(' and ')].filter(Boolean).join(', and also '),
    covers,
    touches: (path) => covers(path) || paths.some((each) => startsWith(each, path)),
  };
}

/** What an object says that it lacks. Undefined for a whole one. */
export function projectionOfObject(object: unknown): Projection | undefined {
  const paths = fieldOf(object, PARTIAL_FIELD) ?? fieldOf(fieldOf(object, 'metadata'), PARTIAL_FIELD);
  if (!Array.isArray(paths)) return undefined;
  try {
    return projectionOf({
      metadataOnly: paths.includes(CONTENT),
      omit: paths.filter((path) => path !== CONTENT) as string[],
    });
  } catch {
    // A kind without a schema can hold a field of any name.
    return undefined;
  }
}

export function leftOutOf(object: unknown): LeftOut | undefined {
  const projection = projectionOfObject(object);
  return projection && leftOutBy(projection);
}

/** An object without what `model` lacks, so that the two can be compared. */
export function narrowedLike(model: unknown, object: StoredObject): StoredObject {
  const projection = projectionOfObject(model);
  return projection ? asRecorded({ apiVersion: object.apiVersion, kind: object.kind, ...projection }, object) : object;
}
