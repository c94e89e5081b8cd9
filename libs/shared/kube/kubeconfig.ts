import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
// The library's main entry loads its whole generated client, which costs a second and 40 MiB. This file of it loads nothing.
import {
  newClusters,
  newContexts,
  newUsers,
  type Cluster,
  type Context,
  type User,
} from '@kubernetes/client-node/dist/config_types.js';
import { parseDocument } from 'yaml';
import { messageOf, UserError } from '../process/errors.ts';
import type { KubeSettings } from './settings.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const SERVICE_ACCOUNT_TOKEN = `${SERVICE_ACCOUNT}/token`;

/** The context in use. The paths of its files are absolute. */
export interface KubeContext {
  name: string;
  cluster: Cluster;
  user: User & { tokenFile?: string | undefined };
}

interface WrittenConfig {
  clusters?: unknown;
  users?: { user?: { tokenFile?: string } }[] | null;
  contexts?: unknown;
  'current-context'?: string;
}

interface Kubeconfig {
  clusters: Cluster[];
  users: KubeContext['user'][];
  contexts: Context[];
  currentContext: string | undefined;
}

/** A YAML parser's messages quote the file, which holds keys, so only the place of a mistake is told. */
function parseKubeconfig(text: string): WrittenConfig {
  if (text.includes('\0')) throw new Error('it is not UTF-8 text. Save it as UTF-8.');
  const document = parseDocument(text, { merge: true });
  const [error] = document.errors;
  if (error) {
    const mistake = error.code.toLowerCase().replaceAll('_', ' ');
    throw new Error(`it is not valid YAML at line ${error.linePos?.[0].line} (${mistake}).`);
  }
  const written: unknown = document.toJS() ?? {};
  if (typeof written !== 'object' || Array.isArray(written)) throw new Error('it has no clusters, users and contexts.');
  return written as WrittenConfig;
}

function readKubeconfig(file: string): Kubeconfig {
  const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
  try {
    const written = parseKubeconfig(readFileSync(file, 'utf8'));
    return {
      clusters: newClusters(written.clusters).map((cluster) => ({ ...cluster, caFile: beside(cluster.caFile) })),
      users: newUsers(written.users).map((user, index) => ({
        ...user,
        certFile: beside(user.certFile),
        keyFile: beside(user.keyFile),
        tokenFile: beside(written.users?.[index]?.user?.tokenFile),
      })),
      contexts: newContexts(written.contexts),
      currentContext: written['current-context'],
    };
  } catch (error) {
    throw new UserError(`Cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
}

/** What a pod has in place of a kubeconfig. */
export function podKubeconfig(env: NodeJS.ProcessEnv): Kubeconfig {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '' } = env;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const name = 'inClusterContext';
  return {
    clusters: [{ name, server, caFile: `${SERVICE_ACCOUNT}/ca.crt`, skipTLSVerify: false }],
    users: [{ name, tokenFile: SERVICE_ACCOUNT_TOKEN }],
    contexts: [{ name, cluster: name, user: name }],
    currentContext: name,
  };
}

/** As in kubectl, a list may name files that do not exist. If none does, reading them tells the user so. */
function kubeconfigFiles({ kubeconfig }: KubeSettings): string[] {
  const named = kubeconfig?.split(delimiter).filter(Boolean);
  const present = (named ?? [join(homedir(), '.kube', 'config')]).filter((file) => existsSync(file));
  return present.length > 0 ? present : (named ?? []);
}

/** Whether there is anything to read. It may still be unusable. */
export function hasCredentials(settings: KubeSettings): boolean {
  const inPod = settings.kubeconfig === undefined ? [SERVICE_ACCOUNT_TOKEN] : [];
  return [...kubeconfigFiles(settings), ...inPod].some((file) => existsSync(file));
}

export function loadContext(settings: KubeSettings): KubeContext {
  const parts = kubeconfigFiles(settings).map(readKubeconfig);
  if (parts.length === 0) {
    if (!hasCredentials(settings)) {
      throw new UserError('Found no cluster to talk to. Set KUBECONFIG, or run in a pod with a service account.');
    }
    parts.push(podKubeconfig(process.env));
  }
  // As in kubectl, the first file to define a name wins.
  const name = settings.context ?? parts.find((part) => part.currentContext)?.currentContext ?? '';
  const contexts = parts.flatMap((part) => part.contexts);
  const context = contexts.find((each) => each.name === name);
  if (!context) {
    const known = contexts.map((each) => each.name).join(', ') || 'none';
    throw new UserError(`The kubeconfig has no context "${name}". Its contexts are: ${known}.`);
  }
  const cluster = parts.flatMap((part) => part.clusters).find((each) => each.name === context.cluster);
  if (!cluster) {
    throw new UserError(`The kubeconfig has no cluster "${context.cluster}", which its context "${name}" names.`);
  }
  const user = parts.flatMap((part) => part.users).find((each) => each.name === context.user);
  return { name, cluster, user: user ?? { name: 'anonymous' } };
}
