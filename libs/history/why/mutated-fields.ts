import { formatPath, type Step } from '../../engine/fields/field-diff.ts';
import { stepInto } from '../../engine/fields/field-path.ts';
import { namesItem, type Manager, type Owned } from '../../engine/fields/managers.ts';
import { MatchError, subjectOf } from '../../policy/match.ts';
import { Budget } from '../../policy/mutation/budget.ts';
import { compileMutator } from '../../policy/mutation/compile.ts';
import { KindIndex } from '../../policy/mutation/kind-index.ts';
import type { Mutator } from '../../policy/mutation/mutator.ts';
import { PendingLookups } from '../../policy/mutation/pending-lookups.ts';
import { parseExact } from '../../shared/json/exact.ts';
import { isSameJson, type Json, type JsonObject } from '../../shared/json/values.ts';
import type { StoredObject } from '../../shared/kube/objects.ts';

/** A field that one of our mutators set. If it is `unknown`, the requester may as well have sent that value. */
export interface Mutation {
  mutator: { kind: string; name: string; generation: number };
  path: string;
  certainty: 'inferred' | 'unknown';
  evidence: string;
}

/** A create or an update, as it was stored. */
export interface StoredWrite {
  object: StoredObject;
  previous: StoredObject | undefined;
  managers: Manager[];
  namespace: StoredObject | undefined;
}

const MUTATORS_ANNOTATION = 'gatekeeper.sh/mutations';
const ID_ANNOTATION = 'gatekeeper.sh/mutation-id';
const APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

const EVIDENCE = {
  unsent: 'managedFields, which is filled in before mutators run, shows that the request did not have it.',
  applied: 'The last-applied-configuration shows that the request had another value.',
  annotated: "The object's annotations name this mutator alone.",
  fits: 'The mutator was in force and gives this value, but the request may have had the same.',
};

function valueAt(root: unknown, path: readonly Step[]): Json | undefined {
  return path.reduce(stepInto, root) as Json | undefined;
}

/** The paths in an object at which a mutator's location ends. */
function pathsOf(node: unknown, [step, ...rest]: Mutator['steps']): Step[][] {
  if (node === undefined) return [];
  if (!step) return [[]];
  const next: Step[] =
    step.type === 'field'
      ? [step.name]
      : (Array.isArray(node) ? node : []).flatMap((item) => {
          const key = stepInto(item, step.keyField) as string | number | undefined;
          const isNamed = key !== undefined && (step.type === 'glob' || key === step.keyValue);
          return isNamed ? { field: step.keyField, value: String(key) } : [];
        });
  return next.flatMap((each) => pathsOf(stepInto(node, each), rest).map((below) => [each, ...below]));
}

/** A node of `managedFields` with nothing below it may stand for an atomic value, all of which its manager sent. */
function mayOwn(owned: Owned | undefined, node: unknown, [step, ...rest]: readonly Step[]): boolean {
  if (!owned) return false;
  const parts = Object.keys(owned);
  if (step === undefined || parts.length === 0) return true;
  const next = stepInto(node, step);
  const part = typeof step === 'string' ? `f:${step}` : parts.find((each) => namesItem(each, next));
  return part !== undefined && mayOwn(owned[part], next, rest);
}

/** Whether one path leads into the other. Either may name a list's item by its index. */
function overlaps(node: unknown, [a, ...restOfA]: readonly Step[], [b, ...restOfB]: readonly Step[]): boolean {
  if (a === undefined || b === undefined) return true;
  const isSame = typeof a === 'string' ? a === b : stepInto(node, a) === stepInto(node, b);
  return isSame && overlaps(stepInto(node, a), restOfA, restOfB);
}

function maySend({ object, managers }: StoredWrite, path: readonly Step[]): boolean {
  const entries = object.metadata.managedFields ?? [];
  // With no entry, nothing was tracked. An update that changes nothing itself leaves no manager.
  return (
    entries.length === 0 ||
    entries.some(
      ({ manager, fieldsV1 }) =>
        managers.some(({ name }) => name === manager) && mayOwn(fieldsV1 as Owned, object, path),
    )
  );
}

/** An annotation's value, if this write brought it. */
function freshAnnotation({ object, previous }: StoredWrite, name: string): string | undefined {
  const value = object.metadata.annotations?.[name];
  return value === previous?.metadata.annotations?.[name] ? undefined : value;
}

/** The mutators that admission listed for this very write. A requester may have copied such a list from elsewhere. */
function listedMutators(write: StoredWrite): string[] | undefined {
  if (!freshAnnotation(write, ID_ANNOTATION) || maySend(write, ['metadata', 'annotations', ID_ANNOTATION]))
    return undefined;
  return write.object.metadata.annotations?.[MUTATORS_ANNOTATION]?.split(', ');
}

function appliedIn(write: StoredWrite): unknown {
  if (!write.managers.some(({ name }) => name === 'kubectl-client-side-apply')) return undefined;
  try {
    return parseExact(freshAnnotation(write, APPLIED_ANNOTATION) ?? '');
  } catch {
    return undefined;
  }
}

/** Whether the mutator makes `value` of `sent`. What a provider answered is not recorded, so any value may be its. */
function gives({ writer }: Mutator, { object }: StoredWrite, sent: Json | undefined, value: Json | undefined): boolean {
  if (writer.shape === 'lookup') return true;
  const context = {
    object: object as unknown as JsonObject,
    username: '',
    budget: new Budget(),
    lookups: new PendingLookups(),
  };
  try {
    return isSameJson(writer.next(sent, context), value);
  } catch {
    return false;
  }
}

/** Undefined if it depends on a Namespace that is not recorded. */
function matches({ matcher }: Mutator, { object, namespace }: StoredWrite): boolean | undefined {
  try {
    return matcher.matches(subjectOf(object as unknown as JsonObject, namespace as JsonObject | undefined, 'Original'));
  } catch (error) {
    if (error instanceof MatchError) return undefined;
    throw error;
  }
}

/** Undefined for a mutator that is invalid, or that every admission pod has refused. */
export function runnable(manifest: StoredObject): Mutator | undefined {
  const byPod = stepInto(stepInto(manifest, 'status'), 'byPod');
  const isRefusal = (pod: unknown): boolean =>
    stepInto(pod, 'observedGeneration') === manifest.metadata.generation && stepInto(pod, 'enforced') !== true;
  if (Array.isArray(byPod) && byPod.length > 0 && byPod.every(isRefusal)) return undefined;
  try {
    return compileMutator(manifest, { externalData: true });
  } catch {
    return undefined;
  }
}

/** The fields of a write that these mutators set, or may have set. */
export function mutationsIn(write: StoredWrite, mutators: Mutator[], field: readonly Step[]): Mutation[] {
  const { object, previous } = write;
  const index = new KindIndex();
  for (const mutator of mutators) index.add(mutator);
  const [listed, applied] = [listedMutators(write), appliedIn(write)];
  return index.mutatorsFor(object.apiVersion, object.kind, previous ? 'UPDATE' : 'CREATE').flatMap((mutator) => {
    const { kind, name, generation, steps, conditions } = mutator;
    const isMatch = listed ? listed.includes(`${kind}//${name}:${generation}`) : matches(mutator, write);
    if (isMatch === false) return [];
    const paths = pathsOf(object, steps);
    return paths.flatMap((path): Mutation[] => {
      const [value, sent] = [valueAt(object, path), valueAt(applied, path)];
      const isNew = !isSameJson(value, valueAt(previous, path));
      if (!isNew || !overlaps(object, path, field) || !gives(mutator, write, value, value)) return [];
      const isAlone = listed?.length === 1 && paths.length === 1;
      const wasRewritten = sent !== undefined && !isSameJson(sent, value) && gives(mutator, write, sent, value);
      const basis = !maySend(write, path) ? 'unsent' : wasRewritten ? 'applied' : isAlone ? 'annotated' : 'fits';
      // A mutator that only fills in what is missing leaves alone what the request had.
      const onlyFills = conditions.includes('MustNotExist');
      if (basis === 'fits' && (onlyFills || (sent !== undefined && isSameJson(sent, value)) || !isMatch)) return [];
      const certainty = basis === 'fits' ? 'unknown' : 'inferred';
      return [{ mutator: { kind, name, generation }, path: formatPath(path), certainty, evidence: EVIDENCE[basis] }];
    });
  });
}
