import { isDeepStrictEqual } from 'node:util';

/** Whether two values would be the same once sent: the order of keys and fields set to undefined make no difference. */
export function isSameJson(a: unknown, b: unknown): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a ?? null)), JSON.parse(JSON.stringify(b ?? null)));
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** For what `JSON.parse` gave. immer's `freeze` allows for drafts, maps and classes, and takes several times as long. */
export function freezeJson<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) for (const item of value) freezeJson(item);
  // V8 compiles this very form of the loop to one that allocates nothing.
  else for (const name in value) if (Object.prototype.hasOwnProperty.call(value, name)) freezeJson(value[name]);
  return Object.freeze(value);
}

/** JSON with its keys in order, so that equal values have equal digests. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_name, each: unknown) =>
    isPlainObject(each) ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  );
}
