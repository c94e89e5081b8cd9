import { stalenessOf } from '../../shared/membership/staleness.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { streamState } from '../../shared/nats/streams.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import { describeSource } from '../../shared/records/sources.ts';
import type { Extent, RequestCoverage } from '../archive/archive.ts';
import { describeHole, holesWithin } from '../archive/holes.ts';
import { formatTime } from '../archive/points.ts';
import { loadEntries, membersIn } from '../live/status.ts';
import type { Entry } from './list.ts';
import type { Period, Recording } from './recording.ts';
import { groupBy } from './tallies.ts';
import type { Scanned } from './track.ts';

// Sentences that say why a list of changes may not be all that happened.

export interface Asked {
  sinceMs?: number | undefined;
  untilMs?: number | undefined;
  namespace?: string | undefined;
}

const MAX_NAMES = 4;
/** Sources that begin this soon after the log began with it. */
export const START_MS = 60_000;
export const INFERRED_NOTE = 'An inferred name is a field manager, which a client chooses itself.';
export const UNAUTHENTICATED_NOTE =
  'User names are not authenticated: anyone who can reach the witness could have sent them.';

function someOf(names: string[]): string {
  const all = [...new Set(names)].sort();
  return all.slice(0, MAX_NAMES).join(', ') + (all.length > MAX_NAMES ? ` and ${all.length - MAX_NAMES} more` : '');
}

/** To the second, so that sources which broke together share a sentence. */
function secondOf(timeMs: number): string {
  return formatTime(timeMs).replace(/\.\d+/, '');
}

/** `isLive` is false for a bundle. `after` is the sequence at which the range begins. */
export function notesOnExtent(extent: Extent, asked: Asked, after: number, isLive: boolean): string[] {
  const { horizon, end, gaps, namespaces, controllers, sources } = extent;
  const { sinceMs = Infinity, untilMs = Infinity, namespace } = asked;
  const [firstMs, lastMs] = [millisecondsOf(horizon.time), millisecondsOf(end.time)];
  const erased = gaps.filter(({ key, until }) => until > after && (!namespace || key.startsWith(`${namespace}/`)));
  return [
    Object.keys(sources).length === 0 && 'No kind is recorded. Start "tidelog watcher" with --record.',
    sinceMs < firstMs && `History begins at ${secondOf(firstMs)}, so earlier changes are not known.`,
    !isLive && untilMs > lastMs && `This bundle ends at ${secondOf(lastMs)}, so later changes are not known.`,
    ...holesWithin(extent, asked.sinceMs, untilMs).map(
      (hole) => `${describeHole(hole)} Changes in that time may be late, merged or missing.`,
    ),
    namespaces &&
      !namespaces.includes(namespace ?? '') &&
      `This bundle has only the namespaces ${namespaces.join(', ')}.`,
    controllers && `This bundle has only the runs of ${controllers.join(', ')}, and the kinds that they read.`,
    erased.length > 0 && `"tidelog forget" has erased versions of ${someOf(erased.map(({ key }) => key))}.`,
  ].filter((note) => typeof note === 'string');
}

/** What was wrong with one source between two times, as the ends of sentences that begin with its name. */
function troublesOf(periods: readonly Period[], fromMs: number, toMs: number, logStartMs: number): string[] {
  const troubles: string[] = [];
  let broken: Period | undefined;
  let cause = '';
  let hasBegun = false;
  for (const period of periods) {
    if (period.state !== 'complete' && period.state !== 'absent') {
      broken ??= period;
      if (period.state === 'stopped') cause = ' (nothing asked for it)';
      if (period.state === 'failed') cause = ` (${period.cause ?? 'the recording failed'})`;
      continue;
    }
    const at = secondOf(period.timeMs);
    if (period.timeMs > fromMs && !hasBegun && period.timeMs > logStartMs + START_MS)
      troubles.push(`not recorded before ${at}${cause}.`);
    else if (period.timeMs > fromMs && hasBegun && broken && broken.timeMs <= toMs) {
      const when = cause ? `from ${secondOf(broken.timeMs)} to ${at}${cause}` : `for some time before ${at}`;
      troubles.push(`not watched ${when}. Changes in that time may be late, merged or missing.`);
    }
    [broken, cause, hasBegun] = [undefined, '', true];
  }
  if (broken) troubles.push(`not recorded since ${secondOf(broken.timeMs)}${cause || ' (a list is under way)'}.`);
  return troubles.length > 2 ? [`interrupted ${troubles.length} times, and last ${troubles.at(-1)}`] : troubles;
}

export function notesOnSources(extent: Extent, recording: Recording, asked: Asked): string[] {
  const { sinceMs = 0, untilMs = Infinity, namespace } = asked;
  const logStartMs = millisecondsOf(extent.horizon.time);
  const troubles = Object.entries(extent.sources).flatMap(([id, source]) => {
    if (namespace && (source.namespace ?? namespace) !== namespace) return [];
    const periods = recording.of(id);
    const last = periods.at(-1);
    if (last?.state === 'stopped' && last.timeMs <= Math.max(sinceMs, logStartMs)) return [];
    const found = last ? troublesOf(periods, sinceMs, untilMs, logStartMs) : ['not yet recorded then.'];
    if (last?.namespaces && !last.namespaces.includes(namespace ?? ''))
      found.push(`recorded only in ${someOf([...last.namespaces])}.`);
    return found.map((trouble) => ({ trouble, name: describeSource(source) }));
  });
  return [...groupBy(troubles, ({ trouble }) => trouble)].map(
    ([trouble, group]) => `${someOf(group.map(({ name }) => name))}: ${trouble}`,
  );
}

/** The log does not show that nobody is writing to it. */
export async function notesOnWatcher(log: LogConnection, { sources, end }: Extent): Promise<string[]> {
  const [{ now }, entries] = await Promise.all([
    streamState(log, log.names.stream('events')),
    loadEntries(log, log.link),
  ]);
  const watcher = membersIn(entries, now).find(({ role, state }) => role === 'watcher' && state === 'active');
  if (!watcher) return [`No watcher is active, so changes since ${secondOf(millisecondsOf(end.time))} are not known.`];
  const { heartbeat, heartbeatAgeMs } = watcher;
  const stale = Object.entries(sources).flatMap(([id, source]) =>
    heartbeat.watches?.[id]?.confirmed && stalenessOf(id, heartbeat, heartbeatAgeMs) ? describeSource(source) : [],
  );
  return stale.length > 0 ? [`${someOf(stale)}: the recording is stale, so the latest changes may be missing.`] : [];
}

const NO_USERS = {
  off: 'The witness, which names users, has recorded nothing.',
  'left-out': 'User names were left out of this bundle.',
  kept: undefined,
};

/** What holds for all the names in a list. `named` are the versions whose writers it shows. */
export function notesOnNames(entries: Entry[], named: Scanned[], witness: RequestCoverage['state']): string[] {
  const certainties = new Set(entries.map(({ writer }) => writer.certainty));
  const lacking = [
    certainties.has('inferred') && INFERRED_NOTE,
    (certainties.has('inferred') || certainties.has('unknown')) && NO_USERS[witness],
  ].filter(Boolean);
  return [
    named.some(({ credit }) => credit?.type === 'witnessed' && !credit.authenticated) && UNAUTHENTICATED_NOTE,
    lacking.length > 0 && lacking.join(' '),
  ].filter((note) => typeof note === 'string');
}
