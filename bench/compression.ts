import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { StoreCompression } from '@nats-io/jetstream';
import { pages } from '../libs/shared/nats/pages.ts';
import { publishAll, type Publication } from '../libs/shared/nats/publish.ts';
import { streamState } from '../libs/shared/nats/streams.ts';
import { LogNames } from '../libs/shared/nats/names.ts';
import { eventSubject } from '../libs/shared/records/events.ts';
import { encodeRecord } from '../libs/shared/records/format.ts';
import { sourceId } from '../libs/shared/records/sources.ts';
import { startNats, type SandboxNats } from '../sandbox/nats.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { REMOVALS_AT_ONCE, removeAtOnce } from '../services/watcher/maintenance/removals.ts';
import { PlayedCluster } from './support/cluster-history.ts';
import { readOptions } from './support/options.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { openEmptyLog } from './support/synthetic-history.ts';

// What NATS's `compression: s2` would save and cost in EVENTS. It reads /proc, so it needs Linux.

const { counts } = readOptions('compression', {
  counts: { versions: { usual: 40_000, least: 5000, most: 200_000, help: 'how many versions are stored' } },
});
const APPS = 200;
const BATCH = 200;
const REMOVALS = 256;
const LOOKUPS = 20;
const MS_PER_TICK = 10;
const MIB = 2 ** 20;

/** The played cluster numbers its uids and repeats its settings, which would pack far better than real ones. */
function varied(json: string, app: string): string {
  const noise = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, text.length);
  return json
    .replace(/00000000-0000-4000-8000-\d{12}/g, noise)
    .replace(/the \w+ setting/g, (setting) => noise(`${app} ${setting}`));
}

function playedVersions(): Publication[] {
  const names = new LogNames('tidelog');
  const cluster = new PlayedCluster();
  for (let at = 0; at < APPS; at++) cluster.install(`team-${at % 10}`, `app-${at}`);
  const versions: Publication[] = [];
  for (let round = 0; versions.length < counts.versions; round++) {
    cluster.rollOut(round);
    cluster.editSettings(round);
    for (let at = 0; at < 5; at++) cluster.runJob(5 * round + at);
    for (let at = 0; at < 10; at++) cluster.flap(10 * round + at);
    for (const { kind, event } of cluster.writes.splice(0)) {
      const subject = eventSubject(names, sourceId(kind), event);
      const app = /app-\d+/.exec(subject)?.[0] ?? '';
      versions.push({ subject, data: Buffer.from(varied(encodeRecord(event).toString(), app)) });
    }
  }
  return versions;
}

function cpuMsOf(nats: SandboxNats): number {
  const fields = readFileSync(`/proc/${nats.process.pid}/stat`, 'utf8').split(') ')[1]?.split(' ') ?? [];
  return (Number(fields[11]) + Number(fields[12])) * MS_PER_TICK;
}

/** NATS compresses a full block in the background, so this waits until it is idle. */
async function cpuMsFor(nats: SandboxNats, work: () => Promise<unknown>): Promise<number> {
  const before = cpuMsOf(nats);
  await work();
  for (let last = -Infinity; cpuMsOf(nats) - last > MS_PER_TICK; await delay(500)) last = cpuMsOf(nats);
  return cpuMsOf(nats) - before;
}

function diskBytesOf({ storeDirectory }: SandboxNats): number {
  const files = readdirSync(storeDirectory, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.blk'),
  );
  return files.reduce((sum, name) => sum + statSync(join(storeDirectory, name)).size, 0);
}

/** By what is measured, with its unit. */
type Costs = Record<string, [value: number, unit: string]>;

async function costsOf(nats: SandboxNats, compression: StoreCompression, versions: Publication[]): Promise<Costs> {
  let log = await openEmptyLog(nats.url);
  const stream = log.names.stream('events');
  const { config } = await log.manager.streams.info(stream);
  await log.manager.streams.delete(stream);
  await log.manager.streams.add({ ...config, compression });
  const writing = await cpuMsFor(nats, async () => {
    for (let first = 0; first < versions.length; first += BATCH) {
      const [refusal] = await publishAll(log, versions.slice(first, first + BATCH));
      if (refusal !== undefined) throw new Error(refusal);
    }
  });
  const diskBytes = diskBytesOf(nats);
  const [{ bytes }, { storage }] = await Promise.all([streamState(log, stream), log.manager.getAccountInfo()]);
  // What counts is shown by what NATS refuses: a write to a stream that its messages fill, and a limit beyond the store's.
  await log.manager.streams.update(stream, { max_bytes: bytes + 1 });
  const isFull = (await publishAll(log, versions.slice(0, 1))).length > 0;
  const isReserved = await log.manager.streams.update(stream, { max_bytes: 2 ** 40 }).then(
    () => false,
    () => true,
  );
  if (!isFull || !isReserved) throw new Error(`This NATS does not limit ${compression} streams by their plain size.`);

  /** Old history is in none of NATS's caches. */
  const coldCpuMsFor = async (work: () => Promise<unknown>): Promise<number> => {
    await log.close();
    await nats.stop();
    await nats.start();
    log = await openEmptyLog(nats.url);
    return cpuMsFor(nats, work);
  };
  const read = async (filter: string): Promise<void> => {
    let count = 0;
    for await (const page of pages(log, { stream, filters: [filter], from: { sequence: 1 }, through: Infinity }))
      count += page.length;
    if (count === 0) throw new Error(`Nothing was read of ${filter}.`);
  };
  const reading = await coldCpuMsFor(() => read(log.names.subject('events', '>')));
  const lookingUp = await coldCpuMsFor(async () => {
    for (let at = 0; at < LOOKUPS; at++)
      await read(versions[Math.floor((at * versions.length) / LOOKUPS)]?.subject ?? '');
  });
  // Compaction removes old versions from between the last ones of objects that have not changed.
  const removing = await coldCpuMsFor(async () => {
    const sequences = Array.from({ length: REMOVALS }, (_, at) => 2 + 2 * at);
    while (sequences.length > 0) await removeAtOnce(log, stream, sequences.splice(0, REMOVALS_AT_ONCE));
  });
  await log.close();
  return {
    'on disk': [diskBytes / MIB, 'MiB'],
    'counted against max_bytes': [bytes / MIB, 'MiB'],
    "counted against the account's storage": [storage / MIB, 'MiB'],
    "NATS's CPU for a write": [(1000 * writing) / versions.length, 'µs'],
    "NATS's CPU for a version that is read": [(1000 * reading) / versions.length, 'µs'],
    "NATS's CPU for one object's history": [lookingUp / LOOKUPS, 'ms'],
    "NATS's CPU for a removal": [removing / REMOVALS, 'ms'],
  };
}

async function measure(supervisor: Supervisor): Promise<void> {
  const versions = playedVersions();
  const figures: Figure[] = [];
  for (const oldest of [false, true]) {
    const name = oldest ? 'NATS 2.10' : 'The usual NATS';
    const costs: Costs[] = [];
    for (const compression of [StoreCompression.None, StoreCompression.S2]) {
      notes.line(`${name}: ${versions.length} versions with compression ${compression}`);
      const nats = await startNats(supervisor, { oldest });
      costs.push(await costsOf(nats, compression, versions));
      await nats.kill();
    }
    for (const [what, [plain, unit]] of Object.entries(costs[0] ?? {})) {
      const [packed = NaN] = costs[1]?.[what] ?? [];
      const detail = `${rounded(plain)} ${unit}, and ${rounded(packed)} ${unit} with s2`;
      figures.push({ what: `${name}: ${what}`, value: packed / plain, unit: 'x', detail });
    }
  }
  printFigures(figures);
}

const supervisor = await Supervisor.create();
await measure(supervisor).finally(() => supervisor.stop());
