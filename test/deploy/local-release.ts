import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { freePort } from '../../sandbox/ports.ts';
import { startService, type ServiceCommand } from '../../sandbox/services.ts';
import { findTool } from '../../sandbox/tools/index.ts';
import { tidelog } from '../support/cli.ts';
import { Secret, type TestCluster } from '../support/cluster.ts';
import { named, render, type Manifest } from './chart.ts';

export const NAMESPACE = 'tidelog';

/**
 * The chart on a sandbox, which has no kubelet. Its pods' containers run as local processes, with their own arguments,
 * variables and service accounts; only their addresses differ. `extraArgs`, by Deployment, stand in for an image's own.
 */
export async function startRelease(cluster: TestCluster, values: object, extraArgs: Record<string, string[]> = {}) {
  const { supervisor, client } = cluster;
  const manifests = await render(values);
  await cluster.namespace({}, NAMESPACE);
  const items = manifests.filter(({ kind }) => kind !== 'Pod');
  await cluster.kubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  if (items.some(({ kind }) => kind === 'CustomResourceDefinition'))
    await cluster.kubectl(['wait', '--for=condition=Established', 'crds', '--all']);

  const kubeconfigOf = async (account: string) => {
    const config = parse(readFileSync(cluster.kubeconfig, 'utf8'));
    config.users[0].user = { token: (await cluster.kubectl(['create', 'token', account, '-n', NAMESPACE])).trim() };
    const file = join(supervisor.directory, `${account}.kubeconfig`);
    writeFileSync(file, JSON.stringify(config));
    return file;
  };
  const secretValue = async (name: string, key: string) =>
    atob((await client.get(Secret, `${NAMESPACE}/${name}`)).data?.[key] ?? '');
  const environmentOf = async ({ env }: Manifest, podName: string) => {
    const variables: Record<string, string> = {};
    for (const { name, value, valueFrom } of env) {
      const { secretKeyRef: secret, fieldRef: field } = valueFrom ?? {};
      if (secret) variables[name] = await secretValue(secret.name, secret.key);
      else if (field) variables[name] = field.fieldPath === 'metadata.name' ? podName : NAMESPACE;
      else variables[name] = value.replaceAll(/\$\((\w+)\)/g, (_: string, other: string) => variables[other]);
    }
    return variables;
  };
  const runJob = async (name: string) => {
    const { serviceAccountName, containers } = named(manifests, 'Job', name).spec.template.spec;
    return tidelog(containers[0].args, { KUBECONFIG: await kubeconfigOf(serviceAccountName) });
  };
  const setup = await runJob('tidelog-setup');
  if (setup.code !== 0) throw new Error(setup.stderr);

  const address = `127.0.0.1:${await freePort()}`;
  const config = atob(named(manifests, 'Secret', 'tidelog-nats-config').data['nats.conf'])
    .replace('listen: 4222\nhttp: 8222', `listen: "${address}"`)
    .replace('"/run/nats/nats.pid"', JSON.stringify(join(supervisor.directory, 'nats.pid')))
    .replace('"/data/of-1"', JSON.stringify(join(supervisor.directory, 'nats')));
  const configFile = join(supervisor.directory, 'nats.conf');
  writeFileSync(configFile, config);
  const env = await environmentOf(
    named(manifests, 'StatefulSet', 'tidelog-nats').spec.template.spec.containers[0],
    'nats-0',
  );
  const nats = supervisor.spawn('nats-server', await findTool('nats-server'), ['--config', configFile], { env });
  await nats.waitUntilReady(() => nats.output().includes('Listening for client connections'));

  const listen = `127.0.0.1:${await freePort()}`;
  const start = async ({ metadata: { name }, spec }: Manifest) => {
    const { serviceAccountName, containers } = spec.template.spec;
    const [command, ...given] = containers[0].args as [ServiceCommand, ...string[]];
    const args = [...given, ...(extraArgs[name] ?? [])].flatMap((arg) => {
      const [, service] = /^--webhook-service=(.*)/.exec(arg) ?? [];
      if (service === undefined) return arg.replace(/^--listen=.*/, `--listen=${listen}`);
      return [
        `--webhook-url=https://${listen}`,
        ...(service === name && name in extraArgs ? [`--webhook-name=${name}`] : []),
      ];
    });
    const { NATS_URL: _inCluster, ...variables } = await environmentOf(containers[0], name);
    const kubeconfig = await kubeconfigOf(serviceAccountName);
    return startService(supervisor, command, { name, natsUrl: address, kubeconfig, args, env: variables });
  };
  const services = await Promise.all(manifests.filter(({ kind }) => kind === 'Deployment').map(start));
  await Promise.all(services.map((service) => service.ready()));

  const natsUser = async (user: string) => ({
    NATS_URL: address,
    NATS_USER: user,
    NATS_PASSWORD: await secretValue(`tidelog-nats-${user}`, 'password'),
  });
  return { nats, services, natsUser, runJob, kubeconfigOf };
}
