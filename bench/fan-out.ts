import { setTimeout as delay } from 'node:timers/promises';
import { ClusterConfigMap } from '../libs/resources/cluster-config-map.ts';
import { forEachLimited } from '../libs/shared/process/tasks.ts';
import type { Figure } from './report.ts';
import { ConfigMap, quantile, timeUntil, type Rig } from './rig.ts';

export const OWNER = 'app-info';
/** So that each step meets an engine that has finished with the last. */
export const PAUSE_MS = 150;

const NAMESPACES = Array.from({ length: 1000 }, (_, index) => `team-${index}`);
const IN_FLIGHT = 32;
const ROUNDS = 3;
const DATA = { environment: 'production', region: 'eu-north', domain: 'example.com' };

export function createNamespace({ client }: Rig, name: string): Promise<unknown> {
  return client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: { managed: 'true' } } });
}

function ownerNamed(name: string): { apiVersion: string; kind: string; metadata: { name: string } } {
  return { apiVersion: ClusterConfigMap.apiVersion, kind: ClusterConfigMap.kind, metadata: { name } };
}

async function bareLoop({ client }: Rig): Promise<number> {
  const manifestIn = (namespace: string): typeof ConfigMap & { metadata: object; data: typeof DATA } => ({
    ...ConfigMap,
    metadata: { namespace, name: 'bare' },
    data: DATA,
  });
  const began = performance.now();
  await forEachLimited(NAMESPACES, IN_FLIGHT, (namespace) => client.create(manifestIn(namespace)));
  const elapsed = performance.now() - began;
  await forEachLimited(NAMESPACES, IN_FLIGHT, (namespace) => client.delete(manifestIn(namespace)));
  return elapsed;
}

function fanOut(rig: Rig, name: string): Promise<number> {
  const spec = { data: DATA, generateTo: { namespaceSelectors: { matchLabels: { managed: 'true' } } } };
  let copies = 0;
  return timeUntil(
    rig,
    { kind: ConfigMap, name },
    () => rig.client.create({ ...ownerNamed(name), spec }),
    () => ++copies === NAMESPACES.length,
  );
}

async function remove({ client }: Rig, name: string): Promise<void> {
  await client.delete(ownerNamed(name));
  while (await client.find(ClusterConfigMap, name)) await delay(PAUSE_MS);
  await delay(PAUSE_MS);
}

/** Creates the namespaces, and times the loop in them. It comes before the engine starts, which would slow it. */
export async function bareLoops(rig: Rig): Promise<number[]> {
  await forEachLimited(NAMESPACES, IN_FLIGHT, (name) => createNamespace(rig, name));
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) times.push(await bareLoop(rig));
  return times;
}

/** The last round's ClusterConfigMap stays. */
export async function fanOuts(rig: Rig, afterRound?: () => unknown): Promise<number[]> {
  const times: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    if (round > 0) await remove(rig, OWNER);
    times.push(await fanOut(rig, OWNER));
    afterRound?.();
  }
  return times;
}

export function inMs(samples: number[]): string {
  return `${samples.map((each) => each.toFixed(0)).join(', ')} ms`;
}

export function fanOutFigure(copying: number[], bare: number[]): Figure {
  return {
    what: 'Copy into 1,000 namespaces, against a bare loop',
    value: quantile(copying, 0.5) / quantile(bare, 0.5),
    unit: 'x',
    atMost: 2,
    detail: `medians of ${inMs(copying)} and ${inMs(bare)}`,
  };
}
