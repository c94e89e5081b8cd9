import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { writeBundle } from '../../libs/history/bundle/writer.ts';
import { parseExact } from '../../libs/shared/json/exact.ts';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import type { SourceEvent } from '../../libs/shared/records/events.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { findTool } from '../../sandbox/tools/index.ts';
import { startUi } from '../../scripts/browser.ts';
import { awkwardFields } from '../libs/shared/yaml-samples.ts';
import { tidelog } from '../support/cli.ts';
import { copy, expectAccessible, textOf, useBrowser } from './browsing.ts';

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
/** Each field of its spec has a value, a field manager, and the second in which that last wrote. */
function managed(
  name: string,
  resourceVersion: number,
  fields: Record<string, [string, string, number]>,
  owner?: string,
) {
  const entries = Object.entries(fields);
  const object = ledger(
    name,
    String(resourceVersion),
    Object.fromEntries(entries.map(([field, [value]]) => [field, value])),
  );
  const managedFields = entries.map(([field, [, manager, second]]) => ({
    manager,
    operation: 'Update',
    time: new Date((1_700_000_000 + second) * 1000).toISOString().replace('.000', ''),
    fieldsV1: { 'f:spec': { [`f:${field}`]: {} } },
  }));
  const ownerReferences = owner ? [{ ...kind, name: owner, uid: owner, controller: true }] : [];
  return { ...object, metadata: { ...object.metadata, managedFields, ownerReferences } };
}
const long = (word: string) => `${'a'.repeat(300)}${word}`;
const events: SourceEvent[] = [
  { type: 'state', state: 'complete', source: kind, base: 0, namespaced: false },
  { type: 'added', object: ledger('a', '1', { id: 2n ** 63n - 2n }) },
  { type: 'modified', object: ledger('a', '2', { id: 2n ** 63n - 1n }) },
  { type: 'added', object: awkward },
  { type: 'added', object: managed('boss', 5, { a: [long('old'), 'helm', 5], b: ['1', 'flux', 5] }) },
  { type: 'added', object: managed('owned', 6, { hash: ['1', 'operator', 6] }, 'boss') },
  { type: 'modified', object: managed('boss', 7, { a: [long('new'), 'ann', 7], b: ['1', 'flux', 5] }) },
  { type: 'modified', object: managed('boss', 8, { a: [long('new'), 'ann', 7], b: ['2', 'bob', 8] }) },
  { type: 'modified', object: managed('owned', 9, { hash: ['2', 'operator', 9] }, 'boss') },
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
  const page = await open(`${address}#/object?kind=Ledger.example.com&key=awkward`);
  const copied = await copy(page, 'Copy YAML');
  expect(await readByKubectl(copied)).toEqual(awkward);
  expect(await page.locator('pre').textContent()).toBe(copied);
});

test('kubectl reads the YAML of "tidelog state" as the recorded object', async () => {
  const { stdout } = await tidelog(['state', 'ledger', 'awkward', '-f', file, '-o', 'yaml']);
  expect(await readByKubectl(stdout)).toEqual(awkward);
});

test('two changes that could account for a write read as either and or, each where its long value differs', async () => {
  const page = await open(`${address}#/why?kind=ledger&key=owned`, { viewport: { width: 390, height: 800 } });
  await textOf(page.getByRole('heading', { level: 1 })).toBe('Why Ledger owned changed');
  await textOf(page.locator('.graph')).toMatch(
    /inferred either carrying out [^]*ann[^]*inferred or carrying out [^]*bob/,
  );
  await textOf(page.locator('.branch :is(del, ins)')).toMatch(/^…a+old"\n…a+new"$/);
  await expectAccessible(page);
  expect(await copy(page, 'Copy link')).toMatch(/#\/why\?kind=ledger&key=owned&at=9$/);
});

test("the guide's steps work on its bundle: what is bold is clicked, and what is code then shows", async () => {
  const guide = readFileSync(join(PACKAGE_ROOT, 'docs/debug/ui.md'), 'utf8');
  const words = /^tidelog ui (-f .*)$/m.exec(guide)?.[1].split(' ') ?? [];
  const args = words.map((word) => (word.startsWith('-') ? word : join(PACKAGE_ROOT, word)));
  const page = await open((await startUi(supervisor, args)).address);
  const steps = guide.match(/^\d\. .*/gm)?.join(' ') ?? '';
  for (const [, name, shown] of steps.matchAll(/\*\*(.+?)\*\*|`(.+?)`/g)) {
    if (shown) await textOf(page.getByRole('main')).toContain(shown);
    else await page.getByRole('link', { name }).or(page.getByRole('button', { name })).first().click();
  }
  await textOf(page.getByRole('heading', { level: 3 })).toContain('missing delete ConfigMap shop/prices');
  expect(page.url()).toContain('#/run?id=06f0e7ac');
});
