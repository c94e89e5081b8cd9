import { compileFieldSelector } from '../../shared/kube/field-selectors.ts';
import { projectionOf } from '../../shared/kube/projection.ts';
import { gunzipSync, gzipSync, constants } from 'node:zlib';
import { z } from 'zod';
import { isJsonObject } from '../../shared/json/values.ts';

// docs/reference/bundle.md describes the layout: gzip members of JSON lines, so that `zcat` shows all that a bundle holds.

export const BUNDLE_VERSION = 1;

const MIB = 2 ** 20;
/** A block ends with the record that takes it past this size. */
export const BLOCK_BYTES = MIB / 2;
/** The largest record is a run's, which stops keeping contents at 16 Mi characters. */
export const MAX_BLOCK_BYTES = 64 * MIB;
const MAX_EXPANSION = 100;

/** How much text a bundle may unpack to. The writer keeps to it, so only a forged file is refused. */
export function allowedText(packedBytes: number): number {
  return MAX_BLOCK_BYTES + MAX_EXPANSION * packedBytes;
}

const SEAL_TEXT_BYTES = 200;
/** The header and the trailer are padded and not compressed, so they have this size. */
export const SEAL_BYTES = SEAL_TEXT_BYTES + 23;

function seal(fields: object): Buffer {
  return gzipSync(`${JSON.stringify(fields).padEnd(SEAL_TEXT_BYTES - 1)}\n`, { level: 0 });
}

export function headerBytes(): Buffer {
  return seal({ format: 'tidelog-bundle', version: BUNDLE_VERSION });
}

/** The text of every version begins in this way. */
export const BEGINNING = /^\{"format":"tidelog-bundle","version":(\d+)/;

/** The version that the first bytes of a file name, if it is a bundle. */
export function versionIn(start: Buffer): number | undefined {
  try {
    const text = gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }).toString();
    const [, version] = BEGINNING.exec(text) ?? [];
    return version === undefined ? undefined : Number(version);
  } catch {
    return undefined;
  }
}

/** zod's own lists and records collect an issue for every member, which for millions of them takes gigabytes. */
function checkMembers(member: z.ZodType, { value, issues }: z.core.ParsePayload<object>): void {
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const [issue] = member.safeParse(value[key as never]).error?.issues ?? [];
    if (issue) return void issues.push({ code: 'custom', input: value, path: [key, ...issue.path] });
  }
}

function listOf<T>(member: z.ZodType<T>): z.ZodType<T[]> {
  return z.custom<T[]>(Array.isArray).check((list) => checkMembers(member, list));
}

function mapOf<T>(member: z.ZodType<T>): z.ZodType<Record<string, T>> {
  return z.custom<Record<string, T>>(isJsonObject).check((map) => checkMembers(member, map));
}

const count = z.int().nonnegative();
/** Within what a Date can hold. */
const nanoseconds = z.string().regex(/^\d{1,21}$/);
const milliseconds = z.number().min(0).max(1e15);
const names = listOf(z.string());
const kind = z.object({ apiVersion: z.string(), kind: z.string() });
const source = kind
  .extend({
    namespace: z.string().optional(),
    labelSelector: z.string().optional(),
    fieldSelector: z.string().optional(),
    metadataOnly: z.boolean().optional(),
    omit: names.optional(),
    aliases: names.optional(),
  })
  .refine((given) => {
    try {
      return Boolean(compileFieldSelector(given.fieldSelector ?? '') && projectionOf(given));
    } catch {
      return false;
    }
  });
const position = z.object({ log: z.string(), sequence: count, time: nanoseconds });

export const trailerSchema = z.object({ manifestAt: count, sha256: z.string() });

export function trailerBytes(trailer: z.infer<typeof trailerSchema>): Buffer {
  return seal(trailer);
}

const blockSchema = z.object({
  of: z.enum(['events', 'runs']),
  bytes: count.positive(),
  textBytes: count.positive(),
  /** The range of its events' sequences, or of its runs' `startedAt`. */
  least: z.number(),
  most: z.number(),
  /** The time of its last event. */
  lastTime: nanoseconds.optional(),
  /** Marks a block of requests, and gives the range of their `storedAt`. */
  requests: z.object({ least: z.number(), most: z.number() }).optional(),
});

/**
 * How a block of requests is listed. Readers that predate the witness refuse an unknown `of`, but never open a block of
 * events that lies before the first sequence.
 */
export const HIDDEN_FROM_OLDER_READERS = { of: 'events', least: -1, most: -1 } as const;

export const manifestSchema = z.object({
  createdAt: z.string(),
  createdBy: z.string(),
  instance: z.string().optional(),
  extent: z.object({
    horizon: position,
    end: position,
    sources: mapOf(source),
    gaps: listOf(z.object({ source: z.string(), key: z.string(), from: count, until: count })),
    namespaces: names.optional(),
    controllers: names.optional(),
  }),
  witness: z.object({ state: z.enum(['kept', 'off', 'left-out']), droppedThroughMs: z.number() }).optional(),
  blocks: listOf(blockSchema),
});

export type Block = z.infer<typeof blockSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

// A checksum shows that a file is whole, not that Tidelog wrote it. These cover what commands rely on in a record.

const metadata = z.object({
  namespace: z.string().optional(),
  name: z.string(),
  uid: z.string(),
  resourceVersion: z.string(),
});

const optionalText = z.string().optional();
const timestamp = z
  .string()
  .refine((text) => !Number.isNaN(Date.parse(text)))
  .nullish();
const storedMetadata = metadata.extend({
  creationTimestamp: timestamp,
  deletionTimestamp: timestamp,
  finalizers: names.nullish(),
  ownerReferences: listOf(kind.extend({ name: z.string(), uid: z.string() })).nullish(),
  managedFields: listOf(
    z.object({ manager: optionalText, operation: optionalText, time: timestamp, subresource: optionalText }),
  ).nullish(),
});

export const eventSchema = z.object({
  source: z.string(),
  sequence: count,
  time: nanoseconds,
  event: z.discriminatedUnion('type', [
    z.object({ type: z.enum(['added', 'modified']), object: kind.extend({ metadata: storedMetadata }) }),
    metadata.partial({ resourceVersion: true }).extend({ type: z.literal('deleted') }),
    z.object({
      type: z.literal('state'),
      state: z.string(),
      source,
      base: count,
      cause: z.string().optional(),
      deleting: listOf(z.object({ key: z.string(), finalizers: names })).optional(),
    }),
    z.object({ type: z.literal('progress') }),
  ]),
});

const optionalNumber = z.number().optional();
const flag = z.boolean().optional();

export const requestSchema = z.object({
  time: z.string(),
  timeMs: milliseconds,
  storedAt: milliseconds,
  user: z
    .object({
      username: z.string(),
      uid: optionalText,
      groups: names.optional(),
      extra: mapOf(names).optional(),
      withheld: names.optional(),
    })
    .optional(),
  authenticated: z.boolean(),
  operation: z.enum(['CREATE', 'UPDATE', 'DELETE']),
  subresource: optionalText,
  object: kind.extend({ namespace: optionalText, name: z.string(), uid: optionalText }),
  base: optionalText,
  fieldManager: optionalText,
  gracePeriodSeconds: optionalNumber,
  propagationPolicy: optionalText,
  expected: mapOf(z.object({ content: optionalNumber, outline: optionalNumber, leaves: flag })),
  deniedBy: names.optional(),
});

/** A handler in plain JavaScript may have given anything that prints. */
const printed = z.union([z.string(), z.number(), z.boolean()]).nullish();
const target = kind.extend({ namespace: printed, name: printed, subresource: printed });
const written = metadata.pick({ uid: true, resourceVersion: true }).partial({ resourceVersion: true });

const cause = z.union([
  z.object({
    type: z.literal('event'),
    change: z.string(),
    source: z.string(),
    key: z.string(),
    uid: z.string(),
    resourceVersion: z.string().optional(),
    sequence: count,
  }),
  z.object({ type: z.literal('requeue'), reason: z.string(), run: z.string().optional() }),
  z.object({ type: z.literal('sweep') }),
]);

const call = z.object({
  verb: z.string(),
  target,
  code: z.number(),
  failure: z.object({ message: printed }).optional(),
  wrote: written.optional(),
  wroteEach: listOf(written).optional(),
});

export const runSchema = z.object({
  id: z.string(),
  controller: z.string(),
  kind,
  key: z.string(),
  worker: z.string(),
  codeVersion: printed,
  causes: listOf(cause),
  moreCauses: count.optional(),
  attempt: count.optional(),
  snapshot: position.extend({ sources: mapOf(count), slots: listOf(count).optional(), failed: names.optional() }),
  startedAt: milliseconds,
  clockOffsetMs: z.number().optional(),
  durationMs: z.number(),
  seed: z.string(),
  calls: listOf(call),
  moreCalls: count.optional(),
  effects: listOf(z.object({ name: z.string(), error: z.string().optional() })),
  requeues: listOf(z.object({ controller: z.string(), key: z.string(), delayMs: z.number() })),
  events: listOf(z.object({ type: printed, reason: printed, message: printed, target })),
  logs: listOf(z.object({ level: z.string(), message: z.string() })),
  standIns: listOf(
    z.object({
      origin: z.enum(['given', 'made']),
      call: count.optional(),
      effect: count.optional(),
      heldBy: listOf(metadata.extend({ field: z.string(), key: z.string() })).optional(),
    }),
  ).optional(),
  withheld: z.enum(['sensitive', 'size']).optional(),
  loop: z
    .object({
      pattern: z.string(),
      kind: z.string(),
      object: z.string(),
      fields: listOf(z.string()),
      rivals: listOf(z.string()),
      delayMs: z.number(),
    })
    .optional(),
  outcome: z.object({ result: z.string(), error: z.string().optional() }),
});
