import { expect, test } from 'vitest';
import { deployment } from '../services/admission/constraint-rig.ts';
import { preset } from '../deploy/chart.ts';
import { unique } from '../support/cluster.ts';
import { cli, client, kubectl, namespace, NAMESPACE, podsOf, release, restrictedPod, useCleanCluster } from './rig.ts';

await useCleanCluster();
const extensions = () =>
  kubectl('get', 'crds,mutatingwebhookconfigurations,validatingwebhookconfigurations', '-o', 'name');
const before = await extensions();
const chart = release();
const values = preset('recorder');
await chart.install({ ...values, watcher: { ...values.watcher, replicas: 1 } });
const home = await namespace();
const said = async (...args: string[]) => (await cli(...args, '-n', home)).stdout;

test('every kind of the preset is recorded, with no CRD and no webhook', async () => {
  await chart.test();
  const { sources } = JSON.parse((await cli('status', '-o', 'json')).stdout);
  expect(sources).toHaveLength(values.watcher.record.length);
  expect(await extensions()).toBe(before);
});

test("history, state and why explain the work of Kubernetes' own controllers", async () => {
  const web = deployment(home);
  const { spec: pod } = restrictedPod(home, 'web', {}, { schedulingGates: [{ name: 'example.com/never' }] });
  await client.create({ ...web, spec: { ...web.spec, template: { ...web.spec.template, spec: pod } } });
  await expect.poll(() => said('history', 'deployment/web')).toContain('created');
  const earlier = new Date().toISOString();
  await kubectl('patch', 'deployment/web', '-n', home, '-p', '{"spec":{"replicas":2}}');

  await expect.poll(() => said('history', 'deployment/web')).toContain('spec.replicas: 1 → 2');
  expect(await said('why', 'deployment/web', '--field=spec.replicas')).toMatch(/inferred +written by kubectl-patch/);
  const replicaSet = (await kubectl('get', 'replicasets', '-n', home, '-o', 'name')).trim();
  await expect.poll(() => said('why', replicaSet, '--field=spec.replicas')).toMatch(/1 → 2[^]*kube-controller-manager/);
  const past = JSON.parse(await said('state', 'deployment/web', `--at=${earlier}`, '-o', 'json'));
  expect(past.spec.replicas).toBe(1);
});

test('the API server lets none of its accounts write or read a Secret, and it can be upgraded', async () => {
  const rightsOf = async (account: string) =>
    (
      await kubectl(
        'auth',
        'can-i',
        '--list',
        '--no-headers',
        '-n',
        home,
        `--as=system:serviceaccount:${NAMESPACE}:${account}`,
      )
    )
      .split('\n')
      .map((line) => line.replaceAll(/ +/g, ' '));
  const everyones = await rightsOf('default');
  const accounts = (await kubectl('get', 'serviceaccounts', '-n', NAMESPACE, '-o', 'jsonpath={..metadata.name}')).split(
    ' ',
  );
  const own = (await Promise.all(accounts.map(rightsOf))).flat().filter((line) => !everyones.includes(line));
  expect(own).toContain('pods [] [] [list watch]');
  expect(own.filter((line) => line.startsWith('secrets') || !/\[(list watch|get list)\]$/.test(line))).toEqual([]);
  await chart.upgrade({ access: { readers: [{ kind: 'Group', name: 'support' }] } });
});

test('one value adds the witness, which names who deleted an object, and switching it off removes the webhook', async () => {
  const witness = (enabled: boolean) => chart.upgrade({ features: { witness: { enabled } } });
  const asAnn = (...args: string[]) => kubectl(...args, '-n', home, '--as=ann', '--as-group=system:masters');
  await witness(true);
  await chart.test();
  const configuration = `validatingwebhookconfiguration/tidelog-witness-${NAMESPACE}`;
  await expect.poll(() => kubectl('get', configuration, '-o', 'jsonpath={.webhooks[*].name}')).toContain('configmap.');
  // A write is not witnessed until the Service routes to the new pods, so each attempt makes its own.
  const deleteAndAsk = async () => {
    const name = unique('doomed');
    await kubectl('create', 'configmap', name, '-n', home);
    await asAnn('delete', 'configmap', name);
    return said('why', `configmap/${name}`);
  };
  await expect.poll(deleteAndAsk).toMatch(/witnessed[^]*\bann\b[^]*not authenticated/);

  await kubectl('scale', 'deployment/tidelog-admission', '--replicas=0', '-n', NAMESPACE);
  await expect.poll(() => podsOf('admission')).toEqual([]);
  await asAnn('create', 'configmap', 'unwitnessed');
  await witness(false);
  expect(await extensions()).toBe(before);
});
