import type { CelSource } from '../../../policy/constraints/cel/source.ts';
import { OPTIONAL_MARK, parseText, unmarked, type Expr } from '../../../policy/constraints/cel/syntax.ts';
import type { Read } from './paths.ts';

type Path = Read['path'];

/** Where each name is in Rego's `input.review`. */
const ROOTS = new Map<string, Path[]>([
  ['object', [['object']]],
  ['oldObject', [['oldObject']]],
  ['namespaceObject', [['namespaceObject']]],
  ['request', [[]]],
]);

/** Paths are within the review. Any use of a value, but to select from it or to test its presence, reads all of it. */
export function readsOfCel(source: CelSource): Read[] {
  const reads: Read[] = [];
  const variables = new Map<string, Path[]>([['anyObject', [['object'], ['oldObject']]]]);

  function use(node: unknown): void {
    if (typeof node !== 'object' || node === null) return;
    if ('exprKind' in node) for (const path of pathsOf(node as Expr)) reads.push({ path, isWhole: true });
    else for (const child of Object.values(node)) use(child);
  }

  function select(operand: Expr | undefined, step: string | undefined): Path[] {
    const { exprKind: kind } = operand ?? {};
    if (kind?.case === 'identExpr' && kind.value.name === 'variables')
      return step === undefined ? [...variables.values()].flat() : (variables.get(step) ?? []);
    const paths = (operand ? pathsOf(operand) : []).map((path) => [...path, step]);
    for (const path of paths) reads.push({ path, isWhole: false });
    return paths;
  }

  function pathsOf({ exprKind: kind }: Expr): Path[] {
    if (kind.case === 'identExpr') return ROOTS.get(kind.value.name) ?? [];
    if (kind.case === 'selectExpr') {
      const paths = select(kind.value.operand, kind.value.field.replace(OPTIONAL_MARK, ''));
      return kind.value.testOnly ? [] : paths;
    }
    if (kind.case === 'callExpr' && kind.value.function === '_[_]') {
      const [operand, index] = kind.value.args;
      const key = index && (unmarked(index) ?? index).exprKind;
      const constant = key?.case === 'constExpr' ? key.value.constantKind : undefined;
      use(index);
      return select(operand, constant?.case === 'stringValue' ? constant.value : undefined);
    }
    use(kind.value);
    return [];
  }

  for (const { name, expression } of source.variables ?? []) {
    const { expr } = parseText(expression);
    variables.set(name, expr ? pathsOf(expr) : []);
  }
  const { validations, matchCondition, matchConditions } = source;
  const texts = [
    ...[validations, matchCondition, matchConditions].flatMap((list) => list ?? []).map(({ expression }) => expression),
    ...(validations ?? []).map(({ messageExpression }) => messageExpression),
  ];
  for (const text of texts) if (text?.trim()) use(parseText(text).expr);
  return reads;
}
