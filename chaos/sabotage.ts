import { cp, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../libs/shared/process/version.ts';
import type { FaultName, Plan } from './plan.ts';
import type { PromiseName } from './trial.ts';

/** An edit of the compiled code that switches one mechanism off. The product itself has no such switch. */
export interface Sabotage {
  edits: [file: string, text: string, replacement: string][];
  /** The faults that the mechanism is there for. */
  faults: FaultName[];
  breaks: PromiseName[];
}

export const SABOTAGES = {
  sweep: {
    edits: [['libs/engine/worker/shift.js', 'this.#sweepLater(partitions);', '']],
    faults: ['kill user-worker', 'kill user-worker'],
    breaks: ['convergence', 'at least once'],
  },
  lease: {
    edits: [['libs/shared/log/tenure.js', '#end() {', '#end() { return;']],
    faults: ['pause user-worker', 'pause user-worker'],
    breaks: ['one run per key'],
  },
  fence: {
    edits: [['services/watcher/commit.js', 'index === 0 && lastSequence', 'false']],
    faults: Array<FaultName>(5).fill('delay a commit'),
    breaks: ['one snapshot'],
  },
  'own-writes': {
    edits: [['libs/engine/worker/own-writes.js', 'return unmet.length === 0;', 'return true;']],
    faults: ['kill watcher'],
    breaks: ['one snapshot'],
  },
  'stored-timers': {
    edits: [['libs/engine/worker/requeue-store.js', 'this.book.file(sequence, decodeRecord(data, subject));', ';']],
    faults: ['roll the user-workers'],
    breaks: ['timers and backoff'],
  },
  'recorded-time': {
    edits: [['libs/engine/run/run-context.js', 'now: () => inputs.startedAt', 'now: () => Date.now()']],
    faults: ['answer 500'],
    breaks: ['a function of its record'],
  },
  redaction: {
    edits: [['services/watcher/source-log.js', 'redactSecret(object)', 'object']],
    faults: ['answer 500'],
    breaks: ['no Secret value'],
  },
  'admission-lists': {
    edits: [
      [
        'services/admission/main.js',
        'host.tracker.isSatisfied;',
        'host.tracker.isSatisfied && host.mirrors.lagging.length === 0;',
      ],
    ],
    faults: ['keep NATS down'],
    breaks: ['admission without NATS'],
  },
} satisfies Record<string, Sabotage>;

export type Mechanism = keyof typeof SABOTAGES;

export async function edited(file: string, text: string, replacement: string, root = PACKAGE_ROOT): Promise<string> {
  const parts = (await readFile(join(root, 'dist', file), 'utf8')).split(text);
  if (parts.length !== 2) throw new Error(`dist/${file} has "${text}" ${parts.length - 1} times, and not once`);
  return parts.join(replacement);
}

/** Gives the `tidelog` of a copy of this build, which later builds leave alone. */
export async function copyBuild(folder: string, edits: Sabotage['edits']): Promise<string> {
  const root = join(folder, 'build');
  for (const name of ['dist', 'package.json'])
    await cp(join(PACKAGE_ROOT, name), join(root, name), { recursive: true });
  await symlink(join(PACKAGE_ROOT, 'node_modules'), join(root, 'node_modules'));
  for (const [file, text, replacement] of edits)
    await writeFile(join(root, 'dist', file), await edited(file, text, replacement, root));
  return join(root, 'dist', 'cli', 'main.js');
}

/** One round of just those faults, each well past a lease. */
export function planAgainst({ faults }: Sabotage, seed: number): Plan {
  const lane = faults.map((fault) => ({ fault, afterMs: 8000, lastsMs: 9000 }));
  return { seed, nats: 'one server', watchCache: true, rounds: [[lane]] };
}
