import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import type { Run } from '../../../../libs/engine/index.ts';
import { describeDifference } from '../../../../libs/history/replay/describe.ts';
import type { CallRecord, RunRecord } from '../../../../libs/shared/records/results.ts';
import { ConfigMap, Namespace } from '../../../support/cluster.ts';
import { codeOf, verdictsOf } from './helpers.ts';
import { codeWith, MadeUpHistory, testController, type Handler } from './made-up.ts';

const wordsOf = async (history: MadeUpHistory, handler: Handler) =>
  (await verdictsOf(history, codeWith(handler))).map(({ word }) => word);

describe('the state that a run reads', () => {
  test('is that of its snapshot, in whatever order runs were stored', async () => {
    const step = fc.record({
      name: fc.nat(5),
      isRemoval: fc.boolean(),
      late: fc.oneof({ weight: 9, arbitrary: fc.nat(20) }, fc.nat(1500)),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 1500, maxLength: 1500 }), async (steps) => {
      const history = new MadeUpHistory();
      const model = new Map<string, number>();
      const states = steps.map(({ name, isRemoval }, index) => {
        if (isRemoval && model.delete(`m${name}`)) history.remove(`a/m${name}`);
        else history.put(`a/m${name}`, { index: model.set(`m${name}`, index).get(`m${name}`) });
        const key = `(${[...model].sort(([a], [b]) => a.localeCompare(b)).join()})`;
        return { sequence: history.sequence, requeues: [{ controller: 'test', key, delayMs: 0 }] };
      });
      for (const [index, { late }] of steps.entries()) {
        const { sequence, requeues } = states[Math.max(0, index - late)]!;
        history.ran('a/any', { requeues }, sequence);
      }
      const words = await wordsOf(history, (_key, _map, run) =>
        run.enqueue(
          `(${run.cache
            .list(ConfigMap)
            .map(({ metadata, data }) => [metadata.name, data?.index])
            .join()})`,
        ),
      );
      expect(words).toEqual(steps.map(() => 'same'));
      expect(history.passes).toBe(2);
    });
    await fc.assert(property, { seed: 5, numRuns: 2, endOnFailure: true });
  });

  test('is known before the horizon only if its sources were quiet up to there', async () => {
    const history = new MadeUpHistory(Namespace);
    history.put('a/x');
    const first = history.sequence;
    history.put('a/x');
    const last = history.sequence;
    history.ran('a/long-ago');
    history.put('other', {}, { source: Namespace });
    history.moveHorizon();
    history.ran('a/behind', {}, first);
    history.ran('a/quiet', {}, last);
    history.ran('a/wiped', { snapshot: { log: 'another', sequence: 1, time: '0', sources: {} } });
    const verdicts = await verdictsOf(
      history,
      codeWith(() => {}),
    );
    expect(Object.fromEntries(verdicts.map(({ record, word }) => [record.key, word]))).toEqual({
      'a/long-ago': 'before-horizon',
      'a/behind': 'before-horizon',
      'a/quiet': 'same',
      'a/wiped': 'before-horizon',
    });
  });

  test('is unknown if a restore of NATS took its messages back, and gave their sequences to others', async () => {
    const history = new MadeUpHistory();
    history.put('a/x', { from: 'the backup' });
    const backup = history.sequence;
    history.put('a/x', { from: 'after the restore' });
    history.put('a/x', { from: 'after the restore' });
    const saw = (from) => ({ requeues: [{ controller: 'test', key: from, delayMs: 0 }] });
    history.ran('a/x', saw('the backup'), backup);
    const lost = { ...history.records[0].snapshot, sequence: history.sequence };
    history.ran('a/x', { ...saw('before the restore'), snapshot: lost });
    history.ran('a/x', saw('after the restore'));
    const words = await wordsOf(history, (_key, map, run) => run.enqueue(map.data.from));
    expect(words).toEqual(['same', 'unknown-state', 'same']);
  });

  test.for<[string, (run: Run) => unknown, string, string]>([
    ['its own object', () => {}, 'same', 'same'],
    ['the object', ({ cache }) => cache.find(ConfigMap, 'b/lost'), 'forgotten', 'narrowed'],
    ['its neighbour', ({ cache }) => cache.find(ConfigMap, 'b/other'), 'same', 'narrowed'],
    ['its namespace', ({ cache }) => cache.list(ConfigMap, { namespace: 'b' }), 'forgotten', 'narrowed'],
    ['another namespace', ({ cache }) => cache.list(ConfigMap, { namespace: 'a' }), 'same', 'same'],
    ['every namespace', ({ cache }) => cache.list(ConfigMap), 'forgotten', 'narrowed'],
  ])('with an object missing from history, a run that reads %s', async ([, read, ifForgotten, ifNarrowed]) => {
    const history = new MadeUpHistory();
    history.put('a/x');
    history.ran('a/x');
    history.put('a/x');
    history.ran('a/x');
    const handler: Handler = (_key, _map, run) => read(run);
    history.extent.gaps = [{ source: 'v1/ConfigMap', key: 'b/lost', from: 1, until: history.sequence }];
    expect(await wordsOf(history, handler)).toEqual([ifForgotten, 'same']);
    Object.assign(history.extent, { gaps: [], namespaces: ['a'] });
    expect(await wordsOf(history, handler)).toEqual([ifNarrowed, ifNarrowed]);
  });

  test('a source that was never recorded is cut from its kind, or else is not read as empty', async () => {
    const history = new MadeUpHistory();
    history.put('a/in', {}, { labels: { on: '' } });
    history.put('a/left', {}, { labels: { on: '' } });
    history.put('a/left');
    history.ran('a/in', { requeues: [{ controller: 'test', key: 'in', delayMs: 0 }] });
    history.ran('a/left');
    const code = codeOf((manager) =>
      testController(manager, { selector: 'on' })
        .reads(Namespace)
        .onChange('handle', (_key, map, run) => {
          if (!map) run.cache.list(Namespace);
          else for (const { metadata } of run.cache.list(ConfigMap)) run.enqueue(metadata.name);
        }),
    );
    expect((await verdictsOf(history, code)).map(({ word }) => word)).toEqual(['same', 'unrecorded-read']);
  });
});

describe('a run is compared with its record', () => {
  const target = { ...ConfigMap, namespace: 'a', name: 'x' };
  const object = { ...ConfigMap, metadata: { namespace: 'a', name: 'x' } };
  const query = { fieldManager: 'tidelog.dev/test' };
  const update = (data: object): CallRecord => ({
    verb: 'update',
    target,
    code: 200,
    query,
    request: { ...object, data },
    answer: { patch: [] },
  });
  const list: CallRecord = {
    verb: 'list',
    target: ConfigMap,
    code: 200,
    query: { labelSelector: 'a' },
    answer: { body: { metadata: {}, items: [] } },
  };
  const notify = vi.fn();

  test.for<[string, Partial<RunRecord>, (run: Run) => unknown, string[]]>([
    ['a read that is no longer made', { calls: [list] }, () => {}, ['same']],
    [
      'a read with another selector',
      { calls: [list] },
      ({ client }) => client.list(ConfigMap, { selector: 'b' }),
      ['unrecorded-read'],
    ],
    [
      'an unrecorded read that is caught',
      {},
      ({ client }) => client.get(ConfigMap, 'a/x').catch(() => {}),
      ['unrecorded-read'],
    ],
    [
      'a changed write before an unrecorded read',
      { calls: [update({ n: '1' })] },
      ({ client }) => client.update({ ...object, data: { n: '2' } }).then(() => client.get(ConfigMap, 'a/x')),
      ['changed   update ConfigMap a/x: data.n was "1", now "2"'],
    ],
    [
      'two writes of one object in the other order',
      { calls: [update({ n: '1' }), update({ n: '2' })] },
      ({ client }) =>
        client.update({ ...object, data: { n: '2' } }).then(() => client.update({ ...object, data: { n: '1' } })),
      [
        'changed   update ConfigMap a/x: data.n was "1", now "2"',
        'changed   update ConfigMap a/x: data.n was "2", now "1"',
      ],
    ],
    [
      'a create and an update of one object in the other order',
      { calls: [{ ...update({}), verb: 'create' }, update({})] },
      ({ client }) => client.update({ ...object, data: {} }).then(() => client.create({ ...object, data: {} })),
      ['changed   create ConfigMap a/x: order was "before update ConfigMap a/x", now "after it"'],
    ],
    [
      'a write under another name',
      { calls: [update({})] },
      ({ client }) => client.as({ user: 'root' }).update({ ...object, data: {} }),
      ['changed   update ConfigMap a/x: as was (unset), now {"user":"root"}'],
    ],
    ['a recorded effect', { effects: [{ name: 'notify' }] }, (run) => run.effect('notify', notify), ['same']],
    ['a new effect', {}, (run) => run.effect('notify', notify), ['extra     effect "notify"']],
    ['an effect that is left out', { effects: [{ name: 'notify' }] }, () => {}, ['missing   effect "notify"']],
    [
      'a new Event',
      {},
      (run) => run.event(object, 'Normal', 'Seen', 'hello'),
      ['extra     event Seen on ConfigMap a/x: {"type":"Normal","message":"hello"}'],
    ],
    [
      'a failure that is mended',
      { outcome: { result: 'error', error: 'handle: no' } },
      () => {},
      [
        'changed   outcome: result was "error", now "success"',
        'changed   outcome: error was "handle: no", now (unset)',
      ],
    ],
    [
      'a failure of NATS',
      { outcome: { result: 'error', error: 'its requeues could not be stored: full' } },
      () => {},
      ['same'],
    ],
    ['other log lines', {}, (run) => run.log.info('new'), ['same']],
  ])('%s', async ([, did, handler, expected]) => {
    const history = new MadeUpHistory();
    history.ran('a/x', did);
    const [{ verdict, word } = expect.unreachable()] = await verdictsOf(
      history,
      codeWith((_key, _map, run) => handler(run)),
    );
    expect('differences' in verdict ? verdict.differences.map(describeDifference) : [word]).toEqual(expected);
    expect(notify).not.toHaveBeenCalled();
  });

  test("the manager's client is the run's inside a run, and refuses outside one", async () => {
    const history = new MadeUpHistory();
    history.ran('a/x', { calls: [update({})] });
    const inside = codeOf((manager) =>
      testController(manager).onChange('handle', () => manager.client.update({ ...object, data: {} })),
    );
    expect(await verdictsOf(history, inside)).toMatchObject([{ word: 'same' }]);
    expect(
      await verdictsOf(
        history,
        codeOf(({ client }) => client.delete(object)),
      ),
    ).toMatchObject([
      {
        verdict: {
          reason: 'set-up',
          detail: expect.stringContaining('no record of "delete ConfigMap a/x" outside a run'),
        },
      },
    ]);
  });
});
