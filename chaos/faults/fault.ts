import { comesTrue } from '../clock.ts';
import type { History } from '../history.ts';
import type { Random } from '../random.ts';
import type { Workload } from '../workload.ts';
import type { World } from '../world/world.ts';

export interface FaultContext {
  world: World;
  history: History;
  workload: Workload;
  random: Random;
  /** Waits for as long as this fault is to last. */
  last: () => Promise<void>;
  /** Starts one more admission pod, and resolves once it is ready or has been found wanting. */
  tryNewAdmissionPod: () => Promise<void>;
}

/** Resolves once the parts are back, which is before Tidelog has recovered. It rejects if it could not be injected. */
export type Fault = (context: FaultContext) => Promise<void>;

const INJECTION_MS = 90_000;

/** Other faults may be in the way, so a step of this one is tried until it neither rejects nor gives false. */
export async function insist(what: string, step: () => Promise<unknown>): Promise<void> {
  let cause: unknown;
  const noteFailure = (error: unknown): false => {
    cause = error;
    return false;
  };
  const works = await comesTrue(async () => (await step().catch(noteFailure)) !== false, INJECTION_MS);
  if (!works) throw new Error(`could not ${what}`, { cause });
}
