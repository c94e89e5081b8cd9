import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import type { Archive } from '../../../libs/history/archive/archive.ts';
import { isMeant } from '../../../libs/history/archive/facts.ts';
import { openLiveArchive } from '../../../libs/history/archive/live-archive.ts';
import type { UnparsedQuery } from '../../../libs/history/archive/unparsed.ts';
import { Versions, type Version } from '../../../libs/history/archive/versions.ts';
import { warningsOf } from '../../../libs/history/archive/warnings.ts';
import type { ChangeList } from '../../../libs/history/changes/list.ts';
import { readChanges, type ChangesQuery } from '../../../libs/history/changes/read-changes.ts';
import { scanVersions } from '../../../libs/history/changes/scan.ts';
import { describeActivity, describeTally, describeWarnings } from '../../../libs/history/changes/words.ts';
import { nameOfWriter } from '../../../libs/history/why/names.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { PendingRequest } from '../../../libs/shared/records/requests.ts';
import type { Cause } from '../../../libs/shared/records/results.ts';
import { sourceId } from '../../../libs/shared/records/sources.ts';
import { ESCAPE, expectOneLine } from '../../cli/helpers.ts';
import { ConfigMap, Event, useCluster } from '../../support/cluster.ts';
import { TestInstance } from '../../support/instance.ts';
import { INSTALL_NAMESPACE } from '../../support/policies.ts';
import { drivenLog, mapOf, MAPS, storeRun } from './archive-rig.ts';

const Pod = { apiVersion: 'v1', kind: 'Pod' } as const;
const CCM = { apiVersion: 'extensions.toolkit.fluxcd.io/v1alpha1', kind: 'ClusterConfigMap' } as const;
const cluster = await useCluster({ controllerManager: true });
const { client } = cluster;
await Promise.all([INSTALL_NAMESPACE, 'shop'].map((name) => cluster.namespace({}, name)));
await client.create({ ...ConfigMap, metadata: { namespace: 'shop', name: 'ancient' }, data: { mode: 'old' } });
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
const record = 'v1/Pod,v1/Event:type=Warning,apps/v1/Deployment,apps/v1/ReplicaSet';
await instance.watcher({ record }).ready();
await instance.worker().ready();

const kubectl = (words: string, ...more: string[]) => cluster.kubectl([...words.split(' '), ...more]);
const cli = (words: string) => instance.cli(...words.split(' '));
const pods = async () => (await kubectl('get pods -n shop -o name')).split('\n').filter(Boolean);

async function changesIn(log: LogConnection, query: Partial<ChangesQuery> = {}) {
  return readChanges(await openLiveArchive(log), { limit: 100, ...query }, log);
}

/** Each change in a line, without the parts of names that differ from one test run to the next. */
function gistsOf({ changes }: ChangeList) {
  return changes.map(({ kind, key, change, writer, changes: fields, consequences, repeats }) => {
    const by = 'manager' in writer ? writer.manager : writer.certainty;
    const what = `${kind} ${key} ${change}${repeats ? ` ×${repeats.count}` : ''} by ${by}`;
    const parts = [what, ...fields.map(({ path }) => path), ...consequences.map(describeTally)];
    return parts.join('; ').replace(/web(-\w+)+/g, 'web-*');
  });
}

function gists(query: Partial<ChangesQuery>) {
  return expect.poll(async () => gistsOf(await changesIn(instance.log, query)), { interval: 200 });
}

describe.sequential('an incident with the real controller manager', () => {
  const ROLLOUT = [
    'Deployment shop/web created by kubectl-create; ReplicaSet shop/web-* created; 3 Pods created',
    'Deployment shop/web modified by pipeline; spec.template.spec.containers[name=web].image; 1 ReplicaSet created, 1 changed; 3 Pods created, 3 deleted',
  ];

  test('a rollout is one change, with its ReplicaSets and Pods beneath it', async () => {
    const spec = { containers: [{ name: 'web', image: 'web:1' }] };
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec };
    const manifest = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace: 'shop', name: 'web' },
      spec: { replicas: 3, selector: { matchLabels: labels }, strategy: { type: 'Recreate' }, template },
    };
    await cluster.kubectl(['create', '-f', '-'], JSON.stringify(manifest));
    await gists({ namespace: 'shop' }).toEqual(ROLLOUT.slice(0, 1));
    await kubectl('wait -n shop deploy/web --for=jsonpath={.status.updatedReplicas}=3');
    await kubectl('set image -n shop deploy/web web=web:2 --field-manager=pipeline');
    await gists({ namespace: 'shop' }).toEqual(ROLLOUT);
    await kubectl('wait -n shop deploy/web --for=jsonpath={.status.updatedReplicas}=3');
  });

  test("a deletion by hand is listed though its writer is unknown, and a controller's scale stands apart", async () => {
    const sinceMs = Date.now();
    const [pod = ''] = await pods();
    await kubectl(`delete -n shop ${pod}`);
    const deletion = 'Pod shop/web-* deleted by unknown; Pod shop/web-* created';
    await gists({ namespace: 'shop', sinceMs }).toEqual([deletion]);
    // As the autoscaler writes it.
    const scale =
      'patch -n shop deploy/web --subresource=scale --type=merge --field-manager=kube-controller-manager -p';
    await kubectl(scale, '{"spec":{"replicas":5}}');
    await expect
      .poll(async () => (await changesIn(instance.log, { namespace: 'shop', sinceMs })).automatic.map(describeActivity))
      .toEqual([
        expect.stringMatching(/^spec.replicas changed once; ReplicaSet shop\/web-\w+ changed; 2 Pods created$/),
      ]);
    await gists({ namespace: 'shop', sinceMs }).toEqual([deletion]);
  });

  test('a Warning Event stands beside the change that made its object', async () => {
    const { items } = JSON.parse(await kubectl('get pods -n shop -o json'));
    const warn = (name: string, involvedObject: object, type = 'Warning') =>
      client.create({
        ...Event,
        metadata: { namespace: 'shop', name },
        involvedObject,
        type,
        reason: 'BackOff',
        message: `no image${ESCAPE}[2J`,
        count: 2,
      });
    for (const {
      metadata: { name, uid },
    } of items)
      await warn(name, { ...Pod, namespace: 'shop', name, uid });
    await warn('old', { ...ConfigMap, namespace: 'shop', name: 'ancient' });
    await warn('normal', { ...ConfigMap, namespace: 'shop', name: 'ancient' }, 'Normal');
    await expect
      .poll(async () => (await changesIn(instance.log, { namespace: 'shop' })).warnings.map(describeWarnings))
      .toEqual(['BackOff, 2 times on ConfigMap shop/ancient']);
    const { changes } = await changesIn(instance.log, { namespace: 'shop' });
    expect(changes.map(({ warnings }) => warnings.map(({ objects }) => objects))).toEqual([[], [2], [1]]);

    const archive = await openLiveArchive(instance.log);
    const { name, uid } = items[0].metadata;
    expect(await warningsOf(archive, { ...Pod, key: `shop/${name}`, uid })).toMatchObject([{ reason: 'BackOff' }]);
    expect(await warningsOf(archive, { ...Pod, key: `shop/${name}`, uid: 'a namesake' })).toEqual([]);
  });

  test("what Tidelog's runs wrote is beneath the change that woke them, in any namespace", async () => {
    const sinceMs = Date.now();
    const spec = {
      data: { mode: 'a' },
      generateTo: { namespaceSelectors: { matchLabels: { 'kubernetes.io/metadata.name': 'shop' } } },
    };
    await cluster.kubectl(['create', '-f', '-'], JSON.stringify({ ...CCM, metadata: { name: 'info' }, spec }));
    await gists({ namespace: 'shop', sinceMs }).toEqual([
      'ClusterConfigMap info created by kubectl-create; ConfigMap shop/info created by cluster-config-map',
    ]);
    await gists({ namespace: INSTALL_NAMESPACE, sinceMs }).toEqual([]);
    const editedMs = Date.now();
    await kubectl('patch clusterconfigmap info --type=merge -p', '{"spec":{"data":{"mode":"b"}}}');
    await gists({ namespace: 'shop', sinceMs: editedMs }).toEqual([
      'ClusterConfigMap info modified by kubectl-patch; spec.data.mode; ConfigMap shop/info changed by cluster-config-map',
    ]);
    expect((await changesIn(instance.log, { namespace: 'shop', sinceMs })).automatic).toEqual([]);
  });

  test('the scan, which passes over status writes, reads each change as history does', async () => {
    const archive = await openLiveArchive(instance.log);
    const range = { from: 1, after: 0, through: archive.extent.end.sequence, namespace: 'shop' };
    const scanned = (await scanVersions(archive, range)).versions.filter(isMeant);
    const versions = new Versions(archive);
    const essence = ({ sequence, change, changes, managers, facts }: Version) => ({
      sequence,
      change,
      managers,
      facts,
      changes: change === 'modified' ? changes : [],
    });
    const objects = new Map(scanned.map(({ source, key }) => [`${source} ${key}`, versions.of(source, key)]));
    const read = (await Promise.all(objects.values())).flat().filter(isMeant);
    expect(scanned.length).toBeGreaterThan(20);
    expect(scanned.map(essence)).toEqual(read.sort((a, b) => a.sequence - b.sequence).map(essence));
  });

  test('the command prints the same from a bundle, with commands that go on from there', async () => {
    const file = join(cluster.supervisor.directory, 'shop.tidelog');
    await cli(`export -f ${file}`);
    const [live, saved] = await Promise.all([
      cli('changes -n shop -o json'),
      cli(`changes -n shop -o json -f ${file}`),
    ]);
    expect(JSON.parse(saved.stdout).changes).toEqual(JSON.parse(live.stdout).changes);

    const { stdout } = await cli(`changes -n shop --since 1h -f ${file}`);
    expect(stdout).toContain('Deployment shop/web changed by pipeline (inferred)\n');
    expect(stdout).toContain('image: "web:1" → "web:2"\n');
    expect(stdout).toMatch(
      /\n5 changes by people and pipelines in shop from .*\nHistory begins at .*\nThis bundle ends at/,
    );
    expect(stdout).not.toContain(ESCAPE);
    const [, command = ''] = /"web:2"[^]*?tidelog (why .*)/.exec(stdout) ?? [];
    expect((await cli(command)).stdout).toContain('"web:1" → "web:2"');
  });

  test('with the witness, a deletion has a name, which is said once not to be authenticated', async () => {
    await instance.witness();
    const sinceMs = Date.now();
    const [pod = ''] = await pods();
    await kubectl(`delete -n shop ${pod} --as=ann --as-group=system:masters`);
    await kubectl('label -n shop deploy/web tier=front --as=bob --as-group=system:masters');
    const read = () => changesIn(instance.log, { namespace: 'shop', sinceMs });
    await expect
      .poll(async () =>
        (await read()).changes.map(({ writer, consequences }) => [nameOfWriter(writer), consequences.length]),
      )
      .toEqual([
        ['ann', 1],
        ['bob (kubectl-label)', 0],
      ]);
    expect((await read()).notes).toEqual([expect.stringMatching(/^User names are not authenticated/)]);
  });

  test('filters narrow the list, and a question that has no answer is refused', async ({ expect: own }) => {
    await gists({ user: 'PIPE' }).toEqual(ROLLOUT.slice(1));
    await gists({ kind: 'rs' }).toEqual(ROLLOUT);
    expect((await changesIn(instance.log, { namespace: 'shop', limit: 1 })).totals.changes).toBe(7);
    expect((await changesIn(instance.log, { namespace: 'shpo' })).notes).toEqual([
      'History has no object in a namespace "shpo".',
    ]);
    await expect(changesIn(instance.log, { kind: 'secret' })).rejects.toThrow('The kind "secret" is not recorded.');
    expectOneLine(own, await cli('changes --since 1m --until 1h'), 'after its end');
  });
});

describe('a recording with breaks', () => {
  const marker = (state: 'listing' | 'complete' | 'failed', cause?: string) =>
    ({ type: 'state', state, source: ConfigMap, base: 0, cause }) as const;
  const added = (key: string, version: number) => ({ type: 'added', object: mapOf(key, version) }) as const;

  test('a first list is no change, a later one may find some, and each break is said', async () => {
    const { log, write, put } = await drivenLog({ onTestFinished }, instance.nats.url);
    await write(MAPS, [marker('listing'), added('shop/first', 1), marker('complete')]);
    await write(MAPS, [marker('listing'), added('shop/late', 2)]);
    await put(mapOf('shop/first', 3, 'new'));
    await write(MAPS, [marker('complete'), marker('failed', 'forbidden')]);
    const list = await changesIn(log, { sinceMs: Date.now() - 3_600_000 });
    expect(gistsOf(list)).toEqual([
      'ConfigMap shop/late found by unknown',
      'ConfigMap shop/first modified by unknown; data.value',
    ]);
    expect(list.notes).toEqual([
      expect.stringMatching(/^History begins at/),
      expect.stringMatching(/^No watcher is active/),
      expect.stringMatching(/^ConfigMap: not watched for some time before/),
      expect.stringMatching(/^ConfigMap: not recorded since .* \(forbidden\)\.$/),
      'The witness, which names users, has recorded nothing.',
    ]);
  });

  test('many changes that are alike do not bury another, and erased versions are said', async () => {
    const { log, begin, write, put, forget } = await drivenLog({ onTestFinished }, instance.nats.url);
    await begin();
    await write(MAPS, [added('shop/busy', 1), added('shop/secret', 2)]);
    await put(mapOf('shop/secret', 3, 'oops'), mapOf('shop/secret', 4, 'mended'));
    await put(...Array.from({ length: 200 }, (_, at) => mapOf('shop/busy', 10 + at, `beat ${at}`)));
    await forget('shop/secret');
    const list = await changesIn(log);
    expect(gistsOf(list)).toEqual([
      'ConfigMap shop/busy created by unknown',
      'ConfigMap shop/secret found by unknown',
      'ConfigMap shop/busy modified ×200 by unknown; data.value',
    ]);
    expect(list.notes).toContain('"tidelog forget" has erased versions of shop/secret.');
  });

  test('requests that Tidelog denied are said, with those that are alike as one', async () => {
    const { log, begin } = await drivenLog({ onTestFinished }, instance.nats.url);
    await begin();
    const ask = (username: string, name: string, deniedBy?: string[]) =>
      new PendingRequest({
        time: new Date().toISOString(),
        user: { username },
        authenticated: true,
        operation: 'CREATE',
        object: { ...ConfigMap, namespace: 'shop', name },
        expected: {},
        deniedBy,
      }).store(log);
    for (const name of ['first', 'second']) await ask('ann', name, ['Labels/owner']);
    await ask('bob', 'allowed');
    const denials = async (query: Partial<ChangesQuery>) =>
      (await changesIn(log, query)).notes.filter((note) => note.includes('denied'));
    expect(await denials({ namespace: 'shop' })).toEqual([
      expect.stringMatching(
        /^Labels\/owner denied a request of ann to create ConfigMap shop\/second at .*, the last of 2 like it\.$/,
      ),
    ]);
    for (const query of [{ user: 'bob' }, { namespace: 'other' }, { sinceMs: Date.now() + 1000 }])
      expect(await denials(query)).toEqual([]);
  });

  test('a long range is cut where the limit is reached, unless its changes lie further back', async () => {
    const { log, begin, write, put } = await drivenLog({ onTestFinished }, instance.nats.url);
    await begin();
    await write(MAPS, [added('rare/app', 1)]);
    const maps = Array.from({ length: 13_000 }, (_, at) => mapOf(`shop/map-${at % 20}`, at + 2, `edit ${at}`));
    for (let at = 0; at < maps.length; at += 1000) await put(...maps.slice(at, at + 1000));
    const [cut, whole] = [await changesIn(log, { limit: 5 }), await changesIn(log, { limit: 50 })];
    expect([cut.isCut, whole.isCut]).toEqual([true, false]);
    expect(cut.notes[0]).toContain(`what came before ${cut.since} was not looked at`);
    expect(cut.changes.map(({ sequence }) => sequence)).toEqual(
      whole.changes.slice(-5).map(({ sequence }) => sequence),
    );
    expect(whole.changes[0]?.key).toBe('rare/app');
  });

  test.for(['in order', 'reversed'])(
    'a label that moves an object between sources is one change: %s',
    async (order) => {
      const { log, write } = await drivenLog({ onTestFinished }, instance.nats.url);
      const [plain = '', marked = ''] = await Promise.all(
        ['!mark', 'mark'].map(async (labelSelector) => {
          const source = { ...ConfigMap, labelSelector };
          await write(sourceId(source), [{ ...marker('complete'), source }]);
          return sourceId(source);
        }),
      );
      await write(plain, [added('shop/app', 1)]);
      const object = mapOf('shop/app', 2);
      object.metadata.labels = { mark: 'yes' };
      const steps = [
        () =>
          write(plain, [{ type: 'deleted', namespace: 'shop', name: 'app', uid: 'shop/app', resourceVersion: '2' }]),
        () => write(marked, [{ type: 'added', object }]),
      ];
      for (const step of order === 'reversed' ? steps.reverse() : steps) await step();
      expect(gistsOf(await changesIn(log))).toEqual([
        'ConfigMap shop/app created by unknown',
        'ConfigMap shop/app modified by unknown; metadata.labels.mark',
      ]);
    },
  );
});

describe('what a run wrote', () => {
  const LABELLED = { ...ConfigMap, labelSelector: 'mark' };

  /** Edits two maps, and stores a run of `shop/own` that they woke and that created `shop/made`. */
  async function foldedUnder(edits: [source: string, key: string][]) {
    const { log, begin, write, put } = await drivenLog({ onTestFinished }, instance.nats.url);
    await begin();
    await write(sourceId(LABELLED), [{ type: 'state', state: 'complete', source: LABELLED, base: 0 }]);
    const causes: Cause[] = [];
    for (const [at, [source, key]] of edits.entries()) {
      const event = { type: 'added', object: mapOf(key, at + 1) } as const;
      for (const each of new Set([MAPS, source])) await write(each, [event]);
      const { sequence } = (await openLiveArchive(log)).extent.end;
      causes.push({ type: 'event', change: 'added', source, key, uid: key, resourceVersion: `${at + 1}`, sequence });
    }
    const target = { ...ConfigMap, namespace: 'shop', name: 'made' };
    const calls = [{ verb: 'create', target, code: 201, wrote: { uid: 'shop/made', resourceVersion: '9' } }] as never;
    await storeRun(log, { id: 'run', key: 'shop/own', causes, calls });
    await write(MAPS, [{ type: 'added', object: mapOf('shop/made', 9) }]);
    await put(mapOf('elsewhere/unrelated', 10));
    const { changes, automatic } = await changesIn(log, { namespace: 'shop' });
    expect(automatic).toEqual([]);
    return changes.map(({ key, consequences }) => [key, ...consequences.map(describeTally)].join('; '));
  }

  test('is beneath the cause that `why` follows, though another came later', async () => {
    expect(
      await foldedUnder([
        [MAPS, 'shop/own'],
        [MAPS, 'shop/later'],
      ]),
    ).toEqual(['shop/own; ConfigMap shop/made created by maps (some may follow from another change)', 'shop/later']);
  });

  test.for([
    ['in another namespace', MAPS, 'platform/defaults'],
    ['that a narrower source recorded too', sourceId(LABELLED), 'shop/own'],
  ] as const)('is beneath a change %s', async ([, source, key]) => {
    expect(await foldedUnder([[source, key]])).toEqual([`${key}; ConfigMap shop/made created by maps`]);
  });
});

test.for([1, 2])('a scan that looks up what was there agrees with one that reads it all: seed %i', async (seed) => {
  const { log, begin, write, compact } = await drivenLog({ onTestFinished }, instance.nats.url);
  let state = seed;
  const below = (count: number) => (state = (state * 48_271) % 2_147_483_647) % count;
  const uids = new Map<string, string>();
  let version = 0;
  // Names with high numbers are seldom written, and a name of 250 characters is cut in its subject.
  const next = () => {
    const number = below(1 + below(1 + below(400)));
    const [namespace, name] = [`team-${number % 3}`, `map-${number}`.padEnd(number % 50 === 7 ? 250 : 0, 'x')];
    const key = `${namespace}/${name}`;
    const [known, uid = `uid-${version}`] = [uids.has(key), uids.get(key)];
    version++;
    if (known && below(5) === 0 && uids.delete(key))
      return { type: 'deleted', namespace, name, uid, resourceVersion: String(version) } as const;
    uids.set(key, uid);
    return { type: known ? 'modified' : 'added', object: mapOf(key, version, String(below(1000)), uid) } as const;
  };
  for (let round = 0; round < 8; round++) {
    await begin();
    await write(MAPS, Array.from({ length: round === 0 ? 100 : 1000 }, next));
    if (round === 0 && seed === 2) await compact(Date.now() + 1);
  }
  const archive = await openLiveArchive(log);
  const end = archive.extent.end.sequence;
  for (const [back, length, namespace] of [
    [300, 300],
    [900, 100],
    [2500, 400, 'team-1'],
    [0, 0],
  ] as const) {
    const range = { from: 1, after: end - back, through: end - back + length, namespace };
    let read = 0;
    const counting = {
      extent: archive.extent,
      async *unparsed(query: UnparsedQuery) {
        for await (const page of archive.unparsed(query)) {
          read += page.length;
          yield page;
        }
      },
    } as Archive;
    const [quick, plain] = [await scanVersions(counting, range, log), await scanVersions(archive, range)];
    expect(quick).toEqual(plain);
    expect(quick.recording.of(MAPS)).toEqual(plain.recording.of(MAPS));
    expect(plain.versions.length).toBeGreaterThanOrEqual(length / 4);
    if (length === 0) expect(read).toBe(0);
  }
});
