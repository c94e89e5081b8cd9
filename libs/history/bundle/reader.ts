import { createHash } from 'node:crypto';
import { open, stat, type FileHandle } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import type { ZodType } from 'zod';
import { parseExact } from '../../shared/json/exact.ts';
import { groupKindOf, keyOf, splitKey } from '../../shared/kube/objects.ts';
import { excessOf, millisecondsOf } from '../../shared/records/format.ts';
import { EXACT_PATHS_OF_RUN, type RunRecord } from '../../shared/records/results.ts';
import { messageOf, UserError } from '../../shared/process/errors.ts';
import { formatSize } from '../../shared/process/units.ts';
import {
  keyOfEvent,
  NO_REQUESTS,
  startedWithin,
  type Archive,
  type EventQuery,
  type Extent,
  type RecordedEvent,
  type RecordedRequest,
  type RequestCoverage,
  type RequestQuery,
  type RunQuery,
} from '../archive/archive.ts';
import type { UnparsedEvent, UnparsedQuery } from '../archive/unparsed.ts';
import { fileProblem, readAt } from './files.ts';
import {
  allowedText,
  BEGINNING,
  BLOCK_BYTES,
  BUNDLE_VERSION,
  eventSchema,
  MAX_BLOCK_BYTES,
  manifestSchema,
  requestSchema,
  runSchema,
  SEAL_BYTES,
  trailerSchema,
  versionIn,
  type Block,
  type Manifest,
} from './format.ts';
import { unparsedLines } from './unparsed-lines.ts';

const unpack = promisify(gunzip);
const HASHED_AT_ONCE = 2 ** 20;
const NEWLINE = 10;
const BLOCKS_AHEAD = 4;

interface LineRules {
  exactPaths?: RegExp;
  maxStructure?: number;
}

/** The API server takes no request of more than 3 MiB. Commands keep many events in memory, and few runs. */
const EVENT_RULES: LineRules = { exactPaths: /^event\.object$/, maxStructure: 8 * 2 ** 20 };
const RUN_RULES: LineRules = { exactPaths: EXACT_PATHS_OF_RUN };

/** The file is not a bundle that this Tidelog can read. */
export class BundleError extends UserError {
  override readonly name: string = 'BundleError';

  constructor(path: string, problem: string) {
    super(`Cannot read the bundle ${path}: ${problem}.`);
  }
}

class BundleFile {
  readonly #path: string;
  readonly #handle: FileHandle;

  constructor(path: string, handle: FileHandle) {
    this.#path = path;
    this.#handle = handle;
  }

  refuse(problem: string): never {
    throw new BundleError(this.#path, problem);
  }

  corrupt(detail: string): never {
    return this.refuse(`it is corrupt (${detail}). Copy or export it again`);
  }

  bytes(position: number, length: number): Promise<Buffer> {
    return readAt(this.#handle, position, length).catch((error: unknown) => this.refuse(fileProblem(error)));
  }

  async text(position: number, length: number, maxBytes: number): Promise<Buffer> {
    if (length > 2 * MAX_BLOCK_BYTES) this.corrupt(`it has a part of ${formatSize(length)}`);
    // A usual block fits one chunk, which saves a copy.
    const chunkSize = Math.min(maxBytes + SEAL_BYTES, 2 * BLOCK_BYTES);
    return unpack(await this.bytes(position, length), { maxOutputLength: maxBytes, chunkSize }).catch(
      (error: unknown) =>
        error instanceof RangeError
          ? this.refuse(`a part of it expands beyond the ${formatSize(maxBytes)} that it may have`)
          : this.corrupt(messageOf(error)),
    );
  }

  /** The schema only checks: fields that it does not name are kept. */
  parse<T>(line: Buffer, schema: ZodType, { exactPaths, maxStructure }: LineRules = {}): T {
    const text = line.toString();
    const excess = excessOf(text, maxStructure);
    if (excess) this.refuse(`one of its lines ${excess}, which no export writes`);
    let value: unknown;
    try {
      value = exactPaths ? parseExact(text, exactPaths) : JSON.parse(text);
    } catch {
      this.corrupt('a line is not JSON');
    }
    const [issue] = schema.safeParse(value).error?.issues ?? [];
    return issue ? this.corrupt(`a line has no valid "${issue.path.join('.')}"`) : (value as T);
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

async function readManifest(file: BundleFile, size: number): Promise<Manifest> {
  const start = await file.bytes(0, SEAL_BYTES);
  const version = versionIn(start);
  if (size === 0) file.refuse('it is empty');
  if (BEGINNING.test(start.toString())) file.refuse('it was unpacked. Use the compressed file');
  if (version === undefined)
    file.refuse('it does not begin as a bundle does, so it is another kind of file or corrupt');
  if (version > BUNDLE_VERSION) {
    file.refuse(`it has the newer format ${version}, and this Tidelog reads format ${BUNDLE_VERSION}. Upgrade Tidelog`);
  }
  const trailerAt = Math.max(SEAL_BYTES, size - SEAL_BYTES);
  const { manifestAt, sha256 } = await file
    .text(trailerAt, SEAL_BYTES, SEAL_BYTES)
    .then((line) => file.parse<{ manifestAt: number; sha256: string }>(line, trailerSchema))
    .catch(() => file.refuse('its end is missing, so it is truncated or corrupt. Copy or export it again'));

  const hash = createHash('sha256');
  for (let at = 0; at < trailerAt; at += HASHED_AT_ONCE) {
    hash.update(await file.bytes(at, Math.min(HASHED_AT_ONCE, trailerAt - at)));
  }
  if (hash.digest('hex') !== sha256) file.corrupt('its checksum does not match');
  if (manifestAt >= trailerAt) file.corrupt('it has no manifest');
  const text = await file.text(manifestAt, trailerAt - manifestAt, MAX_BLOCK_BYTES);
  const manifest = file.parse<Manifest>(text, manifestSchema);

  const { blocks } = manifest;
  const textBytes = blocks.reduce((sum, block) => sum + block.textBytes, 0);
  if (textBytes > allowedText(size) || blocks.some((block) => block.textBytes > MAX_BLOCK_BYTES)) {
    file.refuse(`it expands from ${formatSize(size)} to ${formatSize(textBytes)}, which no export does`);
  }
  if (blocks.reduce((sum, { bytes }) => sum + bytes, SEAL_BYTES) !== manifestAt) {
    file.corrupt('its manifest does not match its blocks');
  }
  return manifest;
}

/** A bundle's history. Any number of reads may go on side by side, until it is closed. */
export class Bundle implements Archive {
  readonly path: string;
  readonly createdAt: string;
  readonly instance: string | undefined;
  readonly extent: Extent;
  readonly witness: RequestCoverage;
  readonly #file: BundleFile;
  readonly #blocks: (Block & { at: number })[] = [];

  private constructor(path: string, file: BundleFile, { createdAt, instance, extent, blocks, witness }: Manifest) {
    this.path = path;
    this.createdAt = createdAt;
    this.instance = instance;
    this.witness = witness ?? NO_REQUESTS;
    // The schema has not checked `holes`, which no export writes.
    const { holes: _holes, ...checked }: Extent = extent;
    this.extent = checked;
    this.#file = file;
    let at = SEAL_BYTES;
    for (const block of blocks) {
      this.#blocks.push({ ...block, at });
      at += block.bytes;
    }
  }

  /** Checks the whole file against its checksum, without unpacking it. */
  static async open(path: string): Promise<Bundle> {
    const refuse = (error: unknown): never => {
      throw new BundleError(path, fileProblem(error));
    };
    // Before it is opened, which for a pipe would wait for a writer.
    const found = await stat(path).catch(refuse);
    if (!found.isFile()) refuse('it is not a regular file');
    const file = new BundleFile(path, await open(path).catch(refuse));
    try {
      return new Bundle(path, file, await readManifest(file, found.size));
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  async *events(query: EventQuery = {}): AsyncGenerator<RecordedEvent> {
    const { sources, key, statesOnly, from = 0, through = Infinity } = query;
    for (const block of this.#within('events', from, through)) {
      for (const line of await this.#lines(block, statesOnly ? '"type":"state"' : fieldText('key', key))) {
        const { source, sequence, time, event } = this.#file.parse<RecordedEvent>(line, eventSchema, EVENT_RULES);
        if (sequence > through) return;
        if (sequence < from || sources?.includes(source) === false) continue;
        if (key === undefined || key === keyOfEvent(event)) yield { source, sequence, time, event };
      }
    }
  }

  async *unparsed({ from, through }: UnparsedQuery): AsyncGenerator<UnparsedEvent[]> {
    const convert = unparsedLines({
      line: (line) => this.#file.parse<RecordedEvent>(line, eventSchema, EVENT_RULES),
      event: (json) => this.#file.parse(json, eventSchema.shape.event, { ...EVENT_RULES, exactPaths: /^object$/ }),
    });
    const blocks = this.#within('events', from, through);
    // Other threads unpack the next blocks while the caller works on this one.
    const ahead: Promise<Iterable<Buffer>>[] = [];
    while (blocks.length + ahead.length > 0) {
      for (const block of blocks.splice(0, BLOCKS_AHEAD - ahead.length)) {
        ahead.push(this.#lines(block, ''));
        ahead.at(-1)?.catch(() => {});
      }
      yield convert((await ahead.shift()) ?? []).filter(({ sequence }) => sequence >= from && sequence <= through);
    }
  }

  async *runs(query: RunQuery = {}): AsyncGenerator<RunRecord> {
    const { controller, key, mentioning, sinceMs = -Infinity, untilMs = Infinity } = query;
    for (const block of this.#within('runs', sinceMs, untilMs)) {
      for (const line of await this.#lines(
        block,
        mentioning || fieldText('key', key) || fieldText('controller', controller),
      )) {
        const run = this.#file.parse<RunRecord>(line, runSchema, RUN_RULES);
        const isWanted = run.controller === (controller ?? run.controller) && run.key === (key ?? run.key);
        if (isWanted && startedWithin(run, query)) yield run;
      }
    }
  }

  async *requests(query: RequestQuery = {}): AsyncGenerator<RecordedRequest[]> {
    const { kind, key, namespace, sinceMs = -Infinity, untilMs = Infinity } = query;
    const text =
      key === undefined ? fieldText('namespace', namespace || undefined) : fieldText('name', splitKey(key).name);
    const isWanted = ({ object, storedAt }: RecordedRequest): boolean =>
      storedAt >= sinceMs &&
      storedAt <= untilMs &&
      (!kind || groupKindOf(kind) === groupKindOf(object)) &&
      (key === undefined ? namespace === undefined || namespace === (object.namespace ?? '') : key === keyOf(object));
    for (const block of this.#blocks) {
      if (!block.requests || block.requests.most < sinceMs || block.requests.least > untilMs) continue;
      const lines = await this.#lines(block, text);
      const page = Array.from(lines, (line) => this.#file.parse<RecordedRequest>(line, requestSchema)).filter(isWanted);
      if (page.length > 0) yield page;
    }
  }

  requestCoverage(): Promise<RequestCoverage> {
    return Promise.resolve(this.witness);
  }

  async sequenceAt(timeMs: number): Promise<number> {
    const { horizon, end } = this.extent;
    const block = this.#blocks.find(({ lastTime }) => lastTime !== undefined && millisecondsOf(lastTime) > timeMs);
    for await (const { sequence, time } of block ? this.events({ from: block.least }) : []) {
      if (millisecondsOf(time) > timeMs) return Math.max(horizon.sequence, sequence - 1);
    }
    return end.sequence;
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  #within(of: Block['of'], least: number, most: number): (Block & { at: number })[] {
    return this.#blocks.filter(
      (block) => block.of === of && !block.requests && block.most >= least && block.least <= most,
    );
  }

  /** Parsing is most of the cost, so a line that does not have the wanted string is passed over. */
  async #lines({ at, bytes, textBytes }: Block & { at: number }, wanted: string): Promise<Iterable<Buffer>> {
    const text = await this.#file.text(at, bytes, textBytes);
    if (text.length !== textBytes || text.at(-1) !== NEWLINE) this.#file.corrupt('a block is cut short');
    return linesWith(text, Buffer.from(wanted));
  }
}

function fieldText(name: string, value: string | undefined): string {
  return value === undefined ? '' : `"${name}":${JSON.stringify(value)}`;
}

function* linesWith(text: Buffer, needle: Buffer): Generator<Buffer> {
  for (let start = 0; start < text.length;) {
    const found = text.indexOf(needle, start);
    if (found < 0) return;
    const end = text.indexOf(NEWLINE, found);
    yield text.subarray(found === start ? start : text.lastIndexOf(NEWLINE, found) + 1, end);
    start = end + 1;
  }
}
