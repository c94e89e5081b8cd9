import { execFileSync } from 'node:child_process';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { freeze } from '../../sandbox/freeze.ts';
import { startUi } from '../../scripts/browser.ts';
import { ConfigMap, useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { expectAccessible, keysIn, section, textOf, useBrowser } from './browsing.ts';
import { useQuotas } from './incident.ts';

const cluster = await useCluster();
const { instance, watcher, create, edit } = await useQuotas(cluster);
const open = await useBrowser();
const serve = () => startUi(cluster.supervisor, ['--nats-url', instance.nats.url]);
const banners = (page: Page) => page.locator('.note');
const ALL_CLEAR = 'All is well. No key is failing.';

/** Resolves with the function that wakes it. */
async function frozen(pid: number) {
  const wake = () => void process.kill(pid, 'SIGCONT');
  onTestFinished(wake);
  await freeze(pid);
  return wake;
}

test('a restart of NATS shows as disconnected, and the page then goes on without a reload', async ({ signal }) => {
  await create('shop', '1');
  const page = await open(`${(await serve()).address}#/timeline?search=rendered`);
  await keysIn(page).toBe('shop/rendered');
  await page.evaluate('globalThis.isFirstLoad = true');

  await instance.nats.kill();
  await textOf(page.getByRole('status')).toMatch(/^Disconnected from the log/);
  await keysIn(page).toBe('shop/rendered');
  await expectAccessible(page);
  await page.getByRole('rowheader').getByRole('link').click();
  await page.getByText('Waiting for the connection').waitFor();

  await instance.nats.start();
  await textOf(page.getByRole('status')).toBe('');
  await textOf(page.locator('pre')).toContain('limit: "1"');
  // `edit` reads the log, on a connection that may come back later than the page's.
  await instance.log.connected(signal);
  await edit('shop', '2');
  await textOf(page.locator('ins')).toBe(' limit: "2"');
  await page.goBack();
  await create('billing', '1');
  await keysIn(page).toBe('billing/rendered\nshop/rendered');
  expect(await page.evaluate('globalThis.isFirstLoad')).toBe(true);
});

test('the overview says why work is held while no watcher is active', async () => {
  const page = await open((await serve()).address);
  await watcher.stop();
  await textOf(banners(page).locator('summary')).toMatch(/^No watcher is active, .* 2 controllers are held\.$/);
  expect(await banners(page).count()).toBe(1);
  await banners(page).click();
  await page.getByText('quota: ConfigMap').filter({ hasText: 'may be out of date: no watcher is active' }).waitFor();
  await page.getByText('stale', { exact: true }).first().waitFor();
  await expectAccessible(page);
  instance.watcher();
  await expect.poll(() => page.getByText('may be out of date').count()).toBe(0);
});

test('while NATS hangs, the overview keeps what it last knew and says so, even after a reload', async () => {
  const page = await open((await serve()).address);
  await textOf(banners(page)).toBe(ALL_CLEAR);
  const wake = await frozen(instance.nats.process.pid);
  for (const step of [async () => {}, () => page.reload()]) {
    await step();
    await textOf(page.locator('.verdict')).toMatch(/^stale This is how things stood at .*NATS/);
    await textOf(section(page, 'Members')).toMatch(/worker-2\s+reconcilers\s+active/);
    expect(await page.getByText(ALL_CLEAR).count()).toBe(0);
  }
  await expectAccessible(page);
  wake();
  await textOf(page.locator('.verdict')).toBe(ALL_CLEAR);
});

test('the overview is not green with a foreign ConfigMap, a fight, a frozen API server or no worker', async () => {
  const own = await startInstance(cluster);
  own.watcher({ record: 'v1/ConfigMap', lease: '4s' });
  const worker = own.worker();
  await worker.ready();
  const page = await open((await startUi(cluster.supervisor, ['--nats-url', own.nats.url])).address);
  await textOf(banners(page)).toBe(ALL_CLEAR);

  const pid = Number(execFileSync('pgrep', ['-P', String(process.pid), 'kube-apiserver'], { encoding: 'utf8' }));
  const wake = await frozen(pid);
  await textOf(banners(page)).toMatch(/^[^\n]* sources may be out of date\. .*API server.* controllers are held\.$/);
  wake();
  await textOf(banners(page)).toBe(ALL_CLEAR);

  const namespace = await cluster.namespace({ team: 'a' });
  await cluster.client.create({ ...ConfigMap, metadata: { namespace, name: 'info', labels: { color: 'grey' } } });
  const spec = { generateTo: { namespaceSelectors: { matchLabels: { team: 'a' } } }, data: { a: 'b' } };
  await cluster.client.create({
    apiVersion: 'extensions.toolkit.fluxcd.io/v1alpha1',
    kind: 'ClusterConfigMap',
    metadata: { name: 'info' },
    spec,
  });
  await textOf(section(page, 'Objects that are not ready')).toMatch(
    /info\s+ClusterConfigMap\S*\s+Ready=False\s+Conflict/,
  );
  expect(await page.getByText(ALL_CLEAR).count()).toBe(0);

  for (const color of ['red', 'blue', 'red', 'blue', 'red', 'blue'])
    await cluster.kubectl([
      'label',
      'cm/info',
      '-n',
      namespace,
      `color=${color}`,
      '--overwrite',
      `--field-manager=${color}`,
    ]);
  await textOf(section(page, 'Fights')).toMatch(/ConfigMap\s+metadata\.labels\.color\s+blue and red/);
  await expectAccessible(page);

  await worker.stop();
  await textOf(banners(page)).toMatch(/^No worker is running, [^\n]*$/);
  await page.getByRole('link', { name: /^tidelog why configmap\/info/ }).click();
  await page.getByText('blue and red keep overwriting').waitFor();
});

test('a server that has stopped is named as the cause', async () => {
  const ui = await serve();
  const page = await open(ui.address, { expected: /net::ERR_/ });
  await page.getByText('No key is failing.').waitFor();
  await ui.process.stop();
  await textOf(page.getByRole('status')).toContain('Is "tidelog ui" still running?');
  await page.getByText('This is how things stood').waitFor();
  expect(await ui.process.exited).toEqual({ code: 0, signal: null });
});
