import { isDeepStrictEqual } from 'node:util';
import { nameOf } from '../../policy/constraints/types.ts';
import type { Match } from '../../resources/match.ts';
import { withoutNulls } from '../../shared/json/nulls.ts';
import { fieldOf, type JsonObject } from '../../shared/json/values.ts';
import { groupKindOf, groupOf, splitKey, type KindName } from '../../shared/kube/objects.ts';
import { requirementsOf } from '../../shared/kube/selectors.ts';
import { describeSource } from '../../shared/records/sources.ts';
import { formatTime } from '../archive/points.ts';
import type { BlindSpot } from './findings.ts';
import { SUBRESOURCE_KINDS } from './requests.ts';
import type { Selection } from './selections.ts';
import type { PolicySet } from './trial.ts';

/** The changes to one kind that a policy would have been asked about. */
interface Need {
  kind: string;
  /** Any one of these will do, since policies often list a kind under every group that ever had it. Empty for any. */
  groups: string[];
  /** Undefined for all. */
  namespaces: string[] | undefined;
  labels: Match['labelSelector'];
}

interface Followed extends Need {
  policies: Set<string>;
  selections: Selection[];
  /** Since when it has not been recorded in full. */
  brokenMs?: number | undefined;
  hasBegun: boolean;
  /** How many breaks have ended, and the words for the last. */
  breaks: number;
  lastBreak?: string;
}

export interface Range {
  /** The sequence after which it begins, and its last. */
  after: number;
  through: number;
  sinceMs: number;
  /** A first list that ends by this time is the start of history, and no break in it. */
  startedByMs: number;
}

const EVERY_KIND =
  'It matches every kind, and history has only those that are recorded. Name the kinds that it is for in match.kinds.';

const isOpen = (list: readonly string[] | undefined): boolean => !list?.length || list.includes('*');

function matchOf(policy: JsonObject): Match {
  return withoutNulls(fieldOf(policy.spec, 'match') ?? {}) as Match;
}

/** Undefined if it names no kinds. */
function kindsIn({ kinds = [] }: Match): Pick<Need, 'kind' | 'groups'>[] | undefined {
  if (kinds.length === 0 || kinds.some((entry) => isOpen(entry.kinds))) return undefined;
  const named = kinds.flatMap(({ apiGroups = [], kinds: names = [] }) =>
    names.map((kind) => ({ kind, groups: isOpen(apiGroups) ? [] : apiGroups })),
  );
  return named.map(({ kind }) => {
    const lists = named.filter((each) => each.kind === kind).map(({ groups }) => groups);
    return { kind, groups: lists.some((each) => each.length === 0) ? [] : lists.flat() };
  });
}

function isOf({ kind, groups }: Pick<Need, 'kind' | 'groups'>, other: KindName): boolean {
  return kind === other.kind && (groups.length === 0 || groups.includes(groupOf(other.apiVersion)));
}

function needsOf(match: Match, kinds: ReturnType<typeof kindsIn>, { expansion, parents }: PolicySet): Need[] {
  const { source, labelSelector } = match;
  const isExact = match.namespaces?.length && !match.namespaces.some((name) => name.includes('*'));
  const namespaces = isExact ? match.namespaces : undefined;
  return (kinds ?? []).flatMap((named) => {
    const viaSubresource = Object.values(SUBRESOURCE_KINDS).find((each) => isOf(named, each))?.parents;
    const own = viaSubresource?.map((parent) => {
      const [kind = '', group = ''] = parent.split('.');
      return { kind, groups: [group], labels: undefined };
    }) ?? [{ ...named, labels: labelSelector }];
    const expanded = parents
      .filter((parent) => expansion.kindsFrom(parent).some((each) => isOf(named, each)))
      .map(({ kind }) => {
        const groups = parents.filter((each) => each.kind === kind).map(({ apiVersion }) => groupOf(apiVersion));
        return { kind, groups, labels: undefined };
      });
    const all = [...(source === 'Generated' ? [] : own), ...(source === 'Original' ? [] : expanded)];
    return all.map((each) => ({ ...each, namespaces }));
  });
}

/** Whether it holds every object that the policy's own label selector does. */
function isWideEnough(selection: Selection, { labels = {} }: Need): boolean {
  if (!selection.hasSelector) return true;
  const { labelSelector = '', fieldSelector } = selection.source;
  const wanted = requirementsOf(labels);
  return (
    !fieldSelector &&
    requirementsOf(labelSelector).every((term) => wanted.some((each) => isDeepStrictEqual(each, term)))
  );
}

function isCoveredBy(selections: Selection[], need: Need): boolean {
  const wide = selections.filter((each) => isWideEnough(each, need));
  if (wide.some(({ namespaces }) => !namespaces)) return true;
  return need.namespaces?.every((name) => wide.some(({ namespaces }) => namespaces?.includes(name))) ?? false;
}

function describe({ source, namespaces }: Selection): string {
  return describeSource(source) + (namespaces && !source.namespace ? ` in ${namespaces.join(', ')}` : '');
}

/** Follows whether history has every change that each policy matches. */
export class Coverage {
  readonly #range: Range;
  readonly #needs = new Map<string, Followed>();
  readonly #matchingAll: string[] = [];

  /** `wanted` says which policies count. */
  constructor(policies: PolicySet, selections: Selection[], range: Range, wanted: (policy: string) => boolean) {
    this.#range = range;
    const add = (policy: string, match: Match, kinds: ReturnType<typeof kindsIn>): void => {
      if (!wanted(policy)) return;
      if (!kinds) this.#matchingAll.push(policy);
      for (const need of needsOf(match, kinds, policies)) {
        const key = JSON.stringify(need);
        const own = selections.filter(({ source }) => isOf(need, source));
        const followed = this.#needs.get(key) ?? {
          ...need,
          policies: new Set(),
          selections: own,
          hasBegun: false,
          breaks: 0,
        };
        this.#needs.set(key, followed);
        followed.policies.add(policy);
      }
    };
    for (const { object, ...id } of policies.client.constraints())
      add(nameOf(id), matchOf(object), kindsIn(matchOf(object)));
    for (const { title, targets, manifest } of policies.mutators) {
      const match = { ...matchOf(manifest), source: 'Original' as const };
      const applyTo = targets?.map(({ group, kind }) => ({ apiGroups: [group], kinds: [kind] }));
      const named = kindsIn(match);
      const kinds =
        applyTo && kindsIn({ kinds: applyTo })?.filter(({ kind }) => named?.some((each) => each.kind === kind) ?? true);
      if (matchOf(manifest).source !== 'Generated') add(title, match, kinds ?? named);
    }
  }

  /** The ids of the sources whose changes some policy needs. */
  get sources(): string[] {
    return [...this.#needs.values()].flatMap(({ selections }) => selections.flatMap(({ ids }) => ids));
  }

  /** Call it when the range begins, and after each marker within it. */
  observe(timeMs: number): void {
    for (const need of this.#needs.values()) {
      const whole = need.selections.filter(({ isWhole }) => isWhole);
      if (!isCoveredBy(whole, need)) {
        need.brokenMs ??= timeMs;
        continue;
      }
      if (need.brokenMs !== undefined && (need.hasBegun || timeMs > this.#range.startedByMs)) {
        need.breaks++;
        need.lastBreak = need.hasBegun
          ? `was not watched for a time before ${formatTime(timeMs)}, so changes may be merged or missing`
          : `was not recorded before ${formatTime(timeMs)}`;
      }
      [need.brokenMs, need.hasBegun] = [undefined, true];
    }
  }

  get blindSpots(): BlindSpot[] {
    const spots = new Map<string, Set<string>>();
    if (this.#matchingAll.length > 0) spots.set(EVERY_KIND, new Set(this.#matchingAll));
    for (const need of this.#needs.values())
      for (const reason of this.#reasonsOf(need))
        spots.set(reason, new Set([...(spots.get(reason) ?? []), ...need.policies]));
    return [...spots].map(([reason, policies]) => ({ reason, policies: [...policies].sort() }));
  }

  #reasonsOf(need: Followed): string[] {
    const { kind, selections, brokenMs, breaks, lastBreak, namespaces } = need;
    const [first] = selections;
    if (!first) return [`${kind} is not recorded. Add it to the watcher's --record, or the chart's watcher.record.`];
    const name = groupKindOf(first.source);
    if (!need.hasBegun && !isCoveredBy(selections, need))
      return [`History has only part of ${name}: ${selections.map(describe).join('; ')}.`];
    const { after, through } = this.#range;
    const erased = selections
      .flatMap(({ gaps }) => gaps)
      .filter(({ from, until }) => from <= through && until > after + 1)
      .filter(({ key }) => namespaces?.includes(splitKey(key).namespace ?? '') !== false || !key.includes('/'));
    return [
      lastBreak && `${name} ${lastBreak}${breaks > 1 ? `. That is the last of ${breaks} breaks` : ''}.`,
      brokenMs !== undefined && `${name} has not been recorded in full since ${formatTime(brokenMs)}.`,
      erased[0] && `"tidelog forget" has erased versions of ${name}, such as those of ${erased[0].key}.`,
    ].filter((reason) => typeof reason === 'string');
  }
}
