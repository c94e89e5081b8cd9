import { fieldOf, type Json } from './values.ts';

/** The keys and list indexes that lead from a value's root to a place in it. */
export type Path = readonly (string | number)[];

/** One step of an RFC 6901 pointer, with its slash. */
export function pointerStep(key: string | number): string {
  if (typeof key === 'number' || !/[~/]/.test(key)) return `/${key}`;
  return `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

export function pointerTo(path: Path): string {
  return path.reduce<string>((pointer, key) => pointer + pointerStep(key), '');
}

export function valueAt(root: Json, path: Path): Json | undefined {
  let value: Json | undefined = root;
  for (const key of path) {
    if (typeof key === 'string') value = fieldOf(value, key);
    else value = Array.isArray(value) ? value[key] : undefined;
  }
  return value;
}

export function valueAtPointer(root: Json, pointer: string): Json | undefined {
  let value: Json | undefined = root;
  for (const step of pointer.split('/').slice(1)) {
    const key = step.replaceAll('~1', '/').replaceAll('~0', '~');
    value = Array.isArray(value) ? value[Number(key)] : fieldOf(value, key);
  }
  return value;
}
