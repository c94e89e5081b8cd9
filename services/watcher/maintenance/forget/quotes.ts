import type { StoredObject } from '../../../../libs/shared/kube/objects.ts';
import { digest } from '../../../../libs/shared/nats/names.ts';

/** A shorter value, such as `true`, turns up in records that have nothing to do with the object. */
const MIN_QUOTE_LENGTH = 8;

function* stringsIn(value: unknown): Generator<string> {
  const rest = [value];
  while (rest.length > 0) {
    const next = rest.pop();
    if (typeof next === 'string') yield next;
    else if (typeof next === 'object' && next !== null) for (const each of Object.values(next)) rest.push(each);
  }
}

function valuesOf(object: StoredObject & { status?: unknown }): string[] {
  const { apiVersion: _apiVersion, kind: _kind, status: _status, metadata, ...content } = object;
  return [...stringsIn([content, metadata.annotations])].filter(({ length }) => length >= MIN_QUOTE_LENGTH);
}

/** Whether a text in the record has a user's whole name, and not just a longer name that contains it. */
export function mentionsName(record: unknown, name: string): boolean {
  if (name.length < MIN_QUOTE_LENGTH) return false;
  const isWhole = (before: string, after: string): boolean =>
    !/[\w@.-]$/.test(before) && !/^([\w@-]|[.:]\w)/.test(after);
  return [...stringsIn(record)].some((text) =>
    text.split(name).some((after, index, parts) => index > 0 && isWhole(parts[index - 1] ?? '', after)),
  );
}

/** Finds the values that only erased versions had. It keeps digests, since all the versions may not fit in memory. */
export class Quotes {
  /** By a value's first characters, and then by its length. */
  readonly #digests = new Map<string, Map<number, Set<string>>>();

  add(erased: StoredObject): void {
    for (const value of valuesOf(erased)) {
      const start = value.slice(0, MIN_QUOTE_LENGTH);
      const byLength = this.#digests.get(start) ?? new Map<number, Set<string>>();
      this.#digests.set(start, byLength);
      byLength.set(value.length, (byLength.get(value.length) ?? new Set<string>()).add(digest(value, 32)));
    }
  }

  /** Exempts the values of a version that stays. Call it after the last `add`. */
  allow(kept: StoredObject): void {
    for (const value of valuesOf(kept)) {
      this.#digests.get(value.slice(0, MIN_QUOTE_LENGTH))?.get(value.length)?.delete(digest(value, 32));
    }
  }

  areIn(record: unknown): boolean {
    if (this.#digests.size === 0) return false;
    for (const text of stringsIn(record)) {
      for (let at = 0; at + MIN_QUOTE_LENGTH <= text.length; at++) {
        for (const [length, digests] of this.#digests.get(text.slice(at, at + MIN_QUOTE_LENGTH)) ?? []) {
          if (at + length <= text.length && digests.has(digest(text.slice(at, at + length), 32))) return true;
        }
      }
    }
    return false;
  }
}
