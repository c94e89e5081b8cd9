import { groupKindOf, keyOf, splitKey, type KindName, type StoredObject } from '../../shared/kube/objects.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { Archive, Extent } from './archive.ts';
import { formatTime } from './points.ts';

/** A Kubernetes Event of the type Warning, as of its last recorded version. */
export interface Warning {
  /** What it is about. `kind` is as `groupKindOf` gives it. */
  object: { kind: string; key: string; uid: string | undefined };
  reason: string;
  message: string;
  /** How often its reporter has seen it. */
  count: number;
  /** When it was last seen. */
  time: string;
}

/** The fields of both `v1` and `events.k8s.io/v1`. */
interface KubeEvent extends StoredObject {
  type?: string;
  reason?: string;
  message?: string;
  note?: string;
  count?: number;
  lastTimestamp?: string | null;
  eventTime?: string | null;
  series?: { count?: number; lastObservedTime?: string };
  involvedObject?: Partial<KindName & { namespace: string; name: string; uid: string }>;
  regarding?: KubeEvent['involvedObject'];
}

export function isEventKind({ apiVersion, kind }: KindName): boolean {
  return kind === 'Event' && (apiVersion === 'v1' || apiVersion.startsWith('events.k8s.io/'));
}

/** Undefined for an Event of another type. `recordedMs` is when the watcher recorded this version. */
export function warningIn(stored: StoredObject, recordedMs: number): Warning | undefined {
  const event: KubeEvent = stored;
  const { apiVersion, kind, namespace, name, uid } = event.involvedObject ?? event.regarding ?? {};
  if (event.type !== 'Warning' || !kind || !name) return undefined;
  // A list finds an Event long after it happened, and a reporter's clock may be ahead.
  const statedMs = Date.parse(event.series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? '');
  const isOld = statedMs < recordedMs - 1000;
  return {
    object: {
      kind: groupKindOf({ apiVersion: String(apiVersion ?? 'v1'), kind }),
      key: keyOf({ namespace, name }),
      // The kubelet gives a Node's name in place of its uid.
      uid: uid === name ? undefined : uid,
    },
    reason: String(event.reason ?? ''),
    message: String(event.message ?? event.note ?? ''),
    count: Number(event.series?.count ?? event.count) || 1,
    time: formatTime(isOld ? statedMs : recordedMs),
  };
}

function eventSources({ sources }: Extent): string[] {
  return Object.entries(sources).flatMap(([id, source]) => (isEventKind(source) ? id : []));
}

/**
 * The Warning Events of an object, latest first, as they were recorded up to the sequence `through`. With `uid`, those of
 * another object that had the same name are left out. Undefined if Events are not recorded.
 */
export async function warningsOf(
  archive: Archive,
  object: KindName & { key: string; uid?: string | undefined },
  through: number = archive.extent.end.sequence,
): Promise<Warning[] | undefined> {
  const sources = eventSources(archive.extent);
  if (sources.length === 0) return undefined;
  const { namespace, name } = splitKey(object.key);
  const [kind, mention] = [groupKindOf(object), Buffer.from(`"name":${JSON.stringify(name)}`)];
  /** By the Event's uid. */
  const found = new Map<string, Warning>();
  // The Events of a cluster-scoped object may be in any namespace.
  for await (const page of archive.unparsed({
    from: 1,
    through,
    sources,
    namespaces: namespace ? [namespace] : undefined,
  })) {
    for (const { source, time, json, parse } of page) {
      const event = sources.includes(source) && json.includes(mention) ? parse(json) : undefined;
      if (!event || !('object' in event)) continue;
      const warning = warningIn(event.object, millisecondsOf(time));
      if (warning?.object.kind !== kind || warning.object.key !== object.key) continue;
      if (!object.uid || (warning.object.uid ?? object.uid) === object.uid)
        found.set(event.object.metadata.uid, warning);
    }
  }
  return [...found.values()].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}
