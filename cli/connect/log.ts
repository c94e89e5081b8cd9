import { kubeSettings } from '../../libs/shared/kube/settings.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { messageOf, UserError } from '../../libs/shared/process/errors.ts';
import {
  matching,
  resolveSettings,
  text,
  type SettingsOf,
  type SettingTable,
} from '../../libs/shared/process/settings.ts';
import { VERSION } from '../../libs/shared/process/version.ts';
import { devAddress } from '../../sandbox/dev-address.ts';
import type { Access } from './access.ts';
import { forwardToFolder, withDataDir } from './data-dir.ts';

/** How a command finds the log. Without defaults, so that what the user has chosen can be told from what they have not. */
export const inspectSettings = {
  ...logSettings,
  natsUrl: {
    ...logSettings.natsUrl,
    default: undefined,
    help: 'the NATS servers; by default a running "tidelog dev", then the install in the cluster',
  },
  instance: { ...logSettings.instance, default: undefined, help: "the instance; by default the install's, or tidelog" },
  dataDir: { value: 'folder', help: 'read the log of the "tidelog run" that has this data folder', parse: text },
  kubeconfig: { ...kubeSettings.kubeconfig, env: false, help: 'find the install in this cluster' },
  context: { ...kubeSettings.context, help: 'find the install in the cluster of this kubeconfig context' },
  installNamespace: {
    value: 'name',
    help: 'find the install in this namespace',
    parse: matching(/^[a-z0-9-]{1,63}$/, 'Give the name of a namespace.'),
  },
} satisfies SettingTable;

export type InspectSettings = SettingsOf<typeof inspectSettings>;

interface Opened {
  log: LogConnection;
  /** Closes the port-forward and the transport under the connection. */
  close?: () => Promise<void>;
}

/** Undefined if there is no cluster or no install, unless the user has said that there is one. */
async function openInstall(settings: InspectSettings, access: Access, isAsked: boolean): Promise<Opened | undefined> {
  const cluster = { ...settings, kubeconfig: settings.kubeconfig ?? (process.env.KUBECONFIG || undefined) };
  if (!isAsked && !(await import('../../libs/shared/kube/kubeconfig.ts')).hasCredentials(cluster)) return undefined;
  const { KubeTransport } = await import('../../libs/shared/kube/transport.ts');
  const { connectToInstall, findInstall } = await import('./install.ts');
  const transport = await KubeTransport.open(cluster, { userAgent: `tidelog/${VERSION}` });
  const install = await findInstall(transport, settings);
  if (install) {
    const { log, close } = await connectToInstall(transport, install, access);
    return { log, close: () => transport.close().finally(close) };
  }
  await transport.close();
  if (!isAsked) return undefined;
  const place = settings.installNamespace === undefined ? '' : ` in the namespace ${settings.installNamespace}`;
  throw new UserError(
    `The cluster at ${transport.server} has no Helm release of Tidelog${place}, and no active "tidelog run".`,
  );
}

/** A reader needs no password and follows the folder, so that it outlasts a restart of `tidelog run`. */
async function openFolder(settings: InspectSettings, folder: string, access: Access): Promise<Opened> {
  const { natsUrl = [], instance = '', ...asEngine } = withDataDir(settings);
  const forward = access === 'reader' ? await forwardToFolder(folder) : undefined;
  const asReader = forward && { natsUser: undefined, natsPassword: undefined, forwardedPort: forward.port };
  const { LogConnection: Connection } = await import('../../libs/shared/nats/connection.ts');
  try {
    const log = await Connection.open({ ...asEngine, natsUrl, instance, ...asReader }, 'tidelog-cli');
    return { log, close: async () => forward?.close() };
  } catch (error) {
    forward?.close();
    throw new UserError(
      `The NATS of the "tidelog run" on ${folder} does not answer. That process has died, or has stopped its NATS because it cannot renew its Lease with the API server.`,
      { cause: error },
    );
  }
}

async function open(settings: InspectSettings, access: Access): Promise<Opened> {
  const { natsUrl, dataDir, instance, kubeconfig, context, installNamespace } = settings;
  if (dataDir !== undefined && !natsUrl) return openFolder(settings, dataDir, access);
  const isClusterAsked = (kubeconfig ?? context ?? installNamespace) !== undefined;
  const dev = natsUrl || isClusterAsked ? undefined : devAddress();
  const installed = natsUrl || dev ? undefined : await openInstall(settings, access, isClusterAsked);
  if (installed) return installed;
  const defaults = resolveSettings(logSettings, { natsUrl: dev, instance }, {});
  const direct = { ...settings, natsUrl: natsUrl ?? defaults.natsUrl, instance: defaults.instance };
  const { LogConnection: Connection } = await import('../../libs/shared/nats/connection.ts');
  return { log: await Connection.open(direct, 'tidelog-cli') };
}

/** The client library has many classes of error and no common one, so all but a mistake in our code count. */
function isFromNats(error: unknown): boolean {
  return ![TypeError, RangeError, ReferenceError].some((type) => error instanceof type);
}

export async function withLog<T>(
  settings: InspectSettings,
  use: (log: LogConnection) => Promise<T>,
  access: Access = 'reader',
): Promise<T> {
  const { log, close } = await open(settings, access);
  try {
    return await use(log);
  } catch (error) {
    if (error instanceof UserError || !isFromNats(error)) throw error;
    const advice = 'Check that it is healthy, has JetStream enabled, and lets these credentials use it.';
    throw new UserError(`Cannot read the log in NATS at ${log.address} (${messageOf(error)}). ${advice}`);
  } finally {
    await log.close();
    await close?.();
  }
}
