import type { Discovery, Resource } from '../../../libs/shared/kube/discovery.ts';
import { groupOf } from '../../../libs/shared/kube/objects.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { read } from '../../../libs/shared/nats/reader.ts';
import { messageOf } from '../../../libs/shared/process/errors.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import { Notifier } from '../../../libs/shared/process/notifier.ts';
import { restarting, together } from '../../../libs/shared/process/tasks.ts';
import { decodeEvent, stateMarkerFilter, type StateMarker } from '../../../libs/shared/records/events.ts';
import type { Source } from '../../../libs/shared/records/sources.ts';
import { isWitnessed, webhookNameOf } from './webhooks.ts';

export interface RecordedKind {
  /** Of its webhook. */
  name: string;
  /** The latest of each of its sources. */
  markers: StateMarker[];
  resource: Resource | undefined;
  /** Why discovery could not say how a kind that the watcher has listed is served now. */
  fault?: string | undefined;
}

export interface RecordedKindsOptions {
  discovery: Discovery;
  logger: Logger;
  onChange: () => void;
}

/** A CRD can gain a subresource with no sign of it in the log. */
const REDISCOVERY_MS = 60_000;
const RETRY_MS = 3000;

/** Follows which kinds the log records. It asks for no source, so the witness makes the watcher record nothing more. */
export class RecordedKinds {
  readonly #options: RecordedKindsOptions;
  readonly #markersChanged = new Notifier();
  /** By subject, while the log is being followed. */
  #markers: Map<string, StateMarker> | undefined;
  #kinds: RecordedKind[] | undefined;
  #isCurrent = false;

  constructor(options: RecordedKindsOptions) {
    this.#options = options;
  }

  /** Undefined while the log cannot tell: NATS is away, or was wiped and the watcher has yet to write. */
  get current(): RecordedKind[] | undefined {
    return this.#isCurrent ? this.#kinds : undefined;
  }

  /** Whether the log has told at any time. */
  get isKnown(): boolean {
    return this.#kinds !== undefined;
  }

  /** The sources that may hold an object of a resource, as they were last known. */
  sourcesOf(group: string, plural: string, namespace: string): Source[] {
    const { resource, markers = [] } =
      this.#kinds?.find((kind) => kind.resource?.plural === plural && groupOf(kind.resource.apiVersion) === group) ??
      {};
    return markers
      .filter(({ namespaces }) => !resource?.namespaced || !namespaces?.length || namespaces.includes(namespace))
      .map(({ source }) => source);
  }

  follow(log: LogConnection, signal: AbortSignal): Promise<void> {
    const message = 'cannot learn which kinds are recorded; trying again';
    return together(signal, [
      (each) => restarting(each, this.#options.logger, message, () => this.#readMarkers(log, each)),
      (each) => this.#resolveKinds(each),
    ]);
  }

  async #readMarkers(log: LogConnection, signal: AbortSignal): Promise<void> {
    await log.connected(signal);
    const markers = new Map<string, StateMarker>();
    const caughtUp = (): void => {
      this.#markers = markers;
      this.#markersChanged.notify();
    };
    try {
      await read(log, {
        stream: log.names.stream('events'),
        filters: [stateMarkerFilter(log.names)],
        from: 'latest',
        signal,
        onMessage: (message, pending) => {
          markers.set(message.subject, decodeEvent<StateMarker>(message));
          if (pending === 0) caughtUp();
        },
        onIdle: () => (this.#markers ? undefined : caughtUp()),
      });
    } finally {
      this.#markers = undefined;
      this.#markersChanged.notify();
    }
  }

  async #resolveKinds(signal: AbortSignal): Promise<never> {
    for (;;) {
      const { version } = this.#markersChanged;
      const markers = [...(this.#markers ?? [])].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, marker]) => marker);
      if (markers.length > 0) this.#kinds = await this.#kindsOf(markers);
      this.#isCurrent = markers.length > 0;
      this.#options.onChange();
      const hasFault = this.current?.some(({ fault }) => fault !== undefined);
      await this.#markersChanged.after(version, signal, hasFault ? RETRY_MS : REDISCOVERY_MS);
    }
  }

  #kindsOf(all: StateMarker[]): Promise<RecordedKind[]> {
    const live = all.filter(({ state, source }) => state !== 'stopped' && state !== 'absent' && isWitnessed(source));
    const kindNamed = async (name: string): Promise<RecordedKind> => {
      const markers = live.filter(({ source }) => webhookNameOf(source) === name);
      const complete = markers.find(({ state }) => state === 'complete');
      const { source } = complete ?? (markers[0] as StateMarker);
      const found = await this.#options.discovery.lookUp(source).catch(messageOf);
      if (typeof found === 'object') return { name, markers, resource: found };
      // An aggregated API that is down, or an API server that has just started, holds up no other kind.
      const resource = this.#kinds?.find((kind) => kind.name === name)?.resource;
      const fault = complete && `cannot look up ${source.kind}: ${found ?? 'it is not served'}`;
      return { name, markers, resource, fault };
    };
    return Promise.all([...new Set(live.map(({ source }) => webhookNameOf(source)))].sort().map(kindNamed));
  }
}
