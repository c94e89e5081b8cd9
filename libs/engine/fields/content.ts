import type { StoredObject } from '../../shared/kube/objects.ts';
import { PARTIAL_FIELD } from '../../shared/kube/projection.ts';

/** These fields change with every write, or name the object. */
const IGNORED_METADATA = [
  'name',
  'namespace',
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
  PARTIAL_FIELD,
];

const IGNORED_FIELDS = ['apiVersion', 'kind', 'metadata', PARTIAL_FIELD];

function without(object: object, names: string[]): Record<string, unknown> {
  const kept: Record<string, unknown> = {};
  for (const name of Object.keys(object)) {
    const value: unknown = object[name as never];
    // An assignment to `__proto__` would set the prototype.
    if (name === '__proto__') Object.defineProperty(kept, name, { value, enumerable: true });
    else if (!names.includes(name)) kept[name] = value;
  }
  return kept;
}

/** The part of an object that is worth comparing between two versions. */
export function contentOf(object: StoredObject | undefined): object {
  if (!object) return { metadata: {} };
  const content = without(object, IGNORED_FIELDS);
  content.metadata = without(object.metadata, IGNORED_METADATA);
  return content;
}
