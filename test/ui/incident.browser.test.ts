import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { TerminalError, type Manager } from '../../libs/engine/index.ts';
import { startUi } from '../../scripts/browser.ts';
import { useCluster } from '../support/cluster.ts';
import { copy, expectAccessible, section, textOf, useBrowser } from './browsing.ts';
import { CHANGED_CONTROLLERS, CONTROLLERS, until, useQuotas } from './incident.ts';

const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>';
const CHAIN = 'The chain of causes, back in time';
const Role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role' } as const;
/** The API server allows such names for roles, though not for ConfigMaps. */
const ROLE_NAME = '<img src=x onerror=alert(3)> #?&="';

const cluster = await useCluster();
const { instance, create, edit } = await useQuotas(cluster);
await instance
  .worker((manager) => manager.controller('roles', Role, { namespace: 'markup' }).onChange('idle', () => {}))
  .ready();
await create('shop', '10');
await edit('shop', '20');
await edit('shop', 'lots');
await create('markup', MARKUP);
const annotations = { note: MARKUP };
await cluster.client.create({ ...Role, metadata: { namespace: 'markup', name: ROLE_NAME, annotations } });
await create('billing', '5');
await cluster.kubectl(['delete', 'configmap', 'settings', '-n', 'billing']);
await until(async () =>
  JSON.stringify(await instance.runs({ key: 'billing/settings' })).includes('"change":"deleted"'),
);
await until(async () => (await instance.runs({ controller: 'roles' })).length > 0);

const bundle = join(cluster.supervisor.directory, "a colleague's.tidelog.gz");
expect(await instance.cli('export', '-f', bundle)).toMatchObject({ code: 0 });
const open = await useBrowser();
const live = await startUi(cluster.supervisor, ['--nats-url', instance.nats.url, '--controllers', CONTROLLERS]);
const bundled = await startUi(cluster.supervisor, ['-f', bundle, '--controllers', CHANGED_CONTROLLERS]);

describe.each([
  ['live, on a laptop', live.address, { colorScheme: 'light' }],
  [
    'from a bundle, on a narrow, dark screen',
    bundled.address,
    { colorScheme: 'dark', viewport: { width: 390, height: 800 } },
  ],
] as const)('%s', (_origin, address, options) => {
  test('an incident is followed from the overview to the edit that caused it', async () => {
    const page = await open(address, options);
    const failure = section(page, 'Failing keys').getByRole('row').filter({ hasText: 'shop/rendered' });
    await textOf(failure).toContain('lots is not a number');
    await expectAccessible(page);

    await failure.getByRole('link').click();
    await textOf(page.getByRole('heading', { level: 1 })).toBe('Run of quota shop/rendered terminal');
    await textOf(section(page, 'Logs')).toContain('checking lots {"limit":"lots"}');
    await page.getByText('get ConfigMap shop/settings').click();
    await textOf(section(page, 'Calls').locator('pre')).toContain('limit: lots');
    await expectAccessible(page);

    await section(page, 'Causes').getByRole('link', { name: 'ConfigMap shop/rendered' }).click();
    await textOf(page.locator('del')).toBe(' limit: "20"');
    await textOf(page.locator('ins')).toBe(' limit: lots');
    await textOf(page.getByRole('heading', { name: /modified/ })).toContain('by render shop/settings proven');
    await expectAccessible(page);

    await page.getByRole('link', { name: 'Why did this happen?' }).click();
    await textOf(page.locator('.conclusion')).toBe(
      'It began with kubectl-patch, which changed ConfigMap shop/settings.',
    );
    await textOf(section(page, CHAIN).locator('.node strong')).toBe(
      'ConfigMap shop/rendered\nrender shop/settings\nConfigMap shop/settings\nkubectl-patch',
    );
    await expectAccessible(page);

    await section(page, CHAIN)
      .getByRole('link', { name: /^Writer kubectl-patch/i })
      .click();
    await textOf(page.getByRole('heading', { level: 1 })).toBe('ConfigMap shop/settings');
    await textOf(page.getByRole('heading', { name: /modified/ })).toContain('by kubectl-patch inferred');
    await textOf(page.locator('ins')).toBe(' limit: lots');

    await page.getByRole('link', { name: 'Show in the timeline' }).click();
    await textOf(page.getByRole('rowheader')).toMatch(/^(ConfigMap\n)?shop\/settings$/);
    await expectAccessible(page);
  });

  test('markup in names, annotations, data, logs and errors shows as text', async () => {
    const page = await open(address);
    const expectText = async (text: string) => {
      await textOf(page.getByRole('main')).toContain(text);
      expect(await page.locator('main img, main script').count()).toBe(0);
    };
    await expectText(`${MARKUP} is not a number`);
    await page.getByRole('link', { name: 'markup/rendered' }).click();
    await expectText(`checking ${MARKUP}`);
    await section(page, 'Causes').getByRole('link').last().click();
    await expectText(`limit: ${MARKUP}`);

    await page.getByRole('link', { name: 'Timeline', exact: true }).click();
    await page.getByRole('searchbox').fill(ROLE_NAME);
    await textOf(page.getByRole('rowheader')).toBe(`Role\nmarkup/${ROLE_NAME}`);
    await page.getByRole('rowheader').getByRole('link').click();
    await expectText(`note: ${MARKUP}`);
    await page.getByRole('link', { name: 'Why did this happen?' }).click();
    await expectText(`which created Role markup/${ROLE_NAME}.`);
  });
});

test('proven, inferred and unknown links are drawn differently, and every node opens', async () => {
  const page = await open(`${live.address}#/why?kind=ConfigMap&key=shop/rendered`);
  const strokes = () =>
    section(page, CHAIN)
      .locator('.edge')
      .evaluateAll((edges) => edges.map((edge) => getComputedStyle(edge).borderLeftStyle));
  await expect.poll(strokes).toEqual(['solid', 'solid', 'dashed']);
  await textOf(section(page, 'Failing: quota')).toMatch(
    /proven failing since\s+RUN\s+quota shop\/rendered[^]*lots is not a number/,
  );
  const titles = [
    'ConfigMap shop/rendered',
    'Run of render shop/settings success',
    'ConfigMap shop/settings',
    'ConfigMap shop/settings',
  ];
  for (const [at, title] of titles.entries()) {
    await page.locator('.node').nth(at).click();
    await textOf(page.getByRole('heading', { level: 1 })).toBe(title);
    await page.goBack();
  }
  await page.goto(`${live.address}#/why?kind=ConfigMap&key=billing/settings`);
  await expect.poll(strokes).toEqual(['dotted']);
  await textOf(page.locator('.node').last()).toContain('Kubernetes keeps no name for a deletion');
});

test('an object shows its YAML at any moment, and the difference between any two versions', async () => {
  const page = await open(`${live.address}#/object?kind=ConfigMap&key=shop/settings`);
  await section(page, 'Versions')
    .getByRole('link', { name: /^Compare/ })
    .last()
    .click();
  await textOf(page.locator('del, ins')).toBe(' limit: "10"\n limit: lots');
  await page.keyboard.press('j');
  await textOf(page.locator('del, ins')).toBe(' limit: "10"\n limit: "20"');

  await page.getByRole('button', { name: 'YAML', exact: true }).click();
  await textOf(page.locator('pre')).toMatch(/^apiVersion: v1\ndata:\n limit: "20"\nkind: ConfigMap\n/);
  await textOf(page.locator('pre')).not.toContain('managedFields');
  await page.getByLabel('managedFields').click();
  await textOf(page.locator('pre')).toContain('manager: kubectl-patch');

  const goTo = async (time: string) => {
    await page.getByLabel('As it was at').fill(time);
    await page.getByLabel('As it was at').press('Enter');
  };
  await goTo('2001-01-01T00:00:01');
  await page.getByText('History has no version of it from that moment.').waitFor();
  await goTo('2101-01-01T00:00:01');
  await textOf(page.locator('pre')).toContain('limit: lots');
});

test('a run shows the answer to a write, the version that it made, and what a replay finds', async () => {
  const run = (await instance.runs({ controller: 'render', key: 'shop/settings' })).find(({ calls }) =>
    JSON.stringify(calls).includes('"limit":"20"'),
  );
  const page = await open(`${live.address}#/run?id=${run?.id}`);
  await page.getByText('patch ConfigMap shop/rendered').click();
  await textOf(section(page, 'Calls').locator('pre').nth(1)).toMatch(/limit: "20"[^]* uid: /);
  await page.getByRole('button', { name: /^Replay on/ }).click();
  await textOf(section(page, 'Replay').locator('pre')).toContain(`--nats-url ${instance.nats.url}`);
  await page.getByText('The code does what the record says.').waitFor();
  await section(page, 'Calls').getByRole('link').click();
  await textOf(page.locator('del, ins')).toBe(' limit: "10"\n limit: "20"');

  const other = await open(`${bundled.address}#/run?id=${run?.id.slice(0, 8)}`);
  await other.getByRole('button', { name: /^Replay on/ }).click();
  await textOf(section(other, 'Replay').getByRole('heading', { level: 3 })).toBe(
    'changed patch ConfigMap shop/rendered data.unit',
  );
  await textOf(other.locator('del, ins')).toBe('pods\ncores');
  await expectAccessible(other);
});

test('the overview has members, owners of partitions, sources and pauses', async () => {
  const page = await open(live.address);
  await textOf(section(page, 'Members')).toMatch(/watcher-1\s+watcher\s+active/);
  await textOf(section(page, 'Partitions')).toMatch(/worker-2: 32\s*worker-3: 32/);
  await textOf(section(page, 'Sources')).toMatch(/ConfigMap\s+complete/);
  await textOf(section(page, 'Controllers').getByRole('row').filter({ hasText: 'quota' })).toMatch(/\d errors/);
  expect(await instance.cli('pause', 'quota', '-n', 'billing', '--reason', MARKUP)).toMatchObject({ code: 0 });
  await textOf(section(page, 'Paused and slowed keys')).toMatch(/all in billing\s+quota\s+paused/);
  await textOf(section(page, 'Paused and slowed keys')).toContain(MARKUP);
  await expectAccessible(page);
});

test('a key that fails on one replica of several is failing', async () => {
  const add = (fails: boolean) => (manager: Manager) =>
    manager.controller('loader', Role, { namespace: 'markup', everyReplica: true }).onChange('load', () => {
      if (fails) throw new TerminalError('this replica cannot load it');
    });
  await instance.worker(add(true)).ready();
  await instance.worker(add(false)).ready();
  await until(async () =>
    (await instance.runs({ controller: 'loader' })).some(({ outcome }) => outcome.result === 'success'),
  );
  await textOf(section(await open(live.address), 'Failing keys')).toContain('this replica cannot load it');
});

test('a copied link has no token, and opens the same view once a token is given', async () => {
  const view = '#/object?kind=ConfigMap&key=shop/settings&show=yaml';
  const page = await open(`${live.address}${view}`);
  const link = await copy(page, 'Copy link');
  expect(link.replace(/&at=\d+$/, '')).toBe(`${new URL(live.address).origin}/${view}`);

  const colleague = await open(link, { expected: /status of 401/ });
  await colleague.getByLabel('Address or token').fill(live.address);
  await expectAccessible(colleague);
  await colleague.keyboard.press('Enter');
  await textOf(colleague.locator('pre')).toContain('limit: lots');
  await colleague.goto(link.replace('settings', 'rendered').replace(/&at=\d+$/, ''));
  await textOf(colleague.locator('pre')).toContain('unit: pods');
});

test('what history does not have is said in words', async () => {
  const page = await open(`${live.address}#/run?id=ffffffffffff`, { expected: /status of 40[04]/ });
  await textOf(page.getByRole('alert')).toContain('No run\'s id begins with "ffffffffffff"');
  await page.goto(`${live.address}#/object?kind=Pod&key=shop/web`);
  await textOf(page.getByRole('alert')).toContain('The kind "Pod" is not recorded.');
  await page.goto(`${live.address}#/timeline?since=yesterday`);
  await textOf(page.getByRole('alert')).toContain('"since": Give a time such as');
  await page.goto(`${live.address}#/timeline?search=nothing-like-it`);
  await page.getByText('Nothing that matches happened in this time.').waitFor();
  await expectAccessible(page);
  await page.goto(`${live.address}#/object`);
  await page.getByText('This link is incomplete.').waitFor();
});

test('the theme follows the system unless one is chosen, and the choice is kept', async () => {
  const page = await open(live.address, { colorScheme: 'dark' });
  const brightness = () =>
    page.evaluate('Number(getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0])');
  await expect.poll(brightness).toBeLessThan(50);
  await page.getByLabel('Theme').selectOption('light');
  await page.reload();
  await expect.poll(brightness).toBeGreaterThan(200);
});
