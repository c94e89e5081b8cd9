import { afterAll, expect, test } from 'vitest';
import { PlayedCluster } from '../../bench/support/cluster-history.ts';
import { openRecorder, record } from '../../bench/support/recorded-cluster.ts';
import { startNats } from '../../sandbox/nats.ts';
import { Supervisor } from '../../sandbox/supervisor.ts';
import { startUi } from '../../scripts/browser.ts';
import { expectAccessible, section, textOf, useBrowser } from './browsing.ts';

const MEANT = 'What people and pipelines changed';

const supervisor = await Supervisor.create();
afterAll(() => supervisor.stop());
const nats = await startNats(supervisor);
const log = await openRecorder(nats.url);
afterAll(() => log.close());
const cluster = new PlayedCluster();
for (let at = 0; at < 20; at++) cluster.install(at === 0 ? 'shop' : 'other', at === 0 ? 'web' : `app-${at}`);
cluster.rollOut(0);
cluster.deletePod(0);
cluster.flap(0);
for (let at = 0; at < 5; at++) cluster.runJob(0);
await record(log, cluster);
const { address } = await startUi(supervisor, ['--nats-url', nats.url]);
const open = await useBrowser();

test("a recorder's page opens on the latest changes, with who made each and what followed", async () => {
  const page = await open(address);
  const entries = section(page, MEANT).getByRole('listitem');
  await textOf(entries.first()).toMatch(/Pod shop\/web-\S+ deleted by on-call witnessed\n+led to Pod \S+ created/);
  expect(new URL(page.url()).hash).toBe('#/changes');
  await textOf(entries.nth(1)).toMatch(
    /shop\/web changed by \S+:deployer with deploy-pipeline witnessed[^]*"web:1"[^]*10 Pods created, 10 deleted\n+Warning Unhealthy on Pod/,
  );
  await textOf(section(page, 'What controllers did by themselves')).toContain('5 Jobs created, 5 deleted; 5 Pods');
  await textOf(page.locator('.note')).toMatch(/No watcher is active[^]*not authenticated/);
  await expectAccessible(page);

  expect(await entries.count()).toBe(50);
  await page.getByRole('button', { name: 'Show more of 62' }).click();
  await expect.poll(() => entries.count()).toBe(62);
  await entries.nth(1).getByRole('link', { name: /^Why/ }).click();
  await textOf(page.getByRole('heading', { level: 1 })).toBe('Why Deployment shop/web changed');
});

test("a rollout's Pod leads through its owners to the pipeline, whose name is said once not to be authenticated", async () => {
  const page = await open(address, { colorScheme: 'dark' });
  await page.getByRole('link', { name: '10 Pods created, 10 deleted' }).click();
  await textOf(page.locator('.conclusion')).toMatch(/^It began with \S+:deployer .* changed Deployment shop\/web\.$/);
  await textOf(page.locator('.node.version strong')).toMatch(/^Pod [^]*\nReplicaSet \S+\nDeployment shop\/web$/);
  await textOf(page.locator('.node').last()).toMatch(/:deployer \(deploy-pipeline\)\s+not authenticated$/);
  expect(await page.getByText('anyone who can reach the witness').count()).toBe(1);
  await expectAccessible(page);

  await page.locator('.node').first().click();
  const writer = section(page, 'Versions')
    .getByText(/^by .*replicaset-controller/)
    .last();
  await textOf(writer).toMatch(/^by …:kube-system:replicaset-controller/);
});

test('filters are kept in the address, and a new change comes by itself', async () => {
  const page = await open(`${address}#/changes`, { viewport: { width: 390, height: 800 } });
  await page.getByLabel('Namespace').selectOption('shop');
  await page.getByLabel('User or field manager').fill('on-call');
  await page.keyboard.press('Enter');
  expect(await page.locator(':focus').inputValue()).toBe('on-call');
  await page.getByLabel('Time range').selectOption('15m');
  expect(new URL(page.url()).hash).toBe('#/changes?namespace=shop&user=on-call&since=15m');
  const objects = section(page, MEANT).locator('a > strong');
  await textOf(objects).toMatch(/^Pod shop\/web-\S+$/);
  await expectAccessible(page);

  cluster.editSettings(0);
  await record(log, cluster);
  await textOf(objects).toMatch(/^ConfigMap shop\/web-settings\nPod /);
  await objects.first().click();
  await textOf(page.getByRole('heading', { level: 1 })).toContain('shop/web-settings');
});
