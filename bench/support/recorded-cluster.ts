import type { JsonObject } from '../../libs/shared/json/values.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import { eventSubject, type SourceEvent } from '../../libs/shared/records/events.ts';
import { encodeRecord } from '../../libs/shared/records/format.ts';
import { witnessedRequest } from '../../libs/shared/records/request-review.ts';
import { PendingRequest } from '../../libs/shared/records/requests.ts';
import { sourceId } from '../../libs/shared/records/sources.ts';
import { PlayedCluster, type Write } from './cluster-history.ts';
import { KINDS } from './cluster-objects.ts';
import { openEmptyLog } from './synthetic-history.ts';

const IN_FLIGHT = 200;
const NAMESPACES = 10;
const VERSIONS_FOR_EACH_APP = 1000;

function store(log: LogConnection, source: string, event: SourceEvent): Promise<unknown> {
  return log.jetstream.publish(eventSubject(log.names, source, event), encodeRecord(event));
}

/** What the witness would record of a write. It is not asked about statuses, bindings or Events. */
function requestOf({ kind, event, before, by }: Write): PendingRequest | undefined {
  if (by.subresource || kind.kind === 'Event') return undefined;
  const after = event.type === 'deleted' ? undefined : event.object;
  const isDeletion = !after || after.metadata.deletionTimestamp !== undefined;
  const review = {
    operation: isDeletion ? 'DELETE' : before ? 'UPDATE' : 'CREATE',
    userInfo: { username: by.user, groups: ['system:authenticated'] },
    object: isDeletion ? undefined : after,
    oldObject: before,
    options: { gracePeriodSeconds: after?.metadata.deletionGracePeriodSeconds },
  };
  const request = witnessedRequest(review as unknown as JsonObject, { sources: [kind], authenticated: false });
  return request && new PendingRequest(request);
}

/** Stores the writes that the cluster has collected, as a recorder with the witness would, and returns them. */
export async function record(log: LogConnection, cluster: PlayedCluster): Promise<Write[]> {
  const writes = cluster.writes.splice(0);
  for (let first = 0; first < writes.length; first += IN_FLIGHT) {
    const batch = writes.slice(first, first + IN_FLIGHT);
    await Promise.all(batch.flatMap((write) => requestOf(write)?.store(log) ?? []));
    await Promise.all(batch.map(({ kind, event }) => store(log, sourceId(kind), event)));
  }
  return writes;
}

/** Opens an empty NATS as the log of a recorder that has listed an empty cluster. */
export async function openRecorder(natsUrl: string): Promise<LogConnection> {
  const log = await openEmptyLog(natsUrl);
  for (const source of Object.values(KINDS))
    await store(log, sourceId(source), { type: 'state', state: 'complete', source, base: 0, namespaced: true });
  return log;
}

export interface Mix {
  versions: number;
  /** How many changes `tidelog changes` should find. */
  meant: number;
  /** A sentence on what the history holds. */
  text: string;
}

/**
 * Fills an empty NATS with at least so many versions. Each round has a rollout of ten Pods, an edit of a ConfigMap, a
 * Pod deleted by hand, five Jobs, and ten Deployments whose Pods fail a probe and recover.
 */
export async function writeClusterHistory(
  natsUrl: string,
  wanted: number,
  namespaces: number = NAMESPACES,
): Promise<Mix> {
  const log = await openRecorder(natsUrl);
  const cluster = new PlayedCluster();
  const apps = Math.ceil(wanted / VERSIONS_FOR_EACH_APP);
  const counts = { versions: 0, pods: 0, statuses: 0, bytes: 0, rounds: 0 };
  try {
    for (let at = 0; at < apps; at++) cluster.install(`team-${at % namespaces}`, `app-${at}`);
    for (; counts.versions < wanted; counts.rounds++) {
      const { rounds } = counts;
      cluster.rollOut(rounds);
      cluster.editSettings(rounds);
      cluster.deletePod(rounds + 1);
      for (let at = 0; at < 5; at++) cluster.runJob(5 * rounds + at);
      for (let at = 0; at < 10; at++) cluster.flap(10 * rounds + at);
      for (const { kind, event, by } of await record(log, cluster)) {
        counts.versions++;
        counts.pods += Number(kind.kind === 'Pod');
        counts.statuses += Number(by.subresource === 'status');
        counts.bytes += JSON.stringify(event).length;
      }
    }
  } finally {
    await log.close();
  }
  const { versions, pods, statuses, bytes, rounds } = counts;
  const share = (count: number): string => `${Math.round((100 * count) / versions)}%`;
  const text =
    `${versions} versions of ${(bytes / versions / 1000).toFixed(1)} kB on average, ${share(pods)} of Pods and ` +
    `${share(statuses)} status writes, from ${apps} Deployments, ${rounds} rollouts and ${5 * rounds} Jobs, with the witness's records`;
  return { versions, meant: 3 * apps + 3 * rounds, text };
}
