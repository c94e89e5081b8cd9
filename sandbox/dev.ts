import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ClusterConfigMap } from '../libs/resources/cluster-config-map.ts';
import { BUILT_IN_CRDS } from '../libs/resources/crds.ts';
import { installCrds } from '../libs/engine/client/install-crds.ts';
import { PauseSet } from '../libs/resources/pause-set.ts';
import { DEFAULT_INSTALL_NAMESPACE } from '../libs/resources/installation.ts';
import type { KubeSettings } from '../libs/shared/kube/settings.ts';
import { KubeTransport } from '../libs/shared/kube/transport.ts';
import { flagOf } from '../libs/shared/process/settings.ts';
import { PACKAGE_ROOT, VERSION } from '../libs/shared/process/version.ts';
import { startCluster, type SandboxCluster } from './cluster.ts';
import { publishDevAddress } from './dev-address.ts';
import type { DevFork } from './fork/dev-fork.ts';
import { startNats } from './nats.ts';
import { freePort } from './ports.ts';
import { prepareWatcher } from './rights.ts';
import { CLI_PATH, startService, type SandboxService, type ServiceOptions } from './services.ts';
import { shellQuote } from '../libs/shared/process/shell-quote.ts';
import type { Supervisor } from './supervisor.ts';
import { findOptionalTool, type Say } from './tools/index.ts';
import { webhookFlags } from './webhooks.ts';

/** The paths of a user's module and of its settings. */
export interface UserCode {
  controllers: string;
  settings: string | undefined;
}

export interface DevOptions extends KubeSettings {
  /** In place of the built-in controllers. */
  code: UserCode | undefined;
  workers: number;
  fork?: DevFork | undefined;
  say: Say;
}

export interface DevEnvironment {
  natsUrl: string;
  /** Undefined on a cluster of the user's. */
  cluster: SandboxCluster | undefined;
  /** Holds `tidelog`, and the sandbox's `kubectl`. */
  binDirectory: string;
  /** All but the workers. */
  services: SandboxService[];
  /** Each call starts a new set, and does not wait for them to be ready. */
  startWorkers: () => Promise<SandboxService[]>;
}

const EXAMPLES = ['cluster-config-map/app-info.yaml', 'mutation/pull-policy.yaml'];
/** Recorded although no controller reads them, so that the history commands can be tried on a rollout. */
const WORKLOADS = ['apps/v1/Deployment', 'apps/v1/ReplicaSet', 'v1/Pod'];

function linkCommands(directory: string, cluster: SandboxCluster | undefined): string {
  const bin = join(directory, 'bin');
  mkdirSync(bin);
  const script = `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(CLI_PATH)} "$@"\n`;
  writeFileSync(join(bin, 'tidelog'), script, { mode: 0o755 });
  if (cluster) symlinkSync(cluster.kubectlPath, join(bin, 'kubectl'));
  return bin;
}

/**
 * A user's controllers bring their own CRDs, but a cluster that cannot be reached should still fail here. A real cluster
 * gets no policy kinds: it may have Gatekeeper's, and its API server could not call a webhook on this machine.
 */
async function prepareCluster(settings: KubeSettings, { code, say }: DevOptions, isOwn: boolean): Promise<void> {
  const transport = await KubeTransport.open(settings, { userAgent: `tidelog/${VERSION}` });
  if (!code) say('Installing the CRDs');
  const crds = code ? [PauseSet] : isOwn ? BUILT_IN_CRDS : [ClusterConfigMap, PauseSet];
  const preparing = code && !isOwn ? transport.json({ method: 'GET', path: '/api' }) : installCrds(transport, crds);
  await preparing.finally(() => transport.close());
}

function argumentsFor(code: UserCode | undefined, webhookUrl: URL | undefined): string[] {
  if (!code) return webhookUrl ? [`--webhook-url=${webhookUrl.href}`] : ['--built-in=cluster-config-map'];
  const settings = code.settings === undefined ? [] : [`--settings=${code.settings}`];
  // A handler that hangs must not hold up a restart.
  return [`--controllers=${code.controllers}`, ...settings, '--shutdown-timeout=1s'];
}

async function startPolicyServices(
  supervisor: Supervisor,
  cluster: SandboxCluster,
  { host, href }: URL,
  shared: Omit<ServiceOptions, 'name'>,
): Promise<SandboxService[]> {
  await cluster.kubectl(['create', 'namespace', DEFAULT_INSTALL_NAMESPACE]);
  const args = [`--listen=${host}`, `--webhook-url=${href}`, '--shutdown-delay=0', '--log-mutations'];
  args.push('--features=mutation,constraints,namespaced-webhooks,witness');
  // The sandbox runs no pods and routes no cluster IPs, so tenants' webhooks are processes on this machine.
  args.push('--tenant-host=127.0.0.1');
  return [
    await startService(supervisor, 'admission', { ...shared, args, name: 'admission' }),
    await startService(supervisor, 'status-aggregator', { ...shared, name: 'aggregator' }),
    await startService(supervisor, 'audit', { ...shared, name: 'audit', args: ['--enable-violation-export'] }),
  ];
}

export async function applyExamples(cluster: SandboxCluster, say: Say): Promise<void> {
  const apply = (files: string[]): Promise<string> =>
    cluster.kubectl(['apply', ...files.map((file) => `--filename=${join(PACKAGE_ROOT, 'examples', file)}`)]);
  await apply(EXAMPLES);
  const until = (object: string, field: string, value: string): Promise<string> =>
    cluster.kubectl(['wait', object, `--for=jsonpath={.status.${field}}=${value}`, '--timeout=60s']);
  await until('clusterconfigmap/app-info', 'syncedNamespaces', '2');
  await until('assign/pull-always', 'byPod[0].enforced', 'true');
  if (!(await findOptionalTool('opa', say))) return;
  await apply(['constraints/required-labels.yaml']);
  await until('constrainttemplate/requiredlabels', 'created', 'true');
  await apply(['constraints/pods-have-owner.yaml']);
  await until('requiredlabels/pods-have-owner', 'byPod[0].enforced', 'true');
}

/** Starts a private NATS, a private cluster unless one is named, and the services, which may not be ready yet. */
export async function startDev(supervisor: Supervisor, options: DevOptions): Promise<DevEnvironment> {
  const { workers, code, context, fork, say } = options;
  const isOwnCluster = options.kubeconfig === undefined && context === undefined;
  // Restored policies would call production's providers and tenants' webhooks.
  const hasPolicy = isOwnCluster && !code && !fork;
  const prepare = (file: string | undefined): Promise<void> =>
    prepareCluster({ kubeconfig: file, context }, options, isOwnCluster);
  const forked = await fork?.startCluster(supervisor, code ? [PauseSet] : [ClusterConfigMap, PauseSet], say);
  const cluster =
    forked ?? (isOwnCluster ? await startCluster(supervisor, { controllerManager: true, prepare, say }) : undefined);
  const kubeconfig = cluster?.kubeconfig ?? options.kubeconfig ?? (process.env.KUBECONFIG || undefined);
  if (!cluster) await prepare(kubeconfig);

  const { url: natsUrl } = await startNats(supervisor, { say });
  say(
    `Starting the watcher${hasPolicy ? ', the webhooks, the audit, the status aggregator' : ''} and ${workers} ${workers === 1 ? 'worker' : 'workers'}`,
  );
  const shared = { natsUrl, kubeconfig, args: context === undefined ? [] : ['--context', context] };
  const watcher = { ...shared, name: 'watcher', ...(cluster && code && { kubeconfig: await prepareWatcher(cluster) }) };
  const watcherArgs = [...shared.args, ...(hasPolicy ? [`--record=${WORKLOADS.join()}`] : [])];
  const services = [await startService(supervisor, 'watcher', { ...watcher, args: watcherArgs })];
  const webhookUrl = hasPolicy ? new URL(`https://127.0.0.1:${await freePort()}`) : undefined;
  if (cluster && webhookUrl) services.push(...(await startPolicyServices(supervisor, cluster, webhookUrl, shared)));
  // The API server of a user's cluster cannot call this machine. The workers then say that they register nothing.
  const flagsOf = cluster && code ? await webhookFlags() : undefined;
  const startWorkers = async (): Promise<SandboxService[]> => {
    const started: SandboxService[] = [];
    for (let number = 1; number <= workers; number++) {
      const flags = Object.entries(flagsOf?.(number - 1) ?? {}).map(([name, value]) => `${flagOf(name)}=${value}`);
      const args = [...shared.args, ...argumentsFor(code, webhookUrl), ...flags];
      const env = { TIDELOG_DEV_CLUSTER: code && (cluster ? 'sandbox' : 'user') };
      const service = { ...shared, args, env, name: `worker-${number}` };
      started.push(await (fork?.startWorker(supervisor, service) ?? startService(supervisor, 'reconcilers', service)));
    }
    return started;
  };
  publishDevAddress(supervisor.directory, natsUrl, { kubeconfig: kubeconfig && resolve(kubeconfig), context });
  return { natsUrl, cluster, binDirectory: linkCommands(supervisor.directory, cluster), services, startWorkers };
}
