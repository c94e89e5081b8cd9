import { randomBytes } from 'node:crypto';
import { describe, test, vi } from 'vitest';
import { forgetUser } from '../../../../cli/commands/archive/forget.ts';
import type { Manager } from '../../../../libs/engine/index.ts';
import { openLiveArchive } from '../../../../libs/history/archive/live-archive.ts';
import { explain } from '../../../../libs/history/why/explain.ts';
import { codeOf, verdictsOf } from '../../history/replay/helpers.ts';
import { ConfigMap, useCluster } from '../../../support/cluster.ts';
import { startInstance } from '../../../support/instance.ts';
import { useInstance } from '../../../support/scene.ts';
import { addControllers, FREE, LAB, MANY, RING } from './controllers.ts';

const cluster = await useCluster({ crds: false });
const { client } = cluster;
await Promise.all([LAB, RING, FREE].map((name) => cluster.namespace({}, name)));
const instance = await useInstance(cluster);
const worker = instance.worker(addControllers);
await worker.ready();

type Data = Record<string, string>;
const named = (name: string, namespace = LAB) => ({ ...ConfigMap, metadata: { namespace, name } });
const put = (name: string, data: Data, namespace = LAB) => client.create({ ...named(name, namespace), data });
const set = (name: string, data: Data, namespace = LAB) => client.patch(named(name, namespace), { merge: { data } });
const until = <T>(condition: () => T | Promise<T>, interval = 25) =>
  vi.waitUntil(condition, { timeout: 80_000, interval });
const has = (name: string, field: string, value: string, namespace = LAB) =>
  until(async () => (await client.find(ConfigMap, `${namespace}/${name}`))?.data?.[field] === value);
const logged = (message: string, key: string) =>
  worker.lines
    .filter((line) => line.includes(message) && line.includes(`"key":"${key}"`))
    .map((line) => JSON.parse(line) as object);
const slowings = (key: string) => logged('slowing a key', key);
const slowedIn = async (key: string) => (await instance.status()).slowed.filter((each) => each.key === key);
const why = async (name: string, namespace = LAB) =>
  explain(await openLiveArchive(instance.log), { kind: 'cm', name, namespace });

describe.concurrent('a key is slowed', () => {
  test('in a fight with another controller, which every report names, and recovers when that ends', async ({
    expect,
  }) => {
    const key = `${RING}/app`;
    await put('app', { color: 'grey' }, RING);
    await until(async () => (await slowedIn(key)).length === 2, 250);
    const status = await instance.cli('status');
    const metrics = await worker.registry.metrics();
    for (const [controller, rival] of [
      ['red', 'tidelog.dev/blue'],
      ['blue', 'tidelog.dev/red'],
    ]) {
      const loop = { pattern: 'fight', kind: 'ConfigMap', object: key, fields: ['data.color'], rivals: [rival] };
      expect(slowings(key)).toContainEqual(expect.objectContaining({ level: 'warn', controller, ...loop }));
      expect(status.stdout).toMatch(
        new RegExp(`^${key} +${controller} .* ConfigMap ${key} +${rival} +data.color$`, 'm'),
      );
      expect(metrics).toContain(`tidelog_slowed_keys{controller="${controller}"} 1`);
      expect(metrics).toContain(
        `tidelog_loop_info{controller="${controller}",kind="ConfigMap",field="data.color",rival="${rival}"} 1`,
      );
    }
    // A run's record is stored after its write.
    await vi.waitFor(
      async () => {
        const { stdout } = await instance.cli('why', 'cm/app', '-n', RING);
        expect(stdout).toContain(`Fight: blue ${key} and red ${key} keep overwriting data.color.`);
        expect(stdout).toMatch(
          /slowed by \S+ for a loop with tidelog\.dev\/(red|blue) on ConfigMap ring\/app: data\.color/,
        );
      },
      { timeout: 80_000, interval: 250 },
    );

    await set('app', { truce: 'white' }, RING);
    await has('app', 'color', 'white', RING);
    const runs = await instance.runs({ controller: 'red', key });
    const waits = runs.flatMap(({ loop, startedAt }, at) =>
      loop ? [(runs[at + 1]?.startedAt ?? Infinity) - startedAt >= loop.delayMs] : [],
    );
    expect(new Set(waits)).toEqual(new Set([true]));
  });

  test('when it wakes itself, blocks no other key meanwhile, and is cleared once it stops', async ({ expect }) => {
    await put('spin', { do: 'stamp' });
    await until(() => slowings('lab/spin').length > 0);
    await set('spin', { do: 'guard' });
    expect(slowings('lab/spin')).toMatchObject([{ pattern: 'alone', object: 'lab/spin', fields: ['data.count'] }]);
    await has('spin', 'color', 'green');
    expect(Number((await client.get(ConfigMap, 'lab/spin')).data?.count)).toBeLessThan(MANY);
    await until(() => logged('a loop has ended', 'lab/spin').length > 0);
    await until(async () => (await slowedIn('lab/spin')).length === 0, 250);

    const runs = await instance.runs({ controller: LAB });
    const { startedAt: from = 0 } = runs.find(({ key, loop }) => key === 'lab/spin' && loop) ?? {};
    const { startedAt: to = 0 } = runs.find(({ key, startedAt }) => key === 'lab/spin' && startedAt > from) ?? {};
    expect(to - from).toBeGreaterThanOrEqual(1000);
    expect(runs.filter(({ startedAt }) => startedAt > from && startedAt < to)).not.toEqual([]);
  });

  test('in a fight with an outside tool', async ({ expect }) => {
    await put('guarded', { do: 'guard' });
    for (let round = 0; round < MANY && slowings('lab/guarded').length === 0; round++) {
      await set('guarded', { color: `shade ${round}` });
      await has('guarded', 'color', 'green');
    }
    expect(slowings('lab/guarded')).toMatchObject([{ pattern: 'fight', fields: ['data.color'], rivals: ['test'] }]);
    expect((await why('guarded')).fight).toEqual({
      fields: ['data.color'],
      parties: [
        { certainty: 'proven', controller: LAB, key: 'lab/guarded' },
        { certainty: 'inferred', manager: 'test' },
      ],
    });
  });

  test('when what it creates keeps being deleted', async ({ expect }) => {
    await put('kept', { do: 'keep' });
    for (let round = 0; round < MANY && slowings('lab/kept').length === 0; round++)
      await client.delete(await until(() => client.find(ConfigMap, 'lab/kept.child')));
    expect(slowings('lab/kept')).toMatchObject([
      { pattern: 'fight', object: 'lab/kept.child', fields: [], rivals: [] },
    ]);
    expect((await why('kept.child')).fight).toEqual({
      fields: [],
      parties: [{ certainty: 'unknown' }, { certainty: 'proven', controller: LAB, key: 'lab/kept' }],
    });
  });

  test('when it keeps rewriting a Secret, whose value is told to nobody', async ({ expect }) => {
    await put('vault', { do: 'rotate' });
    const [slowed] = await until(async () => (await slowedIn('lab/vault')).length > 0 && slowedIn('lab/vault'), 250);
    await set('vault', { do: '' });
    expect(slowed).toMatchObject({ pattern: 'alone', kind: 'Secret', object: 'lab/vault.child', fields: ['data'] });
    expect(worker.lines.join() + JSON.stringify(await instance.runs({ key: 'lab/vault' }))).not.toMatch(
      /hunter|aHVudGVy/,
    );
  });

  // Beside the others, so that some key is always waiting for the controller's one run at a time.
  describe('but not one that', () => {
    test.for([
      ['follows a source that flips', 'follow', 'follow.child', (round: number) => ({ value: String(round % 2) })],
      ['takes two writes for each change', 'steps', 'steps', (round: number) => ({ value: String(round) })],
      ['marks each request as done', 'serve', 'serve', (round: number) => ({ value: String(round), state: 'pending' })],
      ['clears each request', 'drain', 'drain', (round: number) => ({ value: String(round) })],
    ] as const)('%s', async ([, name, input, change], { expect }) => {
      await put(name, { do: name });
      if (input !== name) await put(input, {});
      for (let round = 0; round < (name === 'steps' ? 55 : 30); round++) {
        await set(input, change(round));
        await has(name, 'seen', change(round).value);
      }
      expect(slowings(`lab/${name}`)).toEqual([]);
    });

    test.for([
      ['counts on a timer', 'tick', LAB],
      ['makes one child after another, and notes its progress', 'breed', LAB],
      ['is allowed its loops', 'stamp', FREE],
    ] as const)('%s', async ([, name, namespace], { expect }) => {
      await put(name, { do: name, until: String(MANY) }, namespace);
      await until(async () => (await client.get(ConfigMap, `${namespace}/${name}`)).data?.count === String(MANY), 200);
      expect(slowings(`${namespace}/${name}`)).toEqual([]);
      expect((await why(name, namespace)).fight).toBeUndefined();
    });
  });
});

test('a slowed key does not hold up its worker, and the next owner does its work', async ({ expect }) => {
  await put('last', { do: 'stamp' });
  await until(() => slowings('lab/last').length > 0);
  await set('last', { do: 'guard' });
  await worker.stop();
  expect(worker.lines.join()).not.toContain('aborting the runs');
  await instance.worker(addControllers).ready();
  await has('last', 'color', 'green');
});

test("a noisy deployment leaves another's records in RESULTS, and what it loses misleads neither why nor replay", async ({
  expect,
}) => {
  const namespace = await cluster.namespace();
  const adder = (name: string, runs: number) => (manager: Manager) =>
    manager.controller(name, ConfigMap, { namespace }).onChange('work', async (key, map, run) => {
      if (key === `${namespace}/${name}` && map && !map.data?.done)
        await run.client.patch(map, { merge: { data: { done: 'yes' } } });
      const turn = key === `${namespace}/${name}` ? 0 : Number(key);
      if (!(turn < runs)) return;
      await run.effect('noise', () => randomBytes(12_000).toString('base64'));
      run.enqueue(String(turn + 1));
    });
  const [quiet, noisy] = [adder('quiet', 0), adder('noisy', 120)];
  const small = await startInstance(cluster);
  await small.watcher({ resultsSize: '1Mi' }).ready();
  await Promise.all([quiet, noisy].map((add) => small.worker(add).ready()));
  await put('quiet', { size: 'small' }, namespace);
  await until(async () => (await small.runs({ controller: 'quiet' })).some(({ calls }) => calls.length > 0));
  // A stream this small fills before the thread that shares it out has started, unless a request starts that thread first.
  await forgetUser(small.log, { user: 'nobody', dryRun: true }, 'json', { json() {} });
  await put('noisy', { size: 'large' }, namespace);
  const openArchive = () => openLiveArchive(small.log);
  await until(async () => (await verdictsOf(await openArchive(), codeOf(noisy), { key: '120' })).length > 0, 250);

  // The quota drops the oldest records some time after the newest were stored.
  const hasWrite = async () => (await small.runs({ controller: 'noisy' })).some(({ calls }) => calls.length > 0);
  await until(async () => !(await hasWrite()), 250);
  await until(async () => {
    const patched = (await small.events()).filter((event) => 'object' in event && 'done' in (event.object.data ?? {}));
    return patched.filter((event) => event.object.metadata.namespace === namespace).length === 2;
  }, 250);

  const archive = await openArchive();
  const writerOf = async (name: string) => (await explain(archive, { kind: 'cm', name, namespace })).links[0];
  expect(await writerOf('quiet')).toMatchObject({ certainty: 'proven', run: { controller: 'quiet' } });
  const dropped = await writerOf('noisy');
  expect(dropped).toMatchObject({ certainty: 'inferred', manager: 'tidelog.dev/noisy' });
  expect(JSON.stringify(dropped)).toContain('its record was dropped');
  const verdicts = await verdictsOf(archive, codeOf(quiet, noisy));
  expect(new Set(verdicts.map(({ record, word }) => `${record.controller} ${word}`))).toEqual(
    new Set(['quiet same', 'noisy same']),
  );
});
