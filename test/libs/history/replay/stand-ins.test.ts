import { createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { installCrds } from '../../../../libs/engine/client/install-crds.ts';
import type { Manager } from '../../../../libs/engine/index.ts';
import { openLiveArchive } from '../../../../libs/history/archive/live-archive.ts';
import { OfflineCode } from '../../../../libs/history/replay/offline-code.ts';
import { replayRuns } from '../../../../libs/history/replay/replay-runs.ts';
import { readSecretsFile } from '../../../../libs/history/secrets-file.ts';
import { ConfigMap, Secret, useCluster } from '../../../support/cluster.ts';
import { useInstance } from '../../../support/scene.ts';
import { Widget, widgetScene } from '../../../support/widget.ts';
import { codeOf, verdictsOf } from './helpers.ts';

const cluster = await useCluster({ crds: false });
const instance = await useInstance(cluster);
const { client } = cluster;
await installCrds(cluster.transport, [Widget.crd]);
const scene = await widgetScene(instance);
const { namespace } = scene;

const ADMIN = { password: 'x7Kq9ZpL2mVw8RtB', token: 'Hq4Lw9Xc2Vb7Nm1Z', user: 'root', mode: 'strict' };
const MORE = { config: '{"size":"huge"}', count: '7', colour: 'teal' };
const stringData = { ...ADMIN, ...MORE };
await client.create({ ...Secret, metadata: { namespace, name: 'admin' }, stringData });

const backwards = (text: string) => Buffer.from(text).reverse().toString();
const isLax = (mode: string) => mode === 'lax';
const sum = (text: string, algorithm = 'sha256') => createHash(algorithm).update(text).digest('hex');

/** Each Widget's name picks a handler. `edit` names a change to the code. */
function operator(edit = '', onCall = () => {}) {
  return (manager: Manager) => {
    const widgets = manager.controller(scene.controller, Widget, { namespace });
    const valuesOf = async (run, name: string): Promise<Record<string, string>> => {
      const secret = await run.client.find(Secret, { namespace, name });
      return Object.fromEntries(Object.entries(secret?.data ?? {}).map(([key, text]) => [key, atob(text as string)]));
    };
    widgets.generates('children', { kinds: [Secret, ConfigMap] }, async ({ metadata: { name } }, _status, run) => {
      if (name !== 'database' && name !== 'issued') return [];
      const old = edit === 'anew' ? undefined : (await valuesOf(run, name)).password;
      const draw = () => randomBytes(18).toString('base64url');
      const password = old ?? (name === 'issued' ? await run.effect('draw', draw) : draw());
      const url = `postgres://app:${password}@${name}`;
      const secret = { ...Secret, metadata: { name }, stringData: { username: 'app', password, url } };
      const checksum = edit === 'constant' ? 'none' : sum(password, edit === 'sha3' ? 'sha3-256' : 'sha256');
      const data = { size: edit === 'field' ? '0' : '1', ...(edit !== 'dropped' && { checksum }) };
      return [...(edit === 'pruned' && old ? [] : [secret]), { ...ConfigMap, metadata: { name }, data }];
    });
    widgets.onStatus(
      'act',
      async ({ metadata: { name }, spec }, status, run) => {
        onCall();
        if (name === 'database' || name === 'issued') return;
        const { password, token, user, mode, config, count, colour } = await valuesOf(run, 'admin');
        if (!password) throw new Error('there is no password');
        const send = (input: object) => run.effect('send', () => true, { input });
        if (name === 'login') {
          if (edit === 'recast') console.debug(password);
          const sent = { swapped: token, constant: 'changeme', recast: backwards(password) }[edit];
          await send({
            authorization: `Basic ${btoa(`${user}:${password}`)}`,
            url: `https://${edit === 'literal' ? 'other' : 'admin'}:${encodeURIComponent(password)}@db`,
            password: sent ?? password,
            days: edit === 'input' ? 0 : edit === 'branch' && isLax(mode) ? 1 : 30,
            nonce: edit === 'clock' ? String(Date.now()) : edit === 'random' ? String(Math.random()) : 'first',
          });
        } else if (name === 'rotation') {
          if (status.note !== sum(password)) await send({ password });
          status.note = sum(password);
        } else if (name === 'failure') {
          throw new Error(`cannot log in as ${user}`);
        } else if (name === 'copy') {
          if (edit === 'chatty') for (const text of ['copying', password, backwards(password)]) run.log.info(text);
          run.event(await run.client.get(Widget, { namespace, name }), 'Normal', 'Read', `found ${btoa(password)}`);
          await run.effect('echo', () => ({ echo: password }), { input: { basic: `Basic ${btoa(`me:${password}`)}` } });
          await run.client.apply({ ...Secret, metadata: { namespace, name }, data: { password: btoa(password) } });
          throw new Error(`cannot use ${password}`);
        } else if (name === 'equal') await send({ isStrict: mode === 'strict' });
        else if (name === 'prefix') await send({ isStrict: mode.startsWith('str') });
        else if (name === 'number') await send({ isMany: Number(count) > 5 });
        else if (name === 'spec') await send({ isListed: colour === spec.parts[0] });
        else if (name === 'parse') status.note = JSON.parse(config).size;
        else if (name === 'caught') {
          try {
            status.note = JSON.parse(config).size;
          } catch {
            status.note = 'unknown';
          }
        }
      },
      { condition: 'Ready' },
    );
  };
}

const NATURAL = ['database', 'issued', 'login', 'rotation', 'failure', 'copy'];
const BRANCHING = ['equal', 'prefix', 'number', 'spec', 'parse', 'caught'];
const worker = instance.worker(operator());
await worker.ready();
for (const size of [1, 2]) {
  for (const name of [...NATURAL, ...BRANCHING]) await scene.widget(size, ['teal'], name);
  const hasRun = async (name: string) => (await scene.read(name)).status?.conditions?.[0]?.observedGeneration === size;
  for (const name of [...NATURAL, ...BRANCHING]) await vi.waitUntil(() => hasRun(name), 60_000);
}
const isRecorded = async (name: string) => (await scene.runs()).filter(({ key }) => key.endsWith(name)).length > 1;
for (const name of [...NATURAL, ...BRANCHING]) await vi.waitUntil(() => isRecorded(name), 60_000);
await worker.stop();
const archive = await openLiveArchive(instance.log);
const [{ codeVersion }] = await scene.runs();
const stored = JSON.stringify({ kind: 'SecretList', items: (await client.list(Secret, { namespace })).items });
const folder = mkdtempSync(join(tmpdir(), 'stand-ins-'));
writeFileSync(join(folder, 'secrets.json'), stored);
const secrets = readSecretsFile(join(folder, 'secrets.json'));
rmSync(folder, { recursive: true });

async function replay(name: string, edit = '', more = {}, sinceMs?: number) {
  const query = { controller: scene.controller, key: `${namespace}/${name}`, sinceMs };
  const all = await verdictsOf(archive, { ...codeOf(operator(edit)), ...more }, query);
  const found = all.filter(({ word }) => word !== 'aborted');
  const text = JSON.stringify(found.map(({ verdict }) => verdict));
  return { words: [...new Set(found.map(({ word }) => word))], last: found.at(-1)?.word, text };
}

test.for(NATURAL)('%s is the same, whether or not the code is known to be unchanged', async (name) => {
  for (const more of [{ version: codeVersion }, {}, { secrets }]) {
    const { words, text } = await replay(name, '', more);
    expect(words, `${Object.keys(more).join()} ${text}`).toEqual(['same']);
  }
});

test('a checksum is shown as depending on a Secret', async () => {
  expect((await replay('database')).text).toContain(`patch ConfigMap ${namespace}/database: data.checksum`);
});

test.for(BRANCHING)('%s is not replayable with stand-ins, and the same with real values', async (name) => {
  expect((await replay(name, '', { version: codeVersion })).words).toEqual(['secret']);
  expect((await replay(name)).words).toEqual(['secret']);
  expect((await replay(name, '', { secrets })).words).toEqual(['same']);
});

test.for([
  ...['field', 'pruned', 'anew', 'constant', 'dropped'].map((edit) => ['database', edit]),
  ...['input', 'literal', 'swapped', 'constant', 'clock', 'random'].map((edit) => ['login', edit]),
])('%s with the edit "%s" diverges', async ([name, edit]) => {
  const runs = await Readable.from(
    archive.runs({ controller: scene.controller, key: `${namespace}/${name}` }),
  ).toArray();
  const { last, text } = await replay(name, edit, {}, runs.at(-1)?.startedAt);
  expect(last, text).toBe('diverged');
});

test('a run that repeats the path and spec of an earlier one is not probed again', async () => {
  const count = vi.fn();
  const code = codeOf((manager: Manager) => operator('', count)(manager));
  const query = { controller: scene.controller, key: `${namespace}/login` };
  const [run] = await Readable.from(archive.runs(query)).toArray();
  const playsFor = async (times: number) => {
    count.mockClear();
    const runs = Readable.from(Array.from({ length: times }, () => run));
    await replayRuns(archive, runs, new OfflineCode(code), (_run, verdict) => expect(verdict?.verdict).toBe('same'));
    return count.mock.calls.length;
  };
  const once = await playsFor(1);
  expect((await playsFor(2)) - once).toBeLessThan(once / 3);
});

test('a new branch on a value is not the same', async () => {
  expect((await replay('login', 'branch')).words).toEqual(['secret']);
});

test('real values show another checksum algorithm, but only those of the recorded version', async () => {
  expect((await replay('database', 'sha3', { secrets })).last).toBe('diverged');
  const stale = secrets.map((secret) => ({ ...secret, resourceVersion: '1' }));
  expect((await replay('equal', '', { secrets: stale })).words).toEqual(['secret']);
});

test('no real value is printed, even one that the handler has recast', async () => {
  const debug = vi.fn();
  vi.stubGlobal('console', { ...console, debug });
  const results = [await replay('login', 'recast', { secrets }), await replay('login', 'swapped', { secrets })];
  vi.unstubAllGlobals();
  expect(results.map(({ words }) => words)).toEqual([['diverged'], ['diverged']]);
  expect(debug).not.toHaveBeenCalled();
  for (const value of [ADMIN.password, ADMIN.token, backwards(ADMIN.password)])
    expect(JSON.stringify(results)).not.toContain(value);
});

test('a run that fails again shows its place and its log lines, and no real value in them', async () => {
  const { words, text } = await replay('copy', 'chatty', { secrets });
  expect(words).toEqual(['same']);
  expect(JSON.parse(text)[0].failure).toMatchObject({
    outcome: { error: expect.stringContaining('cannot use <secret:') },
    logs: [{ message: 'copying' }, { message: expect.stringContaining('<secret:') }, { message: '<secret:withheld>' }],
    stack: expect.stringContaining('stand-ins.test.ts'),
  });
  for (const value of [ADMIN.password, backwards(ADMIN.password)]) expect(text).not.toContain(value);
});
