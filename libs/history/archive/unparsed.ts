import { splitKey } from '../../shared/kube/objects.ts';
import { partitionOf, token, type LogNames } from '../../shared/nats/names.ts';
import { objectSubject, type SourceEvent } from '../../shared/records/events.ts';

/** A message of EVENTS whose JSON is parsed only on request. Parsing is most of the cost of a long read. */
export interface UnparsedEvent {
  source: string;
  /** Undefined for a marker. */
  key: string | undefined;
  sequence: number;
  /** Nanoseconds since 1970. */
  time: string;
  /** The event as compact JSON. It shares its memory with other messages, so copy it to keep it. */
  json: Buffer;
  /** Parses `json`, or a copy of it. It holds no reference to this message. */
  parse(this: void, json: Buffer): SourceEvent;
}

/** Tells a version from a tombstone without parsing it. */
export function hasObject({ json }: UnparsedEvent): boolean {
  return json.includes('"metadata":');
}

/** `sources`, `namespaces` and `objects` are hints. Other messages may come too. */
export interface UnparsedQuery {
  /** The first and the last sequence wanted. */
  from: number;
  through: number;
  /** By id. */
  sources?: string[] | undefined;
  /** Only markers, and objects in these namespaces. The empty name stands for cluster-scoped objects. */
  namespaces?: string[] | undefined;
  /** Only these keys, by the id of their source. */
  objects?: ReadonlyMap<string, ReadonlySet<string>> | undefined;
}

/** NATS tries each filter of a consumer in turn, so beyond this many it is quicker to read namespaces, or a whole source. */
const MAX_FILTERS_OF_SOURCE = 16;

function placeOf(namespace: string): string {
  return `${partitionOf(namespace)}.${token(namespace)}.*`;
}

/** Subject filters for a query, which do not overlap. */
export function filtersOf(names: LogNames, { sources, namespaces, objects }: UnparsedQuery): string[] {
  if (objects) {
    return [...objects].flatMap(([source, keys]) => {
      const named = [...keys].map(splitKey);
      if (named.length <= MAX_FILTERS_OF_SOURCE) return named.map((each) => objectSubject(names, token(source), each));
      const homes = [...new Set(named.map(({ namespace = '' }) => namespace))];
      const places = homes.length <= MAX_FILTERS_OF_SOURCE ? homes.map(placeOf) : ['>'];
      return places.map((place) => names.subject('events', token(source), place));
    });
  }
  const slots = namespaces && [...new Set(namespaces)].map(placeOf);
  const places = slots ? ['_._.*', ...slots] : ['>'];
  return (sources?.map(token) ?? ['*']).flatMap((source) =>
    places.map((place) => names.subject('events', source, place)),
  );
}
