import { groupKindOf, type KindName } from '../../shared/kube/objects.ts';
import { messageOf } from '../../shared/process/errors.ts';
import type { Policy } from './policy-store.ts';
import { requiredSyncData } from './sync-data.ts';
import type { InventoryGap, InventoryKind } from './types.ts';

type Template = Policy['template'];
/** One reference or one declared requirement, as the kinds that it covers. A missing field matches any value. */
type Read = readonly Partial<KindName>[];

function nameOf({ apiVersion, kind }: KindName): string {
  return `${apiVersion}/${kind}`;
}

export function covers(read: Read, given: KindName): boolean {
  return read.some(
    ({ apiVersion = given.apiVersion, kind = given.kind }) => apiVersion === given.apiVersion && kind === given.kind,
  );
}

function declarationOf({ object }: Template): { requirements: KindName[][]; fault?: string } {
  try {
    return { requirements: requiredSyncData(object) };
  } catch (error) {
    return { requirements: [], fault: messageOf(error) };
  }
}

/** Configs often name a kind at several versions, or in a group that it has left, as Ingress left `extensions`. */
function hasSameObjects(other: InventoryKind, missing: InventoryKind): boolean {
  return missing.isUnserved ? other.kind === missing.kind : groupKindOf(other) === groupKindOf(missing);
}

export function notChecked(gaps: InventoryGap[]): string {
  return `not checked: ${gaps.map(({ message }) => message).join('; ')}`;
}

/** Says which templates read a synced kind whose objects the inventory lacks. */
export class InventoryGaps {
  readonly #whenServed: () => Promise<void>;
  readonly #onChange: () => void;
  /** Undefined offline, where the inventory is whatever was given. */
  #kinds: readonly InventoryKind[] | undefined;
  #newest: readonly InventoryKind[] | undefined;
  #byTemplate = new WeakMap<Template, InventoryGap[]>();

  /** `whenServed` resolves once reviews see the inventory as it is at the call. */
  constructor(whenServed: () => Promise<void>, onChange: () => void) {
    this.#whenServed = whenServed;
    this.#onChange = onChange;
  }

  /** A gap opens at once, and closes only when `opa` has the kind's objects. */
  async set(kinds: readonly InventoryKind[]): Promise<void> {
    this.#newest = kinds;
    const open = new Map(this.#kinds?.filter(({ problem }) => problem).map((each) => [nameOf(each), each]));
    this.#apply(kinds.map((each) => (each.problem ? each : (open.get(nameOf(each)) ?? each))));
    await this.#whenServed();
    if (this.#newest === kinds) this.#apply(kinds);
  }

  /** A template with a gap cannot be evaluated. */
  of(template: Template): InventoryGap[] {
    const gaps = this.#byTemplate.get(template) ?? this.#find(template);
    this.#byTemplate.set(template, gaps);
    return gaps;
  }

  /** The declared requirements that no synced kind meets. As in Gatekeeper, the template is still evaluated. */
  unmetBy(template: Template): string[] {
    const kinds = this.#kinds;
    if (!kinds || template.code.engine !== 'Rego') return [];
    const { requirements, fault } = declarationOf(template);
    if (fault) return [`the template's ${fault}`];
    return requirements
      .filter((choices) => choices.length > 0 && !kinds.some((each) => covers(choices, each)))
      .map(
        (choices) =>
          `the template requires ${choices.map(nameOf).join(' or ')}, which is not synced, so it sees no such object. ` +
          "Name the kind in a SyncSet, and its resource in the chart's features.constraints.syncResources",
      );
  }

  #apply(kinds: readonly InventoryKind[]): void {
    this.#kinds = kinds;
    this.#byTemplate = new WeakMap();
    this.#onChange();
  }

  #find(template: Template): InventoryGap[] {
    // CEL has no inventory, whatever the annotation says of the template's Rego.
    if (template.code.engine !== 'Rego') return [];
    const kinds = this.#kinds ?? [];
    const references = template.code.rego.inventoryReads.map((pattern): Read => [pattern]);
    const reads = [...references, ...declarationOf(template).requirements];
    const lacks = (read: Read, missing: InventoryKind): boolean =>
      covers(read, missing) &&
      !kinds.some((other) => !other.problem && covers(read, other) && hasSameObjects(other, missing));
    return kinds
      .filter((each) => each.problem && reads.some((read) => lacks(read, each)))
      .map(({ apiVersion, kind, problem }) => ({
        apiVersion,
        kind,
        message: `the synced kind ${nameOf({ apiVersion, kind })} ${problem}`,
      }));
  }
}
