import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { parsePath } from '../../../libs/engine/fields/field-path.ts';
import type { Archive } from '../../../libs/history/archive/archive.ts';
import { openLiveArchive } from '../../../libs/history/archive/live-archive.ts';
import { readHistory, type ObjectHistory } from '../../../libs/history/archive/object-history.ts';
import { explain } from '../../../libs/history/why/explain.ts';
import type { Explanation } from '../../../libs/history/why/links.ts';
import type { RunRecord } from '../../../libs/shared/records/results.ts';
import { VERSION } from '../../../libs/shared/process/version.ts';
import { freePort } from '../../../sandbox/ports.ts';
import { expectOneLine } from '../../cli/helpers.ts';
import { assign } from '../policy/helpers.ts';
import { ConfigMap, Secret, useCluster } from '../../support/cluster.ts';
import { TestInstance } from '../../support/instance.ts';
import { INSTALL_NAMESPACE, policiesIn } from '../../support/policies.ts';
import { addLabControllers, DENIAL, HOSTILE, inLab, LAB } from './why-controllers.ts';
import { gistOf } from './why-helpers.ts';

const cluster = await useCluster();
const { client } = cluster;
await Promise.all([INSTALL_NAMESPACE, LAB].map((name) => cluster.namespace({}, name)));
await client.create({ ...inLab('ancient'), data: { since: 'ever' } });
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
await instance.watcher({ record: 'v1/Secret' }).ready();
const services = [
  instance.worker(),
  instance.worker(addLabControllers),
  instance.aggregator({ burstWindow: '50ms' }),
  instance.admission({ podName: 'web-0' }),
];
await Promise.all(services.map((service) => service.ready()));

const kubectl = (words: string, ...more: string[]) => cluster.kubectl([...words.split(' '), ...more]);
const cli = (words: string) => instance.cli(...words.split(' '));
const json = async <T>(words: string) => JSON.parse((await cli(`${words} -o json`)).stdout) as T;
const order = (name: string, data: Record<string, string>) => client.create({ ...inLab(name), data });
const live = async <T>(use: (archive: Archive) => Promise<T>) => use(await openLiveArchive(instance.log));

function why(object: string, namespace?: string, field?: string) {
  const [kind = '', name = ''] = object.split('/');
  return live((archive) =>
    explain(archive, { kind, name, namespace }, { field: field ? parsePath(field) : undefined }),
  );
}

/** A run's record is stored after its writes, so the chain is asked for until it is whole. */
function chainOf(...question: Parameters<typeof why>) {
  return expect.poll(async () => (await why(...question)).links.map(gistOf), { interval: 100 });
}

/** Until the echoes of its writes have had their run, a new change could be merged with them. */
async function atRest() {
  const isAtRest = async () => {
    const last = (await instance.runs({ controller: 'cluster-config-map', key: 'app-info' })).at(-1);
    const change = (await instance.events()).findLast(
      (event) => 'object' in event && event.object.kind === 'ConfigMap',
    );
    return last?.calls.length === 0 && last.snapshot.sequence >= (change?.sequence ?? Infinity);
  };
  await expect.poll(isAtRest).toBe(true);
}

describe("a ClusterConfigMap's copy", () => {
  const BY_ITS_CONTROLLER = 'by cluster-config-map app-info';

  test('leads through its controller to the kubectl-patch that changed the ClusterConfigMap', async () => {
    await cluster.kubectl(['apply', '-f', '-'], readFileSync('examples/cluster-config-map/app-info.yaml', 'utf8'));
    await expect.poll(() => client.find(ConfigMap, 'billing/app-info')).toBeDefined();
    await atRest();
    await kubectl('patch clusterconfigmap app-info --type=merge -p', '{"spec":{"data":{"region":"us-east"}}}');
    await chainOf('configmap/app-info', 'shop').toEqual([
      `proven: update ${BY_ITS_CONTROLLER}`,
      'proven: ClusterConfigMap app-info modified',
      'inferred: by kubectl-patch',
    ]);

    const { code, stdout, stderr } = await cli('why configmap/app-info -n shop --field data.region');
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    const masked = stdout
      .replaceAll(/(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d\.\d+/g, 'TIME')
      .replace(/\(.* ago\)/, '(AGO)')
      .replace(/run [\da-f]{8} on worker-\d/, 'run ID')
      .replaceAll(/^ +(also woken|and) by .*\n/gm, '');
    expect(masked.split('\n')).toEqual([
      'ConfigMap shop/app-info modified at TIME (AGO)',
      '  ~ data.region: "eu-north" → "us-east"',
      '',
      `proven    written by cluster-config-map app-info, run ID at TIME, code ${VERSION}`,
      'proven    woken by ClusterConfigMap app-info modified at TIME',
      '            ~ spec.data.region: "eu-north" → "us-east"',
      'inferred  written by kubectl-patch, going by managedFields',
      '',
      'It began with kubectl-patch, which changed ClusterConfigMap app-info.',
      '',
    ]);
  });

  test('has each version in its history, and a field or a point picks an earlier one', async () => {
    const { versions } = await json<ObjectHistory>('history cm app-info -n shop');
    expect(versions.map(({ change, writer }) => [change, writer.certainty])).toEqual([
      ['created', 'proven'],
      ['modified', 'proven'],
    ]);
    expect(versions[1]?.changes).toContainEqual({ path: 'data.region', before: 'eu-north', after: 'us-east' });
    expect((await why('cm/app-info', 'shop', 'data.domain')).subject).toMatchObject({ change: 'created' });
    const earlier = await json<Explanation>(`why cm/app-info -n shop --at ${versions[0]?.sequence}`);
    expect(earlier.subject).toMatchObject({ change: 'created' });
    expect((await cli('history ccm/app-info')).stdout).toMatch(
      /inferred: by kubectl-patch.*\n +~ spec\.data\.region: "eu-north" → "us-east"\n/,
    );
  });

  test('that was deleted leads through the namespace controller to a label that nobody signed', async () => {
    await atRest();
    await kubectl('label namespace billing managed-');
    await chainOf('cm/app-info', 'billing').toEqual([
      `proven: delete ${BY_ITS_CONTROLLER}`,
      'proven: enqueue from namespace billing',
      'proven: Namespace billing modified',
      'unknown: by nobody',
    ]);
    expect((await cli('why cm/app-info -n billing')).stdout).toContain('managedFields keeps no name for a removal');
  });
});

test("a mutator's status leads through the aggregator to the pod that reported", async () => {
  const pull = assign('pull', 'spec.containers[name: *].imagePullPolicy', 'Never');
  await policiesIn(cluster).store(pull);
  await expect
    .poll(async () => (await why('assign/pull', undefined, 'status.byPod')).links.map(gistOf).slice(0, 4))
    .toEqual([
      expect.stringMatching(/^proven: patch by mutator-status /),
      expect.stringMatching(/^proven: enqueue from mutator-aggregator /),
      `proven: MutatorPodStatus ${INSTALL_NAMESPACE}/web--0-assign-pull created`,
      'proven: create by assign-ingest pull',
    ]);
  expect((await cli('why assign/pull --field status.byPod[id=web-0].enforced')).stdout).toMatch(
    /\+ status\.byPod\[id=web-0\]\.enforced: true\n[^]*written by assign-ingest pull, run \w+ on web-0 /,
  );
});

describe('why', () => {
  test('follows timers from a deleted object, and folds them', async () => {
    await order('old', { do: 'expire' });
    await chainOf('cm/old', LAB).toEqual([
      'proven: delete by lab lab/old',
      'proven: timer from lab lab/old',
      'proven: timer of lab',
      'proven: ConfigMap lab/old created',
      'inferred: by test',
    ]);
    expect((await cli('why cm/old -n lab')).stdout).toContain('timers repeat this for 3 earlier runs');
  });

  test('follows a retry to the run that failed', async () => {
    await order('clumsy', { do: 'stumble' });
    await chainOf('cm/clumsy-child', LAB).toEqual([
      'proven: patch by lab lab/clumsy',
      'proven: retry from lab lab/clumsy',
      'proven: ConfigMap lab/clumsy created',
      'inferred: by test',
    ]);
    expect((await cli('why cm/clumsy-child -n lab')).stdout).toMatch(/a retry of .*\(error\)\n.*the disk is full/);
  });

  test.each([
    [8, 'It began with test, which created ConfigMap lab/fight-8.'],
    [30, 'Its start is further back than was searched.'],
  ])('names a loop of %i writes, in one screen', async (rounds, verdict) => {
    const name = `fight-${rounds}`;
    await order(name, { do: 'fight', rounds: String(rounds) });
    await expect
      .poll(async () => (await why(`cm/${name}`, LAB)).subject)
      .toHaveProperty('changes.1.after', `${rounds}`);
    await chainOf(`cm/${name}`, LAB).toContain('proven: loop of blue, red');
    const { stdout } = await cli(`why cm/${name} -n lab`);
    expect(stdout).toContain(`Loop: blue lab/${name} and red lab/${name} keep waking each other.\n${verdict}`);
    expect(stdout.split('\n').length).toBeLessThan(36);
  });

  test('gives no credit to a write that changed nothing', async () => {
    const { metadata } = await order('quiet', { do: 'idle' });
    const answer = { uid: metadata.uid, resourceVersion: metadata.resourceVersion };
    await expect
      .poll(() => instance.runs({ controller: 'lab', key: 'lab/quiet' }))
      .toHaveProperty('0.calls.0.wrote', answer);
    await chainOf('cm/quiet', LAB).toEqual(['inferred: by test']);
    const { versions } = await live((archive) => readHistory(archive, { kind: 'cm', name: 'quiet', namespace: LAB }));
    expect(versions.map(({ writer }) => writer.certainty)).toEqual(['inferred']);
  });

  test('tells two outside writers apart within one second, and does not blame the last for a removal', async () => {
    const map = await order('shared', { a: '1', b: '1' });
    const apply = (fieldManager: string, data: Record<string, string>) =>
      client.apply({ ...inLab('shared'), data }, { fieldManager });
    await apply('ann', { a: '2' });
    await apply('bob', { b: '2' });
    await apply('ann', { a: '3' });
    await client.patch(map, { json: [{ op: 'remove', path: '/data/b' }] });
    const writers = async () => {
      const { versions } = await live((archive) =>
        readHistory(archive, { kind: 'cm', name: 'shared', namespace: LAB }),
      );
      return versions.map(({ writer }) => ('manager' in writer ? writer.manager : writer.certainty));
    };
    await expect.poll(writers).toEqual(['test', 'ann', 'bob', 'ann', 'unknown']);
  });

  test('finds the run behind a deletecollection', async () => {
    await client.create({ ...ConfigMap, metadata: { namespace: LAB, name: 'wrapper', labels: { litter: 'yes' } } });
    await order('broom', { do: 'sweep' });
    await chainOf('cm/wrapper', LAB).toEqual([
      'proven: deletecollection by lab lab/broom',
      'proven: ConfigMap lab/broom created',
      'inferred: by test',
    ]);
  });

  test.each([1, 2, 3])('finds a run by each of the %i objects that it wrote', async (count) => {
    await order(`brood-${count}`, { do: 'breed', count: String(count) });
    for (let child = 0; child < count; child++) {
      await chainOf(`cm/brood-${count}-${child}`, LAB).toContain(`proven: create by lab lab/brood-${count}`);
    }
  });

  test('does not blame a deletion on the run that released the finalizer', async () => {
    const map = await order('held', { do: 'tidy' });
    await expect.poll(async () => (await client.get(ConfigMap, 'lab/held')).metadata.finalizers).toHaveLength(1);
    await client.delete(map);
    await chainOf('cm/held', LAB).toEqual([
      'proven: patch by lab lab/held',
      'proven: deletion-request',
      'unknown: by nobody',
    ]);
    expect((await cli('why cm/held -n lab')).stdout).toContain('an unknown writer, who deleted ConfigMap lab/held.');
  });

  test('points to an owner that waits for a finalizer, without calling it the cause', async () => {
    const metadata = { namespace: LAB, name: 'parent', finalizers: ['example.com/hold'] };
    const owner = await client.create({ ...ConfigMap, metadata });
    const ownerReferences = [{ ...ConfigMap, name: 'parent', uid: owner.metadata.uid }];
    const child = await client.create({ ...ConfigMap, metadata: { namespace: LAB, name: 'kid', ownerReferences } });
    await client.delete(owner);
    await client.delete(child);
    await chainOf('cm/kid', LAB).toEqual(['unknown: by nobody']);
    expect((await cli('why cm/kid -n lab')).stdout).toMatch(
      /Its owner, ConfigMap lab\/parent, .*\n +tidelog why configmap\/parent -n lab --at \d+\n$/,
    );
  });

  test('leads from a key that was failing already to its first failure, and shows a denial whole', async () => {
    const map = await order('doomed', { do: 'fail' });
    const failures = async () => (await instance.runs({ controller: 'lab', key: 'lab/doomed' })).length;
    await expect.poll(failures).toBe(1);
    await kubectl('label configmap doomed -n lab team=blue');
    await chainOf('cm/doomed-child', LAB).toEqual([
      'proven: patch by lab lab/doomed',
      'proven: first of 2 failures',
      'proven: ConfigMap lab/doomed created',
      'inferred: by test',
    ]);
    const [child, own, list] = await Promise.all(
      ['why cm/doomed-child -n lab', 'why cm/doomed -n lab', 'runs --key lab/doomed'].map(
        async (words) => (await cli(words)).stdout,
      ),
    );
    expect(child).toMatch(
      /failing since .*the first of 2 failed runs[^]*also woken by .*kubectl-label[^]*It began with test,/,
    );
    expect(own).toMatch(
      /It began with kubectl-label[^]*The controller lab is failing on it:\nproven +failing since [^]*It began with test,/,
    );
    for (const output of [child, own, list]) expect(output).toContain(DENIAL);

    await client.patch(map, { merge: { data: { do: 'nothing' } } });
    await expect.poll(failures).toBe(3);
    expect((await why('cm/doomed', LAB)).failing).toBeUndefined();
  });

  test('says that an object was there before the recording', async () => {
    const { stdout } = await cli('why cm/ancient -n lab');
    expect(stdout).toContain('It was already there when the watcher listed its kind');
    expect(stdout).toContain('The trail ends at test, which last wrote ConfigMap lab/ancient.');
  });

  test('shows a write to a kind that is not recorded, or to a Secret, from a record with no contents', async () => {
    await order('robot', { do: 'account' });
    const chain = ['proven: patch by lab lab/robot', 'proven: ConfigMap lab/robot created', 'inferred: by test'];
    await chainOf('sa/robot', LAB).toEqual(chain);
    await chainOf('secret/robot', LAB).toEqual(chain);
    const { code, stderr } = await cli('why serviceaccount/robot -n lab');
    expect([code, stderr]).toEqual([0, expect.stringMatching(/is not recorded.*--record v1\/ServiceAccount/)]);
    await client.apply({ ...Secret, metadata: { namespace: LAB, name: 'robot' }, stringData: { password: 'other' } });
    await chainOf('secret/robot', LAB).toEqual(['inferred: by test']);
    await expect(why('secret/robot', LAB, 'data.password')).rejects.toThrow("A Secret's values are not recorded");
  });

  test('says what it looked for, if there is no such object or field', async () => {
    await expect(why('cm/ancient')).rejects.toThrow(/History has no ConfigMap "ancient".*give that with -n/);
    await expect(why('cm/ancient', LAB, 'data.nope')).rejects.toThrow(/No version .* has data\.nope/);
  });

  test.concurrent.for([
    ['why deployment/web', 'The kind "deployment" is not recorded', '--record GROUP/VERSION/KIND'],
    ['history cm/ancient --field data[', '--field "data[" is not valid', 'Give a path'],
    ['history cm', 'Name one object'],
    ['runs zzz', 'No run', '"zzz"'],
  ])('refuses "%s" in one line', async ([words = '', ...parts], context) => {
    expectOneLine(context.expect, await cli(words), ...parts);
  });
});

describe('runs', () => {
  test('are filtered by controller, key, outcome and time', async () => {
    const [failed, retried] = await instance.runs({ controller: 'lab', key: 'lab/clumsy' });
    const idsOf = async (flags: string) =>
      (await json<RunRecord[]>(`runs -c lab --key lab/clumsy ${flags}`)).map(({ id }) => id);
    const at = new Date(retried?.startedAt ?? 0).toISOString();
    const lists = ['--since 1h', '--outcome failed', `--since ${at}`, '--until 1h', '--limit 1'].map(idsOf);
    expect(await Promise.all(lists)).toEqual([
      [failed?.id, retried?.id],
      [failed?.id],
      [retried?.id],
      [],
      [retried?.id],
    ]);
  });

  test("show in full, and no command lets an object's text reach the terminal raw", async () => {
    await order('loud', { do: 'shout', text: HOSTILE });
    await chainOf('cm/loud-child', LAB).toContain('proven: patch by lab lab/loud');
    const [run] = await instance.runs({ controller: 'lab', key: 'lab/loud' });
    const shown = [
      `runs ${run?.id.slice(0, 8)}`,
      'runs --key lab/loud',
      'why cm/loud-child -n lab --field data',
      'history cm/loud -n lab',
    ];
    const outputs = await Promise.all(
      [...shown, `${shown[2]} -o json`].map(async (words) => (await cli(words)).stdout),
    );
    for (const output of outputs) {
      expect(output).toContain(String.raw`a\u001b[2J\u009b\u202e\nb`);
      expect(output).not.toMatch(/[^\P{Cc}\n]|\p{Bidi_Control}/u);
    }
    expect(outputs[0]).toMatch(
      /Causes +ConfigMap lab\/loud added.*\nCalls +201 patch ConfigMap lab\/loud-child [^]*Effects +lookup .*10\.0\.0\.1.*\nLogs +warn .*\nOutcome +terminal: /,
    );
  });
});

test('a bundle gives the answers that the log gives', async () => {
  const file = join(cluster.supervisor.directory, 'why.tidelog');
  expect((await cli(`export -f ${file}`)).code).toBe(0);
  const questions = ['why cm/app-info -n billing', 'history cm/held -n lab', 'runs -c lab --key lab/clumsy'];
  for (const words of questions) {
    const [fromLog, fromBundle] = await Promise.all([json(words), json(`${words} -f ${file}`)]);
    expect(fromBundle).toEqual(fromLog);
  }
});

test('after forget, neither history nor why shows the erased value, and both say why', async () => {
  const map = await order('leak', { password: 'hunter2', user: 'ann' });
  await client.patch(map, { merge: { data: { password: 'gone' } } });
  await expect.poll(async () => (await why('cm/leak', LAB)).subject).toHaveProperty('changes.0.before', 'hunter2');
  expect((await cli('forget cm/leak -n lab')).code).toBe(0);
  for (const { stdout } of await Promise.all(['why', 'history'].map((verb) => cli(`${verb} cm/leak -n lab`)))) {
    expect(stdout).toContain('The versions before this one were erased by "tidelog forget".');
    expect(stdout).not.toContain('hunter2');
  }
});

test('a field is put down to a mutator where the request lacked it, and only perhaps where it may have had it', async () => {
  const applyTo = [{ groups: [''], versions: ['v1'], kinds: ['ConfigMap'] }];
  const match = { namespaces: [LAB], name: 'mutated-*' };
  await policiesIn(cluster).store(assign('region', 'data.region', 'north', { applyTo, match }));
  const listen = `127.0.0.1:${await freePort()}`;
  await instance.admission({ podName: 'web-1', features: 'mutation', listen, webhookUrl: `https://${listen}` }).ready();
  await expect.poll(() => client.create(inLab('mutated-0'), { dryRun: true })).toHaveProperty('data.region');
  await order('mutated-lacking', { other: 'mine' });
  await order('mutated-sent', { region: 'north' });
  await cluster.kubectl(
    ['apply', '-f', '-'],
    JSON.stringify({ ...inLab('mutated-applied'), data: { region: 'south' } }),
  );
  await order('spared', { region: 'north' });
  await chainOf('cm/spared', LAB).toEqual(['inferred: by test']);

  const certaintiesOf = async (name: string, field?: string) =>
    (await why(`cm/${name}`, LAB, field)).mutations?.map(({ certainty }) => certainty);
  const names = ['mutated-lacking', 'mutated-applied', 'mutated-sent', 'spared'];
  expect(await Promise.all(names.map((name) => certaintiesOf(name, 'data.region')))).toEqual([
    ['inferred'],
    ['inferred'],
    ['unknown'],
    undefined,
  ]);
  expect(await certaintiesOf('mutated-lacking', 'data.other')).toBeUndefined();
  expect((await cli('why cm/mutated-lacking -n lab')).stdout).toContain(
    'The mutator Assign region set data.region. The request began with test, which created',
  );
  expect((await cli('history cm/mutated-sent -n lab')).stdout).toContain(
    'data.region may have been set by the mutator Assign region.',
  );
});
