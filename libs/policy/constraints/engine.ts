import type { Json, JsonObject } from '../../shared/json/values.ts';
import type { Delays } from './delays.ts';
import type { InventoryGap } from './types.ts';

/** The result of one constraint for one object. A failure becomes one violation, of that constraint alone. */
export type Evaluation =
  | { found: { msg: string; details?: Json; failure?: 'error' }[] }
  | { failure: 'error' | 'timeout'; message: string; gaps?: InventoryGap[] };

export interface Limits {
  /** A `performance.now()` time. */
  deadline: number;
  signal?: AbortSignal | undefined;
  /** The engine adds the time that the review waits for other reviews. */
  delays?: Delays | undefined;
}

/** A fault in a template's code. */
export interface CodeProblem {
  message: string;
  location?: string;
}

export type CelCompilation<Program> =
  | { program: Program }
  /** With `unsupported`, the source is valid but needs what the engine lacks, so the template's Rego runs if it has any. */
  | { problems: CodeProblem[]; unsupported?: boolean };

export interface CelJob<Program> {
  program: Program;
  /** The whole constraint, with its defaults. It is the same object until the constraint or its template changes. */
  constraint: JsonObject;
  /** The jobs of one review have the same object, which is then prepared once. */
  subject: CelSubject;
}

export interface CelSubject {
  /** As Rego's `input.review`: so on DELETE `object` is a copy of `oldObject`, which CEL must see as null. */
  review: JsonObject;
  namespace: JsonObject | undefined;
}

/** Runs `K8sNativeValidation` code. Programs are plain values that need no release. */
export interface CelEngine<Program = unknown> {
  /** Takes the `source` of a `code` entry, unchecked. */
  compile(source: Json | undefined): CelCompilation<Program> | Promise<CelCompilation<Program>>;
  /**
   * One outcome for each job, in order, by the deadline. A job that runs away costs no other its answer. Rejects only
   * if the signal aborts.
   */
  evaluate(jobs: CelJob<Program>[], limits: Limits): Promise<Evaluation[]>;
  close(): Promise<void>;
}
