import { groupKindOf, splitKey, type KindName } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { token } from '../../shared/nats/names.ts';
import { pages } from '../../shared/nats/pages.ts';
import { getMessage } from '../../shared/nats/reader.ts';
import { shellQuote } from '../../shared/process/shell-quote.ts';
import { forEachLimited } from '../../shared/process/tasks.ts';
import { decodeEvent, partOfSubject, sourceTokenOf, type SourceEvent } from '../../shared/records/events.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { keyOfEvent, NO_REQUESTS, type Archive } from '../archive/archive.ts';
import { openLiveArchive } from '../archive/live-archive.ts';
import { RunSearch } from '../archive/run-search.ts';
import { Versions, type Version } from '../archive/versions.ts';
import { canBeFoughtOver, findBout, MAX_LULL_MS, MIN_WRITES, type Bout } from '../why/fights.ts';
import type { Fight } from '../why/links.ts';
import { findWriter } from '../why/writers.ts';
import { PINNED_MS } from '../witness/credit.ts';

/** A fight that shows no sign of having ended. */
export interface CurrentFight extends KindName, Fight {
  key: string;
  lastWrite: { sequence: number; time: string };
  /** The command that explains it. */
  why: string;
}

/** Three rounds at the slowest pace that counts. */
const WINDOW_MS = 3 * MAX_LULL_MS;
// These bound the cost, whatever the size of the log.
const MAX_EVENTS = 20_000;
const MAX_SUSPECTS = 200;
const MAX_VERSIONS = 100;
const MAX_BYTES = 32 * 2 ** 20;
const MAX_BYTES_OF_ONE = MAX_BYTES / 4;
const READS_AT_ONCE = 8;
/** A fight has ended once it has been quiet for this long, and for twice its longest lull. */
const MIN_QUIET_MS = 30_000;

/** An object that has been written often of late, and the stretch of its versions to read. */
interface Suspect {
  source: string;
  from: number;
  fromMs: number;
  last: number;
  bytes: number;
}

/** The busiest subject of each source, then the second of each, so that a crowd of Pods hides no Deployment. */
function busiestByTurns<T>(bySubject: Map<string, T[]>): [subject: string, messages: T[]][] {
  const counts = new Map<string, number>();
  return [...bySubject]
    .filter(([, messages]) => messages.length >= MIN_WRITES)
    .sort(([, a], [, b]) => b.length - a.length)
    .map((entry) => {
      const source = sourceTokenOf(entry[0]);
      const rank = counts.get(source) ?? 0;
      counts.set(source, rank + 1);
      return { entry, rank };
    })
    .sort((a, b) => a.rank - b.rank)
    .map(({ entry }) => entry);
}

/** Reads no object: the subjects and sizes of the latest messages are enough. */
async function findSuspects(log: LogConnection, archive: Archive, now: number): Promise<Suspect[]> {
  const { end, sources } = archive.extent;
  const idsByToken = new Map(
    Object.entries(sources).flatMap(([id, source]) => (canBeFoughtOver(source) ? [[token(id), id] as const] : [])),
  );
  const from = { sequence: Math.max(await archive.sequenceAt(now - WINDOW_MS), end.sequence - MAX_EVENTS, 1) };
  const query = { stream: log.names.stream('events'), filters: [log.names.subject('events', '>')], headersOnly: true };
  const bySubject = new Map<string, { sequence: number; time: string; bytes: number }[]>();
  for await (const page of pages(log, { ...query, from, through: end.sequence })) {
    for (const { subject, sequence, time, headers } of page) {
      if (partOfSubject(subject) === undefined) continue;
      if (!bySubject.has(subject)) bySubject.set(subject, []);
      bySubject.get(subject)?.push({ sequence, time, bytes: Number(headers?.get('Nats-Msg-Size') ?? 0) });
    }
  }
  const suspects: Suspect[] = [];
  let left = MAX_BYTES;
  for (const [subject, messages] of busiestByTurns(bySubject)) {
    if (suspects.length === MAX_SUSPECTS) break;
    const source = idsByToken.get(sourceTokenOf(subject));
    if (source === undefined) continue;
    const suspect = { source, from: 0, fromMs: 0, last: messages.at(-1)?.sequence ?? 0, bytes: 0 };
    for (const { sequence, time, bytes } of messages.slice(-MAX_VERSIONS).reverse()) {
      if (suspect.bytes + bytes > Math.min(left, MAX_BYTES_OF_ONE)) break;
      suspect.from = sequence;
      suspect.fromMs = millisecondsOf(time);
      suspect.bytes += bytes;
    }
    left -= suspect.bytes;
    if (suspect.bytes > 0) suspects.push(suspect);
  }
  return suspects;
}

/** The archive from a sequence and a time on. It leaves out the markers, which no fight depends on. */
function recentPart(archive: Archive, from: number, sinceMs: number): Archive {
  return {
    extent: archive.extent,
    async *events(query) {
      if (!query?.statesOnly) yield* archive.events({ ...query, from });
    },
    async *requests(query) {
      yield* archive.requests?.({ ...query, sinceMs }) ?? [];
    },
    requestCoverage: async () => (await archive.requestCoverage?.()) ?? NO_REQUESTS,
    unparsed: (query) => archive.unparsed({ ...query, from }),
    runs: (query) => archive.runs({ ...query, sinceMs }),
    runsWriting: async (uid) => (await archive.runsWriting?.(uid, sinceMs)) ?? [],
    sequenceAt: (timeMs) => archive.sequenceAt(timeMs),
  };
}

async function versionsOf(log: LogConnection, archive: Archive, { source, last }: Suspect): Promise<Version[]> {
  // A subject holds only the start of a long name.
  const message = await getMessage(log, log.names.stream('events'), last);
  const key = message && keyOfEvent(decodeEvent<SourceEvent>(message));
  if (key === undefined) return [];
  const versions = await new Versions(archive).of(source, key);
  return versions.filter(({ missingBefore }) => missingBefore === undefined);
}

function isCurrent({ versions }: Bout, now: number): boolean {
  const times = versions.map(({ time }) => Date.parse(time));
  const longestLullMs = Math.max(...times.slice(1).map((time, at) => (times[at] ?? time) - time));
  return now - (times[0] ?? 0) <= Math.min(MAX_LULL_MS, Math.max(MIN_QUIET_MS, 2 * longestLullMs));
}

function whyCommandOf(object: Version, [field]: string[]): string {
  const { namespace, name } = splitKey(object.key);
  const words = [`${groupKindOf(object).toLowerCase()}/${name}`, ...(namespace ? ['-n', namespace] : [])];
  return ['tidelog', 'why', ...words, ...(field ? ['--field', field] : [])].map(shellQuote).join(' ');
}

/** The fights over the objects that were written most in the last half hour, whoever the parties are. `now` is by NATS's clock. */
export async function readCurrentFights(log: LogConnection, now: number): Promise<CurrentFight[]> {
  const archive = await openLiveArchive(log);
  // An object may be in several sources.
  const fights = new Map<string, CurrentFight>();
  await forEachLimited(await findSuspects(log, archive, now), READS_AT_ONCE, async (suspect) => {
    const recent = recentPart(archive, suspect.from, suspect.fromMs - PINNED_MS);
    const search = new RunSearch(recent);
    const versions = await versionsOf(log, recent, suspect);
    const bout = await findBout(
      versions,
      async (version) => (await findWriter(version, search, archive.extent)).writer,
    );
    const last = bout?.versions[0];
    if (!last || !isCurrent(bout, now)) return;
    const { apiVersion, kind, key, sequence, time } = last;
    const why = whyCommandOf(last, bout.fight.fields);
    fights.set(`${groupKindOf(last)} ${key}`, {
      apiVersion,
      kind,
      key,
      ...bout.fight,
      lastWrite: { sequence, time },
      why,
    });
  });
  return [...fights].sort(([a], [b]) => a.localeCompare(b)).map(([, fight]) => fight);
}
