import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { freeze } from '../../sandbox/freeze.ts';
import { supervisorForTest } from './helpers.ts';

const statesOfThreads = (pid: number) =>
  readdirSync(`/proc/${pid}/task`).map(
    (id) => /\) (\w)/.exec(readFileSync(`/proc/${pid}/task/${id}/stat`, 'utf8'))![1],
  );

test.runIf(process.platform === 'linux')('no thread of a frozen process still runs', async () => {
  const script = 'setInterval(() => {}, 1000); console.log("up")';
  const child = (await supervisorForTest()).spawn('threads', process.execPath, ['-e', script]);
  await child.waitUntilReady(() => child.output() === 'up\n');
  expect(statesOfThreads(child.pid).length).toBeGreaterThan(1);
  for (let round = 0; round < 20; round++) {
    await freeze(child.pid);
    expect(new Set(statesOfThreads(child.pid))).toEqual(new Set(['T']));
    child.signal('SIGCONT');
  }
});

test('a process that has ended cannot be frozen', async () => {
  const child = (await supervisorForTest()).spawn('brief', 'true', []);
  await child.exited;
  await expect(freeze(child.pid)).rejects.toThrow('ESRCH');
});
