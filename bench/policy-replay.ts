import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Report } from '../libs/history/policy/findings.ts';
import { eventSubject, type SourceEvent } from '../libs/shared/records/events.ts';
import { encodeRecord } from '../libs/shared/records/format.ts';
import { sourceId } from '../libs/shared/records/sources.ts';
import { startNats } from '../sandbox/nats.ts';
import { CLI_PATH, withoutOwnSettings } from '../sandbox/services.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { configMapNumber, OFFENDER_EVERY, policyNumber, TEMPLATES } from './support/audit-mix.ts';
import { readOptions } from './support/options.ts';
import { notes, printFigures, rounded } from './support/report.ts';
import { openEmptyLog } from './support/synthetic-history.ts';
import { timed } from './support/timed-command.ts';

const { counts } = readOptions('policy-replay', {
  counts: {
    changes: { usual: 100_000, least: 1000, most: 1_000_000, help: 'in the longer history; the shorter has a tenth' },
  },
});
const OBJECTS = Math.min(1000, 10 * Math.floor(counts.changes / 100));
const IN_FLIGHT = 500;
const SAMPLE_MS = 100;
const SECONDS_PER_100_000 = 120;

interface Measure {
  seconds: number;
  peakMiB: number;
}

/** The same objects are changed in turn, however long history is. */
async function writeHistory(natsUrl: string, changes: number): Promise<void> {
  const log = await openEmptyLog(natsUrl);
  const store = (kind: string, event: SourceEvent): Promise<unknown> =>
    log.jetstream.publish(eventSubject(log.names, sourceId({ apiVersion: 'v1', kind }), event), encodeRecord(event));
  for (const kind of ['ConfigMap', 'Pod'])
    await store(kind, {
      type: 'state',
      state: 'complete',
      source: { apiVersion: 'v1', kind },
      base: 0,
      namespaced: true,
    });
  const change = (index: number): Promise<unknown> => {
    const { metadata, data, ...kind } = configMapNumber(index % OBJECTS);
    const stored = { ...metadata, uid: metadata.name, resourceVersion: String(index + 1) };
    const object = { ...kind, metadata: stored, data: { ...data, count: String(index) } };
    return store('ConfigMap', { type: index < OBJECTS ? 'added' : 'modified', object });
  };
  for (let first = 0; first < changes; first += IN_FLIGHT)
    await Promise.all(Array.from({ length: Math.min(IN_FLIGHT, changes - first) }, (_, at) => change(first + at)));
  await log.close();
}

async function measure(flags: string[], changes: number): Promise<Measure> {
  const began = performance.now();
  // As in a container with a memory limit. V8 collects later the more memory the machine has.
  const args = ['--max-old-space-size=256', CLI_PATH, 'policy', 'replay', '-o', 'json', ...flags];
  const env = { ...process.env, ...withoutOwnSettings() };
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  let peakMiB = 0;
  const sample = (status: string): number =>
    (peakMiB = Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? peakMiB * 1024) / 1024);
  const timer = setInterval(() => void readFile(`/proc/${child.pid}/status`, 'utf8').then(sample, () => {}), SAMPLE_MS);
  let last = '';
  for await (const line of createInterface({ input: child.stdout })) last = line;
  await closed.finally(() => clearInterval(timer));
  const { reviewed, denied, unchecked } = (JSON.parse(`{${last.slice('],'.length)}`) as Report).totals;
  if (reviewed !== changes || denied !== Math.ceil(changes / OFFENDER_EVERY) || unchecked > 0)
    throw new Error(`${reviewed} changes were reviewed, ${denied} denied and ${unchecked} not checked`);
  return { seconds: (performance.now() - began) / 1000, peakMiB };
}

const supervisor = await Supervisor.create();
try {
  const policies = join(supervisor.directory, 'policies.json');
  const all = Array.from({ length: TEMPLATES }, (_, number) => Object.values(policyNumber(number)));
  await writeFile(policies, JSON.stringify(all.flat()));
  const replay = async (changes: number): Promise<Record<'live' | 'bundle', Measure>> => {
    notes.line(`Replaying ${changes} changes to ${OBJECTS} ConfigMaps`);
    const { url } = await startNats(supervisor);
    await writeHistory(url, changes);
    const bundle = join(supervisor.directory, `${changes}.tidelog`);
    await timed(['export', '-f', bundle], url);
    return {
      live: await measure(['-f', policies, '--nats-url', url], changes),
      bundle: await measure(['-f', policies, '--bundle', bundle], changes),
    };
  };
  const fewer = Math.floor(counts.changes / 10);
  const [small, large] = [await replay(fewer), await replay(counts.changes)];
  printFigures(
    (['live', 'bundle'] as const).flatMap((from) => [
      {
        what: `policy replay, ${from}: ${counts.changes} changes`,
        value: large[from].seconds,
        unit: ' s',
        atMost: SECONDS_PER_100_000 * Math.max(1, counts.changes / 100_000),
        detail: `${TEMPLATES} templates; ${rounded(small[from].seconds)} s for ${fewer}`,
      },
      {
        what: `policy replay, ${from}: memory for 10x the changes`,
        value: large[from].peakMiB / small[from].peakMiB,
        unit: 'x',
        atMost: 1.3,
        detail: `${rounded(large[from].peakMiB)} MiB against ${rounded(small[from].peakMiB)} MiB, without opa`,
      },
    ]),
  );
} finally {
  await supervisor.stop();
}
