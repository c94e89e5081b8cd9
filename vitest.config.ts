import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig, type ViteUserConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** They kill, pause and restart whole processes, wait out real leases, or start many servers. */
const LONG = [
  'test/faults/**/*.test.ts',
  'test/cli/{,project/}dev.test.ts',
  'test/cli/policy/replay-parity.test.ts',
  'test/examples/database/*.test.ts',
  'test/services/admission/{outages,proxy/cluster}.test.ts',
  'test/services/audit/audit.test.ts',
  'test/libs/shared/{log,membership,outside-nats}.test.ts',
  'test/libs/engine/sets/set-changes.test.ts',
  'test/libs/engine/versions/life-cycle.test.ts',
  'test/libs/history/changes.test.ts',
  'test/libs/history/replay/{busy-hour,stand-ins}.test.ts',
  'test/libs/history/shadow/{guide,shadow}.test.ts',
];

const IN_BROWSER = 'test/**/*.browser.test.ts';

/** By `--mode`. The last three need Chromium, more tools, or a cluster with a kubelet. */
const SUITES: Record<string, ViteUserConfig['test']> = {
  test: {
    include: ['test/**/*.test.ts', 'examples/**/*.test.ts'],
    exclude: [...LONG, IN_BROWSER, 'test/{deploy,e2e}/**', '**/node_modules/**'],
  },
  // They spend most of their time waiting for leases.
  long: { include: LONG, maxWorkers: Math.max(4, availableParallelism()) },
  // One of them mostly waits for outages to be noticed, and so should start with the first.
  ui: { include: [IN_BROWSER], isolate: false, maxWorkers: 4 },
  deploy: { include: ['test/deploy/**/*.test.ts'] },
  e2e: {
    include: ['test/e2e/**/*.test.ts'],
    fileParallelism: false,
    testTimeout: 600_000,
    hookTimeout: 600_000,
    expect: { poll: { timeout: 150_000, interval: 500 } },
  },
};

export default defineConfig(({ mode }) => ({
  // The examples import the package by name, as a user's project does.
  resolve: {
    alias: [
      { find: /^tidelog$/, replacement: source('libs/engine/index.ts') },
      { find: /^tidelog\/testing$/, replacement: source('sandbox/testing/index.ts') },
    ],
  },
  test: {
    globalSetup: 'test/support/global-setup.ts',
    // Most files start an API server and several services, which is nearly a core's worth of work.
    maxWorkers: Math.max(3, Math.floor(availableParallelism() / 2)),
    testTimeout: 90_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 45_000, interval: 25 } },
    ...SUITES[mode],
  },
}));
