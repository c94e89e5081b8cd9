import { setImmediate } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { ResultPublisher } from '../../libs/engine/worker/result-publisher.ts';
import { readRuns } from '../../libs/shared/log/results.ts';
import { startNats } from '../../sandbox/nats.ts';
import { runOf } from '../history/archive-rig.ts';
import { freshLog, MIB, silent, useSupervisor } from '../shared/nats.ts';

const nats = await startNats(await useSupervisor());

async function publishing() {
  const log = await freshLog({ onTestFinished }, nats.url, { resultsSize: 16 * MIB });
  const registry = new Registry();
  return {
    publisher: new ResultPublisher(log, silent, registry),
    stored: async () => (await readRuns(log, { controller: 'maps' }, log.link)).map(({ id }) => id),
    lost: async () => Number(/^tidelog_run_records_lost_total (\d+)/m.exec(await registry.metrics())?.[1]),
  };
}

const idsTo = (length: number) => Array.from({ length }, (_, index) => String(index));

test('records are stored in the order of their runs, although some are compressed first', async () => {
  const { publisher, stored } = await publishing();
  for (const id of idsTo(300)) {
    const message = 'x'.repeat(Number(id) % 3 === 0 ? 200_000 : 1);
    publisher.publish(() => runOf({ id, logs: [{ level: 'info', message }] }));
    await setImmediate();
  }
  await expect.poll(stored).toEqual(idsTo(300));
});

test('a record that cannot be built or encoded is counted, and costs no other', async () => {
  const { publisher, stored, lost } = await publishing();
  publisher.publish(() => runOf({ id: '0' }));
  publisher.publish(() => runOf({ id: 'no JSON', settings: { size: 1n } }));
  publisher.publish(() => {
    throw new Error('no record');
  });
  publisher.publish(() => runOf({ id: '1' }));
  await publisher.flush();
  expect([await stored(), await lost()]).toEqual([['0', '1'], 2]);
});

test('records beyond a bounded backlog are counted as lost, until it has been stored', async () => {
  const { publisher, stored, lost } = await publishing();
  for (const id of idsTo(4100)) publisher.publish(() => runOf({ id }));
  await publisher.flush();
  publisher.publish(() => runOf({ id: '4096' }));
  await publisher.flush();
  expect([await stored(), await lost()]).toEqual([idsTo(4097), 4]);
});
