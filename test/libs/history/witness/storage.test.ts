import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Registry } from 'prom-client';
import { describe, test } from 'vitest';
import type { Archive, RequestQuery } from '../../../../libs/history/archive/archive.ts';
import { openLiveArchive } from '../../../../libs/history/archive/live-archive.ts';
import { exportBundle, type ExportRequest } from '../../../../libs/history/bundle/export.ts';
import { Bundle } from '../../../../libs/history/bundle/reader.ts';
import { readCredits } from '../../../../libs/history/witness/credits.ts';
import type { LogConnection } from '../../../../libs/shared/nats/connection.ts';
import { countMessages, streamState } from '../../../../libs/shared/nats/streams.ts';
import { PendingRequest, type WitnessedRequest } from '../../../../libs/shared/records/requests.ts';
import { ViolationPublisher } from '../../../../libs/shared/records/violation-publisher.ts';
import { PendingEntry } from '../../../../libs/shared/records/violations.ts';
import { startNats } from '../../../../sandbox/nats.ts';
import { forgetUser } from '../../../../services/watcher/maintenance/forget/user.ts';
import { ViolationShares } from '../../../../services/watcher/maintenance/violation-shares.ts';
import { violationOf } from '../../../services/audit/helpers.ts';
import { scratch } from '../../shared/http.ts';
import { MIB, silent, useSupervisor, VERSIONS, type Owner } from '../../shared/nats.ts';
import { all, drivenLog, MAPS, mapOf } from '../archive-rig.ts';
import { creditsIn, requestOf, writesIn } from './helpers.ts';

const supervisor = await useSupervisor();
const store = (log: LogConnection, request: WitnessedRequest | undefined) => new PendingRequest(request!).store(log);
const usersIn = async (archive: Archive, query?: RequestQuery) =>
  (await all(archive.requests!(query))).flat().map(({ user }) => user?.username);
const violationBy = (username: string, message = 'no') => ({
  ...violationOf('app', { message }),
  request: { uid: '1', operation: 'UPDATE', username },
});
const storeViolation = (log: LogConnection, ...args: Parameters<typeof violationBy>) =>
  new PendingEntry({ type: 'violation', source: 'admission', time: '', ...violationBy(...args) }).store(log);
const violationCount = (log: LogConnection) =>
  countMessages(log, log.names.stream('violations'), log.names.subject('violations', '*', 'violation'));

async function bundleOf(owner: Owner, log: LogConnection, request?: ExportRequest) {
  const path = join(scratch(owner).directory, 'bundle');
  await exportBundle(await openLiveArchive(log), path, request);
  const bundle = await Bundle.open(path);
  owner.onTestFinished(() => bundle.close());
  return Object.assign(bundle, { text: gunzipSync(readFileSync(path)).toString() });
}

describe.concurrent.for(VERSIONS)('witnessed requests on $version', async ({ oldest }) => {
  const nats = await startNats(supervisor, { oldest });

  /** Alice creates shop/app. Bob and Carol then ask for the same change. */
  async function history(owner: Owner) {
    const rig = await drivenLog(owner, nats.url);
    const { log, begin, write, put } = rig;
    const [first, second, other] = [mapOf('shop/app', 1, 'a'), mapOf('shop/app', 2, 'b'), mapOf('bank/*', 3)];
    await begin();
    await store(log, requestOf('dave', undefined, other));
    // This one waited for NATS.
    await store(log, requestOf('alice@example.com', undefined, first, { timeMs: Date.now() - 60_000 }));
    await write(
      MAPS,
      [first, other].map((object) => ({ type: 'added', object })),
    );
    for (const user of ['bob', 'carol']) await store(log, requestOf(user, first, second));
    await put(second);
    return rig;
  }

  test('a bundle answers as the live log does, within what it was narrowed to', async (context) => {
    const { expect } = context;
    const { log } = await history(context);
    for (const archive of [await openLiveArchive(log), await bundleOf(context, log)]) {
      expect(await usersIn(archive)).toEqual(['alice@example.com', 'dave', 'bob', 'carol']);
      expect(await usersIn(archive, { key: 'bank/*' })).toEqual(['dave']);
      expect(await usersIn(archive, { namespace: 'shop', sinceMs: Date.now() - 50_000 })).toEqual(['bob', 'carol']);
      expect(await usersIn(archive, { untilMs: Date.now() - 50_000 })).toEqual(['alice@example.com']);
      expect(await usersIn(archive, { kind: { apiVersion: 'v1', kind: 'Pod' } })).toEqual([]);
      expect(await creditsIn(archive, MAPS, 'shop/app')).toEqual(['alice@example.com', 'bob|carol']);
    }
    expect(await usersIn(await bundleOf(context, log, { namespaces: ['bank'] }))).toEqual(['dave']);
    const anonymous = await bundleOf(context, log, { withoutUsers: true });
    expect(anonymous.text).not.toMatch(/alice|bob|carol|dave/);
    expect(await creditsIn(anonymous, MAPS, 'shop/app')).toEqual(['(left-out)', '(left-out)']);
  });

  test("forgetting a user credits nobody else with that user's change", async (context) => {
    const { expect } = context;
    const { log, session, forget } = await history(context);
    const erase = (user: string, dryRun = false) =>
      forgetUser({ log, session, signal: session.signal, onErased: () => {} }, { id: user, user, dryRun });
    await storeViolation(log, 'alice@example.com');
    await storeViolation(log, 'dave', 'only alice@example.com may.');
    await storeViolation(log, 'dave', 'malice@example.com and alice@example.com.au may not');

    for (const dryRun of [true, false]) {
      expect(await erase('alice@example.com', dryRun)).toEqual({ requests: 1, violations: 2 });
    }
    expect(await erase('bob')).toEqual({ requests: 1, violations: 0 });
    expect(await erase('bob')).toEqual({ requests: 0, violations: 0 });
    expect(await violationCount(log)).toBe(1);
    const archive = await openLiveArchive(log);
    expect(await usersIn(archive)).toEqual(['dave', 'carol', undefined]);
    const credit = (await readCredits(archive, {})).of((await writesIn(archive)).at(-1)!);
    expect(credit).toMatchObject({ type: 'candidates', usernames: ['carol'] });

    expect(await forget('shop/app')).toMatchObject({ requests: 2 });
    expect(await usersIn(archive)).toEqual(['dave']);
  });

  test('a flood of requests costs no violation, and their loss is told', async (context) => {
    const { expect } = context;
    const { log, session } = await history(context);
    const stream = log.names.stream('violations');
    await log.manager.streams.update(stream, { max_bytes: MIB });
    await storeViolation(log, 'dave');
    const large = requestOf('x'.repeat(10_000), undefined, mapOf('shop/noise', 1));
    while ((await streamState(log, stream)).bytes < 0.88 * MIB) await store(log, large);
    await new ViolationShares(log).trim(await streamState(log, stream), session.signal);

    expect(await violationCount(log)).toBe(1);
    expect(await creditsIn(await openLiveArchive(log), MAPS, 'shop/app')).toEqual(['(dropped)', '(dropped)']);
  });
});

test('requests that wait for NATS leave room for violations', async ({ expect }) => {
  const registry = new Registry();
  const publisher = new ViolationPublisher({ logger: silent, registry });
  const request = requestOf('alice', undefined, mapOf('shop/app', 1))!;
  for (let count = 0; count < 10_005; count++) publisher.publishRequest(request);
  publisher.publish(violationBy('alice'));
  expect(await registry.metrics()).toMatch(/violations_lost_total 0\n[^]*witness_requests_lost_total 5\n/);
});
