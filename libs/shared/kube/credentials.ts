import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { messageOf, truncate, UserError } from '../process/errors.ts';
import { loadContext, type KubeContext } from './kubeconfig.ts';
import type { KubeSettings } from './settings.ts';

export interface Credential {
  server: string;
  proxyUrl: string | undefined;
  headers: Record<string, string>;
  tls: Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
}

const REUSE_MS = 10_000;

/** Adds what a user's exec plugin or auth provider gives: a token, or a certificate and its key. */
type Plugin = (options: RequestOptions) => Promise<void>;

interface Login extends KubeContext {
  plugin: Plugin | undefined;
}

/** The library runs plugins and keeps their answers until they expire. Only a user who has one pays for its import. */
async function pluginOf({ name, cluster, user }: KubeContext): Promise<Plugin | undefined> {
  if (!user.exec && !user.authProvider) return undefined;
  const { KubeConfig } = await import('@kubernetes/client-node');
  const config = new KubeConfig();
  const contexts = [{ name, cluster: cluster.name, user: user.name }];
  config.loadFromOptions({ clusters: [cluster], users: [user], contexts, currentContext: name });
  return (options) => config.applyToHTTPSOptions(options);
}

function pemOf(file: string | undefined, base64: string | undefined): Buffer | undefined {
  if (file) return readFileSync(file);
  return base64 ? Buffer.from(base64, 'base64') : undefined;
}

/** Files are read each time, since they are rotated in place. */
async function optionsOf({ cluster, user, plugin }: Login): Promise<RequestOptions> {
  const token = user.token ?? (user.tokenFile && readFileSync(user.tokenFile, 'utf8'));
  const options = {
    ca: pemOf(cluster.caFile, cluster.caData),
    cert: pemOf(user.certFile, user.certData),
    key: pemOf(user.keyFile, user.keyData),
    headers: {
      ...(user.username && {
        Authorization: `Basic ${Buffer.from(`${user.username}:${user.password}`).toString('base64')}`,
      }),
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(user.impersonateUser && { 'Impersonate-User': user.impersonateUser }),
    },
  };
  await plugin?.(options);
  return options;
}

async function credentialOf(login: Login): Promise<Credential> {
  const { server, proxyUrl, tlsServerName: servername, skipTLSVerify } = login.cluster;
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new UserError(`The kubeconfig's server "${server}" is not an https:// address.`);
  }
  if (server.startsWith('http:') && !skipTLSVerify && !proxyUrl) {
    throw new UserError(`The kubeconfig's server "${server}" has no TLS. Set insecure-skip-tls-verify to allow that.`);
  }
  const {
    ca,
    cert,
    key,
    headers: given = {},
  } = await optionsOf(login).catch((error: unknown) => {
    // A JSON error quotes what an exec plugin printed, which may be a token.
    const cause = error instanceof SyntaxError ? 'its exec plugin did not print an ExecCredential' : messageOf(error);
    const line = truncate(cause.trim().replace(/\s+/g, ' '), 500);
    throw new UserError(`Cannot get the credentials of the context "${login.name}": ${line}`);
  });
  const headers = Object.fromEntries(
    Object.entries(given).map(([name, value]) => [name.toLowerCase(), String(value).trim()]),
  );
  return { server, proxyUrl, headers, tls: { ca, cert, key, servername, rejectUnauthorized: !skipTLSVerify } };
}

/** The current credential. Concurrent callers share one refresh, since a refresh may run an exec plugin. */
export class Credentials {
  readonly #settings: KubeSettings;
  #login: Login | undefined;
  #current: Credential | undefined;
  #readAt = 0;
  #refreshing: Promise<Credential> | undefined;

  constructor(settings: KubeSettings) {
    this.#settings = settings;
  }

  async current(): Promise<Credential> {
    if (this.#current && performance.now() - this.#readAt < REUSE_MS) return this.#current;
    return (this.#refreshing ??= this.#refresh().finally(() => (this.#refreshing = undefined)));
  }

  /** After a 401. The library caches tokens until they expire, so the whole configuration is read again. */
  discard(refused: Credential): void {
    if (refused !== this.#current) return;
    this.#current = undefined;
    this.#login = undefined;
  }

  async #refresh(): Promise<Credential> {
    if (!this.#login) {
      const context = loadContext(this.#settings);
      this.#login = { ...context, plugin: await pluginOf(context) };
    }
    this.#current = await credentialOf(this.#login);
    this.#readAt = performance.now();
    return this.#current;
  }
}
