import { splitKey } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { token } from '../../shared/nats/names.ts';
import { getMessage, scan } from '../../shared/nats/reader.ts';
import { forEachLimited } from '../../shared/process/tasks.ts';
import { objectSubject, stateMarkerFilter } from '../../shared/records/events.ts';
import type { Archive } from './archive.ts';
import { unparsedMessages } from './unparsed-messages.ts';
import { filtersOf, type UnparsedEvent } from './unparsed.ts';

export interface LastQuery {
  through: number;
  /** By id. The markers of all sources come in any case. */
  sources: ReadonlySet<string>;
  /** As in `UnparsedQuery`. */
  namespaces: string[] | undefined;
}

/** How many messages the first step back covers. Each further step is twice as long. */
const FIRST_STEP = 2000;
/** Up to this length, reading all of a step is quicker than having NATS match it against many filters. */
const LONGEST_WHOLE_STEP = 4000;
const LOOKUPS_IN_FLIGHT = 64;

/**
 * Every state marker up to a sequence of a live log, and each object's last message up to there, in the order of the log.
 * The cost grows with the number of objects, and not with that of their versions.
 *
 * Compaction beyond `through` makes the answer wrong, so go on to read what follows it from `archive`, which then fails.
 */
export async function lastMessages(archive: Archive, log: LogConnection, query: LastQuery): Promise<UnparsedEvent[]> {
  const { through, sources, namespaces } = query;
  const stream = log.names.stream('events');
  const ids = Object.keys(archive.extent.sources);
  const convert = unparsedMessages(new Map(ids.map((id) => [token(id), id])));
  const found = new Map<string | number, UnparsedEvent>();
  const keep = (message: UnparsedEvent): void => {
    const { source, key, sequence, json } = message;
    found.set(key === undefined ? sequence : `${source} ${key}`, { ...message, json: Buffer.from(json) });
  };
  /** The keys that have been written since, by source. NATS knows only the very last message of a subject. */
  const lacking = new Map<string, Set<string>>();
  const strike = (source: string, key: string): void => {
    if (lacking.get(source)?.delete(key) && lacking.get(source)?.size === 0) lacking.delete(source);
  };

  await Promise.all([
    scan(log, {
      stream,
      filter: stateMarkerFilter(log.names),
      from: { sequence: 1 },
      signal: log.link,
      onMessage: (message) => (message.sequence > through ? 'stop' : convert([message]).forEach(keep)),
    }),
    scan(log, {
      stream,
      filter: filtersOf(log.names, { from: 1, through, namespaces }),
      from: 'latest',
      signal: log.link,
      onMessage: (message) => {
        const [last] = convert([message]);
        if (last?.key === undefined || !sources.has(last.source)) return;
        const { source, key, sequence } = last;
        if (sequence <= through) keep(last);
        else if (!found.has(`${source} ${key}`))
          lacking.set(source, (lacking.get(source) ?? new Set<string>()).add(key));
      },
    }),
  ]);

  // Busy objects are found in the first steps, so the long ones read only the subjects of quiet ones.
  for (let end = through, step = FIRST_STEP; end > 0 && lacking.size > 0; end -= step, step *= 2) {
    const seen: [source: string, key: string][] = [];
    const hint = step > LONGEST_WHOLE_STEP ? { objects: lacking } : { namespaces };
    for await (const page of archive.unparsed({ from: end - step + 1, through: end, ...hint })) {
      for (const message of page) {
        const { source, key = '' } = message;
        if (!lacking.get(source)?.has(key)) continue;
        if (!found.has(`${source} ${key}`)) seen.push([source, key]);
        keep(message);
      }
    }
    for (const [source, key] of seen) strike(source, key);
    if (step > FIRST_STEP || end <= step) continue;
    // A search for an object that is newer than `through` would go back to the start of the log.
    const left = [...lacking].flatMap(([source, keys]) => [...keys].map((key) => ({ source, key })));
    await forEachLimited(left, LOOKUPS_IN_FLIGHT, async ({ source, key }) => {
      const filter = objectSubject(log.names, token(source), splitKey(key));
      const first = await getMessage(log, stream, { from: 1, filter });
      if (!first || first.sequence > through) strike(source, key);
    });
  }
  return [...found.values()].sort((a, b) => a.sequence - b.sequence);
}
