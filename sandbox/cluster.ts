import { randomUUID } from 'node:crypto';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { launchApiServer, prepareAudit } from './api-server.ts';
import { Credentials } from './credentials.ts';
import { launchEtcd } from './etcd.ts';
import type { Supervisor } from './supervisor.ts';
import { findOptionalTool, findTool, type Say } from './tools/index.ts';

/** Under the administrator's name, the witness could not tell its writes from a person's. */
const CONTROLLER_MANAGER = 'system:kube-controller-manager';

export interface ClusterOptions {
  /** Runs kube-controller-manager if it can be found or installed. */
  controllerManager?: boolean;
  /** Further users, who have no rights until RBAC grants some. */
  users?: string[];
  /** Writes a JSON line to `auditLog` for each finished request, at the Metadata level. */
  audit?: boolean;
  /** These flags come last, so they override the sandbox's single-valued flags. */
  apiServerArgs?: string[];
  controllerManagerArgs?: string[];
  /** Runs before the controller manager starts. Its garbage collector takes up to 30 s to notice a later CRD. */
  prepare?: (kubeconfig: string, etcdUrl: string) => Promise<unknown>;
  say?: Say;
}

export interface SandboxCluster {
  readonly url: string;
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  kubeconfigFor(user: string): string;
  readonly etcdUrl: string;
  readonly etcdDirectory: string;
  /** The file exists only with the `audit` option. */
  readonly auditLog: string;
  readonly hasControllerManager: boolean;
  readonly kubectlPath: string;
  /** Runs kubectl as the administrator. Resolves to stdout, and rejects with stderr. */
  kubectl(args: string[], input?: string): Promise<string>;
  stopApiServer(): Promise<void>;
  startApiServer(): Promise<void>;
  stopEtcd(): Promise<void>;
  startEtcd(): Promise<void>;
}

export async function startCluster(supervisor: Supervisor, options: ClusterOptions = {}): Promise<SandboxCluster> {
  const { say } = options;
  const etcdPath = await findTool('etcd', say);
  const apiServerPath = await findTool('kube-apiserver', say);
  const kubectlPath = await findTool('kubectl', say);
  const managerPath = options.controllerManager ? await findOptionalTool('kube-controller-manager', say) : undefined;

  const directory = await mkdtemp(join(supervisor.directory, 'cluster-'));
  const credentials = new Credentials(directory, options.users ?? [], managerPath ? [CONTROLLER_MANAGER] : []);
  const kubeconfig = credentials.kubeconfigFor();
  const etcdDirectory = join(directory, 'etcd');
  const auditLog = join(directory, 'audit.log');

  say?.('Starting etcd and kube-apiserver');
  const etcd = await launchEtcd(supervisor, etcdPath, etcdDirectory);
  // The API server backs off for a second if its first connection to etcd fails.
  await etcd.server.start();
  const api = await launchApiServer(supervisor, apiServerPath, credentials, [
    `--etcd-servers=${etcd.url}`,
    // The plugin refuses pods until their service account exists, and only the controller manager creates those.
    ...(managerPath ? [] : ['--disable-admission-plugins=ServiceAccount']),
    ...(options.audit ? await prepareAudit(join(directory, 'audit-policy.json'), auditLog) : []),
    ...(options.apiServerArgs ?? []),
  ]);
  await api.server.start();
  credentials.writeKubeconfigs(api.url);
  await options.prepare?.(kubeconfig, etcd.url);

  if (managerPath) {
    say?.('Starting kube-controller-manager');
    const args = [...controllerManagerArgs(directory, credentials), ...(options.controllerManagerArgs ?? [])];
    const manager = supervisor.spawn('kube-controller-manager', managerPath, args, { graceMs: 0 });
    await manager.waitUntilReady(() => api.serves('/api/v1/namespaces/default/serviceaccounts/default'));
  }

  async function kubectl(args: string[], input?: string): Promise<string> {
    const stdoutFile = join(directory, `kubectl-${randomUUID()}.out`);
    const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(directory, 'kubectl-cache'), KUBERC: 'off' };
    const child = supervisor.spawn('kubectl', kubectlPath, args, { env, input, stdoutFile });
    const { code, signal } = await child.exited;
    try {
      if (code !== 0) throw new Error(`kubectl ${args.join(' ')} failed: ${signal ?? child.output().trim()}`);
      return await readFile(stdoutFile, 'utf8');
    } finally {
      await Promise.all([rm(stdoutFile, { force: true }), rm(child.logFile, { force: true })]);
    }
  }

  return {
    url: api.url,
    kubeconfig,
    kubeconfigFor: (user) => credentials.kubeconfigFor(user),
    etcdUrl: etcd.url,
    etcdDirectory,
    auditLog,
    hasControllerManager: managerPath !== undefined,
    kubectlPath,
    kubectl,
    stopApiServer: () => api.server.process.kill(),
    startApiServer: () => api.server.start(),
    stopEtcd: () => etcd.server.process.kill(),
    startEtcd: () => etcd.server.start(),
  };
}

function controllerManagerArgs(directory: string, credentials: Credentials): string[] {
  return [
    `--kubeconfig=${credentials.kubeconfigFor(CONTROLLER_MANAGER)}`,
    '--leader-elect=false',
    '--secure-port=0',
    `--root-ca-file=${credentials.certFile}`,
    `--service-account-private-key-file=${credentials.serviceAccountKeyFile}`,
    // The controller manager creates this folder, by default under /usr.
    `--flex-volume-plugin-dir=${join(directory, 'volume-plugins')}`,
    '--kube-api-qps=200',
    '--kube-api-burst=400',
  ];
}
