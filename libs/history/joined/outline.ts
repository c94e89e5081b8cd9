import { isWhole, type SourceEvent, type StateMarker } from '../../shared/records/events.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';

/** What tells one version of an object from another. */
export interface Identity {
  sequence: number;
  time: string;
  uid: string;
  resourceVersion: string | undefined;
}

/** No tombstone is longer: a name has at most 253 characters. */
const MAX_TOMBSTONE_BYTES = 2048;

/** The same for two messages that record one write. Undefined for a marker. */
export function writeIn(event: SourceEvent): string | undefined {
  if (event.type === 'deleted') return `${event.uid} deleted`;
  return 'object' in event ? `${event.object.metadata.uid} ${event.object.metadata.resourceVersion}` : undefined;
}

/** The fold of one source that parses only the last version of each object. */
export class Outline {
  marker: { sequence: number; time: string; event: StateMarker } | undefined;
  /** The last message about any object. */
  last: UnparsedEvent | undefined;
  readonly #objects = new Map<string, UnparsedEvent>();

  get isWhole(): boolean {
    return isWhole(this.marker?.event.state);
  }

  add(message: UnparsedEvent): void {
    const { key, sequence, time, json, parse } = message;
    if (key === undefined) {
      const event = parse(json);
      if (event.type === 'state') this.marker = { sequence, time, event };
      return;
    }
    this.last = { ...message, json: Buffer.from(json) };
    const isTombstone =
      json.length <= MAX_TOMBSTONE_BYTES && json.includes('"deleted"') && parse(json).type === 'deleted';
    if (isTombstone) this.#objects.delete(key);
    else this.#objects.set(key, this.last);
  }

  /** The live objects, by key. */
  identities(): Map<string, Identity> {
    const identities = new Map<string, Identity>();
    for (const [key, { sequence, time, json, parse }] of this.#objects) {
      const event = sequence > (this.marker?.event.base ?? 0) ? parse(json) : undefined;
      if (!event || !('object' in event)) continue;
      const { uid, resourceVersion } = event.object.metadata;
      identities.set(key, { sequence, time, uid, resourceVersion });
    }
    return identities;
  }
}

export function outlineOf(outlines: Map<string, Outline>, source: string): Outline {
  const outline = outlines.get(source) ?? new Outline();
  outlines.set(source, outline);
  return outline;
}
