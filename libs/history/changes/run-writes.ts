import { writtenBy, type Cause, type RunRecord } from '../../shared/records/results.ts';
import type { Archive } from '../archive/archive.ts';
import { rankedCauses } from '../archive/run-causes.ts';
import type { Version } from '../archive/versions.ts';

type Asker = Pick<RunRecord, 'controller' | 'kind' | 'key' | 'causes'>;

/** A change, and the run that it woke. */
export interface Waker {
  cause: Extract<Cause, { type: 'event' }>;
  run: Asker;
}

/** A run is stored when it ends, and its start is by its worker's clock. */
const SLACK_MS = 600_000;

/** The runs of a span of time, read once, for looking up the writers of many versions. */
export class RunWrites {
  /** By uid, and then by the version that they were answered with, which is undefined for a removal. */
  readonly #answers = new Map<string, Map<string | undefined, RunRecord[]>>();
  /** By id. */
  readonly #askers = new Map<string, Asker>();

  static async read(archive: Archive, fromMs: number, toMs: number): Promise<RunWrites> {
    const writes = new RunWrites();
    const span = { sinceMs: fromMs - SLACK_MS, untilMs: toMs + SLACK_MS };
    let wasAskedFor = false;
    for await (const run of archive.runs({ ...span, mentioning: '"wrote' })) {
      writes.#add(run);
      wasAskedFor ||= run.causes.some((cause) => cause.type === 'requeue' && cause.reason !== 'timer');
    }
    // A run that asked for another may have written nothing itself.
    if (wasAskedFor)
      for await (const { id, controller, kind, key, causes } of archive.runs(span))
        writes.#askers.set(id, { controller, kind, key, causes });
    return writes;
  }

  /** As `RunSearch.writing`. */
  writing(uid: string, resourceVersion: string | undefined): RunRecord[] {
    const answers = this.#answers.get(uid);
    return answers ? [...new Set([resourceVersion, undefined].flatMap((each) => answers.get(each) ?? []))] : [];
  }

  /**
   * The changes that woke a run, and then those that woke the runs that enqueued it or that it retries, each ranked as by
   * `why`. A timer is the controller's own doing.
   */
  wakersOf(writer: RunRecord, written: Version): Waker[] {
    const wakers: Waker[] = [];
    const runs = new Set<Asker>([writer]);
    for (const run of runs) {
      for (const cause of rankedCauses(run, written)) {
        if (cause.type === 'event') wakers.push({ cause, run });
        const asker = cause.type === 'requeue' && cause.reason !== 'timer' && this.#askers.get(cause.run ?? '');
        if (asker) runs.add(asker);
      }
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
