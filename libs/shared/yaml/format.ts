// js-yaml's `dump` cannot be told which keys to quote, and leaves characters unquoted that `Terminal` goes on to escape.
import { resolvePlain } from './scalars.ts';

export interface YamlStyle {
  /** Sorts the keys, and does not indent a list under its key. */
  asKubectl?: boolean;
}

const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}]/gu;
/** Only double quotes keep these: a control character, and a space at the start or at the end of a line. */
const NEEDS_QUOTES = /(?!\n)[\p{C}\p{Zl}\p{Zp}]|[^\S\n](\n|$)|^\s/u;
const SYNTAX = /^[,[\]{}#&*!|>'"%@`]|^([-?:]|---|\.\.\.)( |$)|^---|:( |$)| #|^(<<|=)$/;
/** Text for kubectl, but a date, a time or a huge number for other readers. */
const OTHER_TYPES =
  /^(\d{4}-\d\d?-\d\d?([Tt ].*)?|[-+]?(\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?|0[box][\da-f_]+|\.?\d[\d_]*(\.[\d_]*)?(e[-+]?\d+)?))$/i;
/** YAML looks no further for the colon of a key. */
const MAX_KEY_LENGTH = 1000;

function escaped(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  return code > 0xffff ? `\\U${code.toString(16).padStart(8, '0')}` : `\\u${code.toString(16).padStart(4, '0')}`;
}

function quoted(text: string): string {
  return JSON.stringify(text).replace(INVISIBLE, escaped);
}

function inline(text: string): string {
  const isPlain = resolvePlain(text) === text && ![/\n/, NEEDS_QUOTES, SYNTAX, OTHER_TYPES].some((it) => it.test(text));
  return isPlain ? text : quoted(text);
}

function indented(lines: string[]): string[] {
  return lines.map((line) => line && `  ${line}`);
}

/** A backslash at the end of a line joins it to the next, and one before a space keeps that from counting as indentation. */
function quotedLines(text: string): string[] {
  const lines = text.split(/(?<=\n)/).map((line) => quoted(line).slice(1, -1));
  const [first = '', ...rest] = `"${lines.join('\\\n')}"`.split('\n');
  return [first, ...indented(rest.map((line) => line.replace(/^ /, '\\ ')))];
}

/** The first line goes after the key or the dash, and the others are indented already. */
function scalarLines(value: unknown): string[] {
  if (typeof value === 'object' && value !== null) return [Array.isArray(value) ? '[]' : '{}'];
  if (typeof value !== 'string') return [String(value as number | bigint | boolean | null)];
  if (!value.includes('\n')) return [inline(value)];
  if (NEEDS_QUOTES.test(value) || value.endsWith('\n\n')) return quotedLines(value);
  return [value.endsWith('\n') ? '|' : '|-', ...indented(value.trimEnd().split('\n'))];
}

/** Undefined for a scalar, and for an empty map or list. */
function blockLines(value: unknown, asKubectl: boolean): string[] | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const entries: [string, unknown][] = Object.entries(value).filter(([, child]) => child !== undefined);
  if (entries.length === 0) return undefined;
  const isList = Array.isArray(value);
  if (asKubectl && !isList) entries.sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.flatMap(([key, child]) => {
    const block = blockLines(child, asKubectl);
    const [first, ...rest] = block ?? scalarLines(child);
    if (isList) return [`- ${first}`, ...(block ? indented(rest) : rest)];
    const name = inline(key);
    const [above, label] = name.length > MAX_KEY_LENGTH ? [[`? ${name}`], ':'] : [[], `${name}:`];
    if (!block) return [...above, `${label} ${first}`, ...rest];
    return [...above, label, ...(asKubectl && Array.isArray(child) ? block : indented(block))];
  });
}

/** The lines of a document that YAML 1.1 and 1.2 read as this JSON value. None has a control character. */
export function yamlLines(value: unknown, { asKubectl = false }: YamlStyle = {}): string[] {
  return blockLines(value, asKubectl) ?? scalarLines(value);
}
