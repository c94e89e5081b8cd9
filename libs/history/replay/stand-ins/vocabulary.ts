/** What a module's text suggests that it may compare a value with, or look for in one. */
export interface Vocabulary {
  /** The literals next to a comparison. */
  compared: string[];
  literals: string[];
  properties: string[];
}

const MAX_PROPERTIES = 200;
const LITERAL = /(['"`])([^'"`\\\n]{1,64})\1/g;
const BEFORE_COMPARED = /(?:[=!]=|\bcase|\.(?:startsWith|endsWith|includes|indexOf|has)\()\s*$/;
const AFTER_COMPARED = /^(?:\s*[=!]=|[^\n[]*\]\)?\.(?:includes|has)\()/;
const COMPARED_NUMBER = /(?:[<>]=?|[=!]==?)\s*(\d{1,9})\b/g;

export function vocabularyOf(source: string): Vocabulary {
  const literals = [...source.matchAll(LITERAL)];
  const compared = literals.filter(({ index, 0: { length } }) => {
    const [before, after] = [source.slice(Math.max(0, index - 20), index), source.slice(index + length, index + 200)];
    return BEFORE_COMPARED.test(before) || AFTER_COMPARED.test(after);
  });
  const numbers = [...source.matchAll(COMPARED_NUMBER)].flatMap(([, digits = '']) => [digits, String(+digits + 1)]);
  const textsOf = (matches: RegExpExecArray[]): string[] => [...new Set(matches.map(([, , text = '']) => text))];
  const properties = [...source.matchAll(/([.{,]) ?([a-z_]\w*)/gi)];
  return {
    compared: [...textsOf(compared), ...numbers],
    literals: textsOf(literals),
    properties: textsOf(properties).slice(0, MAX_PROPERTIES),
  };
}
