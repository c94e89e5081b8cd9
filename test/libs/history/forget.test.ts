import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { openLiveArchive } from '../../../libs/history/archive/live-archive.ts';
import type { Session } from '../../../libs/shared/membership/session.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { forgetSubject, type ForgetRequest } from '../../../libs/shared/records/forget.ts';
import { encodeRecord } from '../../../libs/shared/records/format.ts';
import { readRequeues, storeRequeue } from '../../../libs/shared/records/requeues.ts';
import type { RunRecord } from '../../../libs/shared/records/results.ts';
import { PACKAGE_ROOT } from '../../../libs/shared/process/version.ts';
import { startNats } from '../../../sandbox/nats.ts';
import { freePort } from '../../../sandbox/ports.ts';
import { findTool } from '../../../sandbox/tools/index.ts';
import { forgetObject } from '../../../services/watcher/maintenance/forget/erasure.ts';
import { serveForgetRequests } from '../../../services/watcher/maintenance/forget/requests.ts';
import { auditId, storeAudit, violationOf } from '../../services/audit/helpers.ts';
import { expectOneLine } from '../../cli/helpers.ts';
import { scratch } from '../shared/http.ts';
import { silent, useSupervisor, VERSIONS } from '../shared/nats.ts';
import { tidelog } from '../../support/cli.ts';
import { ConfigMap, unique } from '../../support/cluster.ts';
import { all, drivenLog, MAPS, mapOf, storeRun } from './archive-rig.ts';

const supervisor = await useSupervisor();

function serveRequests(log: LogConnection, session: Session) {
  const forget = (request: ForgetRequest, onErased: (count: number) => void, signal: AbortSignal) =>
    forgetObject({ log, session, signal, onErased }, request);
  serveForgetRequests({ log, logger: silent, forget }, session.signal).catch(() => {});
}

function filesWith(directory: string, text: string) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && entry.name.endsWith('.blk'))
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => readFileSync(path).includes(text));
}

describe.concurrent.for(VERSIONS)('forget on $version', async ({ oldest }) => {
  test('erases the bytes of versions, runs and errors that hold the object, and no others', async (context) => {
    const { expect } = context;
    const nats = await startNats(supervisor, { oldest });
    const { log, begin, put, forget } = await drivenLog(context, nats.url);
    const password = unique('password');
    const leaked = mapOf('shop/app', 2, password);
    await begin();
    await put(
      mapOf('shop/app', 1, 'long-standing'),
      leaked,
      mapOf('bank/app', 3),
      mapOf('shop/app', 4, 'long-standing'),
    );
    const target = { ...ConfigMap, namespace: 'shop' };
    const said = (message: string) => ({ logs: [{ level: 'info' as const, message }] });
    const holding: Record<string, Partial<RunRecord>> = {
      own: { key: 'shop/app' },
      got: { calls: [{ verb: 'get', code: 200, target: { ...target, name: 'app' }, answer: { body: leaked } }] },
      made: { calls: [{ verb: 'create', code: 201, target, request: leaked }] },
      listed: { calls: [{ verb: 'list', code: 200, target: ConfigMap, answer: { body: { items: [leaked] } } }] },
      watched: { calls: [{ verb: 'watch', code: 200, target, answer: { body: [{ type: 'ADDED', object: leaked }] } }] },
      quoted: said(`connecting with ${password}!`),
    };
    const others: Record<string, Partial<RunRecord>> = {
      namesake: { key: 'bank/app' },
      pod: { key: 'shop/app', kind: { apiVersion: 'v1', kind: 'Pod' } },
      harmless: said('long-standing'),
    };
    for (const [id, fields] of Object.entries({ ...holding, ...others })) await storeRun(log, { id, ...fields });
    const retry = { controller: 'maps', key: 'shop/other', reason: 'retry' as const, dueAt: 5, attempt: 3 };
    await storeRequeue(log, { ...retry, error: `${password} was refused` });
    await storeRequeue(log, { ...retry, error: 'unrelated' });
    const quoting = violationOf('neighbour', { message: `app has ${password}` });
    await storeAudit(log, auditId(1), [violationOf('app'), quoting, violationOf('innocent')]);
    await expect.poll(() => filesWith(nats.storeDirectory, password)).toHaveLength(4);

    const counts = {
      kind: 'ConfigMap',
      key: 'shop/app',
      versions: 2,
      runs: 6,
      requeues: 1,
      violations: 2,
      requests: 0,
      kept: ['4'],
    };
    expect(await forget('shop/app', { dryRun: true })).toEqual(counts);
    expect(await forget('shop/app')).toEqual(counts);
    expect(filesWith(nats.storeDirectory, password)).toEqual([]);
    expect(await forget('shop/app')).toMatchObject({ versions: 0, runs: 0, requeues: 0 });

    await nats.stop();
    await nats.start();
    await expect.poll(() => openLiveArchive(log)).toBeDefined();
    const archive = await openLiveArchive(log);
    expect(archive.extent).toMatchObject({ horizon: { sequence: 1 }, gaps: [{ key: 'shop/app', from: 3, until: 6 }] });
    expect((await all(archive.events())).map(({ sequence }) => sequence)).toEqual([2, 5, 6]);
    expect((await all(archive.runs())).map(({ id }) => id)).toEqual(Object.keys(others));
    expect(await readRequeues(log, log.link)).toEqual([
      { ...retry, error: 'unrelated' },
      { ...retry, error: 'erased by "tidelog forget"' },
    ]);
    expect(filesWith(nats.storeDirectory, password)).toEqual([]);
  });
});

describe.concurrent('forget', async () => {
  const nats = await startNats(supervisor);

  test('keeps the tombstone of a deleted object, and finds a kind that only runs have', async (context) => {
    const { expect } = context;
    const { log, begin, put, write, forget } = await drivenLog(context, nats.url);
    await begin();
    await put(mapOf('shop/app', 1));
    await write(MAPS, [{ type: 'deleted', namespace: 'shop', name: 'app', uid: 'shop/app' }]);
    for (const group of ['a.example.com', 'b.example.com']) {
      await storeRun(log, { id: group, key: 'shop/app', kind: { apiVersion: `${group}/v1`, kind: 'Job' } });
    }

    expect(await forget('shop/app')).toMatchObject({ versions: 1, runs: 0, kept: [] });
    expect(await all((await openLiveArchive(log)).events({ key: 'shop/app' }))).toMatchObject([
      { event: { type: 'deleted' } },
    ]);
    await expect(forget('shop/app', { kind: 'job' })).rejects.toThrow(
      'could be Job.a.example.com or Job.b.example.com',
    );
    expect(await forget('shop/app', { kind: 'jobs.b.example.com' })).toMatchObject({ versions: 0, runs: 1 });
    await expect(forget('shop/typo')).rejects.toThrow('History has no cm "typo"');
  });

  test('heeds only a request that was published to its subject, with an inbox to answer to', async (context) => {
    const { log, session, begin, put } = await drivenLog(context, nats.url);
    await begin();
    await put(mapOf('shop/app', 1), mapOf('shop/app', 2));
    serveRequests(log, session);
    const subject = forgetSubject(log.names);
    const request = (dryRun: boolean) =>
      encodeRecord({ id: unique('id'), kind: 'cm', namespace: 'shop', name: 'app', dryRun });
    const arrivals = log.nats.subscribe(subject, { callback: () => {} });
    log.nats.publish(subject, request(false), { reply: 'elsewhere' });
    await log.jetstream.publish(log.names.subject('requeues', 'stored'), request(false));
    await log.manager.consumers.add(log.names.stream('requeues'), { deliver_subject: subject, ack_policy: 'none' });
    await context.expect.poll(() => arrivals.getReceived()).toBe(2);
    await log.manager.streams.purge(log.names.stream('requeues'));

    const answer = async (body: Buffer) => (await log.nats.request(subject, body, { timeout: 30_000 })).json();
    const dryRun = request(true);
    await context.expect.poll(() => answer(dryRun)).toMatchObject({ forgotten: { versions: 1 } });
  });

  test("takes an administrator, while the manual's reader can read and export", async (context) => {
    const { expect } = context;
    const manual = readFileSync(join(PACKAGE_ROOT, 'docs/internals/log.md'), 'utf8');
    const [, permissions] = /```\n(READER = [^`]*)```/.exec(manual) ?? [];
    const { directory } = scratch(context);
    const address = `127.0.0.1:${await freePort()}`;
    const users = `{ user: watcher, password: w }, { user: reader, password: r, permissions: $READER },
      { user: admin, password: a, permissions: $ADMINISTRATOR }`;
    const config = join(directory, 'nats.conf');
    writeFileSync(
      config,
      `listen: "${address}"\njetstream { store_dir: "${directory}" }\n${permissions}\nauthorization { users: [${users}] }`,
    );
    const server = supervisor.spawn('nats-with-users', await findTool('nats-server'), ['--config', config]);
    context.onTestFinished(() => server.kill());
    await server.waitUntilReady(() => server.output().includes('Listening for client connections'));
    const { log, session, begin, put } = await drivenLog(context, `nats://watcher:w@${address}`, undefined, 'tidelog');
    const as = (user: string, ...args: string[]) => tidelog(args, { NATS_URL: `nats://${user}:${user[0]}@${address}` });
    await begin();
    await put(mapOf('default/app', 1), mapOf('default/app', 2));
    await storeRun(log, { id: 'run' });

    expectOneLine(expect, await as('admin', 'forget', 'cm/app'), 'No active watcher');
    serveRequests(log, session);
    const malformed = await log.nats.request(forgetSubject(log.names), encodeRecord({ kind: 5 }));
    expect(malformed.json()).toMatchObject({ state: 'failed' });
    expectOneLine(expect, await as('reader', 'forget', 'cm/app'), "administrator's", 'tidelog.admin.forget');
    const exported = await as('reader', 'export', '-f', join(directory, 'bundle'), '--since', '1h', '-o', 'json');
    expect(JSON.parse(exported.stdout)).toMatchObject({
      contents: { sources: { [MAPS]: { versions: 2 } }, controllers: { maps: { runs: 1 } } },
    });
    expect((await as('admin', 'forget', 'cm/app')).stdout).toContain('Erased 1 version of ConfigMap default/app');
    expect(server.output().match(/Violation.*/g)).toEqual([expect.stringContaining('tidelog.admin.forget')]);
  });
});
