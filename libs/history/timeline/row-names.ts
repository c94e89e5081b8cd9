import { keysOf, type TypedObject } from '../archive/object-names.ts';
import type { Marks, Row } from './marks.ts';

export interface RowNames {
  /** Words that must all fit. With any, objects that did not change in the span are found too. */
  search?: string | undefined;
  /** As on the command line. */
  kind?: string | undefined;
  namespace?: string | undefined;
}

type RowTest = (row: Row) => boolean;

const NAMESPACE_FLAG = /(?:^|\s)(?:-n|--namespace)[\s=]+(\S+)/;

/** The namespace of a row. A Namespace counts as its own. */
export function namespaceOf({ kind, key }: Row): string | undefined {
  if (kind === 'Namespace') return key;
  const slash = key.indexOf('/');
  return slash < 0 ? undefined : key.slice(0, slash);
}

/** The row of an object that is named as on the command line. */
export function findRow(marks: Marks, typed: TypedObject): Row | undefined {
  return marks
    .kindsNamed(typed.kind)
    .flatMap((kind) => keysOf(typed).flatMap((key) => marks.row(kind, key) ?? []))
    .at(0);
}

/** A word is any part of the kind and key, or a kind as kubectl takes it, which a slash and a part of the key may follow. */
function wordTest(marks: Marks, word: string): RowTest {
  const [typed = '', ...rest] = word.split('/');
  const [kinds, part] = [marks.kindsNamed(typed), rest.join('/')];
  return ({ kind, key }) =>
    `${kind}/${key}`.toLowerCase().includes(word) || (kinds.includes(kind) && key.toLowerCase().includes(part));
}

export function nameTest(marks: Marks, { search = '', kind, namespace }: RowNames): RowTest {
  const words = search.replace(NAMESPACE_FLAG, '').toLowerCase().split(/\s+/).filter(Boolean);
  const tests = words.map((word) => wordTest(marks, word));
  for (const wanted of [namespace, NAMESPACE_FLAG.exec(search)?.[1]]) {
    if (wanted !== undefined) tests.unshift((row) => namespaceOf(row) === wanted);
  }
  if (kind !== undefined) {
    const named = marks.kindsNamed(kind);
    // `Service` is the whole name of the core kind, and so leaves out its namesakes in other groups.
    const kinds = named.includes(kind) ? [kind] : named;
    tests.unshift((row) => kinds.includes(row.kind));
  }
  return (row) => tests.every((test) => test(row));
}
