import type { Page } from 'playwright-core';
import { afterAll, expect, test } from 'vitest';
import { writeSyntheticHistory } from '../../bench/support/synthetic-history.ts';
import { startNats } from '../../sandbox/nats.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { startUi } from '../../scripts/browser.ts';
import { keysIn, textOf, useBrowser } from './browsing.ts';

const OBJECTS = 2000;
const EVENTS = 3 * OBJECTS;

const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const nats = await startNats(supervisor);
await writeSyntheticHistory(nats.url, {
  objects: OBJECTS,
  events: EVENTS,
  run: (run, _object, index) => {
    if (index === EVENTS - 1) return { ...run, outcome: { result: 'error', error: 'the last one failed' } };
    return index === 7 ? { ...run, controller: 'other' } : run;
  },
});
const { address } = await startUi(supervisor, ['--nats-url', nats.url]);
const open = await useBrowser();

async function openTimeline(query = '') {
  const page = await open(`${address}#/timeline${query}`);
  await page.getByRole('rowheader').first().waitFor();
  await page.getByText('Reading history').waitFor({ state: 'hidden' });
  return page;
}

function windowOf(page: Page) {
  const params = new URLSearchParams(new URL(page.url()).hash.split('?')[1]);
  const [fromMs, toMs] = [Date.parse(params.get('since') ?? ''), Date.parse(params.get('until') ?? '')];
  return { fromMs, toMs, lengthMs: toMs - fromMs };
}

test('only the rows in view are in the page or asked for, wherever it is scrolled to', async () => {
  const page = await openTimeline();
  await textOf(page.locator('.totals')).toContain('2,000 objects\n6,000 versions, 6,000 runs, 1 error');
  const { rows } = await (await page.waitForResponse(/api\/timeline/)).json();
  expect(rows.length).toBeLessThanOrEqual(100);
  await keysIn(page).toMatch(/^team-0\/map-0\nteam-0\/map-50\n/);
  await page.getByRole('grid').press('End');
  await keysIn(page).toMatch(/\nteam-49\/map-1999$/);
  expect(await page.getByRole('row').count()).toBeLessThan(35);
});

test('search and filters narrow the rows, and are kept in the address', async () => {
  const page = await openTimeline();
  await page.keyboard.press('/');
  await page.keyboard.type('configmap map-199');
  await textOf(page.locator('.totals strong')).toBe('11 objects');
  await page.getByLabel('Namespace').selectOption('team-49');
  await keysIn(page).toBe('team-49/map-199\nteam-49/map-1999');
  await page.getByLabel('Outcome').selectOption('failed');
  await keysIn(page).toBe('team-49/map-1999');
  await page.getByLabel('Kind').selectOption('ConfigMap');

  const again = await open(page.url());
  await keysIn(again).toBe('team-49/map-1999');
  expect(await again.getByRole('searchbox').inputValue()).toBe('configmap map-199');
  await again.getByRole('link', { name: 'Timeline', exact: true }).click();
  await again.getByLabel('Controller').selectOption('other');
  await keysIn(again).toBe('team-7/map-7');
  expect(await again.getByRole('searchbox').inputValue()).toBe('');
});

test('dragging across the chart and the keys choose the time, and Back undoes it', async () => {
  const page = await openTimeline();
  await page.keyboard.press('f');
  await page.getByRole('button', { name: 'Follow', pressed: false }).waitFor();
  const whole = windowOf(page);
  const shown = () =>
    page
      .locator('.totals time')
      .evaluateAll((times) => times.map((time) => Date.parse(time.getAttribute('datetime') ?? '')));
  const settled = async (before: { fromMs: number }) => {
    await expect.poll(() => windowOf(page)).not.toEqual(before);
    const now = windowOf(page);
    await expect.poll(shown).toEqual([now.fromMs, now.toMs]);
    return now;
  };
  await settled({ fromMs: 0 });

  const { x = 0, y = 0, width = 0 } = (await page.locator('.chart').boundingBox()) ?? {};
  await page.mouse.move(x + width / 4, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + 20, { steps: 4 });
  await page.mouse.up();
  const dragged = await settled(whole);
  expect((dragged.fromMs - whole.fromMs) / whole.lengthMs).toBeCloseTo(0.25, 1);
  expect(dragged.lengthMs / whole.lengthMs).toBeCloseTo(0.25, 1);

  await page.keyboard.press('+');
  const zoomed = await settled(dragged);
  expect(zoomed.lengthMs / dragged.lengthMs).toBeCloseTo(0.5, 1);
  await page.keyboard.press(']');
  expect(((await settled(zoomed)).fromMs - zoomed.fromMs) / zoomed.lengthMs).toBeCloseTo(0.5, 1);
  await page.goBack();
  await expect.poll(shown).toEqual([zoomed.fromMs, zoomed.toMs]);
});

test('the keyboard alone leads through the rows to a run', async () => {
  const page = await openTimeline('?namespace=team-49');
  await textOf(page.locator('.totals strong')).toBe('40 objects');
  await page.getByLabel('Order').focus();
  await page.keyboard.press('Tab');
  for (let row = 0; row < 40; row++) {
    const key = `team-49/map-${49 + 50 * row}`;
    await page.keyboard.press('ArrowDown');
    await textOf(page.locator(':focus')).toBe(`ConfigMap\n${key}`);
  }
  await page.keyboard.press('ArrowLeft');
  expect(await page.locator(':focus').getAttribute('aria-label')).toContain('error, the last one failed');
  await page.keyboard.press('Enter');
  await textOf(page.getByRole('heading', { level: 1 })).toBe('Run of synthetic team-49/map-1999 error');
});
