import axe from 'axe-core';
import type { BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../../scripts/browser.ts';

/** One Chromium for a file. Await it at the top. */
export async function useBrowser() {
  const browser = await launchChromium();
  afterAll(() => browser.close());

  /** The test fails if the page logs or throws anything but `expected`, or asks anything of another server. */
  return async (address: string, { expected, ...options }: BrowserContextOptions & { expected?: RegExp } = {}) => {
    const context = await browser.newContext({ viewport: { width: 1366, height: 768 }, timezoneId: 'UTC', ...options });
    context.setDefaultTimeout(45_000);
    const complaints: string[] = [];
    context.on('console', (message) => complaints.push(message.text()));
    context.on('weberror', (error) => complaints.push(error.error().message));
    context.on('dialog', (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
    context.on('request', (request) => {
      if (new URL(request.url()).origin !== new URL(address).origin) complaints.push(`asked for ${request.url()}`);
    });
    onTestFinished(async () => {
      await context.close();
      expect(complaints.filter((complaint) => !expected?.test(complaint))).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(address);
    return page;
  };
}

export function textOf(locator: Locator) {
  return expect.poll(async () => (await locator.allInnerTexts()).join('\n').replace(/[^\S\n]+/g, ' '));
}

export function section(page: Page, name: string) {
  return page.getByRole('region', { name, exact: true });
}

/** The keys of the timeline's rows. */
export function keysIn(page: Page) {
  return textOf(page.locator('[role=rowheader] span:last-child'));
}

/** Presses a button that copies, and returns the text. */
export async function copy(page: Page, name: 'Copy link' | 'Copy YAML') {
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await page.getByRole('button', { name }).click();
  await page.getByRole('button', { name: 'Copied' }).waitFor();
  return page.evaluate<string>('navigator.clipboard.readText()');
}

/** No finding of axe, however slight, and nothing wider than the window. */
export async function expectAccessible(page: Page) {
  if (await page.evaluate('typeof axe === "undefined"')) await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>(
    'axe.run({ resultTypes: ["violations"] }).then(({ violations }) => ({ violations }))',
  );
  expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`)).toEqual([]);
  expect(await page.evaluate('document.documentElement.scrollWidth - innerWidth')).toBeLessThanOrEqual(0);
}
