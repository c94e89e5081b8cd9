import { readFileSync } from 'node:fs';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { flagOf, resolveSettings, variableOf, type SettingTable } from '../../../libs/shared/process/settings.ts';
import { admissionSettings } from '../../../services/admission/settings.ts';
import { reconcilerSettings } from '../../../services/reconcilers/settings.ts';
import { watcherMetrics } from '../../../services/watcher/metrics.ts';
import { aggregatorSettings } from '../../../services/status-aggregator/settings.ts';
import { watcherSettings } from '../../../services/watcher/settings.ts';
import { tidelog } from '../../support/cli.ts';

const resolve = (flags: Record<string, string>, environment = {}) =>
  resolveSettings(watcherSettings, flags, environment);
const manual = readFileSync('docs/reference/settings.md', 'utf8');

test('a flag wins over its variable, and that over the default, unless it is empty', () => {
  const environment = { TIDELOG_LEASE: '9s', TIDELOG_SOURCE_LINGER: '1h30m\n', TIDELOG_RETENTION: '', POD_NAME: 'pod' };
  expect(resolve({ lease: '1.5s' }, environment)).toMatchObject({
    lease: 1500,
    sourceLinger: 5_400_000,
    retention: 86_400_000,
    podName: 'pod',
  });
});

test('values are read as people write them', () => {
  const flags = {
    eventsSize: '1.5GiB',
    sourceLinger: '0',
    healthAddr: '[::1]:80',
    record: 'v1/Pod, apps/v1/Deployment',
    natsUrl: 'a:1, tls://b',
  };
  expect(resolve(flags)).toMatchObject({
    eventsSize: 1.5 * 2 ** 30,
    sourceLinger: 0,
    healthAddr: { host: '::1', port: 80 },
    record: [
      { apiVersion: 'v1', kind: 'Pod' },
      { apiVersion: 'apps/v1', kind: 'Deployment' },
    ],
    natsUrl: [new URL('nats://a:1'), new URL('tls://b')],
  });
});

test.for([
  ['lease', '4', 'such as 500ms'],
  ['lease', '10ms', 'from 1s to 2m'],
  ['eventsSize', '1G', 'such as 512Mi'],
  ['eventsSize', '1024', 'at least 1 MiB'],
  ['replicas', '1.5', 'whole number from 1 to 5'],
  ['healthAddr', '8080', 'HOST:PORT'],
  ['record', 'pods', 'such as v1/Pod'],
  ['instance', 'a.b', 'lower-case letters'],
  ['logLevel', 'loud', 'debug, info'],
  ['natsCa', 'no-such-file', 'ENOENT'],
] as const)('%s refuses %j, naming the flag and the remedy', ([name, value, advice]) => {
  expect(() => resolve({ [name]: value })).toThrow(`${flagOf(name)} "${value}" is not valid.`);
  expect(() => resolve({ [name]: value })).toThrow(advice);
});

test.for(['http://user:hunter2@host', 'nats://user:hunter2%@host', 'nats://user:hunter2/@host'])(
  'a refusal of %s does not repeat it',
  (url) => {
    expect(() => resolve({}, { NATS_URL: url })).toThrow(/^NATS_URL is not valid\. (?!.*hunter2)/);
  },
);

test.for<[string, SettingTable]>([
  ['watcher', watcherSettings],
  ['reconcilers', reconcilerSettings],
  ['status-aggregator', aggregatorSettings],
  ['admission', admissionSettings],
])('the help of %s has an entry for every setting, with its variable and default', async ([service, settings]) => {
  const { stdout } = await tidelog([service, '--help']);
  const entries = stdout.split(/^(?= {2}-)/m).map((entry) => entry.replaceAll(/\s+/g, ' '));
  const undocumented = Object.entries(settings).filter(([name, setting]) => {
    const entry = entries.find((each) => each.startsWith(` ${flagOf(name)} `));
    const facts = [setting.help, variableOf(name, setting), setting.default];
    return !facts.every((fact) => !fact || entry?.includes(fact));
  });
  expect(undocumented.map(([name]) => flagOf(name))).toEqual([]);
});

test("the manual names each of the watcher's metrics", () => {
  const registry = new Registry();
  watcherMetrics(registry, () => []);
  expect(
    registry
      .getMetricsAsArray()
      .map(({ name }) => name)
      .filter((name) => !manual.includes(`\`${name}\``)),
  ).toEqual([]);
});
