import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { installCrds } from '../libs/engine/client/install-crds.ts';
import { writeBundle } from '../libs/history/bundle/writer.ts';
import { pathOf } from '../libs/shared/kube/discovery.ts';
import type { StoredObject } from '../libs/shared/kube/objects.ts';
import { KubeTransport } from '../libs/shared/kube/transport.ts';
import { forEachLimited } from '../libs/shared/process/tasks.ts';
import type { SourceEvent } from '../libs/shared/records/events.ts';
import { sourceId } from '../libs/shared/records/sources.ts';
import { startCluster } from '../sandbox/cluster.ts';
import { Fork } from '../sandbox/fork/fork.ts';
import { CONCURRENCY } from '../sandbox/fork/store.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { readOptions } from './support/options.ts';
import { notes, printFigures } from './support/report.ts';
import { definition as Widget, NEW_CRD_MS } from './support/widgets.ts';

const MAX_RATIO = 2;
const { objects: count } = readOptions('fork', {
  counts: {
    objects: { usual: 10_000, least: 2, most: 200_000, help: 'how many: half Widgets, half their ConfigMaps' },
  },
}).counts;

const WIDGETS = { apiVersion: Widget.apiVersion, kind: Widget.kind };
const MAPS = { apiVersion: 'v1', kind: 'ConfigMap' };

function collectionOf(kind: typeof MAPS): string {
  const plural = kind === MAPS ? 'configmaps' : Widget.crd.spec.names.plural;
  return pathOf({ ...kind, plural, namespaced: true, verbs: [] }, { namespace: 'default' });
}

function connect(kubeconfig: string): Promise<KubeTransport> {
  return KubeTransport.open({ kubeconfig, context: undefined }, { userAgent: 'tidelog-bench' });
}

/** Only creates, as many at once as a fork has. Its answers are what the fork then restores. */
async function createAll(supervisor: Supervisor): Promise<{ seconds: number; objects: StoredObject[] }> {
  const transport = await connect((await startCluster(supervisor)).kubeconfig);
  await installCrds(transport, [Widget]);
  await delay(NEW_CRD_MS);
  const objects: StoredObject[] = [];
  const create = async (kind: typeof MAPS, fields: object): Promise<StoredObject> => {
    const body = JSON.stringify({ ...kind, ...fields });
    const object = await transport.json<StoredObject>({ method: 'POST', path: collectionOf(kind), body });
    objects.push(object);
    return object;
  };
  const began = performance.now();
  await forEachLimited(Array.from({ length: count / 2 }).keys(), CONCURRENCY, async (index) => {
    const name = `widget-${index}`;
    const { uid } = (await create(WIDGETS, { metadata: { name }, spec: { text: name } })).metadata;
    await create(MAPS, { metadata: { name, ownerReferences: [{ ...WIDGETS, name, uid }] }, data: { value: name } });
  });
  const seconds = (performance.now() - began) / 1000;
  await transport.close();
  return { seconds, objects };
}

async function writeAll(path: string, objects: StoredObject[]): Promise<void> {
  const position = { log: 'bench', sequence: 0, time: `${Date.now()}000000` };
  await writeBundle(path, async (sink) => {
    const add = (kind: typeof MAPS, event: SourceEvent): Promise<void> =>
      sink.addEvent({ source: sourceId(kind), sequence: ++position.sequence, time: position.time, event });
    for (const source of [WIDGETS, MAPS]) await add(source, { type: 'state', state: 'complete', source, base: 0 });
    for (const object of objects) await add(object, { type: 'added', object });
    const sources = Object.fromEntries([WIDGETS, MAPS].map((source) => [sourceId(source), source]));
    return { extent: { horizon: position, end: position, sources, gaps: [] }, contents: {} };
  });
}

/** All but the start of the servers: reading the bundle, installing the CRD, restoring, and a list of each kind. */
async function forkAll(supervisor: Supervisor, from: string, expected: number): Promise<number> {
  const module = { crds: [Widget.crd], namespace: undefined, settings: {}, failure: undefined };
  let began = performance.now();
  const fork = await Fork.open({
    from: [from],
    at: undefined,
    secrets: undefined,
    inspect: () => Promise.resolve(module),
  });
  const readingMs = performance.now() - began;
  // The last thing that it says is that the restore begins.
  const { kubeconfig } = await fork.startCluster(supervisor, { say: () => void (began = performance.now()) }, []);
  const transport = await connect(kubeconfig);
  let listed = 0;
  for (const kind of [WIDGETS, MAPS])
    listed += (await transport.json<{ items: object[] }>({ method: 'GET', path: collectionOf(kind) })).items.length;
  const seconds = (readingMs + performance.now() - began) / 1000;
  await Promise.all([transport.close(), fork.close()]);
  if (listed !== expected) throw new Error(`The fork has ${listed} of ${expected} objects.`);
  return seconds;
}

const [first, second] = [await Supervisor.create(), await Supervisor.create()];
try {
  notes.line(`Creating ${count} objects, and forking them`);
  const bare = await createAll(first).finally(() => first.stop());
  const bundle = join(second.directory, 'bundle');
  await writeAll(bundle, bare.objects);
  const seconds = await forkAll(second, bundle, bare.objects.length);
  printFigures([
    {
      what: `forking ${count} objects, against a loop that creates them`,
      value: seconds / bare.seconds,
      unit: 'x',
      atMost: MAX_RATIO,
      detail: `${seconds.toFixed(1)} s and ${bare.seconds.toFixed(1)} s`,
    },
  ]);
} finally {
  await second.stop();
}
