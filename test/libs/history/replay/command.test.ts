import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { WebSocket } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ReplayProcesses } from '../../../../cli/commands/ui/replay-processes.ts';
import expiry from '../../../../examples/debugging/before.ts';
import fixed from '../../../../examples/debugging/controller.ts';
import { Bundle } from '../../../../libs/history/bundle/reader.ts';
import { writeBundle } from '../../../../libs/history/bundle/writer.ts';
import { OfflineCode } from '../../../../libs/history/replay/offline-code.ts';
import { reportReplay } from '../../../../libs/history/replay/report.ts';
import { suspectsFor } from '../../../../libs/history/replay/suspects.ts';
import type { RunRecord } from '../../../../libs/shared/records/results.ts';
import { PACKAGE_ROOT } from '../../../../libs/shared/process/version.ts';
import { CLI_PATH, withoutOwnSettings } from '../../../../sandbox/services.ts';
import { replayBundle } from '../../../../sandbox/testing/index.ts';
import { loadUserModule } from '../../../../services/reconcilers/user-module.ts';
import { moduleToReplay } from '../../../../services/replay-code.ts';
import { tidelog } from '../../../support/cli.ts';
import { steady } from '../../../support/guide.ts';
import { folderWith } from '../../../cli/project/helpers.ts';
import { planted } from './helpers.ts';
import { MadeUpHistory } from './made-up.ts';

const INCIDENT = join(PACKAGE_ROOT, 'examples/debugging/incident.tidelog.gz');
const EXPIRY = join(PACKAGE_ROOT, 'examples/debugging/before.ts');
const DELETING_RUN = '06f0e7ac';
const replay = (...args: string[]) => tidelog(['replay', '-f', INCIDENT, ...args]);

interface InspectorMessage {
  id?: number;
  method?: string;
  params: {
    scriptId: string;
    sourceMapURL: string;
    callFrames: [{ callFrameId: string; location: { scriptId: string } }];
  };
  result?: unknown;
}

/** The incident, with other records. */
async function rewritten(change: (record: RunRecord) => Partial<RunRecord>) {
  const path = join(folderWith(), 'changed.tidelog.gz');
  const bundle = await Bundle.open(INCIDENT);
  await writeBundle(path, async (sink) => {
    for await (const record of bundle.runs()) await sink.addRun({ ...record, ...change(record) });
    for await (const event of bundle.events()) await sink.addEvent(event);
    return { extent: bundle.extent, contents: {} };
  }).finally(() => bundle.close());
  return path;
}

describe('tidelog replay', () => {
  test.for([
    { args: ['--no-such-flag'], says: 'unknown option' },
    { args: ['--min-replayed', '101'], says: 'from 0 to 100' },
    { args: ['--controllers', 'absent.ts'], says: 'no such file' },
    { args: [], says: 'not in the code that was given: expiry. Give their module with --controllers.' },
    { args: ['--controllers', EXPIRY, '--since', '2099-01-01'], says: 'No recorded run matches' },
  ])('exits with 2 for $args', async ({ args, says }) => {
    expect(await replay(...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(says) });
  });

  test('--min-replayed makes too few an error, and says why they were', async () => {
    const file = await rewritten(({ key }) => ({ withheld: key === 'shop/banner' ? 'sensitive' : undefined }));
    const args = ['replay', '-f', file, '--controllers', EXPIRY, '--min-replayed'];
    const [enough, short] = await Promise.all([tidelog([...args, '60']), tidelog([...args, '61%'])]);
    expect([enough.code, short.code]).toEqual([0, 2]);
    expect(short.stdout).toMatch(/expiry +3 +0 +2\n\nNot replayable:\n +expiry: 2 secret/);
    expect(short.stderr).toBe('tidelog: Only 3 of 5 runs (60%) could be replayed, and 61% are required.\n');
  });

  test('names the line that may have made unchanged code diverge, and lets no text act on the terminal', async () => {
    const module = planted('expiry', 'run.now();', "Date.now(); run.log.info('\\u001b[2J');");
    const { version } = await loadUserModule(module);
    const file = await rewritten(() => ({ codeVersion: version }));
    const { code, stdout } = await tidelog(['replay', '-f', file, '--controllers', module, '--key', 'shop/banner']);
    expect(stdout).toContain(
      'The code has not changed. The cause may be:\n  - the clock: use run.now() (Date.now() at controller.ts:12)',
    );
    expect(stdout).toContain('logged    \\u001b[2J');
    expect(code).toBe(1);
  });

  test('says that runs fail again, once for each place, with what they logged', async () => {
    const source = `export default (manager) =>
  manager.controller('expiry', { apiVersion: 'v1', kind: 'ConfigMap' }).onChange('parse', (key, map, run) => {
    run.log.info('parsing', { key });
    new URL('nowhere');
  });`;
    const module = join(folderWith({ 'main.ts': source }), 'main.ts');
    const outcome = { result: 'error', error: 'parse: Invalid URL' } as const;
    const file = await rewritten(() => ({ outcome, calls: [], requeues: [] }));
    const { code, stdout } = await tidelog(['replay', '-f', file, '--controllers', module]);
    expect(
      steady(stdout)
        .replace(/at \S*(main.ts:\d+):\d+/, 'at $1')
        .split('\n'),
    ).toEqual([
      'Fails again: expiry shop/prices, run ID at TIME',
      ' error parse: Invalid URL',
      ' thrown at main.ts:4',
      ' logged parsing {"key":"shop/prices"}',
      ' 5 runs fail in this way.',
      '',
      'CONTROLLER SAME DIVERGED NOT REPLAYABLE',
      'expiry 5 0 0',
      '',
      'Of the runs that are the same, 5 failed again, as recorded.',
      '',
    ]);
    expect(code).toBe(0);
  });

  test('does not pass when a handler ends the process', async () => {
    const { code, stderr } = await replay('--controllers', planted('expiry', 'if (!map', 'process.exit(); if (!map'));
    expect([code, stderr]).toEqual([2, expect.stringContaining('ended with status 0 before the replay was done')]);
  });

  test('keeps what a handler prints or leaves unhandled out of the JSON', async () => {
    const noise = "console.log('noise'); void Promise.reject(new Error('stray')); await new Promise(setImmediate);";
    const { code, stdout, stderr } = await replay(
      '--controllers',
      planted('expiry', 'if (!map', `${noise} if (!map`),
      '--key',
      'shop/banner',
      '-o',
      'json',
    );
    expect({ code, stderr }).toEqual({ code: 0, stderr: 'noise\nnoise\n' });
    expect(JSON.parse(stdout)).toMatchObject({ same: 2, diverged: 0, controllers: [{ controller: 'expiry' }] });
  });

  test('under --inspect-brk, a breakpoint in the TypeScript stops one run, and no time limit ends it', async () => {
    const args = ['replay', '-f', INCIDENT, '--controllers', EXPIRY, '--run', DELETING_RUN];
    const env = { ...process.env, ...withoutOwnSettings() };
    const child = spawn(process.execPath, ['--inspect-brk=127.0.0.1:0', CLI_PATH, ...args], { env });
    onTestFinished(() => void child.kill('SIGKILL'));
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr += chunk));
    const stdout = text(child.stdout);
    const socket = new WebSocket(await vi.waitUntil(() => /(ws:\S+)\n/.exec(stderr)?.[1], 30_000));
    const heard: InspectorMessage[] = [];
    socket.addEventListener('message', ({ data }) => heard.push(JSON.parse(data)));
    await once(socket, 'open');
    let sent = 0;
    const ask = async (method: string, params = {}, id = ++sent) => {
      socket.send(JSON.stringify({ id, method, params }));
      return (await vi.waitUntil(() => heard.find((each) => each.id === id), 30_000)).result;
    };
    const pause = (index: number) =>
      vi.waitUntil(() => heard.filter(({ method }) => method === 'Debugger.paused')[index], 30_000);

    const source = readFileSync(EXPIRY, 'utf8');
    const lineNumber = source.split('\n').findIndex((line) => line.includes('client.delete'));
    await ask('Debugger.enable');
    await ask('Debugger.setBreakpointByUrl', { urlRegex: 'debugging/before\\.ts$', lineNumber });
    await ask('Runtime.runIfWaitingForDebugger');
    await pause(0);
    await ask('Debugger.resume');
    const [{ callFrameId, location }] = (await pause(1)).params.callFrames;
    const { sourceMapURL } = heard.find(({ params }) => params?.scriptId === location.scriptId)!.params;
    expect(JSON.parse(atob(sourceMapURL.split(',')[1])).sourcesContent).toEqual([source]);
    // To the process, an hour passes at the breakpoint.
    const expression = 'const now = performance.now(); performance.now = () => now + 3.6e6; map.data.tea';
    expect(await ask('Debugger.evaluateOnCallFrame', { callFrameId, expression })).toMatchObject({
      result: { value: '3' },
    });
    socket.close();
    expect(await stdout).toMatch(/expiry +1 +0 +0/);
  });
});

test.for([
  ["console.log('noise'); process.exit(3);", /^The process ended with status 3 before the replay was done/],
  ["process.kill(process.pid, 'SIGKILL');", /^The replay's process was killed by SIGKILL, and gave no verdict\.$/],
  ["process.stdout.write('{'); export default () => { throw new Error('no token'); };", /main\.ts:1: no token$/],
] as const)('the page is told why a module cannot be replayed: %s', async ([source, reason], { signal }) => {
  const controllers = join(folderWith({ 'main.ts': source }), 'main.ts');
  const replayer = new ReplayProcesses({ file: INCIDENT, controllers }, signal);
  expect(await replayer.replay(DELETING_RUN)).toEqual({
    verdict: 'not-replayable',
    reason: expect.stringMatching(reason),
  });
});

test('the suspects are the lines that the run executed', async () => {
  const source = `import { randomUUID } from 'node:crypto';
export default (manager) => {
  const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap' };
  manager.controller('other', ConfigMap).onChange('roll', () => fetch(String(Math.random() + Date.now())));
  manager.controller('expiry', ConfigMap).onChange('stamp', async (key, map, run) => {
    if (key === 'never') Math.random();
    run.enqueue(randomUUID() + process.env.HOME + new Date().getDay());
    await run.effect('time', () => Date.now());
  });
};`;
  const module = await loadUserModule(join(folderWith({ 'main.ts': source }), 'main.ts'));
  const history = new MadeUpHistory();
  history.ran('a/x', { controller: 'expiry', codeVersion: module.version });
  const code = new OfflineCode(moduleToReplay(module, {}));
  const { divergences } = await reportReplay(history, code, {}, { maxDivergences: 1 });
  expect(divergences[0]?.suspects).toEqual([
    'the clock: use run.now() (new Date() at main.ts:7)',
    'randomness: use run.random() (randomUUID at main.ts:7)',
    'a call outside run.effect: put it inside one (process.env at main.ts:7)',
  ]);
});

test('the suspect is the clock when a value holds the present time, and any of the three without a clue', () => {
  const changedTo = (replayed: unknown) => [{ type: 'changed' as const, subject: 'update', recorded: 'old', replayed }];
  for (const now of [new Date().toISOString(), `at ${Date.now()}`, Math.floor(Date.now() / 1000)])
    expect(suspectsFor(changedTo(now), [], false)).toEqual(['the clock: use run.now()']);
  expect(suspectsFor(changedTo('new'), [], true)).toHaveLength(3);
  expect(suspectsFor(changedTo('new'), [{ suspect: 'clock', place: 'here' }], false)).toEqual([]);
});

describe('replayBundle', () => {
  test('holds the code to the difference that a test names, whatever else was added', async () => {
    const diverging = [{ key: 'shop/prices', type: 'missing', subject: 'delete ConfigMap shop/prices' }] as const;
    const withEffect = async (file: string, effects?: Record<string, unknown>) => {
      const added = "if (map && !(await run.effect('allowed', () => true))) return;\nconst expires";
      const source = readFileSync(join(EXPIRY, '..', file), 'utf8').replace('const expires', added);
      const { adders } = await loadUserModule(join(folderWith({ 'main.ts': source }), 'main.ts'));
      return replayBundle(INCIDENT, { controllers: adders, key: 'shop/prices', diverging, effects });
    };
    await expect(withEffect('before.ts')).rejects.toThrow('only on a guessed answer to effect "allowed"');
    await expect(withEffect('before.ts', { allowed: true })).rejects.toThrow(
      /must have the difference .*, and does not/,
    );
    await expect(withEffect('controller.ts', { allowed: true })).resolves.toMatchObject({ notReplayable: 0 });
  });

  test('resolves when every run is the same', async () => {
    expect(await replayBundle(INCIDENT, { controllers: expiry })).toEqual({
      same: 5,
      notReplayable: 0,
      divergences: [],
    });
  });

  test('rejects with the differences of a run that was not meant to diverge', async () => {
    await expect(replayBundle(INCIDENT, { controllers: fixed })).rejects.toThrow(
      /\(4 same, 1 diverged, 0 not replayable\)\.\nDiverged: expiry shop\/prices, run 06f0e7ac.*\n +missing +delete ConfigMap shop\/prices[^]*"diverging"/,
    );
  });

  test('rejects when the recorded fault is back, and when nothing was replayed', async () => {
    await expect(replayBundle(INCIDENT, { controllers: expiry, diverging: [DELETING_RUN] })).rejects.toThrow(
      '06f0e7ac is listed in "diverging", and no such run diverged',
    );
    await expect(replayBundle(INCIDENT, { controllers: expiry, key: 'shop/typo' })).rejects.toThrow(
      'No recorded run matches',
    );
    await expect(replayBundle(INCIDENT, { controllers: () => expect.unreachable('the adder failed') })).rejects.toThrow(
      /No run could be replayed, out of 5\.\nNot replayable: expiry: 5 set-up .*the adder failed/,
    );
  });
});
