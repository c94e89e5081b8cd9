import { stringifyJson, type Json, type JsonObject } from '../../../libs/shared/json/values.ts';
import type { MutationResult } from '../../../libs/policy/mutation/system.ts';
import { patchBetween, type Operation } from '../../../libs/shared/json/patch.ts';
import { pointerStep, valueAtPointer } from '../../../libs/shared/json/pointer.ts';
import { yamlLines } from '../../../libs/shared/yaml/format.ts';
import { titleOf } from './input/files.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

export type Mutated = MutationResult & { submitted: JsonObject };

export function printYaml(objects: Json[], out: Terminal, asKubectl: boolean = false): void {
  for (const [index, object] of objects.entries()) {
    if (index > 0) out.line('---');
    for (const line of yamlLines(object, { asKubectl })) out.line(line);
  }
}

export function printJson(value: Json | undefined, out: Terminal, indent: number = 2): void {
  for (const line of stringifyJson(value, indent).split('\n')) out.line(line);
}

function isWithin(pointer: string, outer: string): boolean {
  return pointer === outer || pointer.startsWith(`${outer}/`);
}

function authorsOf(pointer: string, { changes }: Mutated): string[] {
  return changes
    .filter(({ paths }) => paths.some((path) => isWithin(path, pointer) || isWithin(pointer, path)))
    .map(({ mutator }) => `${mutator.kind}/${mutator.name}`);
}

/** A new map or list that several mutators filled is shown by its entries, so that each is put down to its own author. */
function splitByAuthor(operation: Operation, result: Mutated): Operation[] {
  if (operation.op !== 'add' || typeof operation.value !== 'object' || operation.value === null) return [operation];
  const authors = authorsOf(operation.path, result).join();
  const parts = Object.entries(operation.value).flatMap(([key, value]) =>
    splitByAuthor({ op: 'add', path: operation.path + pointerStep(key), value }, result),
  );
  return parts.some(({ path }) => authorsOf(path, result).join() !== authors) ? parts : [operation];
}

export function printDiff(results: Mutated[], out: Terminal): void {
  for (const [index, result] of results.entries()) {
    const { submitted, object } = result;
    const operations = patchBetween(submitted, object).flatMap((operation) => splitByAuthor(operation, result));
    if (index > 0) out.line();
    out.line(styled('bold', titleOf(submitted)), operations.length === 0 ? ' is unchanged' : '');
    for (const operation of operations) {
      const authors = authorsOf(operation.path, result).join(', ') || '--mutation-annotations';
      out.line(styled('cyan', `@ ${operation.path}`), styled('dim', '  by '), authors);
      const removed = operation.op === 'add' ? [] : yamlLines(valueAtPointer(submitted, operation.path) ?? null);
      const added = operation.op === 'remove' ? [] : yamlLines(operation.value);
      for (const line of removed) out.line(styled('red', `- ${line}`));
      for (const line of added) out.line(styled('green', `+ ${line}`));
    }
  }
}
