import type { StoredObject } from '../../shared/kube/objects.ts';

/** These change with every write, or name the object. */
const BOOK_KEEPING = [
  'name',
  'namespace',
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'managedFields',
];

/** The part of an object that is worth comparing between two versions. */
export function contentOf(object: StoredObject | undefined): object {
  if (!object) return { metadata: {} };
  const { apiVersion: _apiVersion, kind: _kind, metadata, ...rest } = object;
  const kept = Object.entries(metadata).filter(([name]) => !BOOK_KEEPING.includes(name));
  return { ...rest, metadata: Object.fromEntries(kept) };
}
