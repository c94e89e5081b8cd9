import { covers } from '../../policy/constraints/inventory-gaps.ts';
import type { ConstraintClient } from '../../policy/constraints/types.ts';
import { splitKey, type KindName, type StoredObject } from '../../shared/kube/objects.ts';
import type { Admission } from './changes.ts';
import { isAhead, newerOf, type Commit } from './commit-order.ts';
import type { Past } from './past.ts';
import type { TemplateReads } from './reads/template.ts';
import { objectIn, unmarked, type Selection } from './selections.ts';

/** Keeps the clients' inventories as they were. Every kind that a template reads is taken to be synced. */
export class PastInventory {
  readonly #past: Past;
  readonly #clients: ConstraintClient[];
  readonly #kinds: Partial<KindName>[];
  /** Those whose objects the clients have. */
  #loaded = new Set<Selection>();
  #exclusions = '';

  constructor(past: Past, clients: ConstraintClient[], kinds: Partial<KindName>[]) {
    this.#past = past;
    this.#clients = clients;
    this.#kinds = [...new Map(kinds.map((each) => [JSON.stringify(each), each])).values()];
  }

  /** Whether a source has come, gone or broken since `reload`, or the Config has changed. */
  isStaleAt(sequence: number): boolean {
    const wanted = this.#wanted(sequence);
    if (wanted.size !== this.#loaded.size || [...wanted].some((each) => !this.#loaded.has(each))) return true;
    return wanted.size > 0 && this.#exclusions !== this.#past.webhooks.exclusions;
  }

  has(selection: Selection): boolean {
    return this.#loaded.has(selection);
  }

  reload(sequence: number): void {
    for (const { source } of this.#loaded) for (const client of this.#clients) client.removeDataOfKind(source);
    this.#loaded = this.#wanted(sequence);
    this.#exclusions = this.#past.webhooks.exclusions;
    for (const selection of this.#loaded) for (const key of selection.objects.keys()) this.update(selection, key);
  }

  update(selection: Selection, key: string): void {
    const { apiVersion, kind } = selection.source;
    const object = this.#synced(selection, key);
    for (const client of this.#clients) {
      if (object) client.upsertData(object);
      else client.removeData({ apiVersion, kind, ...splitKey(key) });
    }
  }

  /** The objects that a template which reads these kinds can see. */
  objectsOf(kinds: Partial<KindName>[]): StoredObject[] {
    return [...this.#loaded]
      .filter(({ source }) => covers(kinds, source))
      .flatMap((selection) => [...selection.objects.keys()].flatMap((key) => this.#synced(selection, key) ?? []));
  }

  /** Lets `Past` tell if a version of these kinds comes too late for that change. */
  noteReader(kinds: Partial<KindName>[], commit: Commit): void {
    for (const each of this.#loaded) if (covers(kinds, each.source)) each.reader = newerOf(each.reader, commit);
  }

  /** What a template reads of the inventory that is not known for this change, if anything. */
  lackOf({ kinds, inventory }: TemplateReads, { change: { position }, commit }: Admission): string | undefined {
    for (const read of kinds) {
      if (read.kind === undefined) return 'kinds of the inventory that its template does not name';
      // A template may look for a kind at several versions, of which the cluster serves one.
      const alike = kinds.filter(({ kind }) => kind === read.kind);
      const from = [...this.#loaded].filter(({ source }) => covers(alike, source));
      const name = `${read.apiVersion === undefined ? '' : `${read.apiVersion}/`}${read.kind}`;
      if (from.length === 0) {
        const isRecorded = this.#past.selections.some(({ source }) => covers(alike, source));
        return `${name} in the inventory, which ${isRecorded ? 'was not recorded whole then' : 'is not recorded'}`;
      }
      if (from.some((each) => each.isErased(undefined, position, position)))
        return `${name} in the inventory, of which "tidelog forget" has erased a version`;
      if (from.some(({ newest }) => isAhead(newest, commit)))
        return `${name} in the inventory, which had moved on when the change was recorded`;
      const fields = inventory.filter(({ kind = read.kind }) => kind === read.kind);
      const unknown = from.flatMap(({ hidden }) => hidden).find((each) => fields.some((field) => each.affects(field)));
      if (unknown) return unknown.what;
    }
    return undefined;
  }

  #synced({ objects }: Selection, key: string): StoredObject | undefined {
    const object = objectIn(objects.get(key));
    return object && this.#past.webhooks.excluder.syncs(object) ? unmarked(object) : undefined;
  }

  /** For each read, the best selection of each kind that it covers, among those that have every object now. */
  #wanted(sequence: number): Set<Selection> {
    const wanted = new Set<Selection>();
    for (const read of this.#kinds.filter(({ kind }) => kind !== undefined)) {
      const whole = this.#past.selections.filter(
        (each) => covers([read], each.source) && each.isCurrentAt(sequence) && !each.hasSelector && !each.namespaces,
      );
      for (const each of whole) if (whole.find(({ kind }) => kind === each.kind) === each) wanted.add(each);
    }
    return wanted;
  }
}
