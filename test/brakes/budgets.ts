import { expect, test } from 'vitest';
import { chooseBudget, parseBudget } from '../../libs/engine/brakes/budgets.ts';
import type { Manager, Run } from '../../libs/engine/index.ts';
import { openLiveArchive } from '../../libs/history/live-archive.ts';
import { codeOf, verdictsOf } from '../replay/helpers.ts';
import { ConfigMap } from '../support/cluster.ts';
import type { TestInstance } from '../support/instance.ts';
import { newScene } from '../support/scene.ts';
import { countMaps, createMaps, grant, names, ON_MAPS, pausesOf } from './helpers.ts';

const hourly = (count: number) => ({ count, perMs: 3_600_000 });

export function testBudgets(instance: TestInstance) {
  const { cluster } = instance;
  const { pause, resume, stored } = pausesOf(cluster);
  const tripped = (controller: string) =>
    expect.poll(() => stored(controller)).toMatchObject([{ by: 'the delete budget' }]);
  const remove = (run: Run, namespace: string, name: string) =>
    run.client.delete({ ...ConfigMap, metadata: { namespace, name } });

  test('of 1,000 objects, three workers with a budget of 50 delete 50, however they go about it', async () => {
    const { namespace, start } = await newScene(instance);
    await createMaps(cluster, namespace, names(1000));
    const left = () => countMaps(cluster, namespace);
    const each = (name: string) => (manager: Manager) =>
      manager
        .controller(name, ConfigMap, { namespace, deleteBudget: hourly(50) })
        .onChange('delete', async (_key, map, run) => void (map && (await run.client.delete(map))));
    const all = (manager: Manager) =>
      manager
        .controller('one-run', ConfigMap, { namespace, when: () => true })
        .onChange('delete', async (key, _map, run) => {
          if (key === `${namespace}/go`)
            await Promise.allSettled(run.cache.list(ConfigMap).map((map) => run.client.delete(map)));
        });
    await grant(cluster, 'mute', 'maps', ON_MAPS);
    const three = (add: (manager: Manager) => unknown, flags = {}) =>
      Promise.all([1, 2, 3].map(() => start(add, flags)));
    const startTogether = async (controller: string, add: (manager: Manager) => unknown, flags = {}) => {
      await pause({ controller });
      const workers = await three(add, flags);
      const shares = async () => (await instance.status()).controllers.find(({ name }) => name === controller);
      await expect
        .poll(async () => Object.values((await shares())?.partitions ?? {}).sort((a, b) => a - b))
        .toEqual([21, 21, 22]);
      await resume({ controller });
      return () => Promise.all(workers.map((worker) => worker.stop()));
    };

    let stop = await startTogether('many-runs', each('many-runs'));
    await tripped('many-runs');
    expect((await stored('many-runs'))[0]?.reason).toMatch(
      /^it may delete 50 in 1h, had deleted 50, and went on to ConfigMap/,
    );
    await stop();
    expect(await left()).toBe(950);
    const verdicts = await verdictsOf(await openLiveArchive(instance.log), codeOf(each('many-runs')), {
      controller: 'many-runs',
    });
    expect(new Set(verdicts.map(({ word }) => word))).toEqual(new Set(['same', 'aborted']));

    await createMaps(cluster, namespace, [...names(49, 'again'), 'go']);
    stop = await startTogether('one-run', all, { deleteBudget: 'one-run=50/1h' });
    await tripped('one-run');
    await stop();
    expect(await left()).toBe(950);

    // These workers have no right to the pauses.
    stop = await startTogether('mute', each('mute'), { kubeconfig: cluster.kubeconfigFor('mute') });
    const shown = async () => (await instance.status()).pauses.filter(({ controller }) => controller === 'mute');
    await expect.poll(shown).toMatchObject([{ unstored: expect.stringContaining('get, create and patch') }]);
    expect(await left()).toBe(900);
    expect(await instance.cli('resume', 'mute')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Resumed mute'),
    });
    await expect.poll(left).toBe(850);
    await expect.poll(shown).toHaveLength(1);
    await stop();
    expect(await left()).toBe(850);
  });

  test('deletes that delete nothing cost nothing', async () => {
    const scene = await newScene(instance);
    const other = await cluster.namespace();
    await cluster.client.create({ ...ConfigMap, metadata: { namespace: other, name: 'held', finalizers: ['a.io/b'] } });
    await createMaps(cluster, other, ['real']);
    const define: Parameters<typeof scene.worker>[0] = (maps) =>
      maps.onChange('tidy', async (_key, _map, run) => {
        const real = { ...ConfigMap, metadata: { namespace: other, name: 'real' } };
        await Promise.all([...names(20), 'held', 'held', 'held'].map((name) => remove(run, other, name)));
        for (const dryRun of [true, true, false]) await run.client.delete(real, { dryRun });
      });
    await scene.worker(define, { deleteBudget: hourly(2) });
    await scene.put('go');
    await expect.poll(scene.runs).toMatchObject([{ outcome: { result: 'success' } }]);
    expect(await countMaps(cluster, other)).toBe(1);
  });

  test('a collection counts for its objects, and one that does not fit is left whole', async () => {
    const scene = await newScene(instance);
    const namespace = await cluster.namespace();
    for (const group of ['a', 'b']) await createMaps(cluster, namespace, names(3, group), { group });
    const define: Parameters<typeof scene.worker>[0] = (maps) =>
      maps.onChange('clear', async (_key, _map, run) => {
        for (const group of ['a', 'b'])
          await run.client.deleteCollection(ConfigMap, { namespace, selector: `group=${group}` });
      });
    await scene.worker(define, { deleteBudget: hourly(5) });
    await scene.put('go');
    await tripped(scene.controller);
    expect(await countMaps(cluster, namespace)).toBe(3);
    await resume({ controller: scene.controller });
    await expect.poll(() => countMaps(cluster, namespace)).toBe(0);
  });

  test("a set's pruning counts", async () => {
    const scene = await newScene(instance);
    const { namespace, controller } = scene;
    const define: Parameters<typeof scene.worker>[0] = (maps) =>
      maps.onChange('generate', async (_key, owner, run) => {
        if (owner?.data?.count) await run.applySet({ owner }, names(Number(owner.data.count)).map(scene.named));
      });
    await scene.worker(define, { deleteBudget: hourly(2) });
    await scene.put('owner', { count: '6' });
    await expect.poll(() => countMaps(cluster, namespace)).toBe(7);
    await scene.put('owner', { count: '0' });
    await tripped(controller);
    expect(await countMaps(cluster, namespace)).toBe(5);
  });

  test('deletes leave the budget as its window moves on', async () => {
    const scene = await newScene(instance);
    const define: Parameters<typeof scene.worker>[0] = (maps) =>
      maps.onChange('delete', async (_key, map, run) => void (map && (await run.client.delete(map))));
    await scene.worker(define, { deleteBudget: { count: 1, perMs: 1000 } });
    await scene.put('first');
    await expect.poll(() => countMaps(cluster, scene.namespace)).toBe(0);
    const freeAt = Date.now() + 1050;
    await expect.poll(Date.now).toBeGreaterThan(freeAt);
    await scene.put('second');
    await expect.poll(() => countMaps(cluster, scene.namespace)).toBe(0);
  });

  test('the write budget of two workers slows them, and loses no write', async () => {
    const scene = await newScene(instance);
    const other = await cluster.namespace();
    const define: Parameters<typeof scene.worker>[0] = (maps) =>
      maps.onChange('copy', async (_key, map, run) => {
        await run.client.apply({ ...ConfigMap, metadata: { namespace: other, name: map?.metadata.name ?? '' } });
      });
    const workers = await Promise.all([1, 2].map(() => scene.worker(define, {}, { writeBudget: '20/1s' })));
    const began = performance.now();
    await createMaps(cluster, scene.namespace, names(60));
    await expect.poll(() => countMaps(cluster, other)).toBe(60);
    // 20 at once, and the other 40 at 20 a second. A busy machine can only make it longer.
    expect(performance.now() - began).toBeGreaterThan(1900);
    const metrics = await Promise.all(workers.map(({ registry }) => registry.metrics()));
    expect(metrics.join()).toMatch(/tidelog_writes_slowed_total\{.*\} [1-9]/);
  });

  test('a setting that names the controller wins over its code, which wins over a setting for all', () => {
    const settings = ['9/1h', 'a=1/1h', 'b=off'].map(parseBudget);
    const chosen = ['a', 'b', 'c'].map((name) => chooseBudget(settings, name, hourly(5)));
    expect([...chosen, chooseBudget(settings, 'c', undefined)]).toEqual([hourly(1), undefined, hourly(5), hourly(9)]);
  });

  test('a budget that could protect nothing is refused', async () => {
    for (const text of ['50', '0/1h', '5/1ms', 'a=', '=5/1h', '5/hour', '-1/1h'])
      expect(() => parseBudget(text), text).toThrow(/^Give /);
    const { worker } = await newScene(instance);
    await expect(worker(() => {}, {}, { deleteBudget: 'mistyped=5/1h' })).rejects.toThrow('a budget for "mistyped"');
    await expect(worker(() => {}, { deleteBudget: hourly(0.5) })).rejects.toThrow('{ count, perMs } for deleteBudget');
  });
}
