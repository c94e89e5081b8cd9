import { setTimeout as delay } from 'node:timers/promises';
import { forEachLimited } from '../libs/shared/process/tasks.ts';
import { WantedCopy } from '../services/reconcilers/cluster-config-map/copy.ts';
import { ClusterConfigMap } from '../services/reconcilers/cluster-config-map/kinds.ts';
import type { Figure } from './report.ts';
import { ConfigMap, quantile, timeUntil, type Rig } from './rig.ts';

export const OWNER = 'app-info';
/** So that each step meets an engine that has finished with the last. */
export const PAUSE_MS = 150;

const NAMESPACES = Array.from({ length: 1000 }, (_, index) => `team-${index}`);
const IN_FLIGHT = 32;
const ROUNDS = 3;
const SPEC = {
  data: { environment: 'production', region: 'eu-north', domain: 'example.com' },
  generateTo: { namespaceSelectors: { matchLabels: { managed: 'true' } } },
};

export function createNamespace({ client }: Rig, name: string): Promise<unknown> {
  return client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels: { managed: 'true' } } });
}

function ownerNamed(name: string): { apiVersion: string; kind: string; metadata: { name: string } } {
  return { apiVersion: ClusterConfigMap.apiVersion, kind: ClusterConfigMap.kind, metadata: { name } };
}

/** It writes what the controller would: the API server has more to do for an object with labels and an owner. */
async function bareLoop({ client }: Rig): Promise<number> {
  const owner = await client.create({ ...ownerNamed('bare'), spec: SPEC });
  const wanted = new WantedCopy(await client.get(ClusterConfigMap, owner.metadata.name));
  const began = performance.now();
  await forEachLimited(NAMESPACES, IN_FLIGHT, (namespace) => client.create(wanted.inNamespace(namespace)));
  const elapsed = performance.now() - began;
  await forEachLimited(NAMESPACES, IN_FLIGHT, (namespace) => client.delete(wanted.inNamespace(namespace)));
  await client.delete(owner);
  return elapsed;
}

/**
 * It ends with the status, which follows the last copy. A watch of the copies would add the cost of a thousand events
 * to this side of the ratio alone.
 */
async function fanOut(rig: Rig, name: string): Promise<number> {
  const elapsed = await timeUntil(
    rig,
    { kind: ClusterConfigMap, name },
    () => rig.client.create({ ...ownerNamed(name), spec: SPEC }),
    (owner) => (owner as ClusterConfigMap).status?.syncedNamespaces === NAMESPACES.length,
  );
  const { items } = await rig.client.list(ConfigMap, { fieldSelector: `metadata.name=${name}` });
  if (items.length !== NAMESPACES.length) throw new Error(`the status says synced, with ${items.length} copies`);
  return elapsed;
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
