import { formatPath, type Step } from '../../engine/fields/field-diff.ts';
import { isDenial } from '../../shared/kube/errors.ts';
import { groupKindOf, keyOf, splitKey, type KindName } from '../../shared/kube/objects.ts';
import { isWrite, type CallRecord, type RunRecord } from '../../shared/records/results.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { Archive } from '../archive/archive.ts';
import { namesKind } from '../archive/kind-names.ts';
import { canProve, changeOf, type Change } from '../archive/object-history.ts';
import { findObject, keysOf, whyNoVersions, type FoundObject, type TypedObject } from '../archive/object-names.ts';
import { describePoint, describePosition, formatTime, resolvePoint, type Point } from '../archive/points.ts';
import { RunSearch } from '../archive/run-search.ts';
import { isMeant } from '../archive/facts.ts';
import { warningsOf } from '../archive/warnings.ts';
import { refuseHiddenField, touchingField, Versions, type Version } from '../archive/versions.ts';
import { findWriter, ownerAsWriter, summaryOf } from './writers.ts';
import { findFight } from './fights.ts';
import { isFailure } from './failures.ts';
import { controllerAndKey, isChange, runOf, type Explanation, type Link } from './links.ts';
import { findMutations } from './mutations.ts';
import { Tracer, type Stretch } from './tracer.ts';
import { changesNothing } from './words.ts';

export interface Question {
  /** Explain the last change to this field, and not the last to the object. */
  field?: Step[] | undefined;
  /** Explain the last change up to this point. */
  at?: Point | undefined;
}

const MAX_WARNINGS = 3;

function isDeletion({ change, facts }: Version): boolean {
  return change === 'deleted' || (change === 'modified' && facts.role === 'deletion');
}

/** For a deletion that the garbage collector does not account for. A finalizer's controller may have made it. */
async function leadsFor(deleted: Version, archive: Archive, versions: Versions): Promise<Change[]> {
  const { extent } = archive;
  const { namespace } = splitKey(deleted.key);
  const holders: (KindName & { name: string; uid?: string })[] = [
    ...deleted.owners,
    ...(namespace ? [{ apiVersion: 'v1', kind: 'Namespace', name: namespace }] : []),
  ];
  const leads: Change[] = [];
  for (const holder of holders) {
    const found = await findObject({ kind: groupKindOf(holder), name: holder.name, namespace }, extent, versions);
    const all = found ? await versions.of(found.source, found.key) : [];
    // Each kind has its own watch, so the log may have the two in either order, but they share one series of versions.
    const isEarlier = ({ sequence, resourceVersion }: Version): boolean =>
      sequence < deleted.sequence || Number(resourceVersion) < Number(deleted.resourceVersion);
    const uid = holder.uid ?? all.findLast(isEarlier)?.uid;
    const lead = all.find((each) => each.uid === uid && isDeletion(each) && isEarlier(each));
    if (lead) leads.push(changeOf(lead, extent));
  }
  return leads;
}

async function chooseVersion(
  found: FoundObject,
  { field, at }: Question,
  archive: Archive,
  versions: Versions,
): Promise<Version> {
  const whole = await versions.of(found.source, found.key, field);
  // The last version before the horizon is known exactly, though the rest of the cluster at that point is not.
  const exact = whole.find(({ sequence }) => at && 'sequence' in at && sequence === at.sequence);
  const through = exact?.sequence ?? (at ? await resolvePoint(archive, at) : Infinity);
  const named = `${found.kind} ${found.key}`;
  const isErased = ({ source, key, from, until }: Archive['extent']['gaps'][number]): boolean =>
    source === found.source && key === found.key && from <= through && through < until;
  if (at && archive.extent.gaps.some(isErased)) {
    throw new UserError(`The version that ${named} had at ${describePoint(at)} was erased by "tidelog forget".`);
  }
  const all = whole.filter(({ sequence }) => sequence <= through);
  if (at && all.length === 0) throw new UserError(`History has no ${named} as early as ${describePoint(at)}.`);
  const version = (field ? touchingField(all) : all).at(-1);
  if (version) return version;
  const since = describePosition(archive.extent.horizon);
  throw new UserError(
    `No version of ${named} since ${since} has ${formatPath(field ?? [])}. "tidelog history" shows the paths that it has.`,
  );
}

/** No version tells what the write changed, but its record proves that it was made. */
async function explainUnrecorded(archive: Archive, typed: TypedObject, question: Question): Promise<Explanation> {
  const keys = keysOf(typed);
  const isWriteToIt = ({ verb, target }: CallRecord): boolean =>
    isWrite(verb) &&
    namesKind(typed.kind, target) &&
    keys.includes(keyOf({ namespace: target.namespace, name: target.name ?? '' }));
  let last: { run: RunRecord; call: CallRecord } | undefined;
  let refusal = '';
  for await (const run of archive.runs({ mentioning: `"name":${JSON.stringify(typed.name)}` })) {
    for (const call of run.calls.filter(isWriteToIt)) {
      const denial = call.failure?.message ?? '';
      if (isDenial(denial)) refusal = ` Run ${run.id} of ${controllerAndKey(run)} was refused: ${denial}`;
      if (!call.wrote) continue;
      // A write that is answered with the same version as the one before it changed nothing.
      const isIdle = last && JSON.stringify(last.call.wrote) === JSON.stringify(call.wrote);
      if (!isIdle) last = { run, call };
    }
  }
  const problem = whyNoVersions(typed, archive.extent, last?.call.target);
  if (!last || question.field || question.at) throw new UserError(last ? problem : problem + refusal);
  const { run, call } = last;
  const { apiVersion, kind, namespace, subresource } = call.target;
  const write: Link = { type: 'write', certainty: 'proven', run: summaryOf(run), verb: call.verb, subresource };
  const { links } = await new Tracer(archive, new Versions(archive)).follow({ links: [write], run });
  return {
    apiVersion,
    kind,
    key: keyOf({ namespace, name: typed.name }),
    subject: { change: 'written', verb: call.verb, time: formatTime(run.startedAt) },
    links,
    leads: [],
    notes: [
      problem,
      'This is the last write to it that has a record. Anyone else, or a run whose record was dropped, may have changed it since.',
    ],
  };
}

/** The controllers that are failing on an object now, apart from those whose first failure is in the chain. */
async function failingOn(found: FoundObject, shown: Link[], archive: Archive, tracer: Tracer): Promise<Link[][]> {
  const controllers = new Set<string>();
  for await (const { controller, kind, outcome } of archive.runs({ key: found.key, mentioning: '"error":' })) {
    if (isFailure(outcome) && groupKindOf(kind) === groupKindOf(found)) controllers.add(controller);
  }
  const chains = await Promise.all([...controllers].map((controller) => tracer.failing(controller, found.key)));
  const runs = new Set(shown.map((link) => runOf(link)?.id));
  return chains.flatMap((links) => (links && !runs.has(runOf(links[0])?.id) ? [links] : []));
}

/** The chain of causes behind an object's last change, as far back as it can be shown. */
export async function explain(archive: Archive, typed: TypedObject, question: Question = {}): Promise<Explanation> {
  const { extent } = archive;
  const { field } = question;
  const versions = new Versions(archive);
  const found = await findObject(typed, extent, versions, field);
  if (!found) return explainUnrecorded(archive, typed, question);
  if (field) refuseHiddenField(extent.sources[found.source] ?? found, field);
  const subject = await chooseVersion(found, question, archive, versions);
  const search = new RunSearch(archive);
  const tracer = new Tracer(archive, versions, search);
  // What a version did as a whole cannot be told from its changes to one field.
  const all = (await versions.of(found.source, found.key)).filter(({ sequence }) => sequence <= subject.sequence);
  const whole = all.at(-1) ?? subject;
  const start: Stretch = canProve(subject, field)
    ? await tracer.writerOf(whole)
    : { links: [{ type: 'write', ...ownerAsWriter(subject) }] };
  const { links, version: origin } = await tracer.follow(start);
  const last = links.at(-1);
  const isUnexplained =
    last?.type === 'write' && (last.certainty === 'unknown' || last.doubt) && origin && isDeletion(origin);
  const before = (await versions.of(found.source, found.key, field)).filter(
    ({ sequence }) => sequence <= subject.sequence,
  );
  const fight = await findFight(before, async (version) => (await findWriter(version, search, extent)).writer);
  const isTelling = (version: Version): boolean => isMeant(version) && !changesNothing(changeOf(version, extent));
  const meant = field || isTelling(whole) ? undefined : all.findLast(isTelling);
  const isShown = links.some((link) => isChange(link) && link.sequence === meant?.sequence);
  const mutations = await findMutations(archive, meant ? [meant] : [whole], field);
  const failing = field || question.at ? [] : await failingOn(found, links, archive, tracer);
  const warnings = await warningsOf(archive, subject, question.at ? subject.sequence : undefined);
  const { source: _source, ...object } = found;
  return {
    ...object,
    field: field && formatPath(field),
    subject: changeOf(subject, extent),
    links,
    mutations: mutations.get(meant && isShown ? meant.sequence : subject.sequence),
    meant:
      meant && !isShown
        ? {
            subject: changeOf(meant, extent),
            links: (await tracer.follow(await tracer.writerOf(meant))).links,
            mutations: mutations.get(meant.sequence),
          }
        : undefined,
    failing: failing.length > 0 ? failing : undefined,
    warnings: warnings?.slice(0, MAX_WARNINGS),
    fight,
    leads: isUnexplained ? await leadsFor(origin, archive, versions) : [],
  };
}
