import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { formatSize } from '../../../shared/process/units.ts';

/** A policy can fill hundreds of megabytes a second. */
const LOOK_EVERY_MS = 50;
const USABLE_SHARE = 0.9;

interface Guarded {
  readonly pid: number | undefined;
  readonly signal: AbortSignal;
  kill(reason: string): void;
}

function memoryLimit(): number {
  return Math.min(process.constrainedMemory() || Infinity, totalmem());
}

/**
 * The environment for an `opa` that holds no inventory. Its heap is then so small that Go would spend a third of the CPU
 * on collecting it. The limit is soft: past it Go collects more often, and nothing fails.
 */
export function smallHeapEnvironment(): NodeJS.ProcessEnv {
  return { GOGC: '400', GOMEMLIMIT: String(Math.floor(memoryLimit() / 4)) };
}

/** A process's anonymous memory, which the kernel cannot reclaim. Zero if the process is gone, or there is no `/proc`. */
function heldBytes(pid: number | undefined): number {
  try {
    return Number(/^RssAnon:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1] ?? 0) * 1024;
  } catch {
    return 0;
  }
}

/**
 * Ends the largest child when it and this process are about to fill the container. The kernel would end them all, and
 * with them every review. Returns a function that stops the guard.
 */
export function guardMemory(children: ReadonlySet<Guarded>): () => void {
  const limit = memoryLimit();
  const timer = setInterval(() => {
    const held = [...children]
      .filter(({ signal }) => !signal.aborted)
      .map((child) => ({ child, bytes: heldBytes(child.pid) }))
      .sort((a, b) => b.bytes - a.bytes);
    if (held.reduce((sum, { bytes }) => sum + bytes, heldBytes(process.pid)) < limit * USABLE_SHARE) return;
    held[0]?.child.kill(`it was about to use up the memory limit of ${formatSize(limit)}`);
  }, LOOK_EVERY_MS);
  return () => clearInterval(timer);
}
