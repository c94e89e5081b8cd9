import { keyOfEvent, type Archive } from '../../../../libs/history/archive/archive.ts';
import type { Credit } from '../../../../libs/history/witness/credit.ts';
import { CreditStream, readCredits } from '../../../../libs/history/witness/credits.ts';
import { writeOf, type Write } from '../../../../libs/history/witness/fit.ts';
import type { JsonObject } from '../../../../libs/shared/json/values.ts';
import type { StoredObject } from '../../../../libs/shared/kube/objects.ts';
import { witnessedRequest } from '../../../../libs/shared/records/request-review.ts';
import type { Source } from '../../../../libs/shared/records/sources.ts';

/** `alice`, `alice|bob`, or `(unseen)`. */
export function said(credit: Credit) {
  if (credit.type === 'nobody') return `(${credit.reason})`;
  return credit.type === 'witnessed' ? credit.user.username : credit.usernames.join('|');
}

export function requestOf(
  username: string,
  oldObject: StoredObject | undefined,
  object: StoredObject | undefined,
  { timeMs = Date.now(), sources = [{ apiVersion: 'v1', kind: 'ConfigMap' }] as Source[], more = {} } = {},
) {
  const operation = oldObject ? (object ? 'UPDATE' : 'DELETE') : 'CREATE';
  const review = { operation, userInfo: { username }, oldObject, object, ...more } as unknown as JsonObject;
  return witnessedRequest(review, { sources, authenticated: true, timeMs });
}

export async function writesIn(archive: Archive) {
  const last = new Map<string, StoredObject | undefined>();
  const listing = new Set<string>();
  const writes: Write[] = [];
  for await (const recorded of archive.events()) {
    const { source, event } = recorded;
    if (event.type === 'state') listing[event.state === 'listing' ? 'add' : 'delete'](source);
    if (keyOfEvent(event) === undefined) continue;
    const id = `${source} ${keyOfEvent(event)}`;
    writes.push(writeOf(recorded, last.get(id), listing.has(source)));
    last.set(id, writes.at(-1)?.after);
  }
  return writes;
}

/** Who made each of an object's versions. Reading by object and reading in bulk must agree. */
export async function creditsIn(archive: Archive, source: string, key: string) {
  const writes = (await writesIn(archive)).filter((write) => write.source === source && write.key === key);
  const held = await readCredits(archive, { kind: archive.extent.sources[source], key });
  const stream = await CreditStream.open(archive, { sinceMs: writes[0]?.timeMs });
  const names: string[] = [];
  for (const write of writes) {
    const [one, other] = [said(held.of(write)), said(await stream.of(write))];
    names.push(one === other ? one : `${one}, but in bulk ${other}`);
  }
  await stream.close();
  return names;
}
