import { keyOf, type StoredObject } from '../../libs/shared/kube/objects.ts';
import { LogConnection } from '../../libs/shared/nats/connection.ts';
import { eventSubject, type SourceEvent } from '../../libs/shared/records/events.ts';
import { encodeRecord, type Position } from '../../libs/shared/records/format.ts';
import { pages } from '../../libs/shared/nats/pages.ts';
import type { LogMessage } from '../../libs/shared/nats/reader.ts';
import { encodeRun, resultSubject, type RunRecord } from '../../libs/shared/records/results.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { sourceId } from '../../libs/shared/records/sources.ts';
import { createStreams, streamState } from '../../libs/shared/nats/streams.ts';
import { resolveSettings } from '../../libs/shared/process/settings.ts';

const KIND = { apiVersion: 'v1', kind: 'ConfigMap' };
const SOURCE = sourceId(KIND);
const NAMESPACES = 50;
const IN_FLIGHT = 500;
const GIB = 2 ** 30;

export interface SyntheticMap extends StoredObject {
  data: Record<string, string>;
}

export interface SyntheticHistory {
  /** The ConfigMaps are changed in turn: event `index` is a version of object `index % objects`. */
  objects: number;
  events: number;
  /** Changes the version that event `index` holds. */
  version?: (object: SyntheticMap, index: number) => SyntheticMap;
  /** Changes the record of the run that event `index` woke. Unchanged, it is of a run that did nothing. */
  run?: (record: RunRecord, object: SyntheticMap, index: number) => RunRecord;
}

/** The version that event `index` holds, of about 1 kB. */
export function syntheticMap(index: number, objects: number): SyntheticMap {
  const number = index % objects;
  return {
    ...KIND,
    metadata: {
      namespace: `team-${number % NAMESPACES}`,
      name: `map-${number}`,
      uid: `00000000-0000-4000-8000-${String(number).padStart(12, '0')}`,
      resourceVersion: String(index + 1),
      creationTimestamp: '2026-01-01T00:00:00Z',
      labels: { app: `app-${number % 7}` },
      managedFields: [
        {
          manager: 'kubectl-edit',
          operation: 'Update',
          apiVersion: 'v1',
          time: new Date(Date.UTC(2026, 0, 1) + index * 1000).toISOString().replace('.000', ''),
          fieldsType: 'FieldsV1',
          fieldsV1: { 'f:data': { 'f:count': {}, 'f:text': {} } },
        },
      ],
    },
    data: { count: String(Math.floor(index / objects)), text: `line ${number} of the settings\n`.repeat(20) },
  };
}

function idleRun(object: SyntheticMap, change: 'added' | 'modified', at: Position): RunRecord {
  const { sequence } = at;
  const { uid, resourceVersion } = object.metadata;
  const key = keyOf(object.metadata);
  const id = sequence.toString(16).padStart(16, '0');
  return {
    id,
    controller: 'synthetic',
    kind: KIND,
    codeVersion: 'synthetic',
    key,
    worker: 'worker-1',
    causes: [{ type: 'event', change, source: SOURCE, key, uid, resourceVersion, sequence }],
    attempt: 1,
    snapshot: { ...at, sources: { [SOURCE]: sequence } },
    startedAt: Date.now(),
    durationMs: 0.1,
    seed: id,
    calls: [],
    effects: [],
    requeues: [],
    events: [],
    logs: [],
    outcome: { result: 'success' },
  };
}

/** Connects to an empty NATS, and gives it streams with room for a benchmark's history. */
export async function openEmptyLog(natsUrl: string): Promise<LogConnection> {
  const log = await LogConnection.open(resolveSettings(logSettings, { natsUrl }, {}), 'bench');
  const sizes = { eventsSize: 3 * GIB, requeuesSize: 2 ** 20, resultsSize: 3 * GIB, violationsSize: GIB / 4 };
  await createStreams(log, { replicas: 1, retention: 86_400_000, ...sizes });
  return log;
}

/** Fills an empty NATS with what a watcher and a worker would have stored: one source, and a run for each event. */
export async function writeSyntheticHistory(natsUrl: string, history: SyntheticHistory): Promise<void> {
  const { objects, events, version = (object) => object, run = (record) => record } = history;
  const log = await openEmptyLog(natsUrl);
  try {
    const stream = log.names.stream('events');
    const { id } = await streamState(log, stream);
    const store = (event: SourceEvent): Promise<{ seq: number }> =>
      log.jetstream.publish(eventSubject(log.names, SOURCE, event), encodeRecord(event));
    await store({ type: 'state', state: 'complete', source: KIND, base: 0, namespaced: true, resourceVersion: '0' });

    for (let first = 0; first < events; first += IN_FLIGHT) {
      const batch = Array.from({ length: Math.min(IN_FLIGHT, events - first) }, (_, offset) => ({
        type: first + offset < objects ? ('added' as const) : ('modified' as const),
        object: version(syntheticMap(first + offset, objects), first + offset),
      }));
      const from = (await Promise.all(batch.map(store)))[0]?.seq ?? 0;
      const query = { stream, filters: [log.names.subject('events', '>')], headersOnly: true };
      const stored: LogMessage[] = [];
      for await (const page of pages(log, { ...query, from: { sequence: from }, through: Infinity }))
        stored.push(...page);
      await Promise.all(
        batch.map(async ({ type, object }, offset) => {
          const at = { log: id, sequence: from + offset, time: stored[offset]?.time ?? '' };
          const record = run(idleRun(object, type, at), object, first + offset);
          const { data, headers } = await encodeRun(record);
          await log.jetstream.publish(resultSubject(log.names, record), data, { headers });
        }),
      );
    }
  } finally {
    await log.close();
  }
}
