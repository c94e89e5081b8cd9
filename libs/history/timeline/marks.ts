import { groupKindOf } from '../../shared/kube/objects.ts';
import type { Outcome, RunRecord } from '../../shared/records/results.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import { isSelective, type Source } from '../../shared/records/sources.ts';
import { truncate } from '../../shared/process/errors.ts';
import { keysWrittenBy } from '../archive/calls.ts';
import { namesKind } from '../archive/kind-names.ts';
import { controllerAndKey } from '../why/links.ts';

const MAX_ERROR_LENGTH = 300;
const { compare } = new Intl.Collator('en', { numeric: true });

export interface VersionMark {
  sequence: number;
  timeMs: number;
  isDeletion: boolean;
}

export interface RunMark {
  id: string;
  controller: string;
  worker: string;
  /** What the controller serves, with its group. */
  kind: string;
  key: string;
  timeMs: number;
  result: Outcome['result'];
  attempt: number;
  error: string | undefined;
}

/** All that happened to one name. Its marks are in no order. */
export interface Row {
  /** With its group. */
  kind: string;
  key: string;
  /** By source. */
  versions: Map<string, VersionMark[]>;
  /** The runs of this key, and the runs that wrote this object. */
  runs: RunMark[];
}

/** When each version and each run was, without their contents. Marks may be added in any order. */
export class Marks {
  readonly runs: RunMark[] = [];
  versionCount = 0;
  /** Records of runs that are damaged, or of a later format. */
  unreadableCount = 0;
  firstRunMs: number = Infinity;
  readonly #sources = new Map<string, { kind: string; rank: number; source: Source }>();
  readonly #rows = new Map<string, Map<string, Row>>();
  readonly #inOrder: Row[] = [];
  #sortedCount = 0;
  /** By controller and key. */
  readonly #lastRuns = new Map<string, RunMark>();
  readonly #controllers = new Set<string>();

  /** By kind, and then by key. */
  get rows(): readonly Row[] {
    if (this.#sortedCount < this.#inOrder.length) {
      this.#sortedCount = this.#inOrder.sort((a, b) => compare(a.kind, b.kind) || compare(a.key, b.key)).length;
    }
    return this.#inOrder;
  }

  get kinds(): string[] {
    return [...this.#rows.keys()].sort(compare);
  }

  get recordedKinds(): Set<string> {
    return new Set([...this.#sources.values()].map(({ kind }) => kind));
  }

  get controllers(): string[] {
    return [...this.#controllers].sort(compare);
  }

  /** For each key of each controller, the last run that came to an end of its own. */
  get lastRuns(): ReadonlyMap<string, RunMark> {
    return this.#lastRuns;
  }

  /** The kinds, recorded or only written, that `typed` names as on the command line. A core kind is before its namesakes. */
  kindsNamed(typed: string): string[] {
    const recorded = [...this.#sources.values()].filter(({ source }) => namesKind(typed, source));
    const written = [...this.#rows.keys()].filter((each) => {
      const [kind = '', ...group] = each.split('.');
      return namesKind(typed, { apiVersion: `${group.join('.')}/`, kind });
    });
    return [...new Set([...recorded.map(({ kind }) => kind), ...written])].sort(compare);
  }

  row(kind: string, key: string): Row | undefined {
    return this.#rows.get(kind)?.get(key);
  }

  /** An object may be in several sources. Prefers one that is still recorded, then whole objects, then no selector. */
  versionsOf({ versions }: Row): VersionMark[] {
    let best: { rank: number; marks: VersionMark[] } = { rank: -1, marks: [] };
    for (const [source, marks] of versions) {
      const rank = this.#sources.get(source)?.rank ?? 0;
      if ((rank - best.rank || marks.length - best.marks.length) > 0) best = { rank, marks };
    }
    return best.marks;
  }

  setSource(id: string, source: Source, isStopped: boolean): void {
    const rank = (isStopped ? 0 : 4) + (isProjected(source) ? 0 : 2) + (isSelective(source) ? 0 : 1);
    this.#sources.set(id, { kind: groupKindOf(source), rank, source });
  }

  addVersion(source: string, key: string, mark: VersionMark): void {
    const { versions } = this.#rowFor(this.#sources.get(source)?.kind ?? source, key);
    if (!versions.get(source)?.push(mark)) versions.set(source, [mark]);
    this.versionCount++;
  }

  addRun({ id, controller, worker, kind, key, startedAt, attempt, outcome, calls }: RunRecord): void {
    const own = this.#rowFor(groupKindOf(kind), key);
    const { result, error } = outcome;
    const mark: RunMark = {
      id,
      controller,
      worker,
      kind: own.kind,
      key: own.key,
      timeMs: startedAt,
      result,
      attempt,
      // A copy, since a slice would keep all of a long error alive.
      error: error && Buffer.from(truncate(error, MAX_ERROR_LENGTH)).toString(),
    };
    const written = calls.flatMap((call) =>
      keysWrittenBy(call).map((each) => this.#rowFor(groupKindOf(call.target), each)),
    );
    for (const row of new Set([own, ...written])) row.runs.push(mark);
    this.runs.push(mark);
    this.firstRunMs = Math.min(this.firstRunMs, startedAt);
    this.#controllers.add(controller);
    const name = controllerAndKey(mark);
    if (result !== 'aborted' && startedAt >= (this.#lastRuns.get(name)?.timeMs ?? 0)) this.#lastRuns.set(name, mark);
  }

  #rowFor(kind: string, key: string): Row {
    const known = this.row(kind, key);
    if (known) return known;
    const row: Row = { kind, key, versions: new Map(), runs: [] };
    this.#rows.set(kind, (this.#rows.get(kind) ?? new Map<string, Row>()).set(key, row));
    this.#inOrder.push(row);
    return row;
  }
}

export interface Span {
  fromMs: number;
  toMs: number;
}

/** Marks as they are being read. */
export interface MarkReader {
  readonly marks: Marks;
  /** From the first run or from where versions are exact, whichever is earlier, to the end. */
  readonly span: Span;
  /** False until all that was there at the start has been read. */
  readonly isLoaded: boolean;
  /** Why the reader has stopped, for now or for good. */
  readonly problem: string | undefined;
  /** Never rejects. */
  run(signal: AbortSignal): Promise<void>;
  /** The first reading rests until `work` has settled, which then has the thread to itself. */
  giveWayTo(work: Promise<unknown>): void;
}
