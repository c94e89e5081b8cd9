import { setTimeout as delay } from 'node:timers/promises';
import { startNats } from '../sandbox/nats.ts';
import { freePort } from '../sandbox/ports.ts';
import { startService, type SandboxService } from '../sandbox/services.ts';
import { awaitWebhooksInForce } from '../sandbox/webhooks.ts';
import { readOptions } from './support/options.ts';
import { printFigures, rounded, type Figure } from './support/report.ts';
import { createNamespace, onCluster, quantile, range, residentMiB, type Rig } from './support/rig.ts';

const { counts } = readOptions('witness', {
  counts: { writes: { usual: 500, least: 50, most: 100_000, help: 'measured writes of each kind, on each side' } },
});

/** Both are recorded, and the witness skips the second. So the two differ in nothing but the call of the webhook. */
const SIDES = ['witnessed', 'skipped'] as const;
/** What a write sets off, such as its recording, is then over before the next begins, and burdens neither side. */
const PAUSE_MS = 15;
const WARM_UP_WRITES = 500;

const labels = { app: 'web' };
const container = {
  name: 'web',
  image: 'example.com/web:1',
  env: range(20).map((index) => ({ name: `SETTING_${index}`, value: `value-${index}` })),
};

const OBJECTS = [
  { apiVersion: 'v1', kind: 'ConfigMap', data: { settings: 'x'.repeat(1000) } },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers: [container] } } },
  },
];

async function measure({ client }: Rig, object: (typeof OBJECTS)[number]): Promise<Figure> {
  const objectIn = (namespace: string): typeof object & { metadata: { namespace: string; name: string } } => ({
    ...object,
    metadata: { namespace, name: 'web' },
  });
  const samples = { witnessed: [] as number[], skipped: [] as number[] };
  for (const side of SIDES) await client.create(objectIn(side));
  for (const round of range(WARM_UP_WRITES + counts.writes)) {
    for (const side of round % 2 === 0 ? SIDES : SIDES.toReversed()) {
      const began = performance.now();
      await client.patch(objectIn(side), { merge: { metadata: { labels: { round: String(round) } } } });
      if (round < WARM_UP_WRITES) continue;
      samples[side].push(performance.now() - began);
      await delay(PAUSE_MS);
    }
  }
  const both = (share: number): string =>
    `${rounded(quantile(samples.witnessed, share))} against ${rounded(quantile(samples.skipped, share))} ms`;
  return {
    what: `Added to the median write of a ${object.kind}`,
    value: Math.max(0, quantile(samples.witnessed, 0.5) - quantile(samples.skipped, 0.5)),
    unit: ' ms',
    atMost: 2,
    detail: `${counts.writes} patches on each side, in turn: median ${both(0.5)}, p99 ${both(0.99)}`,
  };
}

/**
 * A webhook that fails is ignored, and may fail fast, so the figures count only if every write was witnessed. A patch
 * that the API server retries is seen twice.
 */
async function awaitReviews({ url, process: child }: SandboxService, expected: number): Promise<void> {
  await child.waitUntilReady(async () => {
    const metrics = await (await fetch(`${url}/metrics`)).text();
    const recorded = Number(/^tidelog_witness_reviews_total\{result="recorded"\} (\d+)/m.exec(metrics)?.[1]);
    if (!(recorded >= expected)) throw new Error(`the witness recorded ${recorded} of ${expected} writes`);
    return true;
  });
}

await onCluster(async (rig, supervisor) => {
  for (const side of SIDES) await createNamespace(rig, side);
  const shared = { natsUrl: (await startNats(supervisor)).url, kubeconfig: rig.kubeconfig };
  const record = OBJECTS.map(({ apiVersion, kind }) => `--record=${apiVersion}/${kind}`);
  await (await startService(supervisor, 'watcher', { ...shared, name: 'watcher', args: record })).ready();
  const listen = `127.0.0.1:${await freePort()}`;
  const webhookUrl = `https://${listen}`;
  const args = ['--features=witness', `--listen=${listen}`, `--webhook-url=${webhookUrl}`, '--shutdown-delay=0'];
  // The API server keeps ConfigMaps of its own in kube-system.
  args.push('--webhook-skip-namespace=skipped,kube-system');
  const witness = await startService(supervisor, 'admission', { ...shared, name: 'witness', args });
  await witness.ready();
  await awaitWebhooksInForce(rig.transport, { webhookUrl });

  const figures: Figure[] = [];
  for (const object of OBJECTS) figures.push(await measure(rig, object));
  await awaitReviews(witness, OBJECTS.length * (1 + WARM_UP_WRITES + counts.writes));
  printFigures([
    ...figures,
    { what: "The witness's memory", value: residentMiB(witness), unit: ' MiB', detail: 'resident, after those writes' },
  ]);
});
