import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';
import { UserError } from '../libs/shared/process/errors.ts';
import { CLI_PATH, withoutOwnSettings } from '../sandbox/services.ts';
import type { Child, Supervisor } from '../sandbox/supervisor.ts';

// Starts Chromium and `tidelog ui` for the page's tests, its benchmark and its screenshot.

const NAMES = ['google-chrome', 'chromium', 'chromium-browser'];
const OFFLINE = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];
/**
 * The first two start a renderer for each window's address bar, which costs as much as the page does. This switch
 * replaces Playwright's own, so the rest keep Chromium off the network and its navigation steady, as that does.
 */
const DISABLED_FEATURES = [
  'WebUIOmniboxPopup',
  'WebUIOmniboxAimPopup',
  'AimEnabled',
  'AvoidCorsURLLoaderRestartOnRedirect',
  'AvoidUnnecessaryBeforeUnloadCheckSync',
  'DestroyProfileOnBrowserClose',
  'DialMediaRouteProvider',
  'HttpsFirstBalancedModeAutoEnable',
  'HttpsUpgrades',
  'LensOverlay',
  'MediaRouter',
  'NetworkTimeServiceQuerying',
  'OptimizationHints',
  'PaintHolding',
  'PreconnectToSearch',
  'ThirdPartyStoragePartitioning',
  'Translate',
];
const ADDRESS = /http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]+(?=\s)/;

export function launchChromium(): Promise<Browser> {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const onPath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  const executablePath = process.env.CHROMIUM || onPath;
  if (!executablePath) throw new UserError('Install Chromium or Chrome, or give its path in CHROMIUM.');
  return chromium.launch({ executablePath, args: [...OFFLINE, `--disable-features=${DISABLED_FEATURES.join()}`] });
}

export interface RunningUi {
  /** As it was printed, with the token. */
  address: string;
  process: Child;
}

export async function startUi(supervisor: Supervisor, args: string[]): Promise<RunningUi> {
  const command = [CLI_PATH, 'ui', '--port', '0', ...args];
  const child = supervisor.spawn('ui', process.execPath, command, { env: withoutOwnSettings() });
  await child.waitUntilReady(() => ADDRESS.test(child.output()));
  return { address: ADDRESS.exec(child.output())?.[0] ?? '', process: child };
}
