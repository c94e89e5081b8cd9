import { expect } from 'vitest';
import { ConfigMap, Namespace, type TestCluster } from '../../support/cluster.ts';
import { connectAs, Pod } from './node.ts';

export const RACERS = ['rita', 'rob'];
export const PEOPLE = ['ann', 'bob', 'cleo', 'dana', 'erin', 'finn', 'gus', 'hana', 'ivo', 'mallory', ...RACERS];

/** Whatever was written after `from`, and before the next step, is that person's doing. */
export interface Step {
  person: string;
  /** The field manager of their program, where it leaves one. */
  manager: string | undefined;
  from: number;
}

const apps = (kind: string) => ({ apiVersion: 'apps/v1', kind });
const batch = (kind: string) => ({ apiVersion: 'batch/v1', kind });

interface Workload {
  metadata: { name: string; generation: number; deletionTimestamp?: string };
  spec: { replicas: number; restartPolicy?: string };
  status?: Record<string, unknown>;
}

function hasSettled({ metadata, spec, status = {} }: Workload, counts: string[]) {
  return (
    status.observedGeneration === metadata.generation &&
    counts.every((count) => (status[count] ?? 0) === spec.replicas) &&
    !status.terminatingReplicas
  );
}

/** Plays the incident in a new namespace. Each step waits until the controllers have nothing left to do. */
export async function playIncident(cluster: TestCluster, namespace: string) {
  const { client } = cluster;
  const steps: Step[] = [];
  const all = async (kind: { apiVersion: string; kind: string }) =>
    (await client.list(kind, { namespace })).items as unknown as Workload[];
  const pods = async (prefix: string) => (await all(Pod)).filter(({ metadata }) => metadata.name.startsWith(prefix));
  const as = (person: string, words: string, input?: object) =>
    cluster.kubectl([...words.split(' '), '-n', namespace, `--as=${person}`], input && JSON.stringify(input));
  const position = async () =>
    Number(
      JSON.parse((await cluster.transport.request({ method: 'GET', path: '/api/v1/namespaces?limit=1' })).body).metadata
        .resourceVersion,
    );
  const isQuiet = async () => {
    const before = await position();
    const [deployments = [], sets = [], stateful = [], running = []] = await Promise.all(
      [apps('Deployment'), apps('ReplicaSet'), apps('StatefulSet'), Pod].map(all),
    );
    const counts = ['replicas', 'readyReplicas', 'availableReplicas'];
    const sum = (workloads: Workload[]) => workloads.reduce((total, { spec }) => total + spec.replicas, 0);
    const serving = running.filter(({ spec }) => spec.restartPolicy !== 'Never');
    return (
      [...deployments, ...stateful].every((each) => hasSettled(each, [...counts, 'updatedReplicas'])) &&
      stateful.every(({ status }) => status.currentRevision === status.updateRevision) &&
      sets.every((each) => hasSettled(each, counts)) &&
      sum(sets) === sum(deployments) &&
      serving.length === sum([...sets, ...stateful]) &&
      serving.every(({ metadata, status }) => !metadata.deletionTimestamp && status.phase === 'Running') &&
      before === (await position())
    );
  };
  const step = async (person: string, manager: string | undefined, act: () => Promise<unknown>) => {
    steps.push({ person, manager, from: await position() });
    await act();
    // The lists are read only once nothing has been written for three polls.
    const positions: number[] = [];
    const isStill = async () => positions.push(await position()) > 2 && positions.at(-1) === positions.at(-3);
    await expect.poll(async () => (await isStill()) && isQuiet(), { interval: 100 }).toBe(true);
  };
  const template = { metadata: { labels: { app: 'db' } }, spec: { containers: [{ name: 'db', image: 'db:1' }] } };
  const database = {
    ...apps('StatefulSet'),
    metadata: { name: 'db' },
    spec: { replicas: 2, selector: { matchLabels: { app: 'db' } }, template },
  };

  await step('ann', 'kubectl-create', async () => {
    await as('ann', `create namespace ${namespace}`);
    await as('ann', 'create deployment web --image=web:1 --replicas=3');
    await as('ann', 'create -f -', database);
    for (const name of ['flags', 'spare']) await as('ann', `create configmap ${name} --from-literal=by=`);
  });
  await step('bob', 'kubectl-set', async () => {
    await as('bob', 'set image deployment/web web=web:2');
    await as('bob', 'set image statefulset/db db=db:2');
  });
  await step('cleo', 'kubectl', async () => {
    await expect(as('mallory', 'scale deployment/web --replicas=9')).rejects.toThrow('failed calling webhook');
    await as('cleo', 'scale deployment/web --replicas=5');
  });
  await step('ann', 'kubectl-patch', () => as('ann', 'patch deployment/web -p {"spec":{"replicas":3}}'));
  await step('dana', undefined, async () => as('dana', `delete pod ${(await pods('web'))[0].metadata.name}`));
  await step('erin', undefined, async () =>
    client.as({ user: 'erin' }).createSubresource((await pods('web'))[0], 'eviction'),
  );
  await step('finn', 'kubectl-patch', async () => {
    const current = (await all(apps('ReplicaSet'))).find(({ spec }) => spec.replicas > 0);
    await as('finn', `patch replicaset/${current.metadata.name} -p {"spec":{"replicas":4}}`);
  });
  await step('gus', 'kubectl-label', async () =>
    as('gus', `label pod ${(await pods('web'))[0].metadata.name} debug=yes`),
  );
  await step('hana', 'kubectl-hana', async () => {
    await as(
      'hana',
      'create cronjob report --image=report --schedule=@yearly --restart=Never --field-manager=kubectl-hana',
    );
    // The controller makes up at once for a run that it seems to have missed.
    const missed = { status: { lastScheduleTime: new Date(Date.now() - 400 * 86_400_000).toISOString() } };
    await as(
      'hana',
      `patch cronjob/report --subresource=status --field-manager=kubectl-hana -p ${JSON.stringify(missed)}`,
    );
    await expect
      .poll(async () => (await all(batch('CronJob')))[0].status)
      .toSatisfy(({ lastSuccessfulTime, active }) => lastSuccessfulTime && !active);
  });
  await step('racers', undefined, () =>
    Promise.all(
      RACERS.map(async (racer) => {
        const own = await connectAs(cluster, racer, 'manager');
        const flags = { ...ConfigMap, metadata: { namespace, name: 'flags' } };
        for (let round = 0; round < 6; round++)
          await own.client.patch(flags, { merge: { data: { by: `${racer} ${round}` } } });
        await own.transport.close();
      }),
    ),
  );
  await step('dana', undefined, async () => {
    await expect(as('mallory', 'delete configmap spare')).rejects.toThrow('failed calling webhook');
    await as('dana', 'delete configmap spare');
  });
  await step('ivo', undefined, () => as('ivo', 'delete deployment web'));
  await step('gus', undefined, () => as('gus', 'delete statefulset db --cascade=foreground'));
  await step('bob', undefined, async () => {
    await as('bob', `delete namespace ${namespace} --wait=false`);
    await expect.poll(() => client.find(Namespace, namespace), { interval: 200 }).toBeUndefined();
  });
  return steps;
}
