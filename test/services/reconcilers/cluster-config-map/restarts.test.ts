import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { installCrds } from '../../../../libs/engine/client/install-crds.ts';
import { ClusterConfigMap } from '../../../../libs/resources/cluster-config-map.ts';
import { BUILT_IN_CRDS } from '../../../../libs/resources/crds.ts';
import { BY_NAME, reconcileCopies } from '../../../../services/reconcilers/cluster-config-map/reconcile.ts';
import { ConfigMap, Namespace, useCluster } from '../../../support/cluster.ts';
import { startInstance, type TestInstance } from '../../../support/instance.ts';
import { ALONE, CONTROLLER, DATA, Fixture } from './helpers.ts';

// The tests run one at a time, since each reads the audit log or stops the only worker. The first needs a cluster without our CRD.
const cluster = await useCluster({
  audit: true,
  crds: false,
  users: ['watcher', 'reconcilers'],
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
const { client } = cluster;

// The services have the permissions that the manual links to, and no others.
const roles = readFileSync(new URL('../../../../examples/cluster-config-map/roles.yaml', import.meta.url), 'utf8');
await cluster.kubectl(['apply', '-f', '-'], roles);
for (const user of ['watcher', 'reconcilers'])
  await cluster.kubectl(['create', 'clusterrolebinding', user, `--clusterrole=tidelog-${user}`, `--user=${user}`]);

/** Resolves with the worker's name, and a function that stops both services. */
async function startServices(instance: TestInstance, workerFlags: Record<string, string> = {}) {
  const watcher = instance.watcher({ kubeconfig: cluster.kubeconfigFor('watcher') });
  const worker = instance.worker(undefined, {
    ...ALONE,
    kubeconfig: cluster.kubeconfigFor('reconcilers'),
    ...workerFlags,
  });
  const stop = async () => {
    await Promise.all([watcher.stop(), worker.stop()]);
  };
  onTestFinished(stop);
  await worker.ready();
  return { name: worker.name, stop };
}

/**
 * Gives a function that lists the workers' calls from now on, without discovery and the look at the pauses while no
 * watcher is up.
 */
function callsFromNow() {
  const before = cluster.calls('reconcilers').length;
  return () =>
    cluster
      .calls('reconcilers')
      .slice(before)
      .flatMap(({ verb, objectRef: ref }) =>
        ref && ref.resource !== 'pausesets'
          ? [[verb, ref.resource, ref.subresource ?? ref.namespace].filter(Boolean).join(' ')]
          : [],
      );
}

async function forceOff(fixture: Fixture) {
  await client.patch(fixture.owner, { merge: { metadata: { finalizers: null } } });
  await fixture.delete();
}

test("upstream's namespaced CRD is neither overwritten nor served, and its copies migrate", async () => {
  const { crd, apiVersion, kind } = ClusterConfigMap;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
  const upstream = { ...crd, spec: { ...crd.spec, scope: 'Namespaced', versions } };
  await cluster.kubectl(['apply', '-f', '-'], stringify(upstream));
  await cluster.kubectl(['wait', '--for=condition=Established', `crd/${crd.metadata.name}`]);
  const instance = await startInstance(cluster);
  const fixture = new Fixture(instance, expect);
  const tenant = await fixture.namespace();
  const old = await fixture.foreign(tenant);
  const spec = { data: DATA, generateTo: { namespaceSelectors: {} }, conflictPolicy: 'Adopt' };
  const items = [
    { ...fixture.owner, spec },
    { apiVersion, kind, metadata: { name: 'no-spec' } },
  ];
  await cluster.kubectl(['create', '-n', tenant, '-f', '-'], stringify({ apiVersion: 'v1', kind: 'List', items }));

  const refusal = await instance.cli('crds', '--install');
  expect(refusal).toMatchObject({ code: 1, stdout: '' });
  expect(refusal.stderr).toMatch(/^tidelog: .*scope Namespaced.*delete that CRD.*Nothing was changed\.\n$/);

  const calls = callsFromNow();
  await startServices(instance);
  await expect.poll(() => instance.runs({ controller: 'namespace', key: tenant })).not.toEqual([]);
  await expect
    .poll(async () => (await instance.status()).failing.map(({ key, error }) => [key, error]))
    .toEqual(
      [fixture.name, 'no-spec'].map((name) => [`${tenant}/${name}`, expect.stringContaining('namespaced') as string]),
    );
  for (const run of await instance.runs({ controller: 'namespace' }))
    expect(run).toMatchObject({ outcome: { result: 'success' }, requeues: [] });
  expect(calls()).toEqual([]);

  await cluster.kubectl(['delete', `crd/${crd.metadata.name}`]);
  expect(await instance.cli('crds', '--install')).toMatchObject({ code: 0, stderr: '' });
  await fixture.create({ conflictPolicy: 'Adopt' });
  await fixture.reports('Synced', { configMaps: [{ namespace: tenant, uid: old.metadata.uid }] });
  await fixture.delete();
});

const installOurs = () => installCrds(cluster.transport, BUILT_IN_CRDS);

describe('cost', () => {
  beforeAll(installOurs);

  test('a settled cluster gets no call at all, through a restart and a resync', async () => {
    const instance = await startInstance(cluster);
    const { stop } = await startServices(instance);
    const fixtures = [
      new Fixture(instance, expect),
      new Fixture(instance, expect),
      new Fixture(instance, expect),
    ] as const;
    const [healthy, conflicted, invalid] = fixtures;
    await healthy.settled(2, { binaryData: { blob: 'AB==' }, template: { labels: { app: 'shop' } } });
    await conflicted.foreign(await conflicted.namespace());
    await conflicted.create();
    await conflicted.reports('Conflict', { failedNamespaces: 1 });
    await invalid.create({ binaryData: { region: '' } });
    await invalid.reports('InvalidSpec');
    await stop();

    const calls = callsFromNow();
    const { name } = await startServices(instance, { resync: '1s' });
    for (const [controller, key] of [
      [CONTROLLER, healthy.name],
      [CONTROLLER, conflicted.name],
      ['namespace', 'default'],
    ]) {
      const sweeps = async () =>
        (await instance.runs({ controller, key, worker: name })).filter(({ causes }) =>
          causes.some(({ type }) => type === 'sweep'),
        ).length;
      await expect.poll(sweeps, { interval: 200, message: key }).toBeGreaterThanOrEqual(2);
    }
    await invalid.nudge();
    expect(calls()).toEqual([]);
    for (const fixture of fixtures) await fixture.delete();
    expect(cluster.calls('reconcilers').filter(({ responseStatus }) => responseStatus?.code === 403)).toEqual([]);
  });

  test('a namespace event costs calls for that namespace alone, plus status', async () => {
    const instance = await startInstance(cluster);
    await startServices(instance);
    const [fixture, bystander] = [new Fixture(instance, expect), new Fixture(instance, expect)];
    await Promise.all([fixture.settled(5), bystander.settled(2)]);
    // A write can be read before it is in the audit log.
    await Promise.all([fixture.nudge(), bystander.nudge()]);

    const calls = callsFromNow();
    const namespace = await fixture.namespace();
    await fixture.reports('Synced', { syncedNamespaces: 6 });
    await fixture.label(namespace, { unrelated: 'label' });
    await fixture.label(namespace, { team: null });
    await fixture.reports('Synced', { syncedNamespaces: 5 });
    const status = 'update clusterconfigmaps status';
    await expect
      .poll(calls)
      .toEqual([`create configmaps ${namespace}`, status, `delete configmaps ${namespace}`, status]);
  });
});

describe('changes made while nothing ran', () => {
  beforeAll(installOurs);

  test('the cluster state alone decides, whatever happened while nothing ran', async () => {
    const instance = await startInstance(cluster);
    const { stop } = await startServices(instance);
    const fixture = () => new Fixture(instance, expect);
    const [relabelled, excluded, abandoned, orphaned] = [fixture(), fixture(), fixture(), fixture()];
    const [reborn, interrupted, switched, cutLoose] = [fixture(), fixture(), fixture(), fixture()];
    const [[left = '', kept = ''], [banned = ''], , [orphan = ''], [dropped = '', taken = ''], [first = ''], , loose] =
      await Promise.all([
        relabelled.settled(2),
        excluded.settled(1),
        abandoned.settled(2),
        orphaned.settled(1, { deletionPolicy: 'Orphan' }),
        reborn.settled(2),
        interrupted.settled(2),
        switched.settled(1, { deletionPolicy: 'Orphan' }),
        cutLoose.settled(1),
      ]);
    await stop();

    await relabelled.label(left, { team: null });
    const added = await relabelled.namespace();
    await Promise.all([abandoned, orphaned, reborn].map(forceOff));
    await reborn.label(dropped, { team: null });
    const { metadata } = await reborn.create({ data: { life: 'second' } });
    await client.delete(interrupted.owner);
    await client.delete(interrupted.at(first));
    await switched.edit({ deletionPolicy: 'Delete' });
    await client.delete(switched.owner);
    // The garbage collector has finished its part of `--cascade=orphan` before the controller hears of it.
    await client.delete(cutLoose.owner);
    await cutLoose.patchMap(loose[0] ?? '', { metadata: { ownerReferences: null } });

    await startServices(instance, { excludeNamespaces: banned });
    await relabelled.isIn([kept, added]);
    await excluded.isIn([]);
    await abandoned.isIn([]);
    await expect.poll(async () => (await orphaned.map(orphan)).metadata.labels).toBeUndefined();
    await orphaned.isIn([orphan], DATA);
    await reborn.isIn([taken], { life: 'second' });
    expect((await reborn.map(taken)).metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
    await Promise.all([interrupted.isGone(), switched.isGone(), cutLoose.isGone()]);
    expect([...(await interrupted.maps()), ...(await switched.maps())]).toEqual([]);
    await cutLoose.isIn(loose);
  });

  test('a copy that was cut loose is tied to its owner again, unless that is being deleted unseen', async () => {
    const instance = await startInstance(cluster);
    const { stop } = await startServices(instance);
    const [staying, leaving] = [new Fixture(instance, expect), new Fixture(instance, expect)];
    const [[repaired = ''], [orphan = '']] = await Promise.all([staying.settled(1), leaving.settled(1)]);
    await stop();
    await staying.patchMap(repaired, { metadata: { ownerReferences: null } });
    await leaving.patchMap(orphan, { metadata: { ownerReferences: null } });

    const passed = new Set<string>();
    instance.watcher();
    instance.worker((manager) =>
      manager
        .controller('overtaken', ClusterConfigMap)
        .reads(Namespace)
        .watches(ConfigMap, ({ metadata }) => [metadata.name])
        .index(ConfigMap, BY_NAME, ({ metadata }) => [metadata.name])
        .onChange('sync', async (key, owner, run) => {
          const copy = run.cache.byIndex(ConfigMap, BY_NAME, key)[0];
          if (!owner || owner.metadata.deletionTimestamp || !copy || copy.metadata.ownerReferences) return;
          if (key === leaving.name) await client.delete(owner);
          await reconcileCopies(owner, { excludedNamespaces: [] }, run);
          passed.add(key);
        }),
    );
    await expect.poll(() => [passed.has(staying.name), passed.has(leaving.name)]).toEqual([true, true]);
    expect((await staying.map(repaired)).metadata.ownerReferences).toHaveLength(1);
    expect((await leaving.map(orphan)).metadata.ownerReferences).toBeUndefined();
  });
});
