import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { yamlLines } from '../libs/shared/yaml/format.ts';

const ADMIN = 'admin';

/** The keys, tokens and kubeconfigs of one cluster. */
export class Credentials {
  readonly tokenFile: string;
  readonly serviceAccountKeyFile: string;
  readonly certDirectory: string;
  /** The API server writes this file on its first start: the serving certificate, then the authority that signed it. */
  readonly certFile: string;
  readonly adminToken = newToken();
  readonly #directory: string;
  readonly #tokens: Map<string, string>;

  /** `masters` may do anything, as the administrator may. */
  constructor(directory: string, users: string[], masters: string[] = []) {
    if (users.includes(ADMIN)) throw new Error(`The user name "${ADMIN}" is taken by the sandbox's administrator`);
    this.#directory = directory;
    this.#tokens = new Map([...users, ...masters].map((user) => [user, newToken()])).set(ADMIN, this.adminToken);
    this.tokenFile = join(directory, 'tokens.csv');
    this.serviceAccountKeyFile = join(directory, 'service-accounts.key');
    this.certDirectory = join(directory, 'certs');
    this.certFile = join(this.certDirectory, 'apiserver.crt');

    const rows = [...this.#tokens].map(([user, token]) => {
      const quoted = `"${user.replaceAll('"', '""')}"`;
      return [token, quoted, quoted, ...([ADMIN, ...masters].includes(user) ? ['system:masters'] : [])].join(',');
    });
    writePrivate(this.tokenFile, `${rows.join('\n')}\n`);
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writePrivate(this.serviceAccountKeyFile, privateKey.export({ type: 'sec1', format: 'pem' }));
  }

  kubeconfigFor(user: string = ADMIN): string {
    if (!this.#tokens.has(user)) throw new Error(`The sandbox has no user "${user}"; list it in the users option`);
    return join(this.#directory, `${encodeURIComponent(user)}.kubeconfig`);
  }

  writeKubeconfigs(server: string): void {
    const cluster = { server, 'certificate-authority-data': readFileSync(this.certFile, 'base64') };
    for (const [user, token] of this.#tokens) {
      const kubeconfig = {
        apiVersion: 'v1',
        kind: 'Config',
        clusters: [{ name: 'sandbox', cluster }],
        users: [{ name: user, user: { token } }],
        contexts: [{ name: 'sandbox', context: { cluster: 'sandbox', user } }],
        'current-context': 'sandbox',
      };
      writePrivate(this.kubeconfigFor(user), `${yamlLines(kubeconfig).join('\n')}\n`);
    }
  }
}

function newToken(): string {
  return randomBytes(24).toString('hex');
}

function writePrivate(path: string, content: string | Buffer): void {
  writeFileSync(path, content, { mode: 0o600 });
}
