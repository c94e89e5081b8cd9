import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { PACKAGE_ROOT } from '../../libs/shared/process/version.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { startUi } from '../../scripts/browser.ts';
import { textOf, useBrowser } from './browsing.ts';

const guide = readFileSync(join(PACKAGE_ROOT, 'docs/debug/ui.md'), 'utf8');
const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const open = await useBrowser();

test("the guide's steps work on its bundle: what is bold is clicked, and what is code then shows", async () => {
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
