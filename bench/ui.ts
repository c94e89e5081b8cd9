import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { startNats } from '../sandbox/nats.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { launchChromium, startUi } from '../scripts/browser.ts';
import { readOptions } from './support/options.ts';
import { writeClusterHistory } from './support/recorded-cluster.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { quantile } from './support/rig.ts';
import { writeSyntheticHistory } from './support/synthetic-history.ts';
import { timed } from './support/timed-command.ts';

const { parts, counts } = readOptions('ui', {
  parts: ['timeline', 'changes'],
  counts: {
    versions: { usual: 100_000, least: 1000, most: 500_000, help: 'how many versions history has' },
    rounds: { usual: 5, least: 1, most: 50, help: 'how often the server is started' },
  },
});
const SMALLER = 10;
const EVENTS = counts.versions - (counts.versions % 200);
const OBJECTS = EVENTS / 20;
const PATIENCE_MS = 180_000;
const totalsOf = (events: number): string =>
  `${events.toLocaleString('en')} versions, ${events.toLocaleString('en')} runs`;

interface Visit {
  /** From the start of loading the page, until it has rows, and until they are of all the history. */
  firstSeconds: number;
  wholeSeconds: number;
  rows: number;
  heapMiB: number;
}

/** It looks at every frame. A locator's own pauses grow to half a second, which would be measured too. */
async function shown(page: Page, selector: string, text = ''): Promise<void> {
  const isThere = `document.querySelector(${JSON.stringify(selector)})?.textContent.includes(${JSON.stringify(text)})`;
  await page.evaluate(`new Promise(function look(resolve, reject) {
    if (${isThere}) resolve();
    else if (performance.now() > ${PATIENCE_MS}) reject(new Error('it was not shown in time'));
    else requestAnimationFrame(() => look(resolve, reject));
  })`);
}

/** A new browser profile opens the timeline. With `scrolls`, it goes through all the rows before it is weighed. */
async function visit(browser: Browser, address: string, events: number, scrolls = false): Promise<Visit> {
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
  try {
    const began = performance.now();
    await page.goto(`${address}#/timeline`, { waitUntil: 'commit' });
    await shown(page, '.track .mark');
    const firstSeconds = (performance.now() - began) / 1000;
    await shown(page, '.totals', totalsOf(events));
    const wholeSeconds = (performance.now() - began) / 1000;
    const total = scrolls ? Number(await page.getByRole('grid').getAttribute('aria-rowcount')) : 0;
    for (let row = 1; row < total; row += 50) {
      await page.evaluate(
        `(grid => (grid.scrollTop = grid.scrollHeight * ${row / total}))(document.querySelector(".rows"))`,
      );
      await shown(page, `[aria-rowindex="${row + 1}"] .label a`);
    }
    const tools = await page.context().newCDPSession(page);
    await tools.send('HeapProfiler.collectGarbage');
    const heapMiB = (await tools.send('Runtime.getHeapUsage')).usedSize / 2 ** 20;
    return { firstSeconds, wholeSeconds, rows: await page.getByRole('row').count(), heapMiB };
  } finally {
    await page.close();
  }
}

function median(what: string, visits: Visit[], field: keyof Visit): Figure {
  const samples = visits.map((each) => each[field]);
  return { what, value: quantile(samples, 0.5), unit: ' s', atMost: 2, detail: samples.map(rounded).join(', ') };
}

async function measure(supervisor: Supervisor, browser: Browser, origin: string, args: string[]): Promise<Figure[]> {
  const cold: Visit[] = [];
  const warm: Visit[] = [];
  for (let round = 0; round < counts.rounds; round++) {
    const { address, process: server } = await startUi(supervisor, args);
    cold.push(await visit(browser, address, EVENTS));
    warm.push(await visit(browser, address, EVENTS));
    await server.stop();
  }
  return [
    median(`${origin}: the whole timeline, from a server that has read the history`, warm, 'wholeSeconds'),
    median(`${origin}: the first rows, as the server starts`, cold, 'firstSeconds'),
    median(`${origin}: the whole timeline, as the server starts`, cold, 'wholeSeconds'),
  ];
}

/** From the start of `tidelog ui`, until a recorder's page shows its changes. */
async function measureOpening(
  supervisor: Supervisor,
  browser: Browser,
  origin: string,
  args: string[],
): Promise<Figure> {
  const samples: number[] = [];
  for (let round = 0; round < counts.rounds; round++) {
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
    const began = performance.now();
    const { address, process: server } = await startUi(supervisor, args);
    await page.goto(address, { waitUntil: 'commit' });
    await shown(page, '.changes li', 'witnessed');
    samples.push((performance.now() - began) / 1000);
    await page.close();
    await server.stop();
  }
  const what = `${origin}: a recorder's changes, from the start of the server`;
  return { what, value: quantile(samples, 0.5), unit: ' s', atMost: 2, detail: samples.map(rounded).join(', ') };
}

async function measureChanges(supervisor: Supervisor, browser: Browser): Promise<Figure[]> {
  const { url } = await startNats(supervisor);
  notes.line((await writeClusterHistory(url, EVENTS)).text);
  const bundle = join(supervisor.directory, 'recorder.tidelog');
  await timed(['export', '-f', bundle], url);
  return [
    await measureOpening(supervisor, browser, 'Live', ['--nats-url', url]),
    await measureOpening(supervisor, browser, 'A bundle', ['-f', bundle]),
  ];
}

async function measureTimeline(supervisor: Supervisor, browser: Browser): Promise<Figure[]> {
  const [small, large] = [await startNats(supervisor), await startNats(supervisor)];
  notes.line(`Writing ${EVENTS} events and as many runs`);
  await writeSyntheticHistory(small.url, { objects: OBJECTS / SMALLER, events: EVENTS / SMALLER });
  await writeSyntheticHistory(large.url, { objects: OBJECTS, events: EVENTS });
  const bundle = join(supervisor.directory, 'ui.tidelog');
  await timed(['export', '-f', bundle], large.url);

  const weigh = async (natsUrl: string, events: number): Promise<Visit> => {
    const { address, process: server } = await startUi(supervisor, ['--nats-url', natsUrl]);
    return visit(browser, address, events, true).finally(() => server.stop());
  };
  const [few, many] = [await weigh(small.url, EVENTS / SMALLER), await weigh(large.url, EVENTS)];
  const growth = (what: string, field: keyof Visit, unit: string): Figure => ({
    what: `${what} after scrolling through ten times the history`,
    value: many[field] / few[field],
    unit: 'x',
    atMost: 1.5,
    detail: `${rounded(few[field])} and ${rounded(many[field])} ${unit}`,
  });
  return [
    ...(await measure(supervisor, browser, 'Live', ['--nats-url', large.url])),
    ...(await measure(supervisor, browser, 'A bundle', ['-f', bundle])),
    growth('Rows in the page', 'rows', 'rows'),
    growth("The page's heap", 'heapMiB', 'MiB'),
  ];
}

const supervisor = await Supervisor.create();
const browser = await launchChromium();
try {
  const figures: Figure[] = [];
  for (const part of parts)
    figures.push(...(await (part === 'changes' ? measureChanges : measureTimeline)(supervisor, browser)));
  printFigures(figures);
} finally {
  await browser.close();
  await supervisor.stop();
}
