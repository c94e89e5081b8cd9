import { groupKindOf, keyOf } from '../../shared/kube/objects.ts';
import { LATE_AFTER_MS } from '../../shared/records/requests.ts';
import type { Source } from '../../shared/records/sources.ts';
import {
  NO_REQUESTS,
  type Archive,
  type RecordedRequest,
  type RequestCoverage,
  type RequestQuery,
} from '../archive/archive.ts';
import { creditOf, IN_FLIGHT_MS, PINNED_MS, withoutDenied, type Credit } from './credit.ts';
import type { Write } from './fit.ts';

/** The places in an index where a version that the request could have made will look. */
function slotsOf({ operation, subresource, object, base = '', enters }: RecordedRequest): string[] {
  const ofPod = (): string => `${groupKindOf(object)} ${keyOf(object)}`;
  if (subresource === 'eviction' || subresource === 'binding') return [ofPod()];
  const own = `${object.uid}/${base}`;
  if (operation === 'DELETE' && object.kind === 'Pod') return [own, ofPod()];
  return enters ? [own, `${object.uid}/`] : [own];
}

/** Requests, indexed so that the cost of crediting a version does not grow with the object's history. */
export class Credits {
  readonly coverage: RequestCoverage;
  readonly #sources: Record<string, Source>;
  readonly #slots = new Map<string, RecordedRequest[]>();
  /** Whether a request was credited, or was passed over for another user's. */
  readonly #wasWritten = new WeakMap<RecordedRequest, boolean>();

  constructor(sources: Record<string, Source>, coverage: RequestCoverage) {
    this.#sources = sources;
    this.coverage = coverage;
  }

  add(request: RecordedRequest): void {
    for (const slot of slotsOf(request)) {
      const known = this.#slots.get(slot);
      if (known) known.push(request);
      else this.#slots.set(slot, [request]);
    }
  }

  /** Requests leave in the order in which they were added. */
  removeOldest(request: RecordedRequest): void {
    for (const slot of slotsOf(request)) {
      const known = this.#slots.get(slot);
      known?.shift();
      if (known?.length === 0) this.#slots.delete(slot);
    }
  }

  of(write: Write): Credit {
    const source = this.#sources[write.source] ?? { apiVersion: '', kind: '' };
    const own = this.#slots.get(`${write.uid}/${write.base ?? ''}`) ?? [];
    const ofPod = source.kind === 'Pod' ? this.#slots.get(`${groupKindOf(source)} ${write.key}`) : undefined;
    const others = ofPod?.filter(({ object }) => (object.uid ?? write.uid) === write.uid);
    const credit = creditOf(write, source, others ? [...new Set([...own, ...others])] : own, this.coverage);
    if (credit.type === 'witnessed') {
      for (const request of own) {
        if (request.base === write.base) this.#wasWritten.set(request, request.user?.username === credit.user.username);
      }
    }
    return credit;
  }

  /**
   * What was tried and not written, oldest first: Tidelog's own denials, requests that lost their base to another user,
   * and those that have left `last`, an object's last recorded version, unchanged. Call it after `of` has had the versions.
   */
  unwritten(last?: { resourceVersion: string | undefined; asOfMs: number }): RecordedRequest[] {
    const slots = [...this.#slots.values()];
    const open = [...new Set(slots.flatMap(withoutDenied))];
    const written = open.filter((request) => this.#wasWritten.get(request));
    // The API server itself tries a patch again on the newer version.
    const wasRetried = ({ user, object, operation, timeMs }: RecordedRequest): boolean =>
      written.some(
        (each) =>
          each.timeMs >= timeMs &&
          each.timeMs <= timeMs + IN_FLIGHT_MS &&
          each.operation === operation &&
          each.object.uid === object.uid &&
          each.user?.username === user?.username,
      );
    const isOver = ({ base, timeMs }: RecordedRequest): boolean =>
      last !== undefined && base !== undefined && base === last.resourceVersion && timeMs + IN_FLIGHT_MS < last.asOfMs;
    const lost = open.filter((each) => (this.#wasWritten.get(each) === false && !wasRetried(each)) || isOver(each));
    const denials = new Set(slots.flat().filter(({ deniedBy }) => deniedBy));
    return [...denials, ...lost].sort((a, b) => a.timeMs - b.timeMs);
  }
}

/** Reads all the requests that a query names, such as one object's, and holds them. */
export async function readCredits(archive: Archive, query: RequestQuery): Promise<Credits> {
  const requests: RecordedRequest[] = [];
  for await (const page of archive.requests?.(query) ?? []) requests.push(...page);
  // Asked after the read, so that it accounts for what was dropped meanwhile.
  const credits = new Credits(archive.extent.sources, (await archive.requestCoverage?.()) ?? NO_REQUESTS);
  for (const request of requests) credits.add(request);
  return credits;
}

/** Credits versions that come in the order of the log. It holds the requests of a few minutes around the latest. */
export class CreditStream {
  readonly #credits: Credits;
  readonly #pages: AsyncIterator<RecordedRequest[]> | undefined;
  /** The pages that are in the index, oldest first. */
  readonly #held: RecordedRequest[][] = [];
  #readThroughMs = -Infinity;

  private constructor(credits: Credits, pages: AsyncIterator<RecordedRequest[]> | undefined) {
    this.#credits = credits;
    this.#pages = pages;
  }

  /** `sinceMs` is the time of the first version that will be asked about. Close the stream when done. */
  static async open(archive: Archive, query: Omit<RequestQuery, 'untilMs'> = {}): Promise<CreditStream> {
    const coverage = (await archive.requestCoverage?.()) ?? NO_REQUESTS;
    const sinceMs = query.sinceMs === undefined ? undefined : query.sinceMs - PINNED_MS - LATE_AFTER_MS;
    const pages = coverage.state === 'kept' ? archive.requests?.({ ...query, sinceMs }) : undefined;
    return new CreditStream(new Credits(archive.extent.sources, coverage), pages?.[Symbol.asyncIterator]());
  }

  get coverage(): RequestCoverage {
    return this.#credits.coverage;
  }

  /** Versions may be passed over. Wait for each answer before asking for the next. */
  async of(write: Write): Promise<Credit> {
    while (this.#readThroughMs <= write.timeMs + IN_FLIGHT_MS) {
      const next = await this.#pages?.next();
      const page = next && !next.done ? next.value : undefined;
      this.#readThroughMs = page ? (page.at(-1)?.storedAt ?? this.#readThroughMs) : Infinity;
      for (const request of page ?? []) this.#credits.add(request);
      this.#held.push(page ?? []);
      this.#dropBefore(write.timeMs - PINNED_MS - LATE_AFTER_MS);
    }
    return this.#credits.of(write);
  }

  async close(): Promise<void> {
    await this.#pages?.return?.();
  }

  #dropBefore(timeMs: number): void {
    while (this.#held.length > 0 && (this.#held[0]?.at(-1)?.storedAt ?? -Infinity) < timeMs) {
      for (const request of this.#held.shift() ?? []) this.#credits.removeOldest(request);
    }
  }
}
