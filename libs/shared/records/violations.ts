import { randomUUID } from 'node:crypto';
import type { KindName } from '../kube/objects.ts';
import { isSecretKind } from '../kube/redaction.ts';
import type { LogConnection } from '../nats/connection.ts';
import { encodeRecord } from './format.ts';
import type { LogNames } from '../nats/names.ts';

export const VIOLATION_SOURCES = ['audit', 'admission'] as const;
export type ViolationSource = (typeof VIOLATION_SOURCES)[number];

/** Those who share the stream. The witness's records are requests, which no reader of violations sees. */
export const SHARING_SOURCES = [...VIOLATION_SOURCES, 'witness'] as const;
export type SharingSource = (typeof SHARING_SOURCES)[number];

type Texts = Readonly<Record<string, string>>;

/** One result of one constraint for one object. */
export interface Violation {
  constraint: { kind: string; name: string; annotations?: Texts | undefined };
  /** The object that was listed or sent for review, also where the result is about one that it would generate. */
  object: KindName & { namespace?: string | undefined; name: string; labels?: Texts | undefined };
  message: string;
  details?: unknown;
  enforcementAction: string;
  /** Only with the action `scoped`. */
  enforcementActions?: readonly string[] | undefined;
  /** From an audit, if the constraint gave no result and `message` says why. `unsynced` is a kind that it reads. */
  failure?: 'error' | 'timeout' | 'unsynced' | undefined;
  /** Why the policy's own text and details are missing. */
  withheld?: 'secret' | 'size' | undefined;
}

export interface AdmissionViolation extends Violation {
  request: { uid: string; operation: string; username: string; dryRun?: boolean | undefined };
}

export type ViolationRecord = { type: 'violation'; time: string } & (
  ({ source: 'audit'; audit: string } & Violation) | ({ source: 'admission' } & AdmissionViolation)
);

/** A constraint that could not be evaluated during some or all of an audit. */
export interface UncheckedConstraint {
  kind: string;
  name: string;
  message: string;
}

/** An audit's violations lie between its two markers. An interrupted audit has no `completed` marker. */
export type AuditMarker = { source: 'audit'; audit: string; time: string } & (
  | { type: 'started' }
  | {
      type: 'completed';
      /** The sequence of its first marker. */ from: number;
      total: number;
      skipped: string[];
      notChecked?: UncheckedConstraint[] | undefined;
    }
);

export type ViolationsEntry = ViolationRecord | AuditMarker;

/** A record of this size fits both the smallest stream and the smallest message that NATS allows by default. */
const MAX_RECORD_BYTES = 1000 * 2 ** 10;
const KEPT_OF_OVERSIZED_BYTES = 16 * 2 ** 10;
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const ELLIPSIS = '...';

export function violationSubject(names: LogNames, source: ViolationSource, type: ViolationsEntry['type']): string {
  return names.subject('violations', source, type);
}

/** A text of at most `limit` bytes of UTF-8, with no character split. */
export function cutToBytes(text: string, limit: number): string {
  if (Buffer.byteLength(text) <= limit) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(limit - ELLIPSIS.length));
  return text.slice(0, read) + ELLIPSIS;
}

/**
 * What may be stored or logged of a violation. A policy can quote any part of its object, a Secret's values included.
 */
export function publishable<V extends Violation>(violation: V): V {
  if (!isSecretKind(violation.object)) return violation;
  return { ...violation, message: '(withheld: the object is a Secret)', details: undefined, withheld: 'secret' };
}

function encodeViolation(whole: ViolationRecord): Buffer {
  const { [LAST_APPLIED]: _repetition, ...annotations } = whole.constraint.annotations ?? {};
  const { kind, name } = whole.constraint;
  const constraint = { kind, name, ...(Object.keys(annotations).length > 0 && { annotations }) };
  const record = publishable({ ...whole, constraint });
  const data = encodeRecord(record, (_key, value) => (typeof value === 'bigint' ? String(value) : value));
  if (data.length <= MAX_RECORD_BYTES) return data;
  return encodeRecord({
    ...record,
    constraint: { kind, name },
    object: { ...record.object, labels: undefined },
    message: cutToBytes(record.message, KEPT_OF_OVERSIZED_BYTES),
    details: undefined,
    withheld: record.withheld ?? 'size',
  });
}

/** An entry on its way to the stream. Its id lets NATS drop a repeat, after an answer was lost. */
export class PendingEntry {
  readonly #id = randomUUID();
  readonly #source: ViolationSource;
  readonly #type: ViolationsEntry['type'];
  readonly #data: Buffer;

  constructor(entry: ViolationsEntry) {
    this.#source = entry.source;
    this.#type = entry.type;
    this.#data = entry.type === 'violation' ? encodeViolation(entry) : encodeRecord(entry);
  }

  get bytes(): number {
    return this.#data.length;
  }

  /** Resolves with its sequence. */
  async store(log: LogConnection): Promise<number> {
    const subject = violationSubject(log.names, this.#source, this.#type);
    return (await log.jetstream.publish(subject, this.#data, { msgID: this.#id })).seq;
  }
}
