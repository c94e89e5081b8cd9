import { writtenBy, type RunRecord } from '../../shared/records/results.ts';
import type { Archive } from '../archive/archive.ts';

/** A run is stored when it ends, and its start is by its worker's clock. */
const SLACK_MS = 600_000;

/** The runs of a span of time, read once, for looking up the writers of many versions. */
export class RunWrites {
  /** By uid, and then by the version that they were answered with, which is undefined for a removal. */
  readonly #answers = new Map<string, Map<string | undefined, RunRecord[]>>();
  /** By the id of the run that they woke. */
  readonly #causes = new Map<string, RunRecord['causes']>();

  static async read(archive: Archive, fromMs: number, toMs: number): Promise<RunWrites> {
    const writes = new RunWrites();
    const span = { sinceMs: fromMs - SLACK_MS, untilMs: toMs + SLACK_MS };
    let wasAskedFor = false;
    for await (const run of archive.runs({ ...span, mentioning: '"wrote' })) {
      writes.#add(run);
      wasAskedFor ||= run.causes.some((cause) => cause.type === 'requeue' && cause.reason !== 'timer');
    }
    // A run that asked for another may have written nothing itself.
    if (wasAskedFor) for await (const { id, causes } of archive.runs(span)) writes.#causes.set(id, causes);
    return writes;
  }

  /** As `RunSearch.writing`. */
  writing(uid: string, resourceVersion: string | undefined): RunRecord[] {
    const answers = this.#answers.get(uid);
    return answers ? [...new Set([resourceVersion, undefined].flatMap((each) => answers.get(each) ?? []))] : [];
  }

  /** The changes that woke a run, or the runs that enqueued it or that it retries. A timer is the controller's own doing. */
  wakersOf(run: RunRecord): { sequence: number; uid: string }[] {
    const wakers: { sequence: number; uid: string }[] = [];
    const askers = new Set<string>();
    const causes = [...run.causes];
    for (const cause of causes) {
      if (cause.type === 'event') wakers.push(cause);
      if (cause.type !== 'requeue' || cause.reason === 'timer' || !cause.run || askers.has(cause.run)) continue;
      askers.add(cause.run);
      causes.push(...(this.#causes.get(cause.run) ?? []));
    }
    return wakers;
  }

  #add(run: RunRecord): void {
    for (const { uid, resourceVersion } of run.calls.flatMap(writtenBy)) {
      const answers = this.#answers.get(uid) ?? new Map<string | undefined, RunRecord[]>();
      this.#answers.set(uid, answers.set(resourceVersion, [...(answers.get(resourceVersion) ?? []), run]));
    }
  }
}
