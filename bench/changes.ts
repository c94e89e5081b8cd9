import { join } from 'node:path';
import type { ChangeList } from '../libs/history/changes/list.ts';
import { startNats } from '../sandbox/nats.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { readOptions } from './support/options.ts';
import { writeClusterHistory } from './support/recorded-cluster.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { quantile } from './support/rig.ts';
import { writeSyntheticHistory } from './support/synthetic-history.ts';
import { timed } from './support/timed-command.ts';

const { parts, counts } = readOptions('changes', {
  parts: ['cluster', 'edits'],
  counts: {
    versions: { usual: 100_000, least: 1000, most: 500_000, help: 'how many versions history has, all in the range' },
    rounds: { usual: 5, least: 1, most: 50, help: 'how often each command is run' },
  },
});
const VERSIONS_OF_EACH_MAP = 100;

/** Each fills a NATS, and says how many changes there are to find. */
const HISTORIES = {
  async cluster(natsUrl: string): Promise<number> {
    const { text, meant } = await writeClusterHistory(natsUrl, counts.versions);
    notes.line(`cluster: ${text}`);
    return meant;
  },
  /** No version can be passed over. Each ConfigMap is listed once as created, and once for all its edits. */
  async edits(natsUrl: string): Promise<number> {
    const objects = Math.floor(counts.versions / VERSIONS_OF_EACH_MAP);
    await writeSyntheticHistory(natsUrl, { objects, events: counts.versions });
    notes.line(
      `edits: ${counts.versions} versions of 1 kB, each an edit of one of ${objects} ConfigMaps, and as many runs`,
    );
    return 2 * objects;
  },
};

/** With `total`, the limit is lifted, so that every version is judged. */
async function measure(what: string, natsUrl: string, flags: string[], total?: number): Promise<Figure> {
  const lifted = total ? ['--limit', String(counts.versions)] : [];
  const command = ['changes', '--since', '1h', '-o', 'json', ...flags, ...lifted];
  const samples: number[] = [];
  for (let round = 0; round < counts.rounds; round++) {
    const { seconds, stdout } = await timed(command, natsUrl);
    const found = (JSON.parse(stdout) as ChangeList).totals.changes;
    if (found === 0 || found !== (total ?? found)) throw new Error(`${what}: it found ${found} changes`);
    samples.push(seconds);
  }
  return { what, value: quantile(samples, 0.5), unit: ' s', atMost: 2, detail: samples.map(rounded).join(', ') };
}

const supervisor = await Supervisor.create();
try {
  const figures: Figure[] = [];
  for (const part of parts) {
    const { url } = await startNats(supervisor);
    const expected = await HISTORIES[part](url);
    const bundle = join(supervisor.directory, `${part}.tidelog`);
    await timed(['export', '-f', bundle], url);
    figures.push(
      await measure(`changes, ${part}, live: all namespaces`, url, []),
      await measure(`changes, ${part}, live: one namespace`, url, ['-n', 'team-0']),
      await measure(`changes, ${part}, from a bundle: all namespaces`, url, ['-f', bundle]),
      await measure(`changes, ${part}, live: all ${expected} changes, without a limit`, url, [], expected),
    );
  }
  printFigures(figures);
} finally {
  await supervisor.stop();
}
