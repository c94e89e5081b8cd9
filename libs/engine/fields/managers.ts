import { isDeepStrictEqual } from 'node:util';
import { parseExact } from '../../shared/json/exact.ts';
import type { ManagedFields, StoredObject } from '../../shared/kube/objects.ts';
import type { FieldChange, Step } from './field-diff.ts';
import { stepInto } from './field-path.ts';

/** A node of `managedFields`: `f:` names a field, `k:` an item by its keys, `v:` an item by its value. */
export type Owned = { [part: string]: Owned | undefined };

/** An entry of `managedFields`, without its fields. */
export interface Manager {
  name: string;
  operation: string | undefined;
  /** When it last took or changed a field, to the second. */
  time: string | undefined;
}

/** The prefix of the field managers of Tidelog's controllers. */
export const OUR_MANAGERS = 'tidelog.dev/';

/** Placeholder managers that the API server makes up. No writer has these names. */
const PLACEHOLDER_MANAGERS = ['before-first-apply', 'ancient-changes'];

function entriesOf({ metadata }: StoredObject): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ manager }) => manager && !PLACEHOLDER_MANAGERS.includes(manager));
}

function managersOf(entries: ManagedFields[]): Manager[] {
  const managers = entries.map(({ manager: name = '', operation, time }) => ({ name, operation, time }));
  return [...new Map(managers.map((manager) => [manager.name, manager])).values()];
}

function hasGained(old: Owned | undefined, fresh: Owned | undefined): boolean {
  if (old === fresh && old) return false;
  return !old || Object.entries(fresh ?? {}).some(([part, below]) => part !== '.' && hasGained(old[part], below));
}

export function namesItem(part: string, item: unknown): boolean {
  if (!/^[kv]:/.test(part)) return false;
  const named = parseExact(part.slice(2));
  // History holds a large integer as a bigint, and a run as a number.
  const isSame = (value: unknown, held: unknown): boolean =>
    value === held || (typeof value === 'bigint' && Number(value) === held);
  if (part.startsWith('v:')) return isSame(named, item) || isDeepStrictEqual(named, item);
  return Object.entries(named as object).every(([field, value]) => isSame(value, stepInto(item, field)));
}

function owns(owned: Owned | undefined, value: unknown, [step, ...rest]: readonly Step[]): boolean {
  if (!owned || value === undefined) return false;
  if (step === undefined) return true;
  const next = stepInto(value, step);
  if (typeof step === 'string') return owns(owned[`f:${step}`], next, rest);
  const parts = Object.keys(owned);
  // A list that is owned with no items named is atomic, and its owner has all of it.
  return parts.length === 0 || parts.some((part) => namesItem(part, next) && owns(owned[part], next, rest));
}

function ownersAmong(object: StoredObject, paths: (readonly Step[])[]): ManagedFields[] {
  return entriesOf(object).filter(({ fieldsV1 }) => paths.some((path) => owns(fieldsV1 as Owned, object, path)));
}

/**
 * The managers that wrote between two versions. A write stamps its own entry, unless it only removes fields. The stamp
 * is in whole seconds, so a second write can leave it as it was; then the writer is whoever owns what changed.
 */
export function writersBetween(before: StoredObject, after: StoredObject, changes: FieldChange[]): Manager[] {
  const stamped = entriesOf(after).filter(({ manager, operation, subresource, apiVersion, time, fieldsV1 }) => {
    const same = entriesOf(before).filter(
      (each) => each.manager === manager && each.operation === operation && each.subresource === subresource,
    );
    const old = same.find((each) => each.apiVersion === apiVersion);
    return !old || old.time !== time || hasGained(old.fieldsV1 as Owned, fieldsV1 as Owned);
  });
  if (stamped.length > 0) return managersOf(stamped);
  // An item that merely moved up, as another was removed, says nothing of the writer.
  const telling = changes.filter(({ steps }) => steps.every((step) => typeof step !== 'number'));
  const paths = telling.map(({ steps }) => steps);
  return managersOf(ownersAmong(after, paths));
}

export function ownersOf(object: StoredObject, path: readonly Step[]): Manager[] {
  return managersOf(ownersAmong(object, [path]));
}

/** The managers whose entries have the latest time. */
export function latestWriters(object: StoredObject): Manager[] {
  const entries = entriesOf(object);
  const latest = entries.reduce((most, { time = '' }) => (time > most ? time : most), '');
  return managersOf(entries.filter(({ time = '' }) => time === latest));
}
