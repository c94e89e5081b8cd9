import { namesKind, withoutAlias } from '../../../../libs/history/archive/kind-names.ts';
import {
  groupKindOf,
  keyOf,
  splitKey,
  type KindName,
  type StoredObject,
} from '../../../../libs/shared/kube/objects.ts';
import type { LogConnection } from '../../../../libs/shared/nats/connection.ts';
import {
  decodeEvent,
  latestStateMarkers,
  objectSubject,
  stateMarkerFilter,
  type ObjectEvent,
  type StateMarker,
  type Tombstone,
} from '../../../../libs/shared/records/events.ts';
import type { ForgetObjectRequest } from '../../../../libs/shared/records/forget.ts';
import { decodeRecord } from '../../../../libs/shared/records/format.ts';
import type { Gap } from '../../../../libs/shared/records/gaps.ts';
import { token, type StreamRole } from '../../../../libs/shared/nats/names.ts';
import { pages } from '../../../../libs/shared/nats/pages.ts';
import type { LogMessage } from '../../../../libs/shared/nats/reader.ts';
import { requestSubject, type WitnessedRequest } from '../../../../libs/shared/records/requests.ts';
import type { Requeue } from '../../../../libs/shared/records/requeues.ts';
import { decodeRun, type CallRecord, type RunRecord } from '../../../../libs/shared/records/results.ts';
import { sourceId } from '../../../../libs/shared/records/sources.ts';
import type { Violation } from '../../../../libs/shared/records/violations.ts';
import { UserError } from '../../../../libs/shared/process/errors.ts';
import { Quotes } from './quotes.ts';

/** The sequences of the messages that hold an object's past. */
export interface Findings {
  kind: string;
  key: string;
  /** Oldest first in each source, so that a version never outlasts the one that replaced it. */
  versions: number[];
  gaps: Gap[];
  kept: StoredObject[];
  runs: number[];
  violations: number[];
  requests: number[];
  requeues: Map<number, Requeue>;
}

export const ERASED_ERROR = 'erased by "tidelog forget"';

/** The names in a request, an answer, a list or the events of a watch. */
function namedIn(body: unknown): { namespace?: string; name?: string }[] {
  if (Array.isArray(body)) return body.flatMap(namedIn);
  if (typeof body !== 'object' || body === null) return [];
  const { metadata, items, object } = body as { metadata?: object; items?: unknown; object?: unknown };
  return [metadata ?? {}, ...namedIn(items), ...namedIn(object)];
}

/** The name that the API server made up for a `generateName`. */
function generatedName({ answer }: CallRecord): string | undefined {
  const patch: { path?: string; value?: string }[] = answer && 'patch' in answer ? answer.patch : [];
  return patch.find(({ path }) => path === '/metadata/name')?.value;
}

export async function* messagesIn(
  log: LogConnection,
  role: StreamRole,
  signal: AbortSignal,
  filter = log.names.subject(role, '>'),
): AsyncGenerator<LogMessage> {
  const query = { stream: log.names.stream(role), filters: [filter], from: { sequence: 1 }, through: Infinity };
  for await (const page of pages(log, query)) {
    signal.throwIfAborted();
    yield* page;
  }
}

class Search {
  readonly #log: LogConnection;
  readonly #request: ForgetObjectRequest;
  readonly #signal: AbortSignal;
  readonly #quotes = new Quotes();
  /** The key under which each kind that fits the request has the object. */
  readonly #matches = new Map<string, string>();
  readonly #sources = new Map<string, { kind: KindName; stops: { base: number; sequence: number }[] }>();
  readonly #runIds = new Set<string>();
  readonly #found: Omit<Findings, 'kind' | 'key'> = {
    versions: [],
    gaps: [],
    kept: [],
    runs: [],
    violations: [],
    requests: [],
    requeues: new Map(),
  };

  constructor(log: LogConnection, request: ForgetObjectRequest, signal: AbortSignal) {
    this.#log = log;
    this.#request = request;
    this.#signal = signal;
  }

  async run(): Promise<Findings> {
    const { kind: typed, name, namespace } = this.#request;
    await this.#findSources();
    for (const source of this.#sources.keys()) {
      for (const key of [keyOf({ namespace, name }), name]) await this.#findVersions(source, key);
    }
    for (const object of this.#found.kept) this.#quotes.allow(object);
    for await (const message of this.#messages('results')) {
      const run = decodeRun(message);
      if (!this.#holds(run)) continue;
      this.#found.runs.push(message.sequence);
      this.#runIds.add(run.id);
    }
    for await (const { data, subject, sequence } of this.#messages('requeues')) {
      const requeue = decodeRecord<Requeue>(data, subject);
      const { error, run = '', key } = requeue;
      if (error === undefined || error === ERASED_ERROR) continue;
      // A stalled key's error can outlive the record of its run, and a requeue does not name a kind.
      const isOfKey = [...this.#matches.values()].includes(key);
      if (this.#runIds.has(run) || isOfKey || this.#quotes.areIn(error)) this.#found.requeues.set(sequence, requeue);
    }
    const violations = this.#log.names.subject('violations', '*', 'violation');
    for await (const { data, subject, sequence } of this.#messages('violations', violations)) {
      const { object, message, details } = decodeRecord<Violation>(data, subject);
      // A referential policy can quote one object in a violation of another.
      if (this.#isTheObject(object) || this.#quotes.areIn([message, details])) this.#found.violations.push(sequence);
    }
    for (const within of [namespace, '']) {
      const filter = requestSubject(this.#log.names, '*', { namespace: within, name });
      for await (const { data, subject, sequence } of this.#messages('violations', filter)) {
        if (this.#isTheObject(decodeRecord<WitnessedRequest>(data, subject).object))
          this.#found.requests.push(sequence);
      }
    }

    const [match, ...others] = this.#matches;
    if (others.length > 0) {
      throw new UserError(`"${typed}" could be ${[...this.#matches.keys()].join(' or ')}. Give its group too.`);
    }
    if (!match)
      throw new UserError(`History has no ${typed} "${name}", in the namespace "${namespace}" or cluster-wide.`);
    return { kind: match[0], key: match[1], ...this.#found };
  }

  async #findSources(): Promise<void> {
    for await (const message of this.#messages('events', stateMarkerFilter(this.#log.names))) {
      const { source, base } = decodeEvent<StateMarker>(message);
      // Runs name kinds without aliases, and the versions of an object must not go without its runs.
      if (!namesKind(this.#request.kind, { ...source, aliases: [] })) continue;
      const known = this.#sources.get(sourceId(source)) ?? { kind: source, stops: [] };
      this.#sources.set(sourceId(source), known);
      if (base > (known.stops.at(-1)?.base ?? 0)) known.stops.push({ base, sequence: message.sequence });
    }
  }

  /** Tombstones stay: they hold no content, and a reader that lags must still learn of the deletion. */
  async #findVersions(source: string, key: string): Promise<void> {
    const { kind, stops = [] } = this.#sources.get(source) ?? {};
    const gaps: Gap[] = [];
    let last: { sequence: number; object: StoredObject } | undefined;
    const supersede = (by: number): void => {
      if (!last) return;
      const { sequence, object } = last;
      const until = Math.min(by, stops.find(({ base }) => base >= sequence)?.sequence ?? Infinity);
      if (until === Infinity) return void this.#found.kept.push(object);
      this.#found.versions.push(sequence);
      this.#quotes.add(object);
      const open = gaps.at(-1);
      if (open?.until === sequence) open.until = until;
      else gaps.push({ source, key, from: sequence, until });
    };
    for await (const message of this.#messages(
      'events',
      objectSubject(this.#log.names, token(source), splitKey(key)),
    )) {
      const event = decodeEvent<ObjectEvent | Tombstone>(message);
      if (kind) this.#matches.set(groupKindOf(kind), key);
      supersede(message.sequence);
      last = event.type === 'deleted' ? undefined : { sequence: message.sequence, object: event.object };
    }
    supersede(Infinity);
    this.#found.gaps.push(...gaps);
  }

  /**
   * A run holds the object if it was for it, called the API about it, or could read it and repeated one of its values.
   */
  #holds(run: RunRecord): boolean {
    const { kind, key, calls, events, snapshot } = run;
    const named = [{ ...kind, ...splitKey(key) }, ...events.map(({ target }) => target)];
    for (const call of calls) {
      const { target, request, answer } = call;
      if (!namesKind(this.#request.kind, target)) continue;
      const bodies = namedIn([request, answer && 'body' in answer ? answer.body : undefined]);
      for (const { namespace = target.namespace, name } of [...bodies, { name: target.name ?? generatedName(call) }]) {
        if (name !== undefined) named.push({ ...target, namespace, name });
      }
    }
    // Every name is tested, because `#isTheObject` also collects the kinds that make a request ambiguous.
    if (named.filter((each) => this.#isTheObject(each)).length > 0) return true;
    const couldRead = Object.keys(snapshot.sources).some((id) => this.#sources.has(id));
    const sent = calls.map(({ request, failure, thrown }) => [request, failure, thrown]);
    const said = [run.effects, run.logs, events.map(({ message }) => message), run.outcome.error];
    return couldRead && this.#quotes.areIn([sent, said]);
  }

  #isTheObject(target: KindName & { namespace?: string | undefined; name?: string | undefined }): boolean {
    const { kind, name, namespace } = this.#request;
    if (target.name !== name || (target.namespace || namespace) !== namespace || !namesKind(kind, target)) return false;
    this.#matches.set(groupKindOf(target), keyOf({ namespace: target.namespace, name }));
    return true;
  }

  #messages(role: StreamRole, filter?: string): AsyncGenerator<LogMessage> {
    return messagesIn(this.#log, role, this.#signal, filter);
  }
}

/** The object is looked for in the runs too, since a controller may write a kind that is not recorded. */
export async function findPast(
  log: LogConnection,
  request: ForgetObjectRequest,
  signal: AbortSignal,
): Promise<Findings> {
  const sources = (await latestStateMarkers(log, signal)).map(({ source }) => source);
  return new Search(log, { ...request, kind: withoutAlias(request.kind, sources) }, signal).run();
}
