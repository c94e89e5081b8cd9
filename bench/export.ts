import { execFile } from 'node:child_process';
import { mkdtempSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { formatSize } from '../libs/shared/process/units.ts';
import { startNats } from '../sandbox/nats.ts';
import { CLI_PATH } from '../sandbox/services.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { notes, printFigures } from './support/report.ts';
import { writeSyntheticHistory } from './support/synthetic-history.ts';

const OBJECTS = 2000;
const LENGTHS = [30_000, 300_000];
/** As many events as one of several bundles adds to the one before it. */
const SLICE = 30_000;
const MAX_GROWTH = 1.5;
const REPORT_PEAK = "data:text/javascript,process.on('exit',()=>console.error('peak',process.resourceUsage().maxRSS))";

interface Cost {
  peakMiB: number;
  seconds: number;
}

async function costOf(natsUrl: string, args: string[]): Promise<Cost> {
  const began = performance.now();
  const command = ['--import', REPORT_PEAK, CLI_PATH, ...args, '--nats-url', natsUrl, '--instance', 'tidelog'];
  const { stderr } = await promisify(execFile)(process.execPath, command);
  return { peakMiB: Number(/peak (\d+)/.exec(stderr)?.[1]) / 1024, seconds: (performance.now() - began) / 1000 };
}

async function measure(supervisor: Supervisor): Promise<void> {
  const costs = new Map<string, Cost[]>();
  const [whole, tail] = [join(supervisor.directory, 'whole'), join(supervisor.directory, 'tail')];
  for (const events of LENGTHS) {
    notes.line(`Writing ${events} events and as many runs, of ${OBJECTS} objects`);
    const nats = await startNats(supervisor);
    await writeSyntheticHistory(nats.url, { objects: OBJECTS, events });
    const slices = mkdtempSync(join(supervisor.directory, 'slices-'));
    for (let first = 0; first < events; first += SLICE) {
      const range = ['--since', String(Math.max(1, first - 1000)), '--until', String(first + SLICE)];
      await costOf(nats.url, ['export', '-f', join(slices, String(first)), ...range]);
    }
    const commands = {
      'export everything': ['export', '-f', whole],
      'export the last 1,000 events': ['export', '-f', tail, '--since', String(events - 1000)],
      'state of the whole bundle': ['state', '-f', whole, '-o', 'name'],
      'state of overlapping bundles': ['state', '-f', slices, '-o', 'name'],
      'runs of overlapping bundles': ['runs', '-f', slices],
    };
    for (const [name, args] of Object.entries(commands)) {
      costs.set(name, [...(costs.get(name) ?? []), await costOf(nats.url, args)]);
    }
    notes.line(`The whole bundle takes ${formatSize(statSync(whole).size)}`);
    await nats.kill();
  }
  printFigures(
    [...costs].map(([name, byLength]) => ({
      what: `${name}: peak memory at ten times the length`,
      value: (byLength[1]?.peakMiB ?? NaN) / (byLength[0]?.peakMiB ?? NaN),
      unit: 'x',
      atMost: MAX_GROWTH,
      detail: byLength
        .map(({ peakMiB, seconds }) => `${peakMiB.toFixed(0)} MiB in ${seconds.toFixed(1)} s`)
        .join(', then '),
    })),
  );
}

const supervisor = await Supervisor.create();
await measure(supervisor).finally(() => supervisor.stop());
