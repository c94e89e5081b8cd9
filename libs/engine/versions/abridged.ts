import type { ObjectMeta } from '../../shared/kube/objects.ts';
import { KEPT_PREFIX } from './kept-fields.ts';

// The API server fails a whole list if one converted object has too many bytes of annotations. Such an object is served
// abridged: with all the fields of the version that was asked for, but without those kept for the others. It could not
// be converted back whole, so it is marked, and must never be stored.

/** The API server's limit on all of an object's annotations. */
export const MAX_ANNOTATION_BYTES = 256 * 1024;

const ABRIDGED = `${KEPT_PREFIX}abridged`;
const NOTE = 'Read-only in this version: the fields that it lacks are too large to keep. Edit it in the stored one.';

export const ABRIDGED_REFUSAL =
  `it is an abridged copy (${ABRIDGED}), and storing it would lose the fields that its version lacks. ` +
  'Edit or delete the object in the stored version';

const bytesOf = ([name, value]: [string, string]): number => Buffer.byteLength(name + value);

export function hasOversizeAnnotations({ annotations = {} }: ObjectMeta = {}): boolean {
  return Object.entries(annotations).reduce((sum, entry) => sum + bytesOf(entry), 0) > MAX_ANNOTATION_BYTES;
}

export function isAbridged(metadata: ObjectMeta | undefined): boolean {
  return metadata?.annotations?.[ABRIDGED] !== undefined;
}

/** If the object's own annotations leave no room for the mark, the largest of them are left out too. */
export function abridged(metadata: ObjectMeta = {}): ObjectMeta {
  const own = Object.entries(metadata.annotations ?? {}).filter(([name]) => !name.startsWith(KEPT_PREFIX));
  let room = MAX_ANNOTATION_BYTES - bytesOf([ABRIDGED, NOTE]);
  const fitting = own.sort((a, b) => bytesOf(a) - bytesOf(b)).filter((entry) => (room -= bytesOf(entry)) >= 0);
  return { ...metadata, annotations: { ...Object.fromEntries(fitting), [ABRIDGED]: NOTE } };
}
