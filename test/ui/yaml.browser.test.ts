import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { writeBundle } from '../../libs/history/bundle/writer.ts';
import { parseExact } from '../../libs/shared/json/exact.ts';
import type { SourceEvent } from '../../libs/shared/records/events.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { findTool } from '../../sandbox/tools/index.ts';
import { startUi } from '../../scripts/browser.ts';
import { awkwardFields } from '../libs/shared/yaml-samples.ts';
import { tidelog } from '../support/cli.ts';
import { textOf, useBrowser } from './browsing.ts';

const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const open = await useBrowser();

const [source, kind] = ['example.com/v1/Ledger', { apiVersion: 'example.com/v1', kind: 'Ledger' }];
const ledger = (name: string, resourceVersion: string, spec: object) => ({
  ...kind,
  metadata: { name, uid: name, resourceVersion },
  spec,
});
const awkward = ledger('awkward', '3', { samples: awkwardFields(300) });
const events: SourceEvent[] = [
  { type: 'state', state: 'complete', source: kind, base: 0, namespaced: false },
  { type: 'added', object: ledger('a', '1', { id: 2n ** 63n - 2n }) },
  { type: 'modified', object: ledger('a', '2', { id: 2n ** 63n - 1n }) },
  { type: 'added', object: awkward },
];
const at = (sequence: number) => ({ log: 'log', sequence, time: `170000000${sequence}000000000` });
const file = join(supervisor.directory, 'bundle');
await writeBundle(file, async (sink) => {
  for (const [index, event] of events.entries()) await sink.addEvent({ source, event, ...at(index + 1) });
  return { extent: { horizon: at(0), end: at(events.length), sources: { [source]: kind }, gaps: [] }, contents: {} };
});
const { address } = await startUi(supervisor, ['-f', file]);

async function readByKubectl(input: string) {
  const args = ['patch', '--local', '--type=merge', '-p={}', '-f', '-', '-o', 'json', '--kubeconfig=/dev/null'];
  return parseExact(execFileSync(await findTool('kubectl'), args, { input, encoding: 'utf8' }));
}

test('two versions that differ in the last digit of a 64-bit integer show every digit', async () => {
  const page = await open(`${address}#/object?kind=Ledger.example.com&key=a`);
  await textOf(page.locator('.diff del')).toContain('id: 9223372036854775806');
  await textOf(page.locator('.diff ins')).toContain('id: 9223372036854775807');
});

test('kubectl reads the YAML that is shown and copied as the recorded object', async () => {
  const permissions = ['clipboard-read', 'clipboard-write'];
  const page = await open(`${address}#/object?kind=Ledger.example.com&key=awkward`, { permissions });
  await page.getByRole('button', { name: 'Copy YAML' }).click();
  await page.getByRole('button', { name: 'Copied' }).waitFor();
  const copied = await page.evaluate<string>('navigator.clipboard.readText()');
  expect(await readByKubectl(copied)).toEqual(awkward);
  expect(await page.locator('pre').textContent()).toBe(copied);
});

test('kubectl reads the YAML of "tidelog state" as the recorded object', async () => {
  const { stdout } = await tidelog(['state', 'ledger', 'awkward', '-f', file, '-o', 'yaml']);
  expect(await readByKubectl(stdout)).toEqual(awkward);
});
