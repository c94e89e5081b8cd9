import { join } from 'node:path';
import type { Explanation } from '../libs/history/why/links.ts';
import type { RunRecord } from '../libs/shared/records/results.ts';
import { startNats } from '../sandbox/nats.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { writeClusterHistory } from './support/recorded-cluster.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { quantile } from './support/rig.ts';
import { syntheticMap, writeSyntheticHistory, type SyntheticMap } from './support/synthetic-history.ts';
import { timed } from './support/timed-command.ts';

const EVENTS = 100_000;
const OBJECTS = 1000;
/** Of every four events, an outsider writes the first, and the run that each wakes writes the next. */
const CHAIN = 4;
const MIDDLE = EVENTS / 2;
/** A version that names no writer, as after a deletion: every run must be read to know that none wrote it. */
const UNSIGNED = MIDDLE + CHAIN;
const ROUNDS = 5;
const MANAGER = 'tidelog.dev/synthetic';

const QUESTIONS = [
  { what: 'a chain through three runs', index: MIDDLE + CHAIN - 1, links: 2 * CHAIN - 1, ends: 'inferred' },
  { what: 'a change that no run made', index: UNSIGNED, links: 1, ends: 'unknown' },
];

function signed(object: SyntheticMap, index: number): SyntheticMap {
  const entries = index === UNSIGNED ? [] : (object.metadata.managedFields ?? []);
  const managedFields = index % CHAIN === 0 ? entries : entries.map((entry) => ({ ...entry, manager: MANAGER }));
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

function writingTheNext(record: RunRecord, _object: SyntheticMap, index: number): RunRecord {
  if ((index + 1) % CHAIN === 0) return record;
  const { apiVersion, kind, metadata, data } = syntheticMap(index + 1, OBJECTS);
  const { namespace, name, uid, resourceVersion } = metadata;
  const target = { apiVersion, kind, namespace, name };
  const request = { metadata: { resourceVersion: String(index + 2 - OBJECTS) }, data: { count: data.count } };
  const call = { target, code: 200, query: { fieldManager: MANAGER }, request, wrote: { uid, resourceVersion } };
  return { ...record, calls: [{ verb: 'patch', ...call }] };
}

async function measure(natsUrl: string, bundle?: string): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const { what, index, links, ends } of QUESTIONS) {
    const { namespace = '', name } = syntheticMap(index, OBJECTS).metadata;
    // The source's marker has the first position.
    const question = ['why', `cm/${name}`, '-n', namespace, '--at', String(index + 2), '-o', 'json'];
    const samples: number[] = [];
    const startUps: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      const { seconds, stdout } = await timed([...question, ...(bundle ? ['-f', bundle] : [])], natsUrl);
      const answer = JSON.parse(stdout) as Explanation;
      if (answer.links.length !== links || answer.links.at(-1)?.certainty !== ends) throw new Error(`wrong: ${stdout}`);
      samples.push(seconds);
      startUps.push((await timed(['--version'], natsUrl)).seconds);
    }
    figures.push({
      what: `why, ${bundle ? 'from a bundle' : 'live'}: ${what}`,
      value: quantile(samples, 0.5),
      unit: ' s',
      atMost: bundle ? undefined : 1,
      detail: `median of ${ROUNDS} whole commands; "tidelog --version" takes ${rounded(quantile(startUps, 0.5))} s`,
    });
  }
  return figures;
}

/** The last change of a Deployment is a status, which leads through its ReplicaSets and Pods. */
async function measureOwners(natsUrl: string): Promise<Figure> {
  notes.line(`In one namespace: ${(await writeClusterHistory(natsUrl, EVENTS, 1)).text}`);
  const samples: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const { seconds, stdout } = await timed(['why', 'deployment/app-3', '-n', 'team-0', '-o', 'json'], natsUrl);
    if (!(JSON.parse(stdout) as Explanation).links.some(({ type }) => type === 'follows'))
      throw new Error(`wrong: ${stdout}`);
    samples.push(seconds);
  }
  const what = "why, live: a chain through a Deployment's dependents";
  return { what, value: quantile(samples, 0.5), unit: ' s', atMost: 1, detail: `median of ${ROUNDS} whole commands` };
}

const supervisor = await Supervisor.create();
try {
  const { url } = await startNats(supervisor);
  notes.line(`Writing ${EVENTS} events and as many runs`);
  await writeSyntheticHistory(url, { objects: OBJECTS, events: EVENTS, version: signed, run: writingTheNext });
  const live = await measure(url);
  const bundle = join(supervisor.directory, 'why.tidelog');
  await timed(['export', '-f', bundle], url);
  const owners = await measureOwners((await startNats(supervisor)).url);
  printFigures([...live, owners, ...(await measure(url, bundle))]);
} finally {
  await supervisor.stop();
}
