import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Progress } from '../../../cli/output/progress.ts';
import { PendingRequest } from '../../../libs/shared/records/requests.ts';
import { parseYamlDocuments } from '../../../libs/shared/yaml/parse.ts';
import { ESCAPE, expectOneLine } from '../../cli/helpers.ts';
import { POLLING } from '../shared/nats.ts';
import { tidelog } from '../../support/cli.ts';
import { ConfigMap, Secret, useCluster } from '../../support/cluster.ts';
import { useInstance } from '../../support/scene.ts';
import { requestOf } from './witness/helpers.ts';

const cluster = await useCluster({ crds: false });
const instance = await useInstance(cluster);
const { client } = cluster;
const bundle = join(cluster.supervisor.directory, 'incident.tidelog.gz');
const SECRET_VALUE = 'value-of-the-secret';
const LEAK = 'password-in-a-config-map';
const NASTY = { text: `${ESCAPE}[2Jline\ntrailing \n\u009b`, flag: 'no', mode: '0644' };

const put = (name: string, data: Record<string, string>, labels = {}) =>
  client.apply({ ...ConfigMap, metadata: { namespace: 'shop', name, labels }, data });
const runsOf = async (name: string) => (await instance.runs({ key: `shop/${name}` })).length;
const offline = (...args: string[]) => tidelog([...args, '-f', bundle]);
let [first, leaked, exported] = ['', '', ''];

beforeAll(async () => {
  await cluster.namespace({}, 'shop');
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': SECRET_VALUE };
  await client.create({
    ...Secret,
    metadata: { namespace: 'shop', name: 'db', annotations },
    stringData: { password: SECRET_VALUE },
  });
  const worker = instance.worker((manager) => {
    manager.controller('maps', ConfigMap).onChange('log', (_key, map, run) => run.log.info('saw', { data: map?.data }));
    manager.controller('secrets', Secret).onChange('read', async (_key, secret, run) => {
      if (secret) run.log.info('read', await run.client.get(Secret, secret.metadata));
    });
  });
  await worker.ready();
  const positionOf = async (name: string, data: Record<string, string>) => {
    const before = await runsOf(name);
    await put(name, data, { app: name });
    await vi.waitUntil(async () => (await runsOf(name)) > before, POLLING);
    return String((await instance.events()).at(-1)?.sequence);
  };
  await client.create({
    ...ConfigMap,
    metadata: { namespace: 'shop', name: 'nasty', labels: { app: 'nasty' } },
    data: NASTY,
  });
  first = await positionOf('app', { colour: 'blue' });
  await positionOf('app', { colour: 'green' });
  leaked = await positionOf('leaky', { password: LEAK });
  await positionOf('leaky', {});
  await vi.waitUntil(() => runsOf('db'), POLLING);

  const { stdout } = await instance.cli('forget', 'configmap', 'leaky', '-n', 'shop', '-o', 'json');
  expect(JSON.parse(stdout)).toMatchObject({ key: 'shop/leaky', versions: 1, runs: 2 });
  exported = (await instance.cli('export', '-f', bundle)).stdout;
});

describe.concurrent('tidelog export', () => {
  test("writes no Secret's value and nothing that was forgotten, and says what it wrote", () => {
    const text = gunzipSync(readFileSync(bundle)).toString();
    expect(text).toContain('"data":{"password":null}');
    expect(text).toContain('"controller":"secrets"');
    for (const value of [SECRET_VALUE, btoa(SECRET_VALUE), LEAK]) expect(text).not.toContain(value);
    expect(exported).toMatch(/Secret \(no values\) +1 +0\n[^]*secrets +1 +0\n[^]*forget": 1/);
  });

  test('needs a file', async () => expectOneLine(expect, await instance.cli('export'), '-f'));
});

test('the files of a glob, or of repeated flags, are one history', async () => {
  const [early, late] = [`${bundle}.early, too.gz`, `${bundle}.late.gz`];
  await instance.cli('export', '-f', early, '--until', leaked);
  await instance.cli('export', '-f', late, '--since', first);
  const app = ['configmap/app', '-n', 'shop'];
  const [whole, joined, why] = await Promise.all([
    offline('history', ...app),
    tidelog(['history', '-f', late, early, ...app]),
    tidelog(['why', ...app, '-f', late, '-f', early]),
  ]);
  expect(whole.stdout).toContain('green');
  expect(joined.stdout).toBe(whole.stdout);
  expect(why.stdout).toContain('green');
});

test("a user's name can be left out of a bundle, and erased", async () => {
  const user = 'alice@example.com';
  const app = await client.get(ConfigMap, 'shop/app');
  await new PendingRequest(requestOf(user, app, undefined)!).store(instance.log);
  const exportTo = async (name: string, ...flags: string[]) => {
    const { stdout } = await instance.cli('export', '-f', `${bundle}.${name}`, ...flags);
    return [stdout, gunzipSync(readFileSync(`${bundle}.${name}`)).includes(user)];
  };
  expect(await Promise.all([exportTo('named'), exportTo('nameless', '--without-users')])).toEqual([
    [expect.stringContaining('1 witnessed request, with user names'), true],
    [expect.stringContaining('requests are left out'), false],
  ]);
  expectOneLine(expect, await instance.cli('forget', '--user', user, '-n', 'shop'), 'everywhere');
  expect((await instance.cli('forget', '--user', user)).stdout).toContain(
    `Erased 1 request and 0 violations of ${user}`,
  );
  expect(instance.logs()).not.toContain(user);
});

describe.concurrent('tidelog state', () => {
  test('prints an object as it was, from the log and from a bundle', async () => {
    const args = ['state', 'configmap/app', '-n', 'shop', '--at', first, '-o', 'json'];
    const [live, bundled] = await Promise.all([instance.cli(...args), offline(...args)]);
    expect(JSON.parse(live.stdout)).toMatchObject({ kind: 'ConfigMap', data: { colour: 'blue' } });
    expect(live.stdout).not.toContain('managedFields');
    expect(bundled).toEqual(live);
  });

  test('prints YAML that reads back as the object, and has no control character', async () => {
    const { stdout } = await offline('state', 'cm', '-l', 'app=nasty', '-o', 'yaml', '--show-managed-fields');
    const object = await client.get(ConfigMap, 'shop/nasty');
    expect(parseYamlDocuments(stdout)).toMatchObject([{ kind: 'List', items: [object] }]);
    expect(stdout).not.toMatch(/(?!\n)\p{Cc}/u);
  });

  test('prints tables and names', async () => {
    const [table, names] = await Promise.all([
      offline('state', 'cm', '-A'),
      offline('state', '-n', 'shop', '-o', 'name'),
    ]);
    expect(table.stdout).toMatch(/^NAMESPACE +NAME +VERSION +AGE\n[^]*^shop +app +\d+ +[\d.]+s$/m);
    expect(table.stderr).toContain('at the end of the bundle');
    expect(names.stdout).toBe('configmap/app\nconfigmap/leaky\nconfigmap/nasty\nsecret/db\n');
  });

  test('reports a gap, and prints the rest', async () => {
    expect(await offline('state', 'cm', '-n', 'shop', '--at', leaked, '-o', 'name')).toEqual({
      code: 1,
      stdout: 'configmap/app\nconfigmap/nasty\n',
      stderr: expect.stringMatching(/"tidelog forget" left a gap: ConfigMap shop\/leaky/),
    });
  });

  test.for([
    [['--at', '2020-01-01T00:00:00Z'], 'The earliest point is'],
    [['--at', '999999'], 'The latest point is'],
    [['pods'], '--record'],
    [['cm/app', '--at', '1'], 'was not being recorded at position 1'],
  ] as const)('refuses %j', async ([args, message]) => expectOneLine(expect, await offline('state', ...args), message));
});

test('progress is one line on a terminal, and nothing elsewhere', async () => {
  const written: Record<string, string> = { true: '', false: '' };
  const lines = [true, false].map(
    (isTTY) => new Progress({ isTTY, columns: 12, write: (text) => (written[`${isTTY}`] += text) }),
  );
  await expect
    .poll(() => {
      for (const line of lines) line.update(() => `a${ESCAPE}[2J and much more`);
      return written.true;
    })
    .not.toBe('');
  for (const line of lines) line.clear();
  expect(written).toEqual({ true: `\r${ESCAPE}[Ka\\u001b[2J \r${ESCAPE}[K`, false: '' });
});
