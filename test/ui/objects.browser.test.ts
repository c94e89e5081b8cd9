import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { afterAll, expect, test } from 'vitest';
import { startUi } from '../../scripts/browser.ts';
import { tracesOf } from '../libs/engine/redaction/spellings.ts';
import { ConfigMap, Event, Secret, useCluster } from '../support/cluster.ts';
import { TestInstance } from '../support/instance.ts';
import { copy, expectAccessible, section, textOf, useBrowser } from './browsing.ts';
import add from './fragile-controllers.ts';
import { until } from './incident.ts';

const MODULE = join(import.meta.dirname, 'fragile-controllers.ts');
const VALUES = { pin: 'Q0a/Z', password: 'Q1"b+X&<9Y0a/1b"XY+9&<aZ' };

const cluster = await useCluster({ crds: false });
const instance = await TestInstance.start(cluster);
afterAll(() => instance.stop());
await Promise.all(['shop', 'vault'].map((name) => cluster.namespace({}, name)));
await Promise.all(
  [instance.watcher({ record: 'v1/Event,v1/ConfigMap' }), instance.worker(add)].map((each) => each.ready()),
);

/** One version for each writer, whose `step` counts from 1. Each is recorded before the next, so their times differ. */
async function write(name: string, writers: string[], first = 1) {
  for (const [at, fieldManager] of writers.entries()) {
    const data = { step: String(first + at), filler: 'line\n'.repeat(80) };
    const map = { ...ConfigMap, metadata: { namespace: 'shop', name }, data };
    const { resourceVersion } = (await cluster.client.apply(map, { fieldManager })).metadata;
    await until(async () =>
      (await instance.events()).some(
        (event) => 'object' in event && event.object.metadata.resourceVersion === resourceVersion,
      ),
    );
  }
}

async function firstRun(controller: string, key: string) {
  await until(async () => (await instance.runs({ controller, key })).length > 0);
  return (await instance.runs({ controller, key }))[0].id;
}

await write('shared', ['helm', 'ada', 'argo', 'ada', 'flux']);
await cluster.client.create({ ...Secret, metadata: { namespace: 'vault', name: 'login' }, stringData: VALUES });
await write('no-ports', ['helm']);
const [crashed, careless] = [await firstRun('ports', 'shop/no-ports'), await firstRun('careless', 'vault/login')];
const open = await useBrowser();
const { address } = await startUi(cluster.supervisor, ['--nats-url', instance.nats.url, '--controllers', MODULE]);

const linkTo = (name: string, more = '') => `${address}#/object?kind=ConfigMap&key=shop/${name}${more}`;
const chosen = (page: Page) => section(page, 'The chosen version');
const entries = (page: Page) => section(page, 'Versions').locator('.entry');
const timeField = (page: Page) => page.getByLabel('As it was at');
const compareWithFirst = (page: Page) =>
  section(page, 'Versions')
    .getByRole('link', { name: /^Compare/ })
    .last()
    .click();
const expectSteps = (page: Page, from: number, to: number) =>
  textOf(page.locator('del, ins')).toBe(` step: "${from}"\n step: "${to}"`);
const timeOf = async (page: Page, step: number) =>
  Date.parse((await entries(page).nth(-step).locator('time').getAttribute('datetime')) ?? '');

test('a comparison names every writer between its two versions, in either direction', async () => {
  const page = await open(linkTo('shared'));
  const writers = () => textOf(page.getByRole('list', { name: 'Writers' }).getByRole('listitem'));
  await compareWithFirst(page);
  await expectSteps(page, 1, 5);
  await textOf(chosen(page).getByRole('heading')).toMatch(/^4 changes between /);
  await writers().toMatch(/^ada inferred 2 changes.*\nargo inferred 1 change.*\nflux inferred 1 change.*$/);
  await expectAccessible(page);

  await page.goto(linkTo('shared'));
  await entries(page).nth(2).click();
  await section(page, 'Versions')
    .getByRole('link', { name: /^Compare/ })
    .nth(1)
    .click();
  await expectSteps(page, 3, 4);
  await writers().toMatch(/^ada inferred 1 change.*$/);
});

test('a version is never compared with itself', async () => {
  const page = await open(linkTo('shared'));
  await section(page, 'Versions')
    .getByRole('link', { name: /^Compare/ })
    .nth(1)
    .click();
  await expectSteps(page, 3, 5);
  await entries(page).nth(2).click();
  await expectSteps(page, 2, 3);
  await page.goto(linkTo('shared', '&from=999999'));
  await expectSteps(page, 4, 5);
  await page.goto(linkTo('shared', '&from=1'));
  await textOf(chosen(page)).toContain('History has no version at position 1 to compare with.');
});

test('a copied link opens the same comparison after the object has changed again', async () => {
  await write('linked', ['helm', 'ada', 'argo']);
  const page = await open(linkTo('linked'), { expected: /status of 401/ });
  await expectSteps(page, 2, 3);
  const latest = await copy(page, 'Copy link');
  await compareWithFirst(page);
  await expectSteps(page, 1, 3);
  const [compared, addressBar] = [await copy(page, 'Copy link'), page.url()];

  await write('linked', ['flux'], 4);
  await expect.poll(() => entries(page).count()).toBe(4);
  for (const [link, from] of [
    [compared, 1],
    [latest, 2],
    [addressBar, 1],
  ] as const) {
    await page.goto('about:blank');
    await page.goto(link);
    await expectSteps(page, from, 3);
  }
});

test('"As it was at" takes a zone or how long ago, and follows Back', async () => {
  const page = await open(linkTo('shared'));
  const goTo = async (text: string) => {
    await timeField(page).fill(text);
    await timeField(page).press('Enter');
  };
  const inParis = (timeMs: number) => new Date(timeMs + 3_600_000).toISOString().replace('Z', '+01:00');
  await goTo(inParis(await timeOf(page, 2)));
  await expectSteps(page, 1, 2);
  const shown = await timeField(page).inputValue();
  await goTo('100d');
  await page.getByText('History has no version of it from that moment.').waitFor();
  await page.goBack();
  await expectSteps(page, 1, 2);
  expect(await timeField(page).inputValue()).toBe(shown);

  await goTo('teatime');
  await textOf(page.getByRole('alert')).toContain('Give a time such as');
  await expectSteps(page, 1, 2);
  await page.goBack();
  await expectSteps(page, 4, 5);
  expect(Date.parse(`${await timeField(page).inputValue()}Z`)).toBe(Math.floor((await timeOf(page, 5)) / 1000) * 1000);
});

test('a link takes a zone or how long ago, and any other time is not called missing history', async () => {
  const page = await open(linkTo('shared', '&time=1ms'));
  await expectSteps(page, 4, 5);
  const third = new Date((await timeOf(page, 3)) + 3_600_000).toISOString();
  await page.goto(linkTo('shared', `&time=${third.replace('Z', '+01:00')}`));
  await expectSteps(page, 2, 3);
  for (const [more, says] of [
    ['&time=teatime', 'Give a time such as'],
    ['&at=first', 'Give a time such as'],
  ]) {
    await page.goto(linkTo('shared', more));
    await textOf(page.getByRole('alert')).toContain(says);
    await textOf(page.getByRole('main')).not.toContain('History has no version');
  }
});

test('a new version leaves a half-typed time alone', async () => {
  await write('busy', ['helm', 'ada']);
  const page = await open(linkTo('busy'));
  await expectSteps(page, 1, 2);
  await timeField(page).click();
  await page.keyboard.press('ControlOrMeta+a');
  await page.keyboard.type('2031-0');
  await write('busy', ['argo'], 3);
  await expectSteps(page, 2, 3);
  await page.keyboard.type('4');
  expect(await timeField(page).inputValue()).toBe('2031-04');
});

test('in a narrow window, choosing a version or a comparison brings it into view', async () => {
  const page = await open(linkTo('shared', '&show=yaml'), { viewport: { width: 390, height: 500 } });
  const expectInView = async () => {
    const { y = -1 } = (await chosen(page).getByRole('heading').boundingBox()) ?? {};
    expect([y > 0, y < 400], `at ${y}`).toEqual([true, true]);
  };
  await textOf(page.locator('pre')).toContain('step: "5"');
  await entries(page).nth(1).click();
  await textOf(page.locator('pre')).toContain('step: "4"');
  await expectInView();
  await compareWithFirst(page);
  await expectSteps(page, 1, 4);
  await expectInView();
});

test("an object's Warning Events stand beside its versions, without those of its namesake", async () => {
  const report = async (name: string, uid: string, type: string, reason: string) => {
    const involvedObject = { ...ConfigMap, namespace: 'shop', name: 'warned', uid };
    const metadata = { namespace: 'shop', name };
    await cluster.client.create({
      ...Event,
      metadata,
      involvedObject,
      type,
      reason,
      message: '<b>no</b> room',
      count: 3,
    });
  };
  const { uid } = (await cluster.client.create({ ...ConfigMap, metadata: { namespace: 'shop', name: 'warned' } }))
    .metadata;
  await report('earlier', 'another-uid', 'Warning', 'Earlier');
  await report('normal', uid, 'Normal', 'Synced');
  await report('full', uid, 'Warning', 'FailedMount');
  const page = await open(`${address}#/object?kind=cm&key=shop/warned`, { expected: /status of 404/ });
  await textOf(section(page, 'Warning Events').getByRole('listitem')).toMatch(
    /^[^\n]* FailedMount 3 times\s+<b>no<\/b> room$/,
  );
  await expectAccessible(page);
});

test('versions and comparisons name the witnessed users, and say that they are not authenticated', async () => {
  await write('watched', ['helm']);
  await instance.witness();
  for (const [at, user] of ['ada', 'grace'].entries()) {
    const patch = JSON.stringify({ data: { step: String(at + 2) } });
    const as = [`--as=${user}`, '--as-group=system:masters'];
    await cluster.kubectl(['patch', 'cm', 'watched', '-n', 'shop', '-p', patch, ...as]);
  }
  const page = await open(linkTo('watched'), { expected: /status of 404/ });
  await textOf(chosen(page).getByRole('heading')).toContain('by grace (kubectl-patch) witnessed not authenticated');
  await textOf(chosen(page)).toContain('The user name is not authenticated');
  await textOf(entries(page).nth(1)).toContain('by ada (kubectl-patch)\nwitnessed not authenticated');
  await compareWithFirst(page);
  await textOf(page.getByRole('list', { name: 'Writers' })).toMatch(
    /^ada .* not authenticated 1 change.*\ngrace .* not authenticated 1 change/,
  );
  await expectAccessible(page);
});

test('a link may leave out the default namespace, as the command line does', async () => {
  await cluster.client.create({ ...ConfigMap, metadata: { namespace: 'default', name: 'plain' }, data: { a: 'b' } });
  const page = await open(`${address}#/object?kind=cm&key=plain`, { expected: /status of 404/ });
  await textOf(page.locator('pre')).toContain('a: b');
  await textOf(page.getByRole('heading', { level: 1 })).toBe('ConfigMap default/plain');
});

test('the replay of a run that crashed says that it fails again, where, and what it logged', async () => {
  const page = await open(`${address}#/run?id=${crashed}`);
  await page.getByRole('button', { name: /^Replay on/ }).click();
  const replay = section(page, 'Replay');
  await textOf(replay.locator('.badge.bad')).toBe('fails again');
  await textOf(replay).toMatch(/count: Cannot read properties of undefined[^]*fragile-controllers\.ts:11:\d+/);
  await textOf(replay).toContain('counting ports {"key":"shop/no-ports"}');
  expect(await replay.locator('.badge.good').count()).toBe(0);
  await expectAccessible(page);
});

test("no view shows or is sent a Secret's value that a handler logged, sent, wrote and threw", async () => {
  const page = await open(address);
  const seen: Promise<string>[] = [];
  page.on('requestfinished', (request) =>
    seen.push(
      request
        .response()
        .then((response) => response?.text() ?? '')
        .catch(() => ''),
    ),
  );
  const read = async (sign: string) => {
    await textOf(page.getByRole('main')).toContain(sign);
    seen.push(Promise.resolve(`${await page.content()}${await page.locator('body').textContent()}`));
  };
  const visit = async (view: string, sign: string) => {
    await page.goto(`${address}#/${view}`);
    await read(sign);
  };
  await visit(`run?id=${careless}`, 'read <secret:');
  for (const summary of await page.locator('summary').all()) await summary.click();
  await page.getByRole('button', { name: /^Replay on/ }).click();
  await section(page, 'Replay').locator('.badge').first().waitFor();
  await read('password: <secret:');
  await visit(`why?id=${careless}`, 'Secret vault/login');
  await visit('object?kind=Secret&key=vault/login&managed=1', 'f:password');
  await visit('object?kind=Secret&key=vault/copy', 'password:');
  await visit('timeline?namespace=vault&since=all', 'vault/copy');
  await visit('overview', 'vault/login');

  const everything = (await Promise.all(seen)).join('\n');
  expect(everything).toContain('"verdict":');
  expect(Object.values(VALUES).flatMap((value) => tracesOf(value, everything))).toEqual([]);
});
