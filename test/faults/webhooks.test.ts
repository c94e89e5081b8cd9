import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { freePort } from '../../sandbox/ports.ts';
import { awaitWebhooksInForce } from '../../sandbox/webhooks.ts';
import { ConfigMap, Secret, useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';

const cluster = await useCluster();
const module = fileURLToPath(new URL('modules/webhooks.ts', import.meta.url));

test('a module with only webhooks starts and answers without NATS, and outlives its stray errors', async () => {
  const instance = await startInstance(cluster);
  await instance.nats.kill();
  const address = `127.0.0.1:${await freePort()}`;
  const webhookUrl = `https://${address}`;
  const flags = [`--controllers=${module}`, `--listen=${address}`, `--webhook-url=${webhookUrl}`, '--shutdown-delay=0'];
  const { url, process: child } = await instance.spawn('reconcilers', flags);
  await child.waitUntilReady(async () => (await fetch(`${url}/readyz`)).ok);
  await awaitWebhooksInForce(cluster.transport, { webhookUrl });

  const key = btoa('hunter2');
  const create = () =>
    cluster.client.create({ ...Secret, metadata: { namespace: 'default', name: 's' }, data: { key } });
  await expect(create()).rejects.toThrow('no Secrets');
  await expect.poll(() => child.output().match(/a webhook left an error unhandled/g)).toHaveLength(2);
  await expect(create()).rejects.toThrow('no Secrets');
  await child.stop();
  expect(await child.exited).toMatchObject({ code: 0 });
  expect(child.output()).not.toContain(key);
});

test('writes go on with the witness frozen or dead, and a new one keeps the rules and its records while NATS is away', async () => {
  const instance = await startInstance(cluster);
  // The test before leaves a webhook that refuses Secrets, and so the witness's certificate.
  await cluster.kubectl(['delete', 'validatingwebhookconfigurations', '--all']);
  const namespace = await cluster.namespace();
  instance.watcher({ record: 'v1/ConfigMap' });
  const address = `127.0.0.1:${await freePort()}`;
  const webhookUrl = `https://${address}`;
  const flags = ['--features=witness', `--listen=${address}`, `--webhook-url=${webhookUrl}`, '--shutdown-delay=0'];
  const create = (name: string) => cluster.client.create({ ...ConfigMap, metadata: { namespace, name } });
  const witnessed = async () => (await instance.requests()).map(({ object }) => object.name);
  const configuration = () =>
    cluster.kubectl(['get', 'validatingwebhookconfiguration/tidelog-witness-default', '-o', 'json']);

  const first = await instance.spawn('admission', flags);
  await expect.poll(configuration).toContain('configmaps');
  await awaitWebhooksInForce(cluster.transport, { webhookUrl });
  await create('alive');
  await expect.poll(witnessed).toEqual(['alive']);
  const registered = await configuration();

  first.process.signal('SIGSTOP');
  await create('frozen');
  await first.process.kill();
  await create('dead');

  await instance.nats.kill();
  await (await instance.spawn('admission', flags)).ready();
  expect(await configuration()).toBe(registered);
  await create('without-nats');
  await instance.nats.start();
  await expect.poll(witnessed).toEqual(['alive', 'without-nats']);
});
