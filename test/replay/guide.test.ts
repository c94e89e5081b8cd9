import { exec } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import fixed from '../../examples/debugging/controller.ts';
import expiry from '../../examples/expiry/controller.ts';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import { CLI_PATH, withoutOwnSettings } from '../../sandbox/services.ts';
import { shellQuote } from '../../sandbox/shell-quote.ts';
import { replayBundle, startSandbox } from '../../sandbox/testing/index.ts';
import { findTool } from '../../sandbox/tools/index.ts';
import { folderWith } from '../tooling/helpers.ts';

const guide = readFileSync(join(PACKAGE_ROOT, 'docs/debugging.md'), 'utf8');
const steps = [...guide.matchAll(/^```console\n([^]*?)^```$/gm)]
  .flatMap(([, block = '']) => block.split(/^\$ /m).slice(1))
  .map((step) => ({ command: step.slice(0, step.indexOf('\n')), shown: step.slice(step.indexOf('\n') + 1) }));

const sandbox = await startSandbox({ controllers: expiry });
afterAll(() => sandbox.stop());

/** Ids, times, positions and sizes differ each time, and the widths of columns with them. */
function steady(output: string) {
  return output
    .replaceAll(/\b[\da-f]{8}(-[\da-f-]{27})?\b/g, 'ID')
    .replaceAll(/(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?Z?/g, 'TIME')
    .replaceAll(/(?<=(?:position|version) )\d+|\b(?:\d[\d.]*(?:ms|[smhd]| ?(?:Ki)?B?(?<=B|Ki)))+\b/g, 'N')
    .replaceAll(/\b([\da-f]{12}|test)\b/g, 'CODE')
    .replaceAll(/ +/g, ' ');
}

test("the debugging guide's commands print what it shows", async () => {
  const cwd = folderWith({ tidelog: `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(CLI_PATH)} "$@"\n` });
  chmodSync(join(cwd, 'tidelog'), 0o755);
  symlinkSync(await findTool('kubectl'), join(cwd, 'kubectl'));
  cpSync(join(PACKAGE_ROOT, 'examples'), join(cwd, 'examples'), { recursive: true });
  const own = { KUBECONFIG: sandbox.kubeconfig, NATS_URL: sandbox.natsUrl, PATH: cwd + delimiter + process.env.PATH };
  const env = { ...process.env, ...withoutOwnSettings(), ...own };

  expect(steps.length).toBeGreaterThan(10);
  for (const { command, shown } of steps) {
    const deleting = (await sandbox.runs('expiry')).find(({ calls }) => calls.length > 0);
    const typed = command.replace(/\b[\da-f]{8}$/, deleting?.id.slice(0, 8) ?? '');
    const printed = await new Promise<string>((resolve) =>
      exec(`${typed} 2>&1`, { cwd, env }, (_error, stdout) => resolve(stdout)),
    );
    expect(steady(printed), command).toBe(steady(shown));
    await sandbox.settled();
  }
  const options = { controllers: fixed, diverging: ['shop/prices'], minReplayed: 100 };
  expect((await replayBundle(join(cwd, 'incident.tidelog.gz'), options)).divergences).toHaveLength(1);
});
