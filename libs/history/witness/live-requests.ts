import { splitKey } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { pages } from '../../shared/nats/pages.ts';
import { getMessage, type LogMessage } from '../../shared/nats/reader.ts';
import { streamState } from '../../shared/nats/streams.ts';
import { decodeRecord, millisecondsOf } from '../../shared/records/format.ts';
import { requestSubject, type Punctuality } from '../../shared/records/requests.ts';
import { historyStartOf } from '../../shared/records/violation-history.ts';
import { NO_REQUESTS, type RecordedRequest, type RequestCoverage, type RequestQuery } from '../archive/archive.ts';

function decodeRequest({ data, subject, time }: LogMessage): RecordedRequest {
  const request = decodeRecord<RecordedRequest>(data, subject);
  request.timeMs = Date.parse(request.time);
  request.storedAt = millisecondsOf(time);
  return request;
}

/** Late records are few, since a witness holds few while NATS is away. They are read first, and put in their places. */
export async function* liveRequests(log: LogConnection, query: RequestQuery): AsyncGenerator<RecordedRequest[]> {
  const { kind, key, sinceMs = 0, untilMs = Infinity } = query;
  const which = key === undefined ? { kind, namespace: query.namespace } : { kind, namespace: '', ...splitKey(key) };
  const read = (punctuality: Punctuality): AsyncGenerator<LogMessage[]> =>
    pages(log, {
      stream: log.names.stream('violations'),
      filters: [requestSubject(log.names, punctuality, which)],
      from: sinceMs > 0 ? { time: new Date(sinceMs) } : { sequence: 1 },
      through: Infinity,
    });
  const byPlace = (a: RecordedRequest, b: RecordedRequest): number => a.storedAt - b.storedAt;
  const late: RecordedRequest[] = [];
  for await (const page of read('late')) {
    for (const request of page.map(decodeRequest)) {
      request.storedAt = Math.min(request.storedAt, request.timeMs);
      if (request.storedAt >= sinceMs && request.storedAt <= untilMs) late.push(request);
    }
  }
  late.sort(byPlace);
  for await (const page of read('timely')) {
    const requests = page.map(decodeRequest).filter(({ storedAt }) => storedAt <= untilMs);
    const due = late.splice(0, late.findLastIndex(({ storedAt }) => storedAt <= (requests.at(-1)?.storedAt ?? 0)) + 1);
    if (requests.length > 0) yield due.length > 0 ? [...due, ...requests].sort(byPlace) : requests;
    if (requests.length < page.length) break;
  }
  while (late.length > 0) yield late.splice(0, 1000);
}

export async function liveCoverage(log: LogConnection): Promise<RequestCoverage> {
  const stream = log.names.stream('violations');
  const [state, last] = await Promise.all([
    streamState(log, stream),
    getMessage(log, stream, requestSubject(log.names, '*', {})),
  ]);
  if (!last) return NO_REQUESTS;
  const { time, reason } = await historyStartOf(log, state, 'witness');
  return { state: 'kept', droppedThroughMs: reason === 'created' ? 0 : time };
}
