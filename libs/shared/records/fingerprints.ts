// A fingerprint tells whether a request and a version hold the same thing. A guess can be tested against one, so it is
// only ever taken of what the log would hold anyway: never of a Secret's value, or of a field that a source leaves out.
// The arithmetic is part of the stored format.
import { crc32 } from 'node:zlib';
import { MAX_NESTING } from '../json/values.ts';
import type { StoredObject } from '../kube/objects.ts';
import { PARTIAL_FIELD } from '../kube/projection.ts';
import { isSecretKind } from '../kube/redaction.ts';

/** From this length on, the native checksum is quicker than a loop. */
const LONG_TEXT = 128;
/** Null, and a list with nothing in it. Storage turns either into the other, or drops the field. */
const NOTHING = 0;

function mix(state: number, value: number): number {
  const product = Math.imul(state ^ value, 0x9e3779b1);
  return product ^ (product >>> 15);
}

function ofText(text: string): number {
  if (text.length >= LONG_TEXT) return mix(1, crc32(text));
  let state = mix(2, text.length << 8);
  for (let at = 0; at < text.length; at++) state = mix(state, text.charCodeAt(at));
  return state;
}

function ofValue(value: unknown, levelsLeft: number): number {
  if (typeof value === 'string') return ofText(value);
  if (value === null || value === undefined || levelsLeft === 0) return NOTHING;
  if (typeof value !== 'object') return mix(3, ofText((value as number | bigint | boolean).toString()));
  if (Array.isArray(value)) {
    return value.reduce<number>((state, item) => mix(mix(state, 4), ofValue(item, levelsLeft - 1)), NOTHING);
  }
  // A sum does not depend on the order of the keys.
  let sum = 0;
  for (const key of Object.keys(value)) {
    const field = ofValue(value[key as never], levelsLeft - 1);
    if (field !== NOTHING) sum = (sum + mix(mix(ofText(key), 5), field)) | 0;
  }
  return mix(sum, 6);
}

export function fingerprintOf(value: unknown): number {
  return ofValue(value, MAX_NESTING) >>> 0;
}

/** Takes an object as `asRecorded` gives it. Admission sees all of it but the new resource version. */
export function contentFingerprint(recorded: StoredObject): number {
  // Who owns which field is much of an object, and adds something only where the values are hidden.
  const hidesValues = isSecretKind(recorded) || PARTIAL_FIELD in recorded;
  const { managedFields: entries = [] } = recorded.metadata;
  const managedFields = hidesValues
    ? entries
    : entries.map(({ manager, subresource, time }) => [manager, subresource, time]);
  const metadata = { ...recorded.metadata, resourceVersion: undefined, managedFields };
  return fingerprintOf({ ...recorded, apiVersion: undefined, kind: undefined, metadata });
}

/** Of the parts that are the same at every API version. A conversion may keep fields in annotations. */
export function outlineFingerprint(recorded: StoredObject): number {
  const { uid, generation, labels, finalizers, ownerReferences, managedFields } = recorded.metadata;
  return fingerprintOf([uid, generation, labels, finalizers, ownerReferences, managedFields]);
}
