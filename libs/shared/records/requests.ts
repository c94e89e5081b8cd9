import { randomUUID } from 'node:crypto';
import { groupKindOf, type KindName, type ObjectName } from '../kube/objects.ts';
import type { LogConnection } from '../nats/connection.ts';
import { token, type LogNames } from '../nats/names.ts';
import { encodeRecord } from './format.ts';

/** `userInfo`, as the API server gave it to admission. */
export interface RequestUser {
  username: string;
  uid?: string | undefined;
  groups?: string[] | undefined;
  extra?: Record<string, string[]> | undefined;
  /** The parts that were left out, such as `groups` or `extra.scopes`. They are unknown, not absent. */
  withheld?: string[] | undefined;
}

/**
 * A request that the witness saw pass through validating admission. It may not have been written:
 * `libs/history/witness` decides which version, if any, came of it.
 */
export interface WitnessedRequest {
  /** By the witness's clock. */
  time: string;
  /** Missing once `tidelog forget --user` has erased it. */
  user?: RequestUser | undefined;
  /** Whether the webhook's caller proved to be the API server. If not, anyone could have made the review up. */
  authenticated: boolean;
  operation: 'CREATE' | 'UPDATE' | 'DELETE';
  subresource?: string | undefined;
  /** For a subresource, its parent. An eviction or a binding need not name a uid. */
  object: KindName & ObjectName & { uid?: string | undefined };
  /** The resource version of the old object. */
  base?: string | undefined;
  fieldManager?: string | undefined;
  /** From the options of a deletion or an eviction. */
  gracePeriodSeconds?: number | undefined;
  propagationPolicy?: string | undefined;
  /** The update removes what held up a deletion, so a tombstone follows it. */
  finalizes?: boolean | undefined;
  /** The update brings the object into a source's selection. */
  enters?: boolean | undefined;
  /** By the id of each source that may hold the object. */
  expected: Record<string, Expected>;
  /** Set on a second record of a request, which Tidelog's own webhook denied: the constraints, as `Kind/name`. */
  deniedBy?: string[] | undefined;
}

/** What a source will record if the request is written. It is empty where that cannot be said. */
export interface Expected {
  /** The fingerprint of the object as the source keeps it, of a scale's replicas, or of a binding's node. */
  content?: number | undefined;
  /** In place of `content`, where the request was made at another API version than the source's. */
  outline?: number | undefined;
  /** The object leaves the source's selection. */
  leaves?: boolean | undefined;
}

/** A record that is stored this long after its time is `late`. All others are in the order of time, to within this. */
export const LATE_AFTER_MS = 10_000;

export type Punctuality = 'timely' | 'late';

/** A part that is not given matches any. An object without a namespace has `''`. */
export function requestSubject(
  names: LogNames,
  punctuality: Punctuality | '*',
  { kind, namespace, name }: { kind?: KindName | undefined; namespace?: string | undefined; name?: string | undefined },
): string {
  const tokens = [kind && groupKindOf(kind), namespace, name].map((part) => (part === undefined ? '*' : token(part)));
  return names.subject('violations', 'witness', punctuality, ...tokens);
}

/** No review from an API server comes near this. */
const MAX_RECORD_BYTES = 64 * 2 ** 10;

/** A request on its way to the stream. Its id lets NATS drop a repeat, after an answer was lost. */
export class PendingRequest {
  readonly #id = randomUUID();
  readonly #object: KindName & ObjectName;
  readonly #timeMs: number;
  readonly #data: Buffer;

  constructor(request: WitnessedRequest) {
    this.#object = request.object;
    this.#timeMs = Date.parse(request.time);
    this.#data = encodeRecord(request);
    if (this.#data.length > MAX_RECORD_BYTES) throw new Error('the names in a request are too long');
  }

  get bytes(): number {
    return this.#data.length;
  }

  async store(log: LogConnection): Promise<number> {
    const { namespace = '', name } = this.#object;
    const punctuality = Date.now() - this.#timeMs > LATE_AFTER_MS ? 'late' : 'timely';
    const subject = requestSubject(log.names, punctuality, { kind: this.#object, namespace, name });
    return (await log.jetstream.publish(subject, this.#data, { msgID: this.#id })).seq;
  }
}
