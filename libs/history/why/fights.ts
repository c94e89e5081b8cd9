import { OUR_MANAGERS } from '../../engine/fields/managers.ts';
import { stringifyExact } from '../../shared/json/exact.ts';
import { groupKindOf, groupOf, type KindName } from '../../shared/kube/objects.ts';
import type { Version } from '../archive/versions.ts';
import { isControlPlane } from './actors.ts';
import { partiesOf } from './parties.ts';
import type { Writer } from './writers.ts';
import { controllerAndKey, type Fight, type Party } from './links.ts';

/** Three writes by each of two parties. */
export const MIN_WRITES = 6;
const MAX_WRITES = 12;
/** Other fields may be written between the rounds and after them. */
const VERSIONS_PER_ROUND = 8;
const MAX_FIELDS = 5;
export const MAX_LULL_MS = 600_000;
/** In place of a path: whether the object exists. */
const EXISTENCE = '';
/** Writers are meant to take turns at these. */
const SHARED_KINDS = ['Lease.coordination.k8s.io', 'Event', 'Event.events.k8s.io'];
const LEADER_ANNOTATION = 'control-plane.alpha.kubernetes.io/leader';

/** A version that set a field. */
interface Write {
  version: Version;
  value: string;
}

type Turn = Write & { party: Party };

export function isCustomKind({ apiVersion }: KindName): boolean {
  return groupOf(apiVersion).includes('.');
}

export function canBeFoughtOver(kind: KindName): boolean {
  return !SHARED_KINDS.includes(groupKindOf(kind));
}

function writesIn(version: Version, part: 'status' | 'rest'): [path: string, write: Write][] {
  const { change, changes } = version;
  if (change !== 'modified') return part === 'rest' ? [[EXISTENCE, { version, value: change }]] : [];
  return changes
    .filter(({ steps }) => (steps[0] === 'status') === (part === 'status') && steps[2] !== LEADER_ANNOTATION)
    .map(({ path, after }) => [path, { version, value: stringifyExact([after]) }]);
}

/**
 * For each field, its latest writes in an unbroken series that reaches to the last version, or nearly. Latest first.
 * The status is taken apart from the rest, since each round over a Deployment's spec brings many writes of its status.
 */
function seriesIn(versions: Version[], part: 'status' | 'rest'): Map<string, Write[]> {
  const series = new Map<string, (Write & { age: number })[]>();
  let age = 0;
  for (const version of versions.toReversed()) {
    const writes = writesIn(version, part);
    for (const [path, write] of writes) {
      const later = series.get(path) ?? [];
      const { age: nextAge = 0, version: next = versions.at(-1) ?? version } = later.at(-1) ?? {};
      const isBroken =
        age - nextAge > VERSIONS_PER_ROUND || Date.parse(next.time) - Date.parse(version.time) > MAX_LULL_MS;
      if (!isBroken && later.length < MAX_WRITES) series.set(path, [...later, { ...write, age }]);
    }
    if (writes.length > 0 && ++age === MAX_WRITES * VERSIONS_PER_ROUND) break;
  }
  return series;
}

export function nameOf(party: Party): string {
  if (party.certainty === 'unknown') return 'an unknown writer';
  if (party.certainty === 'witnessed') return party.manager ? `${party.user} (${party.manager})` : party.user;
  return party.certainty === 'proven' ? controllerAndKey(party) : party.manager;
}

function isOurs({ party }: Turn): boolean {
  return party.certainty === 'proven';
}

function keepsOneValue(writes: Write[]): boolean {
  return new Set(writes.map(({ value }) => value)).size <= writes.length / 3;
}

/** Whether each write also brought a value that no other did, as one that serves a request or makes a new one does. */
function makesProgress(writes: Write[]): boolean {
  const contents = writes.map(({ version: { change, changes } }) =>
    stringifyExact(
      change === 'modified'
        ? changes.filter(({ steps }) => steps[0] !== 'metadata').map(({ path, after }) => [path, after])
        : [],
    ),
  );
  return new Set(contents).size === writes.length;
}

/** The writers that alternated on a field, if one of them kept putting its value back or all are controllers. */
function partiesTo(all: Turn[]): Party[] {
  const hasOurs = all.some(isOurs);
  // A removal has no name on it, and may be the other party's own. Only the writes of a run would have a record.
  const turns = hasOurs ? all : all.filter(({ party }) => party.certainty !== 'unknown');
  const names = turns.map(({ party }) => nameOf(party));
  if (names.filter((name, at) => name !== names[at - 1]).length < MIN_WRITES) return [];
  const parties = [...new Map(turns.map(({ party }) => [nameOf(party), party])).values()];
  // The parts of Kubernetes hand work to each other, as when one evicts a Pod and another replaces it.
  if (parties.every((party) => 'manager' in party && isControlPlane(party))) return [];
  const insists = (party: Party): boolean => {
    const own = turns.filter((_, at) => names[at] === nameOf(party));
    return party.certainty !== 'unknown' && keepsOneValue(own) && !(hasOurs && makesProgress(own));
  };
  const isFight = turns.every(isOurs) || parties.some(insists);
  return isFight ? parties.sort((a, b) => nameOf(a).localeCompare(nameOf(b))) : [];
}

/** Looking up writers is the costly part, and the values and field managers mostly rule a fight out. */
function mayBeFight(writes: Write[], isReport: boolean): boolean {
  if (writes.length < MIN_WRITES) return false;
  const mayBeOurs = ({ version: { managers } }: Write): boolean =>
    managers.every(({ name, operation }) => name.startsWith(OUR_MANAGERS) || operation === 'Apply');
  if (isReport && !writes.some(mayBeOurs)) return false;
  const values = writes.map(({ value }) => value);
  return writes.every(mayBeOurs) || new Set(values).size <= values.length - 2;
}

/** A deletion that had to wait is ended by a kubelet or a finalizer's controller, which did not ask for it. */
function askedFor(version: Version, versions: Version[]): Version {
  if (version.change !== 'deleted') return version;
  return versions.find(({ sequence }) => sequence === version.terminatingSince) ?? version;
}

/** A fight, and the versions that wrote its first field, latest first. */
export interface Bout {
  fight: Fight;
  versions: Version[];
}

type WriterOf = (version: Version) => Promise<Writer>;

/** The fight that an object was in as of the last of these versions. It needs no party to have been slowed, or to be ours. */
export async function findBout(versions: Version[], writerOf: WriterOf): Promise<Bout | undefined> {
  const last = versions.at(-1);
  if (!last || !canBeFoughtOver(last)) return undefined;
  let bout: Bout | undefined;
  for (const part of ['rest', 'status'] as const) {
    // Several parts of Kubernetes report in the status of its kinds, as a kubelet and the node controller do by turns.
    const isReport = part === 'status' && !isCustomKind(last);
    for (const [path, writes] of seriesIn(versions, part)) {
      if (!mayBeFight(writes, isReport)) continue;
      const writers = partiesOf(await Promise.all(writes.map(({ version }) => writerOf(askedFor(version, versions)))));
      const turns = writes.flatMap((write, at) => (writers[at] ? { ...write, party: writers[at] } : []));
      const parties = isReport && !turns.some(isOurs) ? [] : partiesTo(turns);
      if (parties.length === 0) continue;
      bout ??= { fight: { parties, fields: [] }, versions: writes.map(({ version }) => version) };
      const { fight } = bout;
      const isSame = parties.map(nameOf).join() === fight.parties.map(nameOf).join();
      if (isSame && path !== EXISTENCE && fight.fields.push(path) === MAX_FIELDS) return bout;
    }
  }
  return bout;
}

export async function findFight(versions: Version[], writerOf: WriterOf): Promise<Fight | undefined> {
  return (await findBout(versions, writerOf))?.fight;
}
