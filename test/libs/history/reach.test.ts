import { expect, test } from 'vitest';
import { readReach } from '../../../libs/history/live/reach.ts';
import { describeReach } from '../../../libs/history/live/reach-words.ts';
import { PendingRequest } from '../../../libs/shared/records/requests.ts';
import { startNats } from '../../../sandbox/nats.ts';
import { eventsState } from '../../services/watcher/helpers.ts';
import { ConfigMap } from '../../support/cluster.ts';
import { MIB, useSupervisor } from '../shared/nats.ts';
import { drivenLog, MAPS, mapOf } from './archive-rig.ts';
import { requestOf } from './witness/helpers.ts';

const nats = await startNats(await useSupervisor());
const MINUTE_MS = 60_000;
const maps = (count: number, bytes: number, keyOf: (at: number) => string) =>
  Array.from({ length: count }, (_, at) => mapOf(keyOf(at), at + 1, 'x'.repeat(bytes)));

test('a week is judged by the changes, and not by the first list or by a young log', async (context) => {
  const { log, write, begin, put } = await drivenLog(context, nats.url);
  const later = Date.now() + 20 * MINUTE_MS;
  await write(MAPS, [{ type: 'state', state: 'listing', source: ConfigMap, base: 0 }]);
  await put(...maps(200, 10_000, (at) => `shop/${at}`));
  expect((await readReach(log, later)).events.forecast).toBeNull();
  await begin();
  const listed = (await eventsState(log)).bytes;
  expect((await readReach(log, later)).events.forecast).toMatchObject({ bytesPerDay: 0, fitsMs: null });

  await put(...maps(7000, 600, () => 'shop/busy'));
  expect(describeReach(await readReach(log))).toEqual([expect.stringContaining('too early to tell')]);
  const changed = (await eventsState(log)).bytes - listed;
  const reach = await readReach(log, later);
  const { measuredOverMs = 0, weekBytes = 0 } = reach.events.forecast ?? {};
  expect(weekBytes / ((listed + (changed * 7 * 1440 * MINUTE_MS) / measuredOverMs) / 0.8)).toBeCloseTo(1, 0.7);
  expect(reach).toMatchObject({ events: { limitedBy: 'start' }, witness: null });
  expect(describeReach(reach).join()).toMatch(
    /--events-size will limit that .* needs --retention 7d --events-size [\d.]+Gi\./,
  );

  await new PendingRequest(requestOf('ann', undefined, mapOf('shop/new', 1))!).store(log);
  expect(describeReach(await readReach(log, later))[1]).toMatch(
    /^The witness's records reach back 20m.* a week takes \d+ KiB/,
  );
});

test('history that was dropped early is limited by size, and old history by the retention', async (context) => {
  const { log, begin, put, compact } = await drivenLog(context, nats.url, MIB);
  await begin();
  await put(...maps(2, 100, () => 'shop/busy'));
  await put(...maps(60, 10_000, (at) => `shop/${at}`));
  await compact(Date.now() + 1000);
  const { retentionMs, events } = await readReach(log);
  expect(events.limitedBy).toBe('size');
  expect((await readReach(log, Date.now() + retentionMs)).events.limitedBy).toBe('retention');
});
