import { setTimeout as delay } from 'node:timers/promises';
import { DEFAULT_INSTALL_NAMESPACE } from '../libs/resources/installation.ts';
import { forEachLimited } from '../libs/shared/process/tasks.ts';
import { startService, type SandboxService } from '../sandbox/services.ts';
import { Supervisor } from '../sandbox/supervisor.ts';
import { configMapNumber, NAMESPACES, OFFENDER_EVERY, policyNumber, TEMPLATES } from './support/audit-mix.ts';
import { buildRelease, endedChildrenCpuSeconds, RELEASE } from './support/released.ts';
import { notes, printFigures, rounded, type Figure } from './support/report.ts';
import { residentMiB, startEngine, startRig, type Rig } from './support/rig.ts';

/** The larger audit has ten times as many. */
const SMALL = Number(process.env.BENCH_AUDIT_OBJECTS ?? 10_000);
const MAX_AUDIT_MS = 3_600_000;
const SAMPLE_MS = 250;

interface Measure {
  seconds: number;
  peakMiB: number;
  /** Of the process and its `opa`, from start to end. */
  cpuSeconds: number;
}

const numbers = (from: number, until: number): number[] => Array.from({ length: until - from }, (_, at) => from + at);

function addObjects({ client }: Rig, from: number, until: number): Promise<void> {
  notes.line(`Creating ${until - from} ConfigMaps`);
  return forEachLimited(numbers(from, until), 32, (number) => client.create(configMapNumber(number)));
}

async function addPolicies({ client }: Rig, audit: SandboxService): Promise<void> {
  await forEachLimited(numbers(0, TEMPLATES), TEMPLATES, async (number) => {
    const { template, constraint } = policyNumber(number);
    await client.apply(template);
    await audit.process.waitUntilReady(async () => Boolean(await client.apply(constraint)), 300_000);
  });
}

async function metricOf({ url }: SandboxService, series: string): Promise<number> {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`${series} `))?.slice(series.length) ?? 0);
}

/** The first audit of a new process. */
async function measure(audit: SandboxService, objects: number): Promise<Measure> {
  notes.line(`Auditing ${objects} objects with ${audit.name}`);
  const cpuBefore = endedChildrenCpuSeconds();
  await audit.ready(300_000);
  let peakMiB = 0;
  const deadline = performance.now() + MAX_AUDIT_MS;
  for (; (await metricOf(audit, 'gatekeeper_audit_last_run_end_time')) === 0; await delay(SAMPLE_MS)) {
    if (performance.now() > deadline) throw new Error('the audit did not finish');
    peakMiB = Math.max(peakMiB, residentMiB(audit));
  }
  const found = await metricOf(audit, 'gatekeeper_violations{enforcement_action="deny"}');
  if (found !== Math.ceil(objects / OFFENDER_EVERY)) throw new Error(`the audit found ${found} violations`);
  const seconds = await metricOf(audit, 'gatekeeper_audit_duration_seconds_sum');
  await audit.process.stop();
  return { seconds, peakMiB, cpuSeconds: endedChildrenCpuSeconds() - cpuBefore };
}

/** What the two audits share, such as compiling, cancels out. */
function cpuMsPerObject(small: Measure | undefined, large: Measure | undefined): number {
  return small && large ? ((large.cpuSeconds - small.cpuSeconds) * 1000) / (9 * SMALL) : NaN;
}

const release = await buildRelease();
const supervisor = await Supervisor.create();
try {
  const rig = await startRig(supervisor);
  for (const name of [DEFAULT_INSTALL_NAMESPACE, ...numbers(0, NAMESPACES).map((number) => `ns-${number}`)]) {
    await rig.client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  }
  const { natsUrl } = await startEngine(supervisor, rig);
  const shared = { natsUrl, kubeconfig: rig.kubeconfig };
  await startService(supervisor, 'status-aggregator', { ...shared, name: 'aggregator' });
  // As in a container with a memory limit. V8 collects later the more memory the machine has.
  const env = { NODE_OPTIONS: '--max-old-space-size=512' };
  const start = (name: string, interval: string, cli?: string): Promise<SandboxService> =>
    startService(supervisor, 'audit', { ...shared, name, env, cli, args: [`--audit-interval=${interval}`] });
  const idle = await start('idle', '0');
  await addPolicies(rig, idle);
  await idle.process.stop();

  const measureBoth = async (name: string, objects: number): Promise<[Measure, Measure | undefined]> => [
    await measure(await start(name, '1d'), objects),
    release ? await measure(await start(`${name}-${RELEASE}`, '1d', release), objects) : undefined,
  ];
  await addObjects(rig, 0, SMALL);
  const [small, releasedSmall] = await measureBoth('small', SMALL);
  await addObjects(rig, SMALL, 10 * SMALL);
  const [large, releasedLarge] = await measureBoth('large', 10 * SMALL);
  const against = (now: number, then: number, unit: string): Pick<Figure, 'value' | 'unit' | 'detail'> => ({
    value: now / then,
    unit: 'x',
    detail: `${rounded(now)} ${unit}, against ${release ? `${rounded(then)} ${unit}` : 'no build of that commit'}`,
  });
  const both = (field: keyof Measure, unit: string): string =>
    `${rounded(large[field])} ${unit} for ${10 * SMALL} objects, ${rounded(small[field])} ${unit} for ${SMALL}`;
  printFigures([
    {
      what: `Time for ${10 * SMALL} objects against commit ${RELEASE}`,
      atMost: 0.5,
      ...against(large.seconds, releasedLarge?.seconds ?? NaN, 's'),
    },
    {
      what: 'The same in CPU time for each object, with opa',
      ...against(cpuMsPerObject(small, large), cpuMsPerObject(releasedSmall, releasedLarge), 'ms'),
    },
    {
      what: 'Time for 10x the objects',
      value: large.seconds / small.seconds,
      unit: 'x',
      atMost: 12,
      detail: both('seconds', 's'),
    },
    {
      what: 'Memory for 10x the objects',
      value: large.peakMiB / small.peakMiB,
      unit: 'x',
      atMost: 1.3,
      detail: both('peakMiB', 'MiB'),
    },
  ]);
} finally {
  await supervisor.stop();
}
