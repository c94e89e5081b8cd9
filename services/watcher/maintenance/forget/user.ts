import type { ForgetUserRequest, ForgottenUser } from '../../../../libs/shared/records/forget.ts';
import { decodeRecord } from '../../../../libs/shared/records/format.ts';
import { PendingRequest, requestSubject, type WitnessedRequest } from '../../../../libs/shared/records/requests.ts';
import type { AdmissionViolation } from '../../../../libs/shared/records/violations.ts';
import { eraseMessage, streamState } from '../../../../libs/shared/nats/streams.ts';
import type { Dependencies } from './erasure.ts';
import { mentionsName } from './quotes.ts';
import { messagesIn } from './search.ts';

/** Requests that can fit one version have a contest in common. An eviction or a binding has no base to go by. */
function contestsOf(subject: string, { object, base, operation, subresource, enters }: WitnessedRequest): string[] {
  const ofObject = subject.split('.').slice(4).join('.');
  if (operation === 'CREATE' && subresource) return [ofObject];
  const joinsEvictions = operation === 'DELETE' && object.kind === 'Pod';
  return [`${object.uid}/${base}`, ...(joinsEvictions || enters ? [ofObject] : [])];
}

/**
 * Erases the requests and violations that name a user. If the request that was written simply vanished, another user's
 * that lost to it would be credited. So one that has a rival is first stored again without its user.
 */
export async function forgetUser(dependencies: Dependencies, request: ForgetUserRequest): Promise<ForgottenUser> {
  const { log, session, signal, onErased } = dependencies;
  const stream = log.names.stream('violations');
  const { id } = await streamState(log, stream);
  async function* requests(): AsyncGenerator<{ sequence: number; record: WitnessedRequest; contests: string[] }> {
    const filter = requestSubject(log.names, '*', {});
    for await (const { data, subject, sequence } of messagesIn(log, 'violations', signal, filter)) {
      const record = decodeRecord<WitnessedRequest>(data, subject);
      yield { sequence, record, contests: contestsOf(subject, record) };
    }
  }

  const own = new Set<number>();
  const hasRival = new Map<string, boolean>();
  for await (const { sequence, record, contests } of requests()) {
    if (record.user?.username !== request.user) continue;
    own.add(sequence);
    for (const contest of contests) hasRival.set(contest, false);
  }
  const violations: number[] = [];
  const filter = log.names.subject('violations', '*', 'violation');
  for await (const { data, subject, sequence } of messagesIn(log, 'violations', signal, filter)) {
    const { request: asked, message, details } = decodeRecord<Partial<AdmissionViolation>>(data, subject);
    if (asked?.username === request.user || mentionsName([message, details], request.user)) violations.push(sequence);
  }
  const forgotten = { requests: own.size, violations: violations.length };
  if (request.dryRun) return forgotten;

  for await (const { record, contests } of own.size > 0 ? requests() : []) {
    if (!record.user || record.user.username === request.user) continue;
    for (const contest of contests) if (hasRival.has(contest)) hasRival.set(contest, true);
  }
  if ((await streamState(log, stream)).id !== id) throw new Error('a stream was replaced');
  for await (const { sequence, record, contests } of own.size > 0 ? requests() : []) {
    if (!own.has(sequence) || record.deniedBy || !contests.some((contest) => hasRival.get(contest))) continue;
    await new PendingRequest({ ...record, user: undefined, fieldManager: undefined }).store(log);
  }
  for (const [erased, sequence] of [...own, ...violations].entries()) {
    signal.throwIfAborted();
    await session.assertHeld();
    onErased(erased);
    await eraseMessage(log, stream, sequence);
  }
  return forgotten;
}
