import { once } from 'node:events';
import { request, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import { createServer, type AddressInfo } from 'node:net';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { startUi } from '../../scripts/browser.ts';
import { tidelog } from '../support/cli.ts';

const BUNDLE = join(PACKAGE_ROOT, 'examples/debugging/incident.tidelog.gz');
const ROUTES = [
  'state',
  'home',
  'changes',
  'overview',
  'timeline',
  'versions',
  'version',
  'activity',
  'warnings',
  'why',
  'run',
  'replay',
];

const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const secrets = ['--nats-url', 'nats://me:hunter2@127.0.0.1:1', '--nats-password', 'hunter2'];
const fixed = join(PACKAGE_ROOT, 'examples/debugging/controller.ts');
const ui = await startUi(supervisor, ['-f', BUNDLE, '--controllers', fixed, ...secrets]);
const { host, port, searchParams } = new URL(ui.address);
const token = searchParams.get('token') ?? '';
const bearer = { authorization: `Bearer ${token}` };

async function get(path: string, headers: OutgoingHttpHeaders = bearer, method = 'GET') {
  const [response] = (await once(request({ host: '127.0.0.1', port, path, method, headers }).end(), 'response')) as [
    IncomingMessage,
  ];
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

async function ask(path: string) {
  return JSON.parse((await get(`/api/${path}`)).body);
}

test('it holds the port on 127.0.0.1 and on no other address of the machine', async () => {
  const others = Object.values(networkInterfaces()).flatMap(
    (all) => all?.filter((each) => !each.internal && each.family === 'IPv4') ?? [],
  );
  const isFree = async (address: string) => {
    const server = createServer().listen(Number(port), address);
    return once(server, 'listening')
      .then(
        () => true,
        () => false,
      )
      .finally(() => server.close());
  };
  expect(await isFree('127.0.0.1')).toBe(false);
  for (const address of [
    ...others.map((each) => each.address),
    ...(process.platform === 'linux' ? ['127.0.0.2'] : []),
  ]) {
    expect(await isFree(address), address).toBe(true);
  }
});

test.each(['/', ...ROUTES.map((route) => `/api/${route}`)])('%s needs the token', async (path) => {
  expect((await get(path, {})).status).toBe(401);
  expect((await get(`${path}?token=`, {})).status).toBe(401);
  expect((await get(`${path}?token=${token.slice(0, -1)}`, {})).status).toBe(401);
  expect((await get(path, { authorization: `Bearer ${token}x` })).status).toBe(401);
  expect([200, 400]).toContain((await get(`${path}?token=${token}`, {})).status);
});

test('each start has a token of its own', async () => {
  const other = await startUi(supervisor, ['-f', BUNDLE]);
  expect((await get(`/api/state${new URL(other.address).search}`, {})).status).toBe(401);
  expect(token.length).toBeGreaterThanOrEqual(32);
});

test.each([
  { host: 'tidelog.example' },
  { host: `127.0.0.1.example:${port}` },
  { host: `localhost.example:${port}` },
  { host: `example@localhost:${port}` },
  { origin: 'https://tidelog.example' },
  { origin: 'null' },
  { origin: 'http://127.0.0.1:1' },
])('%j is refused, even with the token', async (headers) => {
  for (const path of ['/', '/page.js', '/api/state'])
    expect((await get(path, { ...bearer, ...headers })).status).toBe(403);
});

test.each([
  { host: `localhost:${port}` },
  { host: 'localhost:8080', origin: 'http://localhost:8080' },
  { origin: `http://${host}` },
])('%j is its own', async (headers) => {
  expect((await get('/api/state', { ...bearer, ...headers })).status).toBe(200);
});

test.each(['POST', 'PUT', 'DELETE', 'PATCH', 'OPTIONS'])('%s is refused', async (method) => {
  expect((await get('/api/state', bearer, method)).status).toBe(405);
});

test.each(['/', '/page.js', '/api/state', '/nothing'])('%s comes with a strict policy', async (path) => {
  const { headers } = await get(path);
  const policy = String(headers['content-security-policy']).split('; ');
  expect(policy).toEqual(
    expect.arrayContaining(["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'", "base-uri 'none'"]),
  );
  expect(new Set(policy.flatMap((rule) => rule.split(' ').slice(1)))).toEqual(
    new Set(["'none'", "'self'", "'script'"]),
  );
  expect(headers).toMatchObject({
    'referrer-policy': 'no-referrer',
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
  });
  expect(headers).not.toHaveProperty('access-control-allow-origin');
});

test.each([
  '/../package.json',
  '/page.js/../../server/server.js',
  '//',
  '/%',
  '/api/constructor',
  '/api/__proto__',
  '/api/',
])('there is nothing at %s', async (path) => {
  expect((await get(path)).status).toBe(404);
});

test.each([
  ['timeline?limit=100000', /"limit"/],
  ['timeline?bins=0', /"bins"/],
  ['timeline?until=soon', /"until": Give a time/],
  ['timeline?outcome=fine', /"outcome"/],
  ['version?key=a&at=1.5', /"at"/],
  ['why', /"kind"/],
  ['replay?id=a;b', /"id": Give the id of a run/],
])('%s is a bad question', async (path, message) => {
  const { status, body } = await get(`/api/${path}`);
  expect([status, JSON.parse(body).error]).toEqual([400, expect.stringMatching(message)]);
});

test("a run's command holds no credentials, and finds what the page's replay finds", async () => {
  const report = await tidelog(['replay', '-f', BUNDLE, '--controllers', fixed, '-o', 'json']);
  const [divergence] = JSON.parse(report.stdout).divergences;
  expect((await ask(`run?id=${divergence.run}`)).replay.command).toBe(
    `tidelog replay --file ${BUNDLE} --controllers ${fixed} --run ${divergence.run}`,
  );
  expect(await ask(`replay?id=${divergence.run}`)).toEqual({ verdict: 'diverged', ...divergence });
  expect(await ask('replay?id=--events')).toEqual({
    verdict: 'not-replayable',
    reason: 'No recorded run matches, so none was replayed.',
  });
  expect(ui.process.output()).not.toContain('hunter2');
});

test('what keeps it from starting is said in one line', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void taken.close());
  await once(taken, 'listening');
  const failureOf = async (...args: string[]) => {
    const { code, stderr } = await tidelog(['ui', ...args]);
    return `${code} ${stderr}`;
  };
  expect(await failureOf('-f', BUNDLE, '--port', String((taken.address() as AddressInfo).port))).toMatch(
    /^1 tidelog: Cannot listen on port .* Choose another with --port.\n$/,
  );
  expect(await failureOf('-f', fixed)).toMatch(/^1 tidelog: Cannot read the bundle .*\n$/);
  expect(await failureOf('-f', BUNDLE, '--controllers', 'none.ts')).toMatch(/^1 tidelog: .*none\.ts.*\n$/);
});
