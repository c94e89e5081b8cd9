import { groupKindOf } from '../../shared/kube/objects.ts';
import type { Cause, RunRecord } from '../../shared/records/results.ts';
import type { Archive } from '../archive/archive.ts';
import { changeOf } from '../archive/object-history.ts';
import { describePosition } from '../archive/points.ts';
import { rankedCauses } from '../archive/run-causes.ts';
import { RunSearch } from '../archive/run-search.ts';
import type { Version, Versions } from '../archive/versions.ts';
import type { Reason } from './causes.ts';
import { failuresUpTo, isFailure } from './failures.ts';
import { branchesOf, controllerAndKey, originOf, type CauseLink, type FollowsLink, type Link } from './links.ts';
import { Relatives } from './relatives.ts';
import { findWriter, summaryOf } from './writers.ts';
import { foldRepeats } from './repeats.ts';

type EventCause = Extract<Cause, { type: 'event' }>;
type RequeueCause = Extract<Cause, { type: 'requeue' }>;

/** A run without its contents, which saves memory: a key on a timer has thousands of runs. */
type RunOutline = Omit<RunRecord, 'calls' | 'effects' | 'requeues' | 'events' | 'logs' | 'settings'>;

/** A piece of the chain, from one run back to the one before it, if there is one. */
export interface Stretch {
  links: Link[];
  run?: RunOutline | undefined;
  /** The last version in it. */
  version?: Version | undefined;
}

/** A key's own timers and retries do not count: they cost no search. */
const MAX_SEARCHES = 16;
const MAX_CAUSES_TRACED = 4;
/** How many changes of outside controllers a chain passes through. */
const MAX_DEPTH = 32;

function withoutContents(record: RunRecord): RunOutline {
  const { calls: _calls, effects: _effects, requeues: _asked, events: _events, logs: _logs, ...rest } = record;
  return rest;
}

function tooLong(advice: string): Link {
  const reason = `The chain is too long to follow at once. ${advice}`;
  return { type: 'missing', certainty: 'unknown', cause: 'something earlier', reason };
}

/** Follows writes and causes back in time. */
export class Tracer {
  readonly #search: RunSearch;
  readonly #relatives: Relatives;
  readonly #archive: Archive;
  readonly #versions: Versions;
  /** By controller and key, and then by id. */
  readonly #runsByKey = new Map<string, Promise<Map<string, RunOutline>>>();
  /** By the sequence of the version that they explain. */
  readonly #chains = new Map<number, Stretch>();

  constructor(archive: Archive, versions: Versions, search: RunSearch = new RunSearch(archive)) {
    this.#search = search;
    this.#relatives = new Relatives(archive, versions);
    this.#archive = archive;
    this.#versions = versions;
  }

  /** Who wrote a version. For an object that waited for its finalizers, it goes on to who asked for the deletion. */
  async writerOf(version: Version): Promise<Stretch> {
    const { extent } = this.#archive;
    const { writer, record } = await findWriter(version, this.#search, extent);
    const written: Stretch = { links: [{ type: 'write', ...writer }], run: record, version };
    if (version.change !== 'deleted') return written;
    const all = await this.#versions.of(version.source, version.key);
    const request = all.find(
      (each) => each.uid === version.uid && each.change === 'modified' && each.facts.role === 'deletion',
    );
    if (!request) return written;
    const asked = await this.writerOf(request);
    // A deletion with no grace is two events and one answer.
    if (!asked.run && writer.certainty === 'proven' && writer.verb.startsWith('delete')) return written;
    const link: Link = { type: 'deletion-request', certainty: 'proven', ...changeOf(request, extent) };
    const [asker] = asked.links;
    const isAnother = writer.certainty === 'witnessed' && !(asker && 'user' in asker && asker.user === writer.user);
    return { ...asked, links: [...(record || isAnother ? written.links : []), link, ...asked.links] };
  }

  /** The whole chain that begins with a stretch. */
  async follow(start: Stretch, depth = 0): Promise<Stretch> {
    const links = [...start.links];
    const passed = new Set<string>();
    const ids = new Set<string>();
    let { run, version } = start;
    for (let searches = 0; run && searches < MAX_SEARCHES && !ids.has(run.id);) {
      ids.add(run.id);
      passed.add(controllerAndKey(run));
      const woken = await this.#causeOf(run, version, passed);
      const next: Stretch = (await this.#firstFailure(run, woken)) ?? woken;
      const isOwnRequeue =
        next.run &&
        controllerAndKey(next.run) === controllerAndKey(run) &&
        run.causes.every(({ type }) => type !== 'event');
      if (!isOwnRequeue) searches++;
      links.push(...next.links);
      version = next.version ?? version;
      run = next.run;
    }
    const folded = foldRepeats(links, run !== undefined);
    const last = folded.at(-1);
    if (run && !(last?.type === 'repeat' && last.isOpen))
      folded.push(tooLong(`"tidelog runs ${run.id}" shows the causes of this run.`));
    return this.#followOutside({ links: folded, version }, depth);
  }

  /** The chain from the first failure of a key that is failing now. */
  async failing(controller: string, key: string): Promise<Link[] | undefined> {
    const runs = [...(await this.#runsOfKey({ controller, key })).values()];
    const last = runs.at(-1);
    const failures = last && failuresUpTo(runs, last);
    return failures && (await this.follow({ links: [failures.link], run: failures.first })).links;
  }

  /** Whatever woke a key that was failing already did not make it fail. */
  async #firstFailure(run: RunOutline, woken: Stretch): Promise<Stretch | undefined> {
    if (!isFailure(run.outcome)) return undefined;
    const failures = failuresUpTo([...(await this.#runsOfKey(run)).values()], run);
    if (!failures || failures.first.id === run.id) return undefined;
    const isRetry = run.causes.every((cause) => cause.type === 'requeue' && cause.reason === 'retry');
    return { links: [{ ...failures.link, ...(!isRetry && { others: [woken.links] }) }], run: failures.first };
  }

  /** Goes on from a chain that ends at an outside writer, if that was a controller. */
  async #followOutside(chain: Stretch, depth: number): Promise<Stretch> {
    const { links, version } = chain;
    const last = links.at(-1);
    if (!version || last?.type !== 'write' || last.certainty === 'proven' || ('note' in last && last.note))
      return chain;
    const { causes, standing, doubt } = await this.#relatives.accountFor(version);
    const reasons = standing ? [standing] : causes;
    if (reasons.length > 0 && depth === MAX_DEPTH)
      return { links: [...links, tooLong('Ask about the last change that it shows.')] };
    const branches: Stretch[] = [];
    const origins = new Set<string>();
    for (const reason of reasons) {
      const branch = await this.#followReason(reason, depth + 1);
      const ends = branchesOf(branch.links).map(originOf);
      if (!ends.every((end) => origins.has(end))) branches.push(branch);
      for (const end of ends) origins.add(end);
    }
    const [first, ...others] = branches;
    if (!first) return doubt ? { ...chain, links: [...links.slice(0, -1), { ...last, doubt }] } : chain;
    const [link, ...rest] = first.links as [FollowsLink, ...Link[]];
    const alternatives = others.length > 0 ? others.map((each) => each.links) : undefined;
    return { ...first, links: [...links, { ...link, alternatives }, ...rest] };
  }

  async #followReason({ version, relation, evidence }: Reason<Version>, depth: number): Promise<Stretch> {
    const chain = this.#chains.get(version.sequence) ?? (await this.follow(await this.writerOf(version), depth));
    this.#chains.set(version.sequence, chain);
    const change = changeOf(version, this.#archive.extent);
    return {
      ...chain,
      links: [{ type: 'follows', certainty: 'inferred', relation, evidence, ...change }, ...chain.links],
    };
  }

  async #causeOf(run: RunOutline, written: Version | undefined, passed: Set<string>): Promise<Stretch> {
    const causes = rankedCauses(run, written);
    const traced = await Promise.all(causes.slice(0, MAX_CAUSES_TRACED).map((cause) => this.#trace(cause, run)));
    // The echo of an earlier write by a key that is in the chain already explains less than a change by another writer.
    const isEcho = ({ run: before, version }: Stretch): boolean =>
      Boolean(version && before && passed.has(controllerAndKey(before)));
    const leadsOn = ({ run: before, version }: Stretch): boolean => Boolean(version ?? before);
    const chosen = traced.find((each) => leadsOn(each) && !isEcho(each)) ?? traced.find(leadsOn) ?? traced[0];
    if (!chosen) {
      const reason = 'So many changes came at once that the record names none of those that it ran for.';
      return { links: [{ type: 'missing', certainty: 'unknown', cause: `${run.moreCauses ?? 0} changes`, reason }] };
    }
    const [first, ...rest] = chosen.links as [CauseLink, ...Link[]];
    const others = traced.filter((each) => each !== chosen).map(({ links }) => links);
    const moreCauses = causes.length - traced.length + (run.moreCauses ?? 0);
    const link = { ...first, ...(others.length > 0 && { others }), ...(moreCauses > 0 && { moreCauses }) };
    return { ...chosen, links: [link, ...rest] };
  }

  async #trace(cause: Cause, run: RunOutline): Promise<Stretch> {
    if (cause.type === 'sweep') return { links: [{ type: 'sweep', certainty: 'proven' }] };
    return cause.type === 'event' ? this.#traceEvent(cause, run) : this.#traceRequeue(cause, run);
  }

  async #traceEvent(cause: EventCause, run: RunOutline): Promise<Stretch> {
    const { extent } = this.#archive;
    const all = run.snapshot.log === extent.end.log ? await this.#versions.of(cause.source, cause.key) : [];
    const version = all.find(({ sequence, uid }) => sequence === cause.sequence && uid === cause.uid);
    // After a restore of NATS, the same sequence is issued again.
    const isReissued = new Set([version?.resourceVersion, cause.resourceVersion].filter(Boolean)).size > 1;
    if (version && !isReissued) {
      const written = await this.writerOf(version);
      return {
        ...written,
        links: [{ type: 'change', certainty: 'proven', ...changeOf(version, extent) }, ...written.links],
      };
    }
    const source = extent.sources[cause.source];
    const what = `${source ? groupKindOf(source) : cause.source} ${cause.key} ${cause.change}`;
    const reason = isReissued ? 'A restore of NATS took that version back.' : this.#whyNoEvent(cause, run);
    return { links: [{ type: 'missing', certainty: 'unknown', cause: what, reason }] };
  }

  #whyNoEvent({ source, key, sequence }: EventCause, run: RunOutline): string {
    const { horizon, end, gaps, namespaces } = this.#archive.extent;
    if (run.snapshot.log !== end.log) return 'That was in an earlier log, which has been wiped.';
    if (gaps.some((gap) => gap.source === source && gap.key === key && gap.from <= sequence && sequence < gap.until)) {
      return 'That version was erased by "tidelog forget".';
    }
    if (sequence <= horizon.sequence)
      return `That version is from before history begins, at ${describePosition(horizon)}.`;
    return namespaces
      ? `This bundle has only the namespaces ${namespaces.join(', ')}.`
      : 'History does not have that version.';
  }

  async #traceRequeue({ reason, run: id }: RequeueCause, run: RunOutline): Promise<Stretch> {
    if (id === undefined) return { links: [{ type: 'requeue', certainty: 'proven', reason }] };
    const asker = (await this.#runsOfKey(run)).get(id) ?? (await this.#search.byId(id, run.startedAt));
    if (asker) return { links: [{ type: 'requeue', certainty: 'proven', reason, run: summaryOf(asker) }], run: asker };
    const { controllers } = this.#archive.extent;
    const why = controllers
      ? `it is older than this bundle, or not of ${controllers.join(', ')}`
      : 'it was dropped, lost or erased';
    const cause = `${reason === 'enqueue' ? 'an' : 'a'} ${reason} from run ${id}`;
    return {
      links: [{ type: 'missing', certainty: 'unknown', cause, reason: `That run has no record here: ${why}.` }],
    };
  }

  #runsOfKey({ controller, key }: Pick<RunOutline, 'controller' | 'key'>): Promise<Map<string, RunOutline>> {
    const read = async (): Promise<Map<string, RunOutline>> => {
      const byId = new Map<string, RunOutline>();
      for await (const run of this.#archive.runs({ controller, key })) byId.set(run.id, withoutContents(run));
      return byId;
    };
    const runs = this.#runsByKey.get(controllerAndKey({ controller, key })) ?? read();
    this.#runsByKey.set(controllerAndKey({ controller, key }), runs);
    return runs;
  }
}
