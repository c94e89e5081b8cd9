import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../sandbox/ports.ts';
import { withoutOwnSettings } from '../../sandbox/services.ts';
import { cacheDirectory } from '../../sandbox/tools/index.ts';
import { isRunning, supervisorForTest } from '../sandbox/helpers.ts';
import { tidelog } from '../support/cli.ts';
import { ESCAPE, startCommand } from './helpers.ts';

const run = promisify(execFile);

async function childrenOf(parent: number) {
  const { stdout } = await run('ps', ['-A', '-o', 'ppid=,pid=']);
  const rows = stdout.split('\n').map((row) => row.trim().split(/\s+/).map(Number));
  return rows.flatMap(([ppid, pid = 0]) => (ppid === parent ? [pid] : []));
}

/** Stands for the cluster and the NATS that a developer's shell points at. */
async function startDecoy(directory: string) {
  const port = await freePort();
  const decoy = { connections: 0, kubeconfig: join(directory, 'production'), address: `127.0.0.1:${port}` };
  const server = createServer((socket) => (decoy.connections++, socket.destroy()));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'production',
    clusters: [{ name: 'production', cluster: { server: `https://${decoy.address}` } }],
    contexts: [{ name: 'production', context: { cluster: 'production' } }],
  };
  writeFileSync(decoy.kubeconfig, JSON.stringify(config));
  return decoy;
}

test('dev runs on a sandbox whatever the shell says, its advice works as printed, and it leaves nothing', async () => {
  const supervisor = await supervisorForTest();
  const [temporary, cache] = [join(supervisor.directory, 'tmp'), join(supervisor.directory, 'cache')];
  for (const directory of [temporary, cache]) mkdirSync(directory);
  // A cache of its own, so that a developer's running `tidelog dev` stays the one that their commands find.
  if (existsSync(join(cacheDirectory(), 'tools'))) symlinkSync(join(cacheDirectory(), 'tools'), join(cache, 'tools'));
  const decoy = await startDecoy(supervisor.directory);
  const shell = {
    ...withoutOwnSettings(),
    TMPDIR: temporary,
    TIDELOG_CACHE_DIR: cache,
    KUBECONFIG: decoy.kubeconfig,
    KUBECACHEDIR: join(supervisor.directory, 'kubectl'),
    NATS_URL: `nats://${decoy.address}`,
  };

  const dev = startCommand(supervisor, ['dev'], shell);
  await dev.waitUntilReady(() => dev.output().includes('Ctrl-C stops everything'));
  const welcome = dev.output();
  expect(welcome).not.toContain(ESCAPE);
  expect(welcome).toMatch(/^ +billing +app-info .*\n +shop +app-info /m);
  const exports = welcome.match(/^ +export .*$/gm) ?? [];
  expect(exports.join()).toContain(`export KUBECONFIG=${temporary}`);
  const things = [...welcome.matchAll(/^\d\. .*\n +(.*)$/gm)].map(([, command = '']) => command);
  expect(things).toHaveLength(3);
  const [follow = '', edit = '', mutate = ''] = things;

  const script = (command: string) => ['-c', [...exports, command].join('\n')];
  const type = async (command: string) =>
    (await run('sh', script(command), { env: { ...process.env, ...shell } })).stdout;
  const columns = 'custom-columns=:metadata.namespace,:data.region';
  const copies = async () =>
    (await type(`kubectl get cm -A --field-selector metadata.name=app-info -o ${columns}`)).trim().split(/\s+/);
  const tail = supervisor.spawn('tail', 'sh', script(`exec ${follow}`), { env: shell });
  await tail.waitUntilReady(() => tail.output().includes('Following'));
  await type(edit);
  await expect.poll(() => tail.output()).toMatch(/run +success +cluster-config-map app-info .*update ConfigMap ×2/);
  await expect.poll(() => tail.output()).toMatch(/event +modified +ClusterConfigMap app-info/);
  expect(await type('kubectl label namespace scratch managed=true && tidelog status')).toMatch(
    /^worker-2 +reconcilers +active/m,
  );
  await expect.poll(copies).toEqual(['billing', 'eu-west', 'scratch', 'eu-west', 'shop', 'eu-west']);
  expect((await type(`{ ${mutate}; } 2>&1`)).trim()).toMatch(
    /^Warning: \[pods-have-owner\] the label owner is missing\n +imagePullPolicy: Always$/,
  );
  await tail.stop();
  const { changes } = JSON.parse(await type('tidelog changes -n shop --since 1h -o json'));
  expect(changes).toContainEqual(expect.objectContaining({ key: 'app-info', change: 'modified' }));
  expect(changes).not.toContainEqual(expect.objectContaining({ key: 'shop/kube-root-ca.crt' }));

  // Checked first, so that the command below cannot fall back on the default address.
  expect(exports.join()).toContain(`NATS_URL=${readFileSync(join(cache, 'dev-nats-url'), 'utf8')}`);
  expect((await tidelog(['status'], { ...shell, NATS_URL: undefined })).stdout).toContain('cluster-config-map');

  const children = await childrenOf(dev.pid);
  expect(children.length).toBeGreaterThanOrEqual(8);
  dev.signal('SIGINT');
  expect(await dev.exited).toEqual({ code: 0, signal: null });
  expect(children.filter(isRunning)).toEqual([]);
  expect(readdirSync(temporary)).toEqual([]);
  expect(existsSync(join(cache, 'dev-nats-url'))).toBe(false);
  expect(decoy.connections).toBe(0);
});
