import { readdirSync, readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { describe, test, type TestContext } from 'vitest';
import type { StoredObject } from '../../../libs/shared/kube/objects.ts';
import { createStreams, deleteMessage } from '../../../libs/shared/nats/streams.ts';
import type { LogEvent } from '../../../libs/shared/records/events.ts';
import { Bucket } from '../../../libs/shared/nats/bucket.ts';
import { forgetSubject } from '../../../libs/shared/records/forget.ts';
import { encodeRecord } from '../../../libs/shared/records/format.ts';
import { GAPS_KEY, type GapList } from '../../../libs/shared/records/gaps.ts';
import {
  HORIZON_KEY,
  MEMBER_PREFIX,
  WATCHER_KEY,
  type Heartbeat,
  type WatcherLease,
} from '../../../libs/shared/membership/members.ts';
import { partitionOf } from '../../../libs/shared/nats/names.ts';
import { sourceId, sourceOf } from '../../../libs/shared/records/sources.ts';
import { join, LIMITS, MIB, VERSIONS } from '../../libs/shared/nats.ts';
import { ConfigMap, Namespace, Secret, unique, useCluster } from '../../support/cluster.ts';
import { startGate } from './gate.ts';
import {
  eventsState,
  fold,
  instanceFor,
  listsOf,
  mapsIn,
  recorded,
  recordedNames,
  story,
  writerFor,
} from './helpers.ts';

const cluster = await useCluster({ crds: false, users: ['limited'] });
const { client } = cluster;
const RBAC = 'rbac.authorization.k8s.io/v1';
const ClusterRole = { apiVersion: RBAC, kind: 'ClusterRole' } as const;

function crdOf(group: string) {
  const schema = { openAPIV3Schema: { type: 'object' } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope: 'Cluster',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  } as const;
}

describe.concurrent('a source', () => {
  test('is recorded on demand, lingers, stops, and starts again from nothing', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster, 'a', 'b')];
    await instance.watcher({ sourceLinger: '1s', record: 'v1/LimitRange' }).ready();
    // Demand is looked at on every heartbeat, and this member's are frequent.
    await join(context, instance.log, 1000);
    await instance.reaches({ apiVersion: 'v1', kind: 'LimitRange' }, 'complete');
    const told = async () => story(await recorded(instance.log, maps.source));
    expect(await told()).toEqual([]);

    const member = await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    const leftAt = performance.now();
    await member.leave();
    await expect.poll(told).toContain('stopped');
    expect(performance.now() - leftAt).toBeGreaterThan(1000);
    expect((await instance.status()).sources).toMatchObject([{ id: 'v1/LimitRange', state: 'complete' }]);

    await maps.remove('a');
    await instance.ask(maps.source);
    await expect.poll(async () => (await told()).slice(4)).toEqual(['stopped', 'listing', 'added b', 'complete']);
    expect(await recordedNames(instance.log, maps.source)).toEqual(['b']);
  });

  test('goes on through its linger, under a new watcher too, which resumes its watch', async (context) => {
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster, 'same', 'gone', 'reborn')];
    const first = instance.watcher();
    const member = await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    await member.leave();
    await maps.put('late');
    await context.expect.poll(() => recordedNames(instance.log, maps.source)).toContain('late');

    await first.stop();
    await maps.remove('gone');
    await maps.remove('reborn');
    await maps.put('reborn');
    instance.watcher();
    await context.expect
      .poll(async () => story(await recorded(instance.log, maps.source)).slice(6))
      .toEqual(['deleted gone', 'deleted reborn', 'added reborn']);
  });

  test('is narrowed by namespace and selector, and what leaves the selection is deleted', async (context) => {
    const { expect } = context;
    const [instance, here, there] = [await instanceFor(context, cluster), await mapsIn(cluster), await mapsIn(cluster)];
    const team = unique('team');
    await Promise.all([here.put('in', '', { team }), here.put('out'), there.put('far', '', { team })]);
    const selected = sourceOf(ConfigMap, { selector: { matchLabels: { team } } });
    const both = sourceOf(ConfigMap, { namespace: here.namespace, selector: `team=${team}` });
    instance.watcher();
    await instance.ask(here.source, selected, both);
    const names = () => Promise.all([here.source, selected, both].map((each) => recordedNames(instance.log, each)));
    await expect.poll(names).toEqual([['in', 'out'], ['far', 'in'], ['in']]);

    await here.put('in');
    await expect.poll(names).toEqual([['in', 'out'], ['far'], []]);
    const [, event] = await recorded(instance.log, both);
    const [, digest] = sourceId(both).split('=');
    expect(event?.subject).toBe(
      `tidelog.events.v1_2FConfigMap_3D${digest}.${partitionOf(here.namespace)}.${here.namespace}.in`,
    );
  });

  test('holds names that are awkward in a subject, each on its own', async (context) => {
    const { expect } = context;
    const instance = await instanceFor(context, cluster);
    const labels = { test: unique('names') };
    const names = ['*', '>', 'a b', 'a..b', 'a_2E_2Eb', 'größe-日本', 'x'.repeat(5000), `${'x'.repeat(4999)}y`].sort();
    for (const name of names) await client.create({ ...ClusterRole, metadata: { name, labels } });
    const source = sourceOf(ClusterRole, { selector: { matchLabels: labels } });
    instance.watcher({ retention: '1s' });
    await instance.ask(source);
    await expect.poll(() => recordedNames(instance.log, source)).toEqual(names);

    for (const name of ['*', '>']) await client.delete({ ...ClusterRole, metadata: { name } });
    await expect
      .poll(async () => story(await recorded(instance.log, source)).filter((line) => /[*>]/.test(line)))
      .toEqual(['deleted *', 'deleted >']);
    expect(await recordedNames(instance.log, source)).toEqual(names.slice(2));
  });

  test('holds the largest ConfigMap, which under a low max_payload fails it alone until it shrinks', async (context) => {
    const { expect } = context;
    const [roomy, tight] = [
      await instanceFor(context, cluster),
      await instanceFor(context, cluster, { maxPayloadBytes: MIB }),
    ];
    const [maps, others] = [await mapsIn(cluster, 'big'), await mapsIn(cluster)];
    // JSON spends six bytes on each of these characters, and one request may have 3 MiB.
    const quarter = '\u0001'.repeat(MIB / 4 - 1);
    const big = { ...ConfigMap, metadata: { namespace: maps.namespace, name: 'big' }, data: {} };
    for (const key of 'abcd') await client.patch(big, { merge: { data: { [key]: quarter } } });
    roomy.watcher();
    const watcher = tight.watcher();
    await Promise.all([roomy.ask(maps.source), tight.ask(maps.source, others.source)]);

    await roomy.reaches(maps.source, 'complete');
    const [stored] = fold(await recorded(roomy.log, maps.source)).values();
    expect(JSON.stringify(stored).length).toBeGreaterThan(6 * MIB);
    expect((await tight.reaches(maps.source, 'failed')).cause).toMatch(
      /\/big takes 6 MiB, and NATS allows 1 MiB.*max_payload/,
    );
    expect(watcher.lines.join('')).toContain('max_payload in NATS is low');
    await others.put('other');
    await expect.poll(() => recordedNames(tight.log, others.source)).toEqual(['other']);

    await client.update({ ...big, data: {} });
    await tight.reaches(maps.source, 'complete');
    expect(await recordedNames(tight.log, maps.source)).toEqual(['big']);
  });

  test('fails alone while its objects do not fit into EVENTS, and heals once they do', async (context) => {
    const { expect } = context;
    const instance = await instanceFor(context, cluster);
    const [maps, others] = [await mapsIn(cluster), await mapsIn(cluster)];
    const fill = (names: string[]) => Promise.all(names.map((name) => maps.put(name, 'x'.repeat(100_000))));
    const numbered = (stem: string, length: number) => Array.from({ length }, (_, index) => `${stem}-${index}`);
    await fill(numbered('old', 15));
    instance.watcher({ eventsSize: '1Mi' });
    await instance.ask(maps.source, others.source);
    expect((await instance.reaches(maps.source, 'failed')).cause).toMatch(/do not fit into the 1 MiB.*--events-size/);
    await others.put('other', 'x'.repeat(50_000));
    await expect.poll(() => recordedNames(instance.log, others.source)).toEqual(['other']);

    // These are listed before the deletions that make room for them are found.
    await fill(numbered('new', 5));
    await Promise.all(numbered('old', 15).map((name) => maps.remove(name)));
    // A list among the deletions may fit already, and leave the rest to the watch.
    await expect.poll(() => recordedNames(instance.log, maps.source)).toEqual(numbered('new', 5));
    await instance.reaches(maps.source, 'complete');
  });

  test('goes on under a lowered limit that its objects do not fit yet', async (context) => {
    const instance = await instanceFor(context, cluster);
    const maps = await mapsIn(cluster);
    for (const name of 'abcd') await maps.put(name, 'x'.repeat(300_000));
    const roomy = instance.watcher({ eventsSize: '4Mi' });
    await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    await roomy.stop();
    instance.watcher({ eventsSize: '1Mi' });
    await maps.put('e');
    await context.expect.poll(() => recordedNames(instance.log, maps.source)).toContain('e');
  });

  test('is absent without its CRD, and follows the CRD in and out', async (context) => {
    const { expect } = context;
    const instance = await instanceFor(context, cluster);
    const crd = crdOf(`${unique('group')}.example.com`);
    const Widget = { apiVersion: `${crd.spec.group}/v1`, kind: 'Widget' };
    instance.watcher();
    await instance.ask(Widget);
    expect((await instance.reaches(Widget, 'absent')).cause).toBe('its CRD is not installed');

    await client.create({ ...crd, spec: { ...crd.spec, names: { ...crd.spec.names, shortNames: ['wd'] } } });
    await instance.reaches(Widget, 'complete');
    await client.create({ ...Widget, metadata: { name: 'one' } });
    await expect.poll(() => recordedNames(instance.log, Widget)).toEqual(['one']);
    await client.delete(crd);
    await instance.reaches(Widget, 'absent');
    expect(await recordedNames(instance.log, Widget)).toEqual([]);

    // The log keeps the short name, which the cluster no longer has.
    const bundle = joinPath(cluster.supervisor.directory, 'widgets.tidelog.gz');
    await instance.cli('export', '-f', bundle);
    expect((await instance.cli('history', 'wd/one', '-f', bundle)).stdout).toContain('deleted');
    expect(await instance.cli('forget', 'wd/one')).toMatchObject({ code: 0 });
  });

  test('that is wrongly named fails with the reason, and is never taken for empty', async (context) => {
    const { expect } = context;
    const instance = await instanceFor(context, cluster);
    const crd = crdOf(`${unique('group')}.example.com`);
    const { group } = crd.spec;
    await client.create(crd);
    const otherVersion = { apiVersion: `${group}/v2`, kind: 'Widget' };
    const mistakes = [
      [otherVersion, `only at ${group}/v1`],
      [{ apiVersion: `${group}/v1`, kind: 'widget' }, 'the kind is spelt Widget'],
      [{ apiVersion: 'v1', kind: 'ConfigMapp' }, 'check the spelling'],
      [{ apiVersion: 'networking.k8s.io/v1', kind: 'Ingres' }, 'check the spelling'],
      [{ apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview' }, 'cannot be watched'],
      [{ ...Namespace, namespace: 'default' }, 'has no namespace to narrow it by'],
    ] as const;
    instance.watcher();
    await instance.ask(Namespace, ...mistakes.map(([source]) => source));

    for (const [source, cause] of mistakes) {
      await expect.poll(async () => (await instance.reaches(source, 'failed')).cause).toContain(cause);
      expect(story(await recorded(instance.log, source))).not.toContain('absent');
    }
    await instance.reaches(Namespace, 'complete');
    const version = { ...crd.spec.versions[0], name: 'v2', storage: false };
    await client.patch(crd, { json: [{ op: 'add', path: '/spec/versions/-', value: version }] });
    await instance.reaches(otherVersion, 'complete');
  });

  test('that the watcher may not read does not linger', async (context) => {
    const instance = await instanceFor(context, cluster);
    instance.watcher({ kubeconfig: cluster.kubeconfigFor('limited') });
    const pods = { apiVersion: 'v1', kind: 'Pod' };
    const member = await instance.ask(pods);
    await instance.reaches(pods, 'failed');
    await member.leave();
    await context.expect.poll(async () => (await instance.status()).sources).toEqual([]);
  });

  test('that the watcher may not read fails alone, and heals with the permission', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster, 'a')];
    const grant = async (resource: string, apiGroup = '') => {
      const metadata = { name: unique('grant') };
      await client.create({
        ...ClusterRole,
        metadata,
        rules: [{ apiGroups: [apiGroup], resources: [resource], verbs: ['get', 'list', 'watch'] }],
      });
      await client.create({
        apiVersion: RBAC,
        kind: 'ClusterRoleBinding',
        metadata,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', ...metadata },
        subjects: [{ kind: 'User', name: 'limited' }],
      });
    };
    const missing = { apiVersion: 'missing.example.com/v1', kind: 'Widget' };
    await grant('namespaces');
    const watcher = instance.watcher({ kubeconfig: cluster.kubeconfigFor('limited') });
    await instance.ask(maps.source, Namespace, missing);

    expect((await instance.reaches(maps.source, 'failed')).cause).toContain(
      'User "limited" cannot watch resource "configmaps"',
    );
    expect((await instance.reaches(missing, 'failed')).cause).toContain(
      'cannot list resource "customresourcedefinitions"',
    );
    await instance.reaches(Namespace, 'complete');
    expect(watcher.readiness.describe().ready).toBe(true);
    await Promise.all([grant('configmaps'), grant('customresourcedefinitions', 'apiextensions.k8s.io')]);
    await instance.reaches(missing, 'absent');
    await instance.reaches(maps.source, 'complete');
    expect(story(await recorded(instance.log, maps.source))).toEqual(['listing', 'failed', 'added a', 'complete']);
  });

  test('of Secrets has key names, and no value reaches the disk or a log line', async (context) => {
    const { expect } = context;
    const [instance, namespace] = [await instanceFor(context, cluster), await cluster.namespace()];
    const source = { ...Secret, namespace };
    const values = [unique('listed-value'), unique('watched-value')];
    const apply = (password?: string) =>
      cluster.kubectl(
        ['apply', '-f', '-'],
        JSON.stringify({ ...Secret, metadata: { namespace, name: 'login' }, stringData: { password } }),
      );
    await apply(values[0]);
    const watcher = instance.watcher();
    await instance.ask(source);
    await instance.reaches(source, 'complete');
    await apply(values[1]);
    await client.delete({ ...Secret, metadata: { namespace, name: 'login' } });
    await expect.poll(async () => story(await recorded(instance.log, source))).toContain('deleted login');

    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '', 'tidelog.dev/redacted': 'true' };
    expect((await recorded(instance.log, source)).filter((event) => 'object' in event)).toMatchObject(
      values.map(() => ({ object: { type: 'Opaque', data: { password: null }, metadata: { annotations } } })),
    );
    await instance.nats.stop();
    const files = readdirSync(instance.nats.storeDirectory, { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    const written = [
      ...files.map(({ parentPath, name }) => readFileSync(joinPath(parentPath, name), 'latin1')),
      ...watcher.lines,
    ].join('');
    expect(written).toContain('"password":null');
    expect(values.flatMap((value) => [value, btoa(value)]).filter((value) => written.includes(value))).toEqual([]);
  });

  test('whose watch merely ended is resumed, with no list', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster)];
    const watcher = instance.watcher({ watchTimeout: '1s' });
    await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    const requests = async () =>
      (await watcher.registry.getSingleMetric('rest_client_requests_total')?.get())?.values[0]?.value;

    // Discovery and the list, and then one for each watch.
    await expect.poll(requests).toBeGreaterThanOrEqual(6);
    await maps.put('a');
    await expect
      .poll(async () => story(await recorded(instance.log, maps.source)))
      .toEqual(['listing', 'complete', 'added a']);
    expect(await listsOf(watcher, maps.source)).toBe(1);
  });
});

describe.concurrent('a new watcher', () => {
  /** A log as an earlier watcher left it, which serialised each object itself. */
  async function takeOver(
    context: TestContext,
    edit: (events: LogEvent[], objects: StoredObject[]) => void = () => {},
  ) {
    const [instance, maps] = [await instanceFor(context, cluster), await mapsIn(cluster, 'gone')];
    await maps.put('escaped', '<a & b>');
    const { source } = maps;
    const { items, resourceVersion } = await client.list(ConfigMap, { namespace: maps.namespace });
    const events: LogEvent[] = [
      { type: 'state', state: 'listing', source, base: 0 },
      ...items.map((object) => ({ type: 'added' as const, object })),
      { type: 'state', state: 'complete', source, base: 0, resourceVersion, namespaced: true },
    ];
    edit(events, [...items]);
    await createStreams(instance.log, LIMITS);
    const earlier = await writerFor(context, instance.log);
    void earlier.start();
    await earlier.write('watcher', [{ type: 'fence', watcher: 'earlier' }]);
    await earlier.write(sourceId(source), events);
    const bucket = new Bucket(instance.log);
    return {
      instance,
      maps,
      since: async () => story(await recorded(instance.log, source)).slice(story(events as never).length),
      confirmed: async () => {
        const holder = (await bucket.get<WatcherLease>(WATCHER_KEY))?.value?.holder;
        return (await bucket.get<Heartbeat>(MEMBER_PREFIX + holder))?.value?.watches?.[sourceId(source)]?.confirmed;
      },
    };
  }

  test('confirms a source once it has caught up, and compares it in the background', async (context) => {
    const { expect } = context;
    const { instance, maps, since, confirmed } = await takeOver(context);
    await maps.remove('gone');
    await maps.put('missed');
    const gate = await startGate(context, cluster);
    const release = gate.holdRenewals('sendInitialEvents');
    const watcher = instance.watcher({ kubeconfig: gate.kubeconfig });

    await expect.poll(confirmed).toBeDefined();
    const missed = (await recorded(instance.log, maps.source)).findLast(({ type }) => type === 'added');
    expect((await confirmed())?.sequence).toBe(missed?.sequence);
    await maps.put('missed', 'again');
    await expect.poll(since).toEqual(['deleted gone', 'added missed', 'modified missed']);
    release();
    await Promise.all(['a', 'b', 'c'].map((value) => maps.put('missed', value)));
    await expect.poll(() => watcher.lines.join('')).toContain('equals the cluster');
    await expect.poll(since).toEqual(['deleted gone', 'added missed', ...Array<string>(4).fill('modified missed')]);
    await expect.poll(async () => (await instance.reaches(maps.source, 'complete')).objects).toBe(2);
  });

  test('does not take a watch that ends before its backlog for one that has caught up', async (context) => {
    const { expect } = context;
    const { instance, maps, since, confirmed } = await takeOver(context);
    await maps.put('missed');
    const gate = await startGate(context, cluster);
    const [ended, releaseLists] = [gate.withholdEvents(), gate.holdRenewals('sendInitialEvents')];
    instance.watcher({ kubeconfig: gate.kubeconfig, watchTimeout: '1s' });

    await expect.poll(ended).toBeGreaterThanOrEqual(3);
    expect(await confirmed()).toBeUndefined();
    releaseLists();
    await expect.poll(confirmed).toBeDefined();
    expect(await since()).toEqual(['listing', 'added missed', 'complete']);
  });

  test('asks for proof again after a watch that ended early', async (context) => {
    const { expect } = context;
    const { instance, maps, since } = await takeOver(context);
    const gate = await startGate(context, cluster);
    const watcher = instance.watcher({ kubeconfig: gate.kubeconfig, watchTimeout: '1h' });
    await expect.poll(() => watcher.lines.join('')).toContain('equals the cluster');

    gate.withholdEvents();
    const release = gate.holdRenewals();
    await maps.put('missed');
    release();
    await expect.poll(since).toEqual(['listing', 'added missed', 'complete']);
  });

  test('takes no event of one namespace as proof for another', async (context) => {
    const { expect } = context;
    const [instance, slow, busy] = [await instanceFor(context, cluster), await mapsIn(cluster), await mapsIn(cluster)];
    const gate = await startGate(context, cluster);
    const namespaces = `${slow.namespace},${busy.namespace}`;
    instance.watcher({ kubeconfig: gate.kubeconfig, namespaces, watchTimeout: '1h' });
    await instance.ask(ConfigMap);
    await instance.reaches(ConfigMap, 'complete');

    gate.withholdEvents(slow.namespace);
    const release = gate.holdRenewals();
    await slow.put('missed');
    await busy.put('seen');
    release();
    await expect.poll(() => recordedNames(instance.log, ConfigMap)).toEqual(['missed', 'seen']);
  });

  test("confirms a quiet source up to its predecessor's last message, which a cache may still lack", async (context) => {
    const { instance, maps, confirmed } = await takeOver(context);
    const last = (await recorded(instance.log, maps.source)).at(-1);
    instance.watcher();
    await context.expect.poll(confirmed).toBeDefined();
    context.expect((await confirmed())?.sequence).toBe(last?.sequence);
  });

  test('lists a source whose list was interrupted', async (context) => {
    const { instance, since } = await takeOver(context, (events) => events.splice(-2));
    instance.watcher();
    await context.expect.poll(since).toEqual(['added gone', 'complete']);
  });

  test('forgets an object on request, in the thread of its chores', async (context) => {
    const { expect } = context;
    const { instance, maps, since } = await takeOver(context);
    await maps.put('gone', 'newer');
    const watcher = instance.watcher();
    await expect.poll(since).toEqual(['modified gone']);
    const { log } = instance;
    const forget = async (name: string) => {
      const request = encodeRecord({ id: name, kind: 'cm', namespace: maps.namespace, name, dryRun: false });
      return (await log.nats.request(forgetSubject(log.names), request, { timeout: 30_000 })).json();
    };

    await expect.poll(() => forget('gone')).toMatchObject({ state: 'done', forgotten: { versions: 1 } });
    expect(story(await recorded(log, maps.source))).toEqual(['listing', 'added escaped', 'complete', 'modified gone']);
    expect((await new Bucket(log).get<GapList>(GAPS_KEY))?.value?.gaps).toMatchObject([
      { key: `${maps.namespace}/gone` },
    ]);
    await expect.poll(() => forget('typo')).toMatchObject({ error: expect.stringMatching(/^History has no cm/) });
    expect(watcher.lines.join('')).not.toContain('the chores have stopped');
  });

  test('lists a source whose version the cluster has not reached', async (context) => {
    const { instance, since } = await takeOver(context, (events) =>
      events.push({ type: 'progress', resourceVersion: '999999999' }),
    );
    const watcher = instance.watcher();
    await context.expect.poll(since).toEqual(['listing', 'complete']);
    context.expect(watcher.lines.join('')).toContain('and the log at 999999999');
  });

  // What an etcd leaves that was restored and has passed the log's version again.
  test.for([
    ['deleted ghost', (object: StoredObject) => ({ ...object, metadata: { ...object.metadata, name: 'ghost' } })],
    ['modified escaped', (object: StoredObject) => ({ ...object, data: { value: 'undone' } })],
  ] as const)('finds by comparing what no watch would bring: %s', async ([change, forge], context) => {
    const { instance, since } = await takeOver(context, (events, [object]) =>
      events.splice(-1, 0, { type: 'added', object: forge(object as StoredObject) }),
    );
    instance.watcher();
    await context.expect.poll(since).toEqual(['listing', change, 'complete']);
  });
});

describe.concurrent.for(VERSIONS)('the watcher on $version', ({ oldest }) => {
  test('steps down when a commit is refused, and fences before it goes on', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster, { oldest }), await mapsIn(cluster)];
    const watcher = instance.watcher();
    await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    await instance.log.jetstream.publish(
      'tidelog.events.watcher._._.fence',
      encodeRecord({ type: 'fence', watcher: 'rival' }),
    );

    await maps.put('a');
    await expect.poll(async () => story(await recorded(instance.log)).slice(2)).toEqual(['added a']);
    const types = (await recorded(instance.log)).map(({ type }) => type).filter((type) => type !== 'progress');
    expect(types).toEqual(['fence', 'state', 'state', 'fence', 'fence', 'added']);
    expect(watcher.lines.join('')).toContain('a commit was refused');
  });

  test('records everything again after a purge, although commits still succeed', async (context) => {
    const [instance, maps] = [await instanceFor(context, cluster, { oldest }), await mapsIn(cluster, 'a')];
    instance.watcher();
    await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');

    await instance.log.manager.streams.purge('tidelog_EVENTS');
    await maps.put('b');
    await context.expect.poll(() => recordedNames(instance.log, maps.source)).toEqual(['a', 'b']);
  });

  test('resumes no source that was marked complete just after a purge, even after another crash', async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster, { oldest }), await mapsIn(cluster, 'a', 'b')];
    const { log } = instance;
    const crashed = instance.watcher();
    await instance.ask(maps.source);
    await instance.reaches(maps.source, 'complete');
    await crashed.stop();
    // What a purge in the middle of the list leaves.
    const { sequence } = (await recorded(log, maps.source)).findLast(({ type }) => type === 'added') ?? {};
    await log.manager.streams.purge('tidelog_EVENTS', { seq: sequence ?? 0 });
    const { lastSequence } = await eventsState(log);

    const next = instance.watcher();
    await expect.poll(() => recordedNames(log, maps.source)).toEqual(['a', 'b']);
    await next.stop();
    // What a crash right after the fence leaves.
    for (const each of await recorded(log))
      if (each.sequence > lastSequence + 1) await deleteMessage(log, 'tidelog_EVENTS', each.sequence);

    const last = instance.watcher();
    await expect.poll(() => recordedNames(log, maps.source)).toEqual(['a', 'b']);
    // A resumed source would be listed twice: for the comparison, and after it.
    expect(await listsOf(last, maps.source)).toBe(await listsOf(next, maps.source));
  });

  test("pays for a full stream with history, and a worker's cache stays right", async (context) => {
    const { expect } = context;
    const [instance, maps] = [await instanceFor(context, cluster, { oldest }), await mapsIn(cluster, 'gone', 'still')];
    instance.watcher({ eventsSize: '1Mi' });
    const cached: Record<string, string[]> = {};
    const worker = (name: string) =>
      instance.worker((manager) =>
        manager.controller(name, ConfigMap, { namespace: maps.namespace }).onChange('look', (_key, _map, run) => {
          const seen = run.cache.list(ConfigMap, { namespace: maps.namespace });
          cached[name] = seen.map(({ metadata, data }) => metadata.name + data?.value?.trim());
        }),
      );
    await worker('early').ready();

    await maps.remove('gone');
    for (let round = 1; round <= 40; round++) {
      await maps.put('busy', String(round).padEnd(80_000));
      if (round === 20) worker('late');
    }
    await expect.poll(() => cached).toEqual({ early: ['busy40', 'still'], late: ['busy40', 'still'] });
    expect((await eventsState(instance.log)).bytes).toBeLessThanOrEqual(MIB);
    expect(await new Bucket(instance.log).get(HORIZON_KEY)).toBeDefined();
    expect(story(await recorded(instance.log, maps.source))).toContain('deleted gone');
  });
});
