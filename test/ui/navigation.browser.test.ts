import type { Locator, Page } from 'playwright-core';
import { afterAll, expect, test } from 'vitest';
import { syntheticMap, writeSyntheticHistory } from '../../bench/support/synthetic-history.ts';
import { LogConnection } from '../../libs/shared/nats/connection.ts';
import { logSettings } from '../../libs/shared/nats/settings.ts';
import { resolveSettings } from '../../libs/shared/process/settings.ts';
import { eventSubject, type SourceEvent } from '../../libs/shared/records/events.ts';
import { encodeRecord } from '../../libs/shared/records/format.ts';
import { startNats } from '../../sandbox/nats.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { startUi } from '../../scripts/browser.ts';
import { copy, expectAccessible, keysIn, section, textOf, useBrowser } from './browsing.ts';

const OBJECTS = 100;
const VERSIONS = 20;
const Deployment = { apiVersion: 'apps/v1', kind: 'Deployment' };

const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const nats = await startNats(supervisor);
await writeSyntheticHistory(nats.url, {
  objects: OBJECTS,
  events: VERSIONS * OBJECTS,
  run: (run, _object, index) => (index === 0 ? { ...run, kind: Deployment, key: 'shop/web' } : run),
});
const log = await LogConnection.open(resolveSettings(logSettings, { natsUrl: nats.url }, {}), 'test');
afterAll(() => log.close());

async function store(source: string, event: SourceEvent) {
  await log.jetstream.publish(eventSubject(log.names, source, event), encodeRecord(event));
}

let resourceVersion = VERSIONS * OBJECTS;
function put(namespace: string, name: string, kind = { apiVersion: 'v1', kind: 'ConfigMap' }) {
  const metadata = { namespace, name, uid: name, resourceVersion: String(++resourceVersion) };
  return store(`${kind.apiVersion}/${kind.kind}`, { type: 'added', object: { ...kind, metadata } });
}

await store('apps/v1/Deployment', { type: 'state', state: 'complete', source: Deployment, base: 0, namespaced: true });
await put('shop', 'web', Deployment);
const { address } = await startUi(supervisor, ['--nats-url', nats.url]);
const open = await useBrowser();

async function openAt(link: string, options?: Parameters<typeof open>[1]) {
  const page = await open(`${address}#/${link}`, options);
  await page.getByRole('heading', { level: 1 }).waitFor();
  await page.getByText('Reading history').waitFor({ state: 'hidden' });
  return page;
}

const paramsOf = (link: string) => Object.fromEntries(new URLSearchParams(new URL(link).hash.split('?')[1]));
const scrollOf = (list: Locator) => expect.poll(() => list.evaluate(({ scrollTop }) => scrollTop));
const endsIn = (page: Page) =>
  page.locator('.totals time').evaluateAll((times) => times.map((time) => time.getAttribute('datetime')));

/** Resolves once the list has been told, as it is long before a user's next move. */
function scroll(list: Locator, top: number) {
  return list.evaluate(
    (element, to) =>
      new Promise((resolve) => {
        element.addEventListener('scroll', resolve, { once: true });
        element.scrollTo({ top: to });
      }),
    top,
  );
}

/** All in one task, so that no answer and no frame comes between them. */
function pressAtOnce(page: Page, keys: string[]) {
  return page.evaluate((all) => {
    for (const key of all) {
      document.activeElement?.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true, cancelable: true }));
    }
  }, keys);
}

test('Follow goes on while the pointer rests on a mark', async () => {
  await put('resting', 'first');
  const page = await openAt('timeline?namespace=resting');
  await page.locator('.track .mark').hover({ force: true });
  for (const name of ['second', 'third']) {
    await put('resting', name);
    await keysIn(page).toContain(name);
  }
});

test('a focused mark that leaves the range gives the focus to its row, and Follow goes on', async () => {
  const page = await openAt('timeline?search=leaving/&since=5s');
  await put('leaving', 'first');
  await page.locator('.track .mark').focus();
  await textOf(page.locator(':focus')).toBe('ConfigMap\nleaving/first');
  await put('leaving', 'second');
  await keysIn(page).toContain('second');
  await page.keyboard.press('ArrowDown');
  await textOf(page.locator(':focus')).toBe('ConfigMap\nleaving/second');
});

test('a copied link to the last minute shows the same minute later', async () => {
  const page = await openAt('timeline?since=1m', {
    expected: /status of 401/,
  });
  await page.locator('.totals').waitFor();
  const link = await copy(page, 'Copy link');
  const { since, until = '' } = paramsOf(link);
  await expect.poll(async () => Date.parse((await endsIn(page))[1] ?? '')).toBeGreaterThan(Date.parse(until));
  await page.goto(link);
  await expect.poll(() => endsIn(page)).toEqual([since, until]);
});

test('Back restores the search box, even while it has the focus', async () => {
  const page = await openAt('timeline?search=map-1');
  await page.getByLabel('Order').selectOption('latest');
  await page.getByRole('searchbox').fill('map-22');
  await page.goBack();
  await expect.poll(() => page.getByRole('searchbox').inputValue()).toBe('map-1');
});

test('Back returns the rows, both lists of an object and the window to their places', async () => {
  const page = await openAt('timeline', { viewport: { width: 1366, height: 600 } });
  const grid = page.getByRole('grid');
  await scroll(grid, 1500);
  await page.locator('[aria-rowindex="52"] .label a').click();
  const [versions, runs] = ['Versions', 'Runs'].map((name) => section(page, name).locator('.long-list'));
  await scroll(versions, 700);
  await scroll(runs, 300);
  await page.evaluate('scrollTo(0, 250)');
  await runs.locator('[aria-posinset="8"] a').dispatchEvent('click');
  await page.getByRole('heading', { name: /^Run of/ }).waitFor();

  await page.goBack();
  await scrollOf(versions).toBe(700);
  await scrollOf(runs).toBe(300);
  await scrollOf(page.locator('html')).toBe(250);
  await page.goBack();
  await scrollOf(grid).toBe(1500);
  await page.getByLabel('Order').selectOption('latest');
  await scrollOf(grid).toBe(0);
  await page.goBack();
  await scrollOf(grid).toBe(1500);
});

test('a new version leaves the list of versions where it is being read', async () => {
  const page = await openAt('object?kind=ConfigMap&key=team-3/map-3');
  const list = section(page, 'Versions').locator('.long-list');
  await scroll(list, 700);
  const read = list.locator('[aria-posinset="13"] time');
  const [time, box] = [await read.getAttribute('datetime'), await read.boundingBox()];
  await store('v1/ConfigMap', { type: 'modified', object: syntheticMap(VERSIONS * OBJECTS + 3, OBJECTS) });
  await textOf(section(page, 'Versions').getByRole('heading')).toContain(String(VERSIONS + 1));
  await expect.poll(() => list.locator(`[aria-posinset="14"] time[datetime="${time}"]`).boundingBox()).toEqual(box);
});

test('links and search take the names of the command line', async () => {
  const page = await openAt('object?kind=Deployment&key=shop/web', { expected: /status of 404/ });
  await textOf(section(page, 'Runs')).toContain('synthetic shop/web');
  await page.getByRole('link', { name: 'Show in the timeline' }).click();
  await keysIn(page).toBe('shop/web');
  await page.goto(`${address}#/timeline?search=configmap/map-77`);
  await keysIn(page).toBe('team-27/map-77');
  await page.goto(`${address}#/timeline?kind=Deploymint`);
  await textOf(page.getByRole('alert')).toContain('History has no kind called "Deploymint".');
});

test('links take the times of the command line, and one that is not understood says so', async () => {
  const object = 'kind=cm&key=team-1/map-1';
  const page = await openAt(`object?${object}&time=yesterday`);
  await textOf(page.getByRole('alert')).toContain('"time": Give a time such as');
  await expectAccessible(page);
  for (const time of ['time=1ms', 'at=1ms', 'time=2101-01-01T01:00:00+01:00']) {
    await page.goto(`${address}#/why?${object}&${time}`);
    await textOf(page.locator('.node').first()).toContain('team-1/map-1');
    await page.goto(`${address}#/object?${object}&${time}&show=yaml`);
    await textOf(page.locator('pre')).toContain(`count: "${VERSIONS - 1}"`);
  }
  await page.goto(`${address}#/timeline?since=2001-01-01T01:00+01:00&until=2001-01-01T02:00+01:00`);
  await expect.poll(() => endsIn(page)).toEqual(['2001-01-01T00:00:00.000Z', '2001-01-01T01:00:00.000Z']);
});

test('"Show all of history" keeps the filters', async () => {
  const page = await openAt('timeline?namespace=team-7&since=2001-01-01&until=2001-01-02');
  await page.getByRole('link', { name: 'Show all of history' }).click();
  await keysIn(page).toBe('team-7/map-7\nteam-7/map-57');
  await page.getByLabel('Outcome').selectOption('failed');
  await page.getByRole('link', { name: 'Clear the filters' }).click();
  await keysIn(page).toMatch(/team-0/);
});

test('Follow resumes the range that it stopped, though history is shorter, and zooming out never narrows it', async () => {
  const page = await openAt('timeline?since=6h');
  for (const pressed of [true, false]) await page.getByRole('button', { name: 'Follow', pressed }).click();
  await expect.poll(() => page.getByLabel('Time range').inputValue()).toBe('6h');
  await page.keyboard.press('-');
  await expect.poll(() => paramsOf(page.url())).toEqual({ since: '12h' });
});

test('shortcuts work in a focused dropdown, and do not choose from it', async () => {
  const page = await openAt('timeline');
  await page.getByLabel('Namespace').selectOption('team-7');
  await page.getByLabel('Namespace').press('f');
  await page.getByRole('button', { name: 'Follow', pressed: false }).waitFor();
  expect(paramsOf(page.url()).namespace).toBe('team-7');

  await page.getByRole('rowheader').getByRole('link').first().click();
  await page.getByRole('button', { name: 'YAML', exact: true }).click();
  await page.getByLabel('Theme').press('j');
  await textOf(page.locator('pre')).toContain(`count: "${VERSIONS - 2}"`);
});

test('no quick press is lost', async () => {
  const page = await openAt('timeline?since=16s&search=map');
  await page.getByRole('grid').focus();
  await pressAtOnce(page, ['-', '-', '-', 'f', 'f']);
  await expect.poll(() => paramsOf(page.url()).since).toBe('128s');
  await pressAtOnce(page, Array(71).fill('ArrowDown'));
  await expect.poll(() => page.locator('[role=row]:focus-within').getAttribute('aria-rowindex')).toBe('71');

  await page.goto(`${address}#/object?kind=ConfigMap&key=team-1/map-1&show=yaml`);
  await textOf(page.locator('pre')).toContain(`count: "${VERSIONS - 1}"`);
  await pressAtOnce(page, ['j', 'j', 'j', 'j', 'k']);
  await textOf(page.locator('pre')).toContain(`count: "${VERSIONS - 4}"`);
});

test.for([1366, 390])('rows with long names can be told apart, %i pixels wide', async (width) => {
  const middle = 'payments-reconciliation-worker-of-the-european-region';
  for (const name of ['blue-x-1', 'blue-x-2', 'green-x-1']) await put('long', `${middle}-${name.replace('x', middle)}`);
  await put('long', `${middle}-blue-${middle}-1`, Deployment);
  const page = await openAt('timeline?namespace=long', { viewport: { width, height: 700 } });
  await expect.poll(async () => new Set(await page.getByRole('rowheader').allInnerTexts()).size).toBe(4);
  const lines = page.locator('[role=rowheader] span');
  expect(await lines.evaluateAll((all) => all.filter((line) => line.scrollWidth > line.clientWidth).length)).toBe(0);
  await expectAccessible(page);
});
