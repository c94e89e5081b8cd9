import { createHash, randomBytes } from 'node:crypto';
import { open, rename, rm, stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import { stringifyExact } from '../../shared/json/exact.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import { UserError } from '../../shared/process/errors.ts';
import { formatSize } from '../../shared/process/units.ts';
import { VERSION } from '../../shared/process/version.ts';
import {
  keyOfEvent,
  type Extent,
  type RecordedEvent,
  type RecordedRequest,
  type RequestCoverage,
} from '../archive/archive.ts';
import { fileProblem, readAt } from './files.ts';
import {
  allowedText,
  BLOCK_BYTES,
  headerBytes,
  HIDDEN_FROM_OLDER_READERS,
  MAX_BLOCK_BYTES,
  SEAL_BYTES,
  trailerBytes,
  versionIn,
  type Block,
} from './format.ts';

const compress = promisify(gzip);

type Holding = Block['of'] | 'requests';

interface Summary {
  instance?: string | undefined;
  extent: Extent;
  contents: object;
  witness?: RequestCoverage | undefined;
}

/** Events must be added in the order of the log, and requests in that of `storedAt`. */
export interface BundleSink {
  addEvent(event: RecordedEvent): Promise<void>;
  addRun(run: RunRecord): Promise<void>;
  addRequest(request: RecordedRequest): Promise<void>;
}

class BlockWriter implements BundleSink {
  readonly #put: (bytes: Buffer) => Promise<void>;
  readonly #hash = createHash('sha256');
  readonly #blocks: Block[] = [];
  #open: (Omit<Block, 'bytes' | 'of'> & { of: Holding; lines: string[] }) | undefined;
  #bytes = 0;
  #textBytes = 0;

  constructor(put: (bytes: Buffer) => Promise<void>) {
    this.#put = put;
  }

  addEvent(recorded: RecordedEvent): Promise<void> {
    return this.#add('events', { key: keyOfEvent(recorded.event), ...recorded }, recorded.sequence, recorded.time);
  }

  addRun(run: RunRecord): Promise<void> {
    return this.#add('runs', run, run.startedAt);
  }

  addRequest(request: RecordedRequest): Promise<void> {
    return this.#add('requests', request, request.storedAt);
  }

  begin(): Promise<void> {
    return this.#write(headerBytes());
  }

  /** Resolves with the size of the file. */
  async end({ instance, extent, contents, witness }: Summary): Promise<number> {
    await this.#closeBlock();
    const manifestAt = this.#bytes;
    const origin = { createdAt: new Date().toISOString(), createdBy: `tidelog ${VERSION}` };
    const manifest = { ...origin, instance, contents, extent, witness, blocks: this.#blocks };
    await this.#write(await compress(`${JSON.stringify(manifest)}\n`));
    await this.#put(trailerBytes({ manifestAt, sha256: this.#hash.digest('hex') }));
    return this.#bytes + SEAL_BYTES;
  }

  async #add(of: Holding, record: object, rank: number, lastTime?: string): Promise<void> {
    if (this.#open?.of !== of) await this.#closeBlock();
    const block = (this.#open ??= { of, textBytes: 0, least: rank, most: rank, lines: [] });
    const line = `${stringifyExact(record)}\n`;
    block.lines.push(line);
    block.textBytes += Buffer.byteLength(line);
    block.least = Math.min(block.least, rank);
    block.most = Math.max(block.most, rank);
    block.lastTime = lastTime;
    if (block.textBytes >= BLOCK_BYTES) await this.#closeBlock();
  }

  async #closeBlock(): Promise<void> {
    if (!this.#open) return;
    const { lines, ...block } = this.#open;
    this.#open = undefined;
    if (block.textBytes > MAX_BLOCK_BYTES) {
      throw new UserError(`One of the ${block.of} takes ${formatSize(block.textBytes)}, too much for a bundle.`);
    }
    const text = Buffer.from(lines.join(''));
    let packed = await compress(text);
    this.#textBytes += block.textBytes;
    // Real history can be repetitive enough to look like an attack. Huffman coding alone packs 8 to 1 at best.
    if (this.#textBytes > allowedText(this.#bytes + packed.length)) {
      packed = await compress(text, { strategy: constants.Z_HUFFMAN_ONLY });
    }
    const { of, least, most } = block;
    const listing = of === 'requests' ? { ...HIDDEN_FROM_OLDER_READERS, requests: { least, most } } : { of };
    this.#blocks.push({ ...block, ...listing, bytes: packed.length });
    await this.#write(packed);
  }

  #write(bytes: Buffer): Promise<void> {
    this.#hash.update(bytes);
    this.#bytes += bytes.length;
    return this.#put(bytes);
  }
}

/** Every other command reads the file after `-f`, so an export by mistake must not overwrite another kind of file. */
async function checkReplaceable(path: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (!existing) return;
  if (!existing.isFile()) throw new Error('it is not a regular file');
  if (existing.size === 0) return;
  const file = await open(path);
  const start = await readAt(file, 0, SEAL_BYTES).finally(() => file.close());
  if (versionIn(start) === undefined) throw new Error('it exists and is not a bundle');
}

/** Writes beside `path` and renames, so the file is there whole or not at all. */
export async function writeBundle<Filled extends Summary>(
  path: string,
  fill: (sink: BundleSink) => Promise<Filled>,
): Promise<Filled & { bytes: number }> {
  const refuse = (error: unknown): never => {
    throw new UserError(`Cannot write ${path}: ${fileProblem(error)}.`, { cause: error });
  };
  await checkReplaceable(path).catch(refuse);
  const partial = `${path}.${randomBytes(4).toString('hex')}.partial`;
  const file = await open(partial, 'wx', 0o600).catch(refuse);
  try {
    const writer = new BlockWriter((part) => file.writeFile(part).catch(refuse));
    await writer.begin();
    const filled = await fill(writer);
    const bytes = await writer.end(filled);
    await file.sync().catch(refuse);
    await rename(partial, path).catch(refuse);
    return { ...filled, bytes };
  } finally {
    await file.close();
    await rm(partial, { force: true });
  }
}
