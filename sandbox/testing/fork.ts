import { fileURLToPath } from 'node:url';
import { parsePoint } from '../../libs/history/archive/points.ts';
import type { WorkerFork } from '../../services/reconcilers/main.ts';
import { moduleToReplay } from '../../services/replay-code.ts';
import { Fork } from '../fork/fork.ts';
import { inspectModule } from '../fork/module.ts';
import type { ForkPoint } from '../fork/past.ts';
import { workerFork } from '../fork/worker.ts';
import type { HistoryPoint, PlayOptions, SandboxOptions } from './api.ts';
import { settle, type Engine } from './settle.ts';

const NEEDING_BUNDLE = ['at', 'secrets', 'effects', 'realEffects'] as const;
const ADVICE = 'Give it a mock in the option "effects" of startSandbox, or call it for real with "realEffects".';

function pathOf(file: string | URL): string {
  return typeof file === 'string' ? file : fileURLToPath(file);
}

function pointOf(point: HistoryPoint | undefined): ForkPoint | undefined {
  if (point instanceof Date) return parsePoint(point.toISOString());
  return typeof point === 'string' || typeof point === 'number' ? parsePoint(String(point)) : point;
}

export async function openFork(options: SandboxOptions): Promise<Fork | undefined> {
  const { from, at, secrets, controllers } = options;
  if (from === undefined) {
    const stray = NEEDING_BUNDLE.find((name) => options[name] !== undefined);
    if (stray) throw new Error(`The option "${stray}" needs "from", the bundle to start from.`);
    return undefined;
  }
  const code = moduleToReplay({ adders: [controllers].flat(), version: undefined }, options);
  return Fork.open({
    from: [pathOf(from)],
    at: pointOf(at),
    secrets: secrets && pathOf(secrets),
    inspect: (origins) => inspectModule(code, origins),
  });
}

export function workerForkOf(fork: Fork, { effects: mocks, realEffects }: SandboxOptions): WorkerFork {
  const rules = { recorded: fork.effects, mocks, real: realEffects === true, advice: ADVICE };
  return workerFork(fork.setUp, rules, () => fork.clock);
}

export async function playFork(
  fork: Fork | undefined,
  engine: Engine,
  { until, ...options }: PlayOptions = {},
): Promise<number> {
  if (!fork) throw new Error('There is nothing to play: the sandbox was not started with "from".');
  const played = await fork.play(pointOf(until), { settle: () => settle(engine, { ...options, allowFailing: true }) });
  await settle(engine, options);
  return played;
}
