import { expect, test } from 'vitest';
import { tidelog } from '../support/cli.ts';
import { useCluster } from '../support/cluster.ts';
import { preset } from './chart.ts';
import { startRelease } from './local-release.ts';

const cluster = await useCluster({ crds: false });
const values = preset('recorder');
const release = await startRelease(cluster, {
  ...values,
  features: { ...values.features, witness: { enabled: true } },
});

test("with only the chart's rights, the recorder records every kind and its witness covers them", async () => {
  const sources = async () =>
    JSON.parse((await tidelog(['status', '-o', 'json'], await release.natsUser('reader'))).stdout).sources;
  await expect.poll(sources).toMatchObject(values.watcher.record.map(() => ({ state: 'complete' })));
  expect(await sources()).toContainEqual(expect.objectContaining({ name: 'Event with type=Warning' }));

  const configuration = 'validatingwebhookconfiguration/tidelog-witness-tidelog';
  const covered = async () =>
    (await cluster.kubectl(['get', configuration, '-o', 'jsonpath={.webhooks[*].rules[0].resources[0]}']))
      .split(' ')
      .sort();
  const resources: string[] = values.watcher.record.map(({ resource }: { resource: string }) => resource);
  await expect.poll(covered).toEqual(resources.filter((each) => !/^events$|webhookconf/.test(each)).sort());

  const witness = release.services.find(({ name }) => name === 'tidelog-admission');
  await cluster.kubectl(['create', 'role', 'reader', '--verb=get', '--resource=pods']);
  await expect.poll(async () => (await fetch(`${witness?.url}/metrics`)).text()).toMatch(/result="recorded"\} [1-9]/);
  expect(witness?.process.output()).not.toMatch(/forbidden|permissions violation/i);
});
