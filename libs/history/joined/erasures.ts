import { groupKindOf, keyOf, type KindName } from '../../shared/kube/objects.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type { Gap } from '../archive/archive.ts';
import type { Part } from './parts.ts';

/** What `tidelog forget` erased after some of the bundles were written. They still hold it, and it is not shown. */
export class Erasures {
  /** By the sequences of the whole history. */
  readonly gaps: Gap[];
  readonly #byKey = new Map<string, Gap[]>();
  /** The objects, as kind and key, of which a bundle was written before they were forgotten. */
  readonly #unaware: Map<Part, Set<string>>;

  constructor(gaps: Gap[], unaware: Map<Part, Set<string>>) {
    this.gaps = gaps;
    this.#unaware = unaware;
    for (const gap of gaps) this.#byKey.set(gap.key, [...(this.#byKey.get(gap.key) ?? []), gap]);
  }

  hidesEvent(source: string, key: string, sequence: number): boolean {
    const hides = (gap: Gap): boolean => gap.source === source && gap.from <= sequence && sequence < gap.until;
    return this.#byKey.get(key)?.some(hides) ?? false;
  }

  hidesObject(part: Part, kind: KindName, key: string): boolean {
    return this.#unaware.get(part)?.has(`${groupKindOf(kind)} ${key}`) ?? false;
  }

  hidesRun(part: Part, { kind, key, calls }: RunRecord): boolean {
    if (!this.#unaware.has(part)) return false;
    return (
      this.hidesObject(part, kind, key) ||
      calls.some(({ target }) => this.hidesObject(part, target, keyOf({ ...target, name: target.name ?? '' })))
    );
  }
}

function gapsOf({ bundle, lineage: { offset } }: Part): Gap[] {
  return bundle.extent.gaps.map((gap) => ({ ...gap, from: gap.from + offset, until: gap.until + offset }));
}

function idOf({ source, key }: Pick<Gap, 'source'> & { key: string | undefined }): string {
  return `${source} ${key}`;
}

/** Gaps of one object that meet become one. */
function merged(gaps: Gap[]): Map<string, Gap[]> {
  const byObject = new Map<string, Gap[]>();
  for (const gap of gaps.toSorted((a, b) => a.from - b.from)) {
    const own = byObject.get(idOf(gap)) ?? [];
    const last = own.at(-1);
    if (last && gap.from <= last.until) last.until = Math.max(last.until, gap.until);
    else own.push(gap);
    byObject.set(idOf(gap), own);
  }
  return byObject;
}

export async function erasuresIn(parts: Part[]): Promise<Erasures> {
  const byObject = merged(parts.flatMap(gapsOf));
  const unaware = new Map<Part, Set<string>>();
  for (const part of parts) {
    const { bundle, lineage } = part;
    const own = gapsOf(part);
    const horizon = bundle.extent.horizon.sequence + lineage.offset;
    let through = -1;
    for (const [id, gaps] of byObject) {
      const { source, key, until } = gaps.at(-1) as Gap;
      const kind = bundle.extent.sources[source];
      if (!kind || until <= horizon || own.some((gap) => idOf(gap) === id && gap.until === until)) continue;
      unaware.set(part, (unaware.get(part) ?? new Set<string>()).add(`${groupKindOf(kind)} ${key}`));
      through = Math.max(through, (gaps[0] as Gap).from - lineage.offset);
    }
    // A gap begins with the first version that the log still had, and an earlier bundle may have older ones.
    for await (const page of through > 0 ? bundle.unparsed({ from: 0, through }) : []) {
      for (const message of page) {
        const [first] = byObject.get(idOf(message)) ?? [];
        if (first) first.from = Math.min(first.from, message.sequence + lineage.offset);
      }
    }
  }
  return new Erasures([...byObject.values()].flat(), unaware);
}
