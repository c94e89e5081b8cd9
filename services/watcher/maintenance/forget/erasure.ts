import type { LogConnection } from '../../../../libs/shared/nats/connection.ts';
import type { ForgetObjectRequest, ForgottenObject } from '../../../../libs/shared/records/forget.ts';
import { GAPS_KEY, type Gap, type GapList } from '../../../../libs/shared/records/gaps.ts';
import { readLosses } from '../../../../libs/shared/records/losses.ts';
import { Bucket } from '../../../../libs/shared/nats/bucket.ts';
import type { StreamRole } from '../../../../libs/shared/nats/names.ts';
import { storeRequeue } from '../../../../libs/shared/records/requeues.ts';
import { deleteMessage, eraseMessage, streamState } from '../../../../libs/shared/nats/streams.ts';
import type { Lease } from '../protocol.ts';
import { ERASED_ERROR, findPast } from './search.ts';

export interface Dependencies {
  log: LogConnection;
  session: Lease;
  signal: AbortSignal;
  onErased: (messages: number) => void;
}

/** Gaps of one object that touch become one. */
function merged(gaps: Gap[]): Gap[] {
  const result: Gap[] = [];
  const latest = new Map<string, Gap>();
  for (const gap of gaps.toSorted((a, b) => a.from - b.from)) {
    const object = `${gap.source} ${gap.key}`;
    const open = latest.get(object);
    if (open && open.until >= gap.from) open.until = Math.max(open.until, gap.until);
    else {
      const fresh = { ...gap };
      latest.set(object, fresh);
      result.push(fresh);
    }
  }
  return result;
}

async function storeGaps({ log, session }: Dependencies, id: string, gaps: Gap[]): Promise<void> {
  const stored = await new Bucket(log).get<GapList>(GAPS_KEY);
  const { horizon } = await readLosses(log);
  const earlier = stored?.value?.log === id ? stored.value.gaps : [];
  const passed = horizon?.log === id ? horizon.sequence : 0;
  const list: GapList = { log: id, gaps: merged([...earlier, ...gaps]).filter(({ until }) => until > passed) };
  if (!(await session.swap(GAPS_KEY, stored, list))) throw new Error('another watcher changed the list of gaps');
}

/**
 * The order lets a second request finish what a first one began. The gaps are stored before anything goes. Requeues
 * are found by their runs, and runs by the values of the versions, so those go last.
 */
export async function forgetObject(dependencies: Dependencies, request: ForgetObjectRequest): Promise<ForgottenObject> {
  const { log, session, signal, onErased } = dependencies;
  const roles: StreamRole[] = ['events', 'requeues', 'results', 'violations'];
  const streamIds = (): Promise<string[]> =>
    Promise.all(roles.map(async (role) => (await streamState(log, log.names.stream(role))).id));
  const ids = await streamIds();
  const { kind, key, versions, gaps, kept, runs, requeues, violations, requests } = await findPast(
    log,
    request,
    signal,
  );
  let erased = 0;
  const erase = async (role: StreamRole, sequence: number): Promise<boolean> => {
    signal.throwIfAborted();
    await session.assertHeld();
    onErased(erased++);
    return eraseMessage(log, log.names.stream(role), sequence);
  };

  if (!request.dryRun) {
    if ((await streamIds()).join() !== ids.join()) throw new Error('a stream was replaced');
    if (gaps.length > 0) await storeGaps(dependencies, ids[0] ?? '', gaps);
    for (const [sequence, requeue] of requeues) {
      // The retry must still happen, unless it has meanwhile.
      const copy = await storeRequeue(log, { ...requeue, error: ERASED_ERROR });
      if (!(await erase('requeues', sequence))) await deleteMessage(log, log.names.stream('requeues'), copy);
    }
    for (const sequence of [...violations, ...requests]) await erase('violations', sequence);
    for (const sequence of runs) await erase('results', sequence);
    for (const sequence of versions) await erase('events', sequence);
  }
  const keptVersions = [...new Set(kept.map(({ metadata }) => metadata.resourceVersion))];
  return {
    kind,
    key,
    versions: versions.length,
    runs: runs.length,
    requeues: requeues.size,
    violations: violations.length,
    requests: requests.length,
    kept: keptVersions,
  };
}
