import { groupKindOf, keyOf, splitKey } from '../../shared/kube/objects.ts';
import type { Warning } from '../archive/warnings.ts';
import { controllerOf } from '../why/family.ts';
import type { Origins } from './origins.ts';
import { actOf, groupBy } from './tallies.ts';
import type { Scanned } from './track.ts';

/** An object at the top of a line of owners. Its `kind` has its group. */
export interface Head {
  kind: string;
  key: string;
}

/** What is shown together: one change or many like it, and what followed. */
export interface Thread {
  isAutomatic: boolean;
  /** Oldest first, as are the consequences. */
  roots: Scanned[];
  consequences: Scanned[];
  warnings: Warning[];
}

/** Up to this many changes that are alike are listed singly. */
const MAX_ALIKE = 3;
const MAX_OWNERS = 10;

export function lastRootOf({ roots }: Thread): Scanned {
  return roots.at(-1) as Scanned;
}

/** Sorts the changes of a range into threads. */
export class Threads {
  /** In the order of their last roots. */
  readonly all: Thread[];
  readonly #origins: Origins;
  /** The last version of each uid. */
  readonly #objects = new Map<string, Scanned>();

  /** `isCounted` tells the versions of the range and its namespace. Any other is kept only as a root of those. */
  constructor(versions: Scanned[], origins: Origins, isCounted: (version: Scanned) => boolean) {
    this.#origins = origins;
    const byRoot = new Map<Scanned, Thread>();
    for (const version of versions) {
      this.#objects.set(version.uid, version);
      const origin = origins.isChange(version) ? origins.of(version) : undefined;
      if (!origin || !isCounted(version)) continue;
      const { root, isAutomatic } = origin;
      const thread = byRoot.get(root) ?? { isAutomatic, roots: [root], consequences: [], warnings: [] };
      byRoot.set(root, thread);
      // Finalizers and the end of a deletion follow from a change of the same object, and add nothing to it.
      const isUpkeep =
        version.facts.role === 'status' || (version.facts.role === 'cleanup' && version.uid === root.uid);
      if (version !== root && !isUpkeep) thread.consequences.push(version);
    }
    const single = [...byRoot.values()].filter(
      (thread) =>
        !(thread.isAutomatic && lastRootOf(thread).facts.role === 'status' && thread.consequences.length === 0),
    );
    const byOrder = (a: Thread, b: Thread): number => lastRootOf(a).sequence - lastRootOf(b).sequence;
    const alike = groupBy(single.sort(byOrder), (thread) => this.#likenessOf(thread));
    this.all = [...alike.values()]
      .flatMap((group) => (group.length > MAX_ALIKE || group[0]?.isAutomatic ? [joined(group)] : group))
      .sort(byOrder);
  }

  headOf(version: Scanned): Head {
    let top = version;
    for (let steps = 0; steps < MAX_OWNERS; steps++) {
      const reference = controllerOf(top);
      if (!reference) break;
      const owner = this.#objects.get(reference.uid);
      if (!owner) return { kind: groupKindOf(reference), key: keyOf({ ...splitKey(top.key), name: reference.name }) };
      top = owner;
    }
    return { kind: groupKindOf(top), key: top.key };
  }

  headOfWarning({ object: { kind, key, uid = '' } }: Warning): Head {
    const version = this.#objects.get(uid);
    return version ? this.headOf(version) : { kind, key };
  }

  /** Puts each beside the last of the `shown` threads that had touched its object, and returns the others. */
  attach(warnings: Warning[], shown: Thread[]): Warning[] {
    const wanted = new Set(warnings.map(({ object }) => object.key));
    const touches = shown
      .flatMap((thread) => [...thread.roots, ...thread.consequences].map((version) => ({ thread, version })))
      .filter(({ version }) => wanted.has(version.key))
      .sort((a, b) => a.version.sequence - b.version.sequence);
    const byName = groupBy(touches, ({ version }) => `${groupKindOf(version)} ${version.key}`);
    return warnings.filter((warning) => {
      const { kind, key, uid } = warning.object;
      const own = byName.get(`${kind} ${key}`)?.filter(({ version }) => version.uid === (uid ?? version.uid));
      const timeMs = Date.parse(warning.time);
      // An Event and its object have watches of their own, so it may be recorded before the object's creation.
      const touch =
        own?.findLast(({ version }) => version.timeMs <= timeMs) ??
        own?.find(({ version }) => version.change === 'created');
      return !touch?.thread.warnings.push(warning);
    });
  }

  /** Changes are alike if one writer made them to the same fields of an object, or of one object's dependents. */
  #likenessOf(thread: Thread): string {
    const root = lastRootOf(thread);
    const { kind, key } = this.headOf(root);
    if (thread.isAutomatic) return `${kind} ${key}`;
    const writer = root.user ?? root.managers.map(({ name }) => name).join();
    const act = actOf(root);
    const fields = act === 'modified' ? root.changes.map(({ path }) => path).join() : '';
    return `${kind} ${key}\n${root.kind}\n${act}\n${writer}\n${fields}\n${this.#origins.of(root)?.doubt === undefined}`;
  }
}

function joined(threads: Thread[]): Thread {
  return {
    isAutomatic: threads.some(({ isAutomatic }) => isAutomatic),
    roots: threads.flatMap(({ roots }) => roots),
    consequences: threads.flatMap(({ consequences }) => consequences).sort((a, b) => a.sequence - b.sequence),
    warnings: [],
  };
}
