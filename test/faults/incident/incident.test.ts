import { afterAll, expect, onTestFinished, test } from 'vitest';
import { keyOfEvent, type Archive } from '../../../libs/history/archive/archive.ts';
import { openLiveArchive } from '../../../libs/history/archive/live-archive.ts';
import { changeOf, type Change } from '../../../libs/history/archive/object-history.ts';
import { Versions } from '../../../libs/history/archive/versions.ts';
import { isControlPlane } from '../../../libs/history/why/actors.ts';
import { conclusionOf } from '../../../libs/history/why/conclusion.ts';
import { branchesOf, isChange, isStanding, type Explanation, type Link } from '../../../libs/history/why/links.ts';
import { Tracer } from '../../../libs/history/why/tracer.ts';
import { findTool } from '../../../sandbox/tools/index.ts';
import { gistOf } from '../../libs/history/why-helpers.ts';
import { useCluster } from '../../support/cluster.ts';
import { TestInstance } from '../../support/instance.ts';
import { KUBELET, runNode, SCHEDULER } from './node.ts';
import { PEOPLE, playIncident, RACERS, type Step } from './script.ts';

type Answer = Pick<Explanation, 'kind' | 'key' | 'subject' | 'links'>;

const CONTROLLER_MANAGER = 'system:kube-controller-manager';
const RECORDED =
  'v1/Namespace,v1/Pod,v1/ConfigMap,apps/v1/Deployment,apps/v1/ReplicaSet,apps/v1/StatefulSet,batch/v1/CronJob,batch/v1/Job';

const users = [CONTROLLER_MANAGER, SCHEDULER, KUBELET, ...RACERS];
const cluster = await useCluster({ crds: false, users });
const bound = [...new Set([...users, ...PEOPLE])].map((user) => `--user=${user}`);
await cluster.kubectl(['create', 'clusterrolebinding', 'everyone', '--clusterrole=cluster-admin', ...bound]);
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
instance.watcher({ record: RECORDED });
const witness = await instance.witness();
afterAll(await runNode(cluster));

// It runs beside the witness, which so sees the requests that it refuses. It refuses by not trusting the server.
await cluster.client.create({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'not-mallory' },
  webhooks: [
    {
      name: 'not-mallory.example.com',
      clientConfig: { url: witness.webhookUrl },
      rules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*/*'] }],
      matchConditions: [{ name: 'mallory', expression: 'request.userInfo.username == "mallory"' }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    },
  ],
});

/** The log in memory, since every version is asked about. */
async function snapshot(withRequests: boolean): Promise<Archive> {
  const live = await openLiveArchive(instance.log);
  const remembered = <Query, Item>(read: (query: Query) => AsyncIterable<Item>) => {
    const answers = new Map<string, Promise<Item[]>>();
    const collect = async (query: Query) => {
      const items: Item[] = [];
      for await (const item of read(query)) items.push(item);
      return items;
    };
    return async function* (query: Query) {
      const id = JSON.stringify(query, (_, value) =>
        value instanceof Map || value instanceof Set ? [...value] : value,
      );
      if (!answers.has(id)) answers.set(id, collect(query));
      yield* await answers.get(id)!;
    };
  };
  const coverage = await live.requestCoverage!();
  return {
    extent: live.extent,
    events: remembered((query) => live.events(query)),
    unparsed: remembered((query) => live.unparsed(query)),
    runs: remembered((query) => live.runs(query)),
    keys: live.keys?.bind(live),
    sequenceAt: (timeMs) => live.sequenceAt(timeMs),
    ...(withRequests && {
      requests: remembered((query) => live.requests!(query)),
      requestCoverage: async () => coverage,
    }),
  };
}

/** Each object has a tracer of its own, as it would in `why`. They share the versions, whose reading is most of the cost. */
async function explainAll(archive: Archive, namespace: string) {
  const versions = new Versions(archive);
  const objects = new Map<string, [source: string, key: string]>();
  for await (const { source, event } of archive.events({})) {
    const key = keyOfEvent(event);
    if (key?.split('/')[0] === namespace) objects.set(`${source} ${key}`, [source, key]);
  }
  const answers: Answer[] = [];
  for (const [source, key] of objects.values()) {
    const tracer = new Tracer(archive, versions);
    for (const version of await versions.of(source, key)) {
      const { links } = await tracer.follow(await tracer.writerOf(version));
      answers.push({ kind: version.kind, key, subject: changeOf(version, archive.extent), links });
    }
  }
  return answers;
}

/** Whether one chain ends at the person of the version's own step, at anyone else, or at nobody. */
function judgeChain(answer: Answer, links: Link[], steps: Step[]) {
  const last = links.at(-1);
  const stepAt = (change: object) => steps.findLast(({ from }) => from < Number((change as Change).resourceVersion));
  const step = stepAt(answer.subject);
  if (last?.type !== 'write' || last.certainty === 'proven') return 'wrong';
  const isSameStep = stepAt(links.findLast(isChange) ?? answer.subject) === step;
  // Such a chain says that it does not know the cause, and names only whoever last meant the object.
  if (!isSameStep) return links.some(isStanding) ? 'unknown' : 'wrong';
  if (last.certainty === 'unknown' || isControlPlane(last)) return 'unknown';
  const { changes = [] } = answer.subject as Partial<Change>;
  const racer = changes.find(({ path, before }) => path === 'data.by' && before !== undefined)?.after as
    string | undefined;
  if (last.certainty === 'witnessed') return last.user === (racer?.split(' ')[0] ?? step?.person) ? 'right' : 'wrong';
  if (racer) return last.manager === 'manager' ? 'unknown' : 'wrong';
  return last.manager === step?.manager ? 'right' : 'wrong';
}

function judge(answers: Answer[], steps: Step[]) {
  const found = { right: [] as string[], unknown: [] as string[], wrong: [] as string[] };
  for (const answer of answers) {
    const verdicts = branchesOf(answer.links).map((links) => judgeChain(answer, links, steps));
    // Where it shows several changes, it is not wrong if the true one is among them.
    const verdict = verdicts.length === 1 || verdicts.every((each) => each === verdicts[0]) ? verdicts[0] : 'unknown';
    found[verdict ?? 'wrong'].push(
      `${answer.kind} ${answer.key} ${answer.subject.change}: ${conclusionOf(answer)} [${answer.links.map(gistOf).join(' < ')}]`,
    );
  }
  return found;
}

test.for([
  ['a service account for each controller', 'shop', true],
  ['one user for all controllers', 'mall', false],
] as const)(
  'why is never wrong about an incident, with %s',
  { timeout: 300_000 },
  async ([title, namespace, hasAccounts]) => {
    const manager = cluster.supervisor.spawn(
      'kube-controller-manager',
      await findTool('kube-controller-manager'),
      [
        `--kubeconfig=${cluster.kubeconfigFor(CONTROLLER_MANAGER)}`,
        '--controllers=deployment,replicaset,statefulset,cronjob,job,garbagecollector,namespace',
        `--use-service-account-credentials=${hasAccounts}`,
        '--leader-elect=false',
        '--secure-port=0',
        '--kube-api-qps=200',
      ],
      { graceMs: 0 },
    );
    onTestFinished(() => manager.kill());
    const steps = await playIncident(cluster, namespace);
    await expect
      .poll(async () => (await instance.events()).some((event) => event.type === 'deleted' && event.name === namespace))
      .toBe(true);

    for (const withWitness of [true, false]) {
      const answers = await explainAll(await snapshot(withWitness), namespace);
      const { right, unknown, wrong } = judge(answers, steps);
      const share = right.length / answers.length;
      console.info(
        `With ${title}, ${withWitness ? 'with' : 'without'} the witness: of ${answers.length} versions, ${right.length} reach the right person (${(100 * share).toFixed(1)}%), ${unknown.length} cannot tell, and ${wrong.length} are wrong.`,
      );
      expect(wrong).toEqual([]);
      expect(share, unknown.join('\n')).toBeGreaterThan(withWitness ? 0.95 : 0.6);

      const endings = new Set(
        answers
          .filter(({ kind }) => kind === 'Pod')
          .map((each) =>
            `${each.subject.change}: ${conclusionOf(each)}`
              .replaceAll(`${namespace}/`, '')
              .replace(/web-[\w-]+/, 'web-x'),
          ),
      );
      const expected = withWitness
        ? [
            'deleted: It began with bob (kubectl-set), who changed Deployment web.',
            'deleted: It began with dana, who deleted Pod web-x.',
            'created: It began with dana, who deleted Pod web-x.',
            'created: It began with erin, who evicted Pod web-x.',
            'modified: It began with gus (kubectl-label), who changed Pod web-x.',
            'deleted: It began with ivo, who deleted Deployment web.',
            'created: It began with the schedule of CronJob report. The last change that someone meant there goes back to hana (kubectl-hana), who created CronJob report.',
          ]
        : [
            'deleted: It began with kubectl-set, which changed Deployment web.',
            'deleted: It began with kubectl-set, which changed StatefulSet db.',
            'created: The trail ends at an unknown writer, who deleted Pod web-x.',
            'deleted: It began with an unknown writer, who deleted Deployment web.',
          ];
      expect([...endings]).toEqual(expect.arrayContaining(expected));
    }

    const { stdout } = await instance.cli('why', 'pod/db-0', '-n', namespace);
    expect(stdout).toMatch(/as garbage after StatefulSet [^]*witnessed .* by gus[^]*is not authenticated/);
  },
);
