import type { Step } from '../../engine/fields/field-diff.ts';
import { groupKindOf, groupOf, keyOf, type KindName } from '../../shared/kube/objects.ts';
import { isProjected, leftOutBy } from '../../shared/kube/projection.ts';
import { describeSource, type Source } from '../../shared/records/sources.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { Extent } from './archive.ts';
import { namesKind } from './kind-names.ts';
import { describeHole } from './holes.ts';
import { describePosition } from './points.ts';
import { areOpposites, leavesOut, type Version, type Versions } from './versions.ts';

/** An object as it is typed for kubectl. */
export interface TypedObject {
  kind: string;
  name: string;
  namespace?: string | undefined;
  /** Of the sources that have it, take the one with a version at this sequence. */
  holding?: number | undefined;
}

export interface FoundObject extends KindName {
  source: string;
  key: string;
  /** Warnings that the last recorded version may not be the present one. */
  notes: string[];
}

/** Without a cluster to ask for a kind's scope, both are tried. As in kubectl, a cluster-scoped kind ignores `-n`. */
export function keysOf({ name, namespace = 'default' }: Omit<TypedObject, 'kind'>): string[] {
  return [keyOf({ namespace, name }), name];
}

function sourcesOf({ kind }: TypedObject, { sources }: Extent): Extent['sources'][string][] {
  return Object.values(sources).filter((source) => namesKind(kind, source));
}

/** Why history has no version of an object, and what to do about it. */
export function whyNoVersions(typed: TypedObject, extent: Extent, known?: KindName): string {
  const { kind, name, namespace } = typed;
  const sources = sourcesOf(typed, extent);
  const [first] = sources;
  const flag = known ? `${known.apiVersion}/${known.kind}` : 'GROUP/VERSION/KIND';
  const advice = `To record it, start "tidelog watcher" with --record ${flag}, and let its role list and watch the kind.`;
  if (!first) {
    const recorded =
      [...new Set(Object.values(extent.sources).map((source) => source.kind))].sort().join(', ') || 'nothing';
    return `The kind "${known ? groupKindOf(known) : kind}" is not recorded. ${advice} History has ${recorded}.`;
  }
  const missing = `History has no ${first.kind} "${name}"`;
  if (
    extent.gaps.some(
      ({ source, key }) => namesKind(kind, extent.sources[source] ?? first) && keysOf(typed).includes(key),
    )
  ) {
    return `${missing}: its versions were erased by "tidelog forget".`;
  }
  if (namespace && extent.namespaces?.includes(namespace) === false) {
    return `${missing}: this bundle has only the namespaces ${extent.namespaces.join(', ')}.`;
  }
  const mayLack = (source: Source): unknown =>
    (source.labelSelector && !sources.some((other) => areOpposites(source, other))) ||
    source.fieldSelector ||
    (source.namespace && source.namespace !== namespace);
  if (sources.every(mayLack)) {
    const whole = advice.replace(flag, `${first.apiVersion}/${first.kind}`);
    return `${missing}: only ${sources.map(describeSource).join(' and ')} is recorded. ${whole}`;
  }
  const place = namespace ? ` in "${namespace}"` : '';
  const hint = namespace ? '' : ' If it has a namespace other than "default", give that with -n.';
  const holes = (extent.holes ?? []).map((hole) => ` ${describeHole(hole)}`).join('');
  return `${missing}${place} since ${describePosition(extent.horizon)}.${holes}${hint}`;
}

interface Candidate {
  found: FoundObject;
  rank: number[];
}

async function candidateIn(recordedAs: Source, last: Version, count: number, versions: Versions): Promise<Candidate> {
  const { apiVersion, kind, key, source } = last;
  const status = (await versions.statesOf(source)).at(-1);
  const isBehind = status !== undefined && status.state !== 'complete' && status.state !== 'absent';
  const cause = status?.cause ? ` (${status.cause})` : '';
  const notes = isBehind
    ? [`The recording of ${kind} is ${status.state} since ${status.time}${cause}, so later changes may be missing.`]
    : [];
  if (isProjected(recordedAs))
    notes.push(
      `The recording of this ${kind} leaves out ${leftOutBy(recordedAs).text}, so changes there are not shown.`,
    );
  // Prefer a source that is still recorded, then one that the object has not left, then whole objects, then most versions.
  const rank = [
    Number(status?.state !== 'stopped'),
    Number(last.change !== 'left'),
    Number(!isProjected(recordedAs)),
    count,
  ];
  return { found: { apiVersion, kind, source, key, notes }, rank };
}

/** Undefined if history has no version of it. An object may be in several sources, and the fullest is chosen. */
export async function findObject(
  typed: TypedObject,
  extent: Extent,
  versions: Versions,
  field: readonly Step[] = [],
): Promise<FoundObject | undefined> {
  const candidates: Candidate[] = [];
  for (const [id, source] of Object.entries(extent.sources)) {
    if (!namesKind(typed.kind, source)) continue;
    const namespaced = (await versions.statesOf(id)).findLast((each) => each.namespaced !== undefined)?.namespaced;
    for (const key of keysOf(typed)) {
      if (namespaced !== undefined && namespaced !== key.includes('/')) continue;
      const all = await versions.of(id, key);
      const last = all.at(-1);
      if (!last) continue;
      const candidate = await candidateIn(source, last, all.length, versions);
      if (all.some(({ sequence }) => sequence === typed.holding)) return candidate.found;
      // Between sources that both have the object now, one that has the field is better.
      candidate.rank.splice(2, 0, Number(!leavesOut(source, field)));
      candidates.push(candidate);
    }
  }
  const core = candidates.filter(({ found }) => groupOf(found.apiVersion) === '');
  const chosen = core.length > 0 ? core : candidates;
  const kinds = [...new Set(chosen.map(({ found }) => groupKindOf(found)))];
  if (kinds.length > 1) throw new UserError(`"${typed.kind}" could be ${kinds.join(' or ')}. Give its group too.`);
  const order = (a: Candidate, b: Candidate): number =>
    a.rank.map((each, at) => (b.rank[at] ?? 0) - each).find((difference) => difference !== 0) ?? 0;
  return chosen.sort(order)[0]?.found;
}
