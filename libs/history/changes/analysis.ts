import { splitKey } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import type { Archive } from '../archive/archive.ts';
import { namesKind } from '../archive/kind-names.ts';
import { mayBeOurs } from '../why/writers.ts';
import { Origins } from './origins.ts';
import { RunWrites } from './run-writes.ts';
import { scanVersions, type Scan } from './scan.ts';
import { lastRootOf, Threads, type Thread } from './threads.ts';
import type { Scanned } from './track.ts';

export interface Filters {
  namespace?: string | undefined;
  /** As typed for kubectl. Only changes to that kind, or that led to some. */
  kind?: string | undefined;
  /** Only writers whose user name or field manager has this text in it. */
  user?: string | undefined;
}

/** Sequences of the log. Versions after `after` are listed, and those after `leadIn` may be their causes. */
export interface Stretch {
  leadIn: number;
  after: number;
  through: number;
}

export interface Analysis extends Stretch {
  scan: Scan;
  origins: Origins;
  threads: Threads;
  /** Those that pass the filters, oldest first. */
  meant: Thread[];
  automatic: Thread[];
}

/** How many of the latest messages are read to judge how far back a full list reaches. */
const SAMPLE = 3000;
const MARGIN = 1.3;
/** By how much a reach grows that fell short. */
const GROWTH = 4;

export function isIn(namespace: string | undefined, { kind, key }: { kind: string; key: string }): boolean {
  return namespace === undefined || namespace === (kind === 'Namespace' ? key : splitKey(key).namespace);
}

export function writersOf({ user, managers }: Scanned): string[] {
  return [...(user ? [user] : []), ...managers.map(({ name }) => name)];
}

function passes({ roots, consequences }: Thread, { kind, user }: Filters): boolean {
  const hasKind = (each: Scanned): boolean => kind === undefined || namesKind(kind, each);
  const hasUser = (each: Scanned): boolean =>
    user === undefined || writersOf(each).some((name) => name.toLowerCase().includes(user.toLowerCase()));
  return roots.some(hasUser) && (roots.some(hasKind) || consequences.some(hasKind));
}

interface Reading {
  /** That of a live archive. */
  log?: LogConnection | undefined;
  /** Nothing before the stretch is read, no run, and no request unless the filters name a user. */
  isSample?: boolean;
  /** Every namespace is read, whichever is listed. */
  isWide?: boolean;
}

async function analyse(archive: Archive, stretch: Stretch, filters: Filters, reading: Reading): Promise<Analysis> {
  const { leadIn, after, through } = stretch;
  const { log, isSample, isWide } = reading;
  const range = {
    from: isSample ? leadIn + 1 : 1,
    after: leadIn,
    through,
    isNameless: isSample && filters.user === undefined,
  };
  const scan = await scanVersions(archive, { ...range, namespace: isWide ? undefined : filters.namespace }, log);
  const ours = scan.versions.filter(
    (each) => each.sequence > leadIn && each.facts.role !== 'status' && mayBeOurs(each),
  );
  const [first, last] = [ours[0], ours.at(-1)];
  const runs = first && last && !isSample ? await RunWrites.read(archive, first.timeMs, last.timeMs) : new RunWrites();
  const origins = new Origins(scan, archive.extent, leadIn, runs);
  const isCounted = (each: Scanned): boolean => each.sequence > after && isIn(filters.namespace, each);
  const threads = new Threads(scan.versions, origins, isCounted);
  if (scan.versions.some((each) => isCounted(each) && origins.isChange(each) && origins.of(each)?.leadsElsewhere))
    return analyse(archive, stretch, filters, { log, isWide: true });
  const wanted = threads.all.filter((thread) => passes(thread, filters));
  const [meant = [], automatic = []] = [false, true].map((is) => wanted.filter((each) => each.isAutomatic === is));
  return { ...stretch, scan, origins, threads, meant, automatic };
}

/** How many messages should hold `limit` changes, going by the latest. */
async function reachFor(archive: Archive, through: number, filters: Filters, limit: number): Promise<number> {
  const after = through - SAMPLE;
  const { meant } = await analyse(archive, { leadIn: after, after, through }, filters, { isSample: true });
  // Most objects come only once in a sample, so there is no earlier version to show that more than a status changed.
  const isLikely = ({ missingBefore, owners, managers, facts }: Scanned): boolean =>
    facts.role === 'intent' &&
    (!missingBefore || (owners.length === 0 && managers.some(({ name }) => !facts.statusManagers.includes(name))));
  const likely = meant.map(lastRootOf).filter(isLikely);
  return Math.ceil(SAMPLE * Math.max(1, (MARGIN * limit) / likely.length));
}

/**
 * Analyses a stretch, or only its end if that has more than `limit` changes by itself. Judging a version costs several
 * times as much as reading it, and what lies beyond the limit would not be shown.
 */
export async function analyseLatest(
  archive: Archive,
  stretch: Stretch,
  filters: Filters,
  limit: number,
  log: LogConnection | undefined,
): Promise<Analysis> {
  const { after, through } = stretch;
  const half = (through - after) / 2;
  const likely = half > 2 * SAMPLE ? await reachFor(archive, through, filters, limit) : Infinity;
  for (let reach = likely; reach < half; reach *= GROWTH) {
    const end = { leadIn: through - reach - SAMPLE, after: through - reach, through };
    const analysis = await analyse(archive, end, filters, { log });
    if (analysis.meant.length > limit) return analysis;
  }
  return analyse(archive, stretch, filters, { log });
}
