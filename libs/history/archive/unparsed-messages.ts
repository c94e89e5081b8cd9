import { keyOf } from '../../shared/kube/objects.ts';
import { textOf } from '../../shared/nats/names.ts';
import type { LogMessage } from '../../shared/nats/reader.ts';
import { decodeEvent, type SourceEvent } from '../../shared/records/events.ts';
import { keyOfEvent } from './archive.ts';
import type { UnparsedEvent } from './unparsed.ts';

type Place = Pick<UnparsedEvent, 'source' | 'key' | 'parse'>;

/** Converts pages of EVENTS, going by their subjects. `sourceIds` is by token. */
export function unparsedMessages(sourceIds: ReadonlyMap<string, string>): (page: LogMessage[]) => UnparsedEvent[] {
  const places = new Map<string, Place>();

  function placeOf(subject: string, json: Buffer): Place | undefined {
    const [, , sourceToken = '', slot, namespaceToken = '', nameToken = ''] = subject.split('.');
    const source = sourceIds.get(sourceToken);
    // A fence belongs to no source.
    if (source === undefined) return undefined;
    const parse = parserFor(subject);
    const name = textOf(nameToken);
    // A long name is cut in its subject.
    const key =
      slot === '_' || name === undefined ? keyOfEvent(parse(json)) : keyOf({ namespace: textOf(namespaceToken), name });
    const place = { source, key, parse };
    places.set(subject, place);
    return place;
  }

  return (page) => {
    const events: UnparsedEvent[] = [];
    for (const { subject, sequence, time, data } of page) {
      const json = Buffer.isBuffer(data) ? data : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
      const place = places.get(subject) ?? placeOf(subject, json);
      if (place) events.push({ source: place.source, key: place.key, sequence, time, json, parse: place.parse });
    }
    return events;
  };
}

function parserFor(subject: string): UnparsedEvent['parse'] {
  return (data) => decodeEvent<SourceEvent>({ subject, data, sequence: 0, time: '', headers: undefined });
}
