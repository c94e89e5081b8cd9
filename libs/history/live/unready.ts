import { isJsonObject } from '../../shared/json/values.ts';
import { groupKindOf, keyOf, type KindName } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { scan, type LogMessage } from '../../shared/nats/reader.ts';
import { truncate } from '../../shared/process/errors.ts';
import { decodeEvent, latestStateMarkers, sourceFilter, type StateMarker } from '../../shared/records/events.ts';
import { sourceId } from '../../shared/records/sources.ts';
import { isCustomKind } from '../why/fights.ts';
import { loadEntries, membersIn } from './status.ts';

/** An object of a controller's kind whose own status says that something is wrong. */
export interface UnreadyObject extends KindName {
  key: string;
  condition: 'Ready=False' | 'Stalled=True';
  reason: string | null;
  message: string | null;
  since: string | null;
}

const MAX_TEXT_LENGTH = 500;
/** The graver comes first. */
const SIGNS = [
  { type: 'Stalled', status: 'True', condition: 'Stalled=True' },
  { type: 'Ready', status: 'False', condition: 'Ready=False' },
] as const;

function textOrNull(value: unknown): string | null {
  return typeof value === 'string' && value !== '' ? truncate(value, MAX_TEXT_LENGTH) : null;
}

/** A custom kind's status may have any shape. */
function unreadyIn(message: LogMessage, { apiVersion, kind }: KindName): UnreadyObject | undefined {
  const json = Buffer.from(message.data.buffer, message.data.byteOffset, message.data.byteLength);
  if (!SIGNS.some(({ type, status }) => json.includes(`"${type}"`) && json.includes(`"${status}"`))) return undefined;
  const event = decodeEvent(message);
  if (!('object' in event)) return undefined;
  const { status } = event.object as { status?: unknown };
  const conditions = isJsonObject(status) && Array.isArray(status.conditions) ? status.conditions : [];
  for (const sign of SIGNS) {
    const found = conditions.filter(isJsonObject).find((each) => each.type === sign.type);
    if (found?.status !== sign.status) continue;
    return {
      apiVersion,
      kind,
      key: keyOf(event.object.metadata),
      condition: sign.condition,
      reason: textOrNull(found.reason),
      message: textOrNull(found.message),
      since: textOrNull(found.lastTransitionTime),
    };
  }
  return undefined;
}

async function unreadyOf(log: LogConnection, { source, base }: StateMarker): Promise<UnreadyObject[]> {
  const bySubject = new Map<string, UnreadyObject>();
  await scan(log, {
    stream: log.names.stream('events'),
    filter: sourceFilter(log.names, sourceId(source)),
    from: 'latest',
    signal: log.link,
    onMessage: (message) => {
      const unready = message.sequence > base ? unreadyIn(message, source) : undefined;
      if (unready) bySubject.set(message.subject, unready);
      else bySubject.delete(message.subject);
    },
  });
  return [...bySubject.values()];
}

/**
 * Reads the last version of each object of the custom kinds that live controllers are for. Kubernetes itself sets the
 * conditions of its own kinds: a Pod that has completed is `Ready=False`, and no controller's fault.
 */
export async function readUnready(log: LogConnection): Promise<UnreadyObject[]> {
  const served = new Set(
    membersIn(await loadEntries(log, log.link), Date.now()).flatMap(({ heartbeat: { sources, controllers } }) =>
      sources.filter((source) => controllers.some(({ kind }) => kind === groupKindOf(source))).map(sourceId),
    ),
  );
  const found = new Map<string, UnreadyObject>();
  for (const marker of await latestStateMarkers(log, log.link)) {
    const { source, state } = marker;
    if (!served.has(sourceId(source)) || !isCustomKind(source) || source.metadataOnly || state === 'stopped') continue;
    for (const each of await unreadyOf(log, marker)) found.set(`${groupKindOf(each)} ${each.key}`, each);
  }
  return [...found].sort(([a], [b]) => a.localeCompare(b)).map(([, each]) => each);
}
