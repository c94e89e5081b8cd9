import { exec } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import { CLI_PATH, withoutOwnSettings } from '../../sandbox/services.ts';
import { shellQuote } from '../../libs/shared/process/shell-quote.ts';
import { findTool } from '../../sandbox/tools/index.ts';
import { folderWith } from '../cli/project/helpers.ts';

/** The commands in a page's `console` blocks, each with the output that it shows. */
export function stepsOf(page: string) {
  return [...readFileSync(join(PACKAGE_ROOT, page), 'utf8').matchAll(/^```console\n([^]*?)^```$/gm)]
    .flatMap(([, block = '']) => block.split(/^\$ /m).slice(1))
    .map((step) => ({ command: step.slice(0, step.indexOf('\n')), shown: step.slice(step.indexOf('\n') + 1) }));
}

/** A reader's shell: a folder with the examples, and `tidelog` and `kubectl` on the path. */
export async function readersShell({ kubeconfig, natsUrl }: { kubeconfig: string; natsUrl: string }) {
  const cwd = folderWith({ tidelog: `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(CLI_PATH)} "$@"\n` });
  chmodSync(join(cwd, 'tidelog'), 0o755);
  symlinkSync(await findTool('kubectl'), join(cwd, 'kubectl'));
  cpSync(join(PACKAGE_ROOT, 'examples'), join(cwd, 'examples'), { recursive: true });
  const own = { KUBECONFIG: kubeconfig, NATS_URL: natsUrl, PATH: cwd + delimiter + process.env.PATH };
  const env = { ...process.env, ...withoutOwnSettings(), ...own };
  const type = (command: string) =>
    new Promise<string>((resolve) => exec(`(${command}) 2>&1`, { cwd, env }, (_error, stdout) => resolve(stdout)));
  return { cwd, type };
}

/** Ids, times, positions and sizes differ each time, and the widths of columns with them. */
export function steady(output: string) {
  return output
    .replaceAll(/\b[\da-f]{8}(-[\da-f-]{27})?\b/g, 'ID')
    .replaceAll(/(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?Z?/g, 'TIME')
    .replaceAll(/(?<=(?:position|version) )\d+|\b(?:\d[\d.]*(?:ms|[smhd]| ?(?:Ki)?B?(?<=B|Ki)))+\b/g, 'N')
    .replaceAll(/\b([\da-f]{12}|test)\b/g, 'CODE')
    .replaceAll(/ +/g, ' ');
}
