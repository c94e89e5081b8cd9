import { UserError } from '../process/errors.ts';

/** Stored as `v` in every record. A reader ignores fields that it does not know, so adding one needs no new version. */
export const FORMAT_VERSION = 1;

export class NewerFormatError extends UserError {
  override readonly name: string = 'NewerFormatError';

  constructor(where: string, version: unknown) {
    super(`${where} has format ${String(version)}, and this Tidelog reads format ${FORMAT_VERSION}. Upgrade Tidelog.`);
  }
}

/** The message never quotes the record. */
export class CorruptRecordError extends UserError {
  override readonly name: string = 'CorruptRecordError';

  constructor(subject: string, problem: string) {
    super(`The record at ${subject} ${problem}, so it is damaged or Tidelog did not write it.`);
  }
}

const decoder = new TextDecoder();

export function encodeRecord(record: object, replacer?: (key: string, value: unknown) => unknown): Buffer {
  return Buffer.from(JSON.stringify({ v: FORMAT_VERSION, ...record }, replacer));
}

/** The type is a claim, not a check: an instance is one trust domain, and its records are written by Tidelog. */
export function decodeRecord<T>(data: Uint8Array, subject: string): T {
  let parsed: { v?: unknown } | null;
  try {
    parsed = JSON.parse(decoder.decode(data)) as typeof parsed;
  } catch {
    throw new CorruptRecordError(subject, 'is not JSON');
  }
  if (typeof parsed?.v !== 'number') throw new CorruptRecordError(subject, 'has no format version');
  const { v: version, ...record } = parsed;
  if (version !== FORMAT_VERSION) throw new NewerFormatError(`The record at ${subject}`, version);
  return record as T;
}

/** A place in EVENTS. The id and time tell it from the same sequence in a log that was wiped or restored. */
export interface Position {
  log: string;
  sequence: number;
  /** When NATS stored that message, in nanoseconds since 1970. A number would round it. */
  time: string;
}

export function millisecondsOf(nanoseconds: string): number {
  return Number(nanoseconds.slice(0, -6));
}

/** Converts one of NATS's RFC 3339 times without losing its last digits. */
export function nanosecondsOf(timestamp: string): string {
  const fraction = /\.(\d+)/.exec(timestamp)?.[1] ?? '';
  return `${Math.floor(Date.parse(timestamp) / 1000)}${fraction.padEnd(9, '0')}`;
}
