import { mkdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { Credentials } from '../../libs/shared/kube/credentials.ts';
import { podKubeconfig } from '../../libs/shared/kube/kubeconfig.ts';
import { UserError } from '../../libs/shared/process/errors.ts';
import { kubeconfigOf, scratch } from './http.ts';

// Reading a kubeconfig opens no connection.
const SERVER = 'https://127.0.0.1:1';
const GOOD = kubeconfigOf(SERVER, { token: 'hunter2' });
const READ = { server: SERVER, headers: { authorization: 'Bearer hunter2' } };
const folder = () => scratch({ onTestFinished });
const read = (kubeconfig?: string, context?: string) => new Credentials({ kubeconfig, context }).current();
const plugin = (script: string) => kubeconfigOf(SERVER, { exec: { command: 'sh', args: ['-c', script] } });

afterEach(() => vi.unstubAllEnvs());

test.for([
  { form: 'a byte order mark', text: `\uFEFF${GOOD}` },
  { form: 'CRLF', text: GOOD.replaceAll('\n', '\r\n') },
  { form: 'a merge key', text: GOOD.replace('token: hunter2', '<<: { token: hunter2 }') },
])('reads a kubeconfig with $form', async ({ text }) => {
  expect(await read(folder().write('config', text))).toMatchObject(READ);
});

test.for([
  { user: { username: 'ada', password: 'hunter2' }, headers: { authorization: `Basic ${btoa('ada:hunter2')}` } },
  { user: { token: 'hunter2', as: 'ada' }, headers: { ...READ.headers, 'impersonate-user': 'ada' } },
  { user: { exec: { command: 'echo', args: ['{"status":{"token":"hunter2"}}'] } }, headers: READ.headers },
  { user: {}, headers: {} },
])('sends the headers of the user $user', async ({ user, headers }) => {
  expect((await read(folder().write('config', kubeconfigOf(SERVER, user)))).headers).toEqual(headers);
});

test('takes certificates from files beside the kubeconfig, from its own text, and from a plugin', async () => {
  const files = folder();
  files.write('ca.pem', 'authority');
  files.write('key.pem', 'key');
  const tlsOf = async (user: object) => {
    const cluster = { server: SERVER, 'certificate-authority': 'ca.pem', 'tls-server-name': 'api.example.com' };
    const config = {
      clusters: [{ name: 'a', cluster }],
      users: [{ name: 'a', user }],
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    };
    const { tls } = await read(files.write('config', JSON.stringify(config)), 'a');
    return [tls.ca, tls.cert, tls.key, tls.servername, tls.rejectUnauthorized].map(String);
  };
  const wanted = ['authority', 'certificate', 'key', 'api.example.com', 'true'];
  const status = { clientCertificateData: 'certificate', clientKeyData: 'key' };

  expect(await tlsOf({ 'client-certificate-data': btoa('certificate'), 'client-key': 'key.pem' })).toEqual(wanted);
  expect(await tlsOf({ exec: { command: 'echo', args: [JSON.stringify({ status })] } })).toEqual(wanted);
});

test.for([
  { host: '127.0.0.1', server: 'https://127.0.0.1:443' },
  { host: '::1', server: 'https://[::1]:443' },
])("finds a pod's API server at $host, and checks it against the service account's authority", ({ host, server }) => {
  const account = '/var/run/secrets/kubernetes.io/serviceaccount';
  expect(podKubeconfig({ KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: '443' })).toMatchObject({
    clusters: [{ server, caFile: `${account}/ca.crt`, skipTLSVerify: false }],
    users: [{ tokenFile: `${account}/token` }],
  });
});

test('merges several files as kubectl does: the first to define a name wins, and missing ones are passed over', async () => {
  const files = folder();
  const list = [
    join(files.directory, 'missing'),
    files.write('empty', ''),
    files.write('user', 'users: [{ name: test, user: { token: hunter2 } }]'),
    files.write('rest', kubeconfigOf(SERVER, { token: 'shadowed' })),
  ].join(delimiter);

  expect(await read(list)).toMatchObject(READ);
  await expect(read(list, 'prod')).rejects.toThrow('no context "prod". Its contexts are: test.');
  await expect(read(join(files.directory, 'missing'))).rejects.toThrow(/Cannot read the kubeconfig .*missing: ENOENT/);
});

test('reads ~/.kube/config as it reads any other', async () => {
  const home = folder();
  vi.stubEnv('HOME', home.directory);
  mkdirSync(join(home.directory, '.kube'));
  home.write('.kube/token', 'hunter2');
  home.write('.kube/config', kubeconfigOf(SERVER, { tokenFile: 'token' }));
  expect(await read()).toMatchObject(READ);

  home.write('.kube/config', GOOD.replace('token:', 'token: ]'));
  await expect(read()).rejects.toThrow(/config: it is not valid YAML at line \d+ \(unexpected token\)\.$/);
});

test.for([
  { fault: 'a stray value', text: '{}\nhunter2\n', says: 'not valid YAML at line 2' },
  { fault: 'a broken block', text: GOOD.replace('hunter2', '|hunter2'), says: 'not valid YAML at line' },
  { fault: 'only a token', text: 'hunter2', says: 'it has no clusters, users and contexts' },
  { fault: 'UTF-16', text: Buffer.from(`\uFEFF${GOOD}`, 'utf16le'), says: 'Save it as UTF-8' },
  { fault: 'a renamed cluster', text: GOOD.replace('name: test', 'name: other'), says: 'has no cluster "test"' },
  { fault: 'nothing', text: '', says: 'Its contexts are: none' },
  { fault: 'a server without a scheme', text: kubeconfigOf('127.0.0.1:1'), says: 'is not an https:// address' },
  {
    fault: 'plain HTTP that it does not allow',
    text: kubeconfigOf('http://127.0.0.1:1').replace('verify: true', 'verify: false'),
    says: 'has no TLS',
  },
  { fault: 'a missing token file', text: kubeconfigOf(SERVER, { tokenFile: 'gone' }), says: 'ENOENT' },
  { fault: 'a plugin that prints a bare token', text: plugin('echo hunter2'), says: 'did not print an ExecCredential' },
  {
    fault: 'a plugin that fails',
    text: plugin('printf "Expired.\\nLog in.\\n" >&2; exit 1'),
    says: 'Expired. Log in.',
  },
])('refuses a kubeconfig with $fault in one line that quotes no key', async ({ text, says }) => {
  const failure = read(folder().write('config', text));
  await expect(failure).rejects.toBeInstanceOf(UserError);
  await expect(failure).rejects.toThrow(says);
  await expect(failure).rejects.not.toThrow(/hunter2|\n/);
});
