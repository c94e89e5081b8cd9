import { isDeepStrictEqual } from 'node:util';
import { isJsonObject, isSameJson, type Json } from '../../shared/json/values.ts';

/** A field's name, a list's index, or the item of a list whose `field` has that `value`. */
export type Step = string | number | { field: string; value: string };

export interface FieldChange {
  /** Such as `spec.containers[name=app].image`. It is empty where the two values differ at their root. */
  path: string;
  steps: Step[];
  /** Undefined for a field that was added. */
  before?: unknown;
  /** Undefined for a field that was removed. */
  after?: unknown;
}

/** By custom, these name the items of a list: containers, conditions, `byPod`. */
const ITEM_KEYS = ['name', 'type', 'id'];

function formatStep(step: Step): string {
  if (typeof step === 'number') return `[${step}]`;
  if (typeof step === 'string') return /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
  return `[${step.field}=${/^[\w./:-]+$/.test(step.value) ? step.value : JSON.stringify(step.value)}]`;
}

export function formatPath(steps: readonly Step[]): string {
  return steps.map(formatStep).join('').replace(/^\./, '');
}

function itemsBy(field: string, list: unknown[]): Map<string, unknown> | undefined {
  const items = new Map<string, unknown>();
  for (const item of list) {
    const value = isJsonObject(item) ? item[field] : undefined;
    if (typeof value !== 'string' || items.has(value)) return undefined;
    items.set(value, item);
  }
  return items;
}

type Pair = [step: Step, before: unknown, after: unknown];

/** Items are paired by name, so that one put in front does not change all the rest, unless that would hide a new order. */
function pairItems(before: unknown[], after: unknown[]): Pair[] {
  for (const field of ITEM_KEYS) {
    const [old, fresh] = [itemsBy(field, before), itemsBy(field, after)];
    if (!old || !fresh) continue;
    const kept = [...old.keys()].filter((value) => fresh.has(value));
    const keptAfter = [...fresh.keys()].filter((value) => old.has(value));
    if (!isDeepStrictEqual(kept, keptAfter)) break;
    const values = new Set([...old.keys(), ...fresh.keys()]);
    return [...values].map((value) => [{ field, value }, old.get(value), fresh.get(value)]);
  }
  return Array.from({ length: Math.max(before.length, after.length) }, (_, at) => [at, before[at], after[at]]);
}

function pairsOf(before: unknown, after: unknown): Pair[] | undefined {
  if (Array.isArray(before) && Array.isArray(after)) return pairItems(before, after);
  if (!isJsonObject(before) || !isJsonObject(after)) return undefined;
  const [old, fresh] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...fresh.keys()])].sort().map((name) => [name, old.get(name), fresh.get(name)]);
}

/**
 * Where two JSON values differ, at the deepest path that both have. It is empty exactly when they would be the same
 * once sent: the order of keys and fields set to undefined make no difference, and the order of a list does.
 */
export function fieldDiff(before: unknown, after: unknown): FieldChange[] {
  const changes: FieldChange[] = [];
  const compare = (steps: Step[], old: unknown, fresh: unknown): void => {
    // Most of two versions is the same, and telling that is far quicker than pairing their parts.
    if (old === fresh || (typeof old === 'object' && isSameJson(old as Json, fresh as Json))) return;
    const pairs = pairsOf(old, fresh);
    if (!pairs) changes.push({ path: formatPath(steps), steps, before: old, after: fresh });
    for (const [step, left, right] of pairs ?? []) compare([...steps, step], left, right);
  };
  compare([], before, after);
  return changes;
}
