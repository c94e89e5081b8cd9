import { isJsonObject } from '../../shared/json/values.ts';
import { isEviction } from '../../engine/client/subresources.ts';
import type { Step } from '../../engine/fields/field-diff.ts';
import { stepInto } from '../../engine/fields/field-path.ts';
import { OUR_MANAGERS } from '../../engine/fields/managers.ts';
import { pointerStep } from '../../shared/json/pointer.ts';
import { writtenBy, type CallRecord, type RunRecord, type Verb, type Written } from '../../shared/records/results.ts';
import type { Extent } from '../archive/archive.ts';
import type { RunSearch } from '../archive/run-search.ts';
import type { Version } from '../archive/versions.ts';
import { caveatOf } from '../witness/credit.ts';

export type RunSummary = Pick<
  RunRecord,
  'id' | 'controller' | 'codeVersion' | 'key' | 'worker' | 'startedAt' | 'attempt' | 'outcome' | 'loop'
>;

export type Writer =
  | { certainty: 'proven'; run: RunSummary; verb: Verb; subresource?: string | undefined }
  | {
      certainty: 'witnessed';
      user: string;
      manager: string | undefined;
      /** Whether the witness made sure that the API server was its caller. */
      isAuthenticated: boolean;
      subresource?: string | undefined;
      note?: string | undefined;
    }
  | {
      certainty: 'inferred';
      manager: string;
      time: string | undefined;
      note?: string | undefined;
      /** Why no user is named, although the witness has recorded requests. */
      noUser?: string | undefined;
    }
  | { certainty: 'unknown'; reason: string };

export interface Attribution {
  writer: Writer;
  /** The whole record, if the writer is proven. */
  record?: RunRecord | undefined;
}

/** A run that began this long after a version was recorded did not write it, however wrong its clock. */
const CLOCK_SKEW_MS = 300_000;

export function summaryOf(run: RunSummary): RunSummary {
  const { id, controller, codeVersion, key, worker, startedAt, attempt, outcome, loop } = run;
  return { id, controller, codeVersion, key, worker, startedAt, attempt, outcome, loop };
}

function isGone({ change }: Version): boolean {
  return change === 'deleted' || change === 'left';
}

/** The answer to a removal has no version. An object that only left a selection has that of its tombstone. */
function names({ uid, resourceVersion }: Written, version: Version): boolean {
  if (uid !== version.uid) return false;
  return resourceVersion === undefined ? isGone(version) : resourceVersion === version.resourceVersion;
}

/** Whether a merge patch reaches a field, or replaces something that holds it. */
function reaches(patch: unknown, [step, ...rest]: Step[]): boolean {
  if (patch === undefined) return false;
  return step === undefined || !isJsonObject(patch) || reaches(stepInto(patch, step), rest);
}

/** The same for a JSON patch. An index may stand for any element of a list. */
function pointsAt(operations: { op: string; path: string; from?: string }[], steps: Step[]): boolean {
  const leadsThere = (pointer: string): boolean =>
    pointer
      .split('/')
      .slice(1, steps.length + 1)
      .every((key, depth) => typeof steps[depth] !== 'string' || pointerStep(steps[depth]) === `/${key}`);
  return operations.some(
    ({ op, path, from = path }) => op !== 'test' && (leadsThere(path) || (op === 'move' && leadsThere(from))),
  );
}

function isManagerOf(name: string, { query }: CallRecord, { controller }: RunRecord): boolean {
  const sent = stepInto(query, 'fieldManager');
  if (sent !== undefined) return name === sent;
  // A record that is withheld has no query.
  return name === `${OUR_MANAGERS}${controller}` || name.startsWith(`${OUR_MANAGERS}set-`);
}

/** An eviction is answered with no version. It accounts for the start and the end of a deletion that the run did not find begun. */
function evicted({ wrote }: CallRecord, { snapshot }: RunRecord, version: Version, log: string): boolean {
  const { uid, sequence, change, terminatingSince } = version;
  const isStart = change === 'modified' && terminatingSince === sequence;
  if (wrote?.uid !== uid || !(isStart || isGone(version))) return false;
  return snapshot.log === log && snapshot.sequence < (terminatingSince ?? sequence);
}

/**
 * A write that changes nothing is answered with the version that was already there, so an answer alone proves nothing.
 * The call must also be one that cannot have been idle, or agree with what the version shows of its writer.
 */
function made(call: CallRecord, run: RunRecord, version: Version, { end }: Extent): boolean {
  if (isEviction(call)) return evicted(call, run, version, end.log);
  const answer = writtenBy(call).find((each) => names(each, version));
  if (!answer) return false;
  if (answer.resourceVersion === undefined || call.code === 201) return true;
  const condition = stepInto(stepInto(call.request, 'metadata'), 'resourceVersion');
  if (condition) return condition !== answer.resourceVersion;

  if (run.snapshot.log === end.log && run.snapshot.sequence >= version.sequence) return false;
  if (run.startedAt > Date.parse(version.time) + CLOCK_SKEW_MS || version.change === 'created') return false;
  if (version.change === 'left') return true;
  if (call.verb === 'delete' || call.verb === 'deletecollection') {
    return version.change === 'modified' && version.changes.some(({ path }) => path.startsWith('metadata.deletion'));
  }
  if (version.managers.length > 0) return version.managers.some(({ name }) => isManagerOf(name, call, run));
  // An apply removes only what its manager had set, and of a withheld call nothing more is known.
  if (call.request === undefined || call.contentType?.includes('apply'))
    return version.formerManagers.some(({ name }) => isManagerOf(name, call, run));
  if (call.verb === 'update') return version.changes.some(({ path }) => !path.startsWith('metadata.deletion'));
  const patch = call.request;
  return version.changes.some(({ steps }) => (Array.isArray(patch) ? pointsAt(patch, steps) : reaches(patch, steps)));
}

function unrecordedRun(manager: string, { controllers }: Extent): string | undefined {
  if (!manager.startsWith(OUR_MANAGERS)) return undefined;
  const controller = manager.slice(OUR_MANAGERS.length);
  if (controllers && !controllers.includes(controller))
    return `This bundle has only the runs of ${controllers.join(', ')}.`;
  return "That name is Tidelog's, but no run has a record of the write: it was made outside a run, or the run has not ended, was killed, or its record was dropped.";
}

function whyNobody(version: Version, { controllers }: Extent): string {
  const advice =
    (version.credit && caveatOf(version.credit)) ?? "The API server's audit log has it, and the witness would.";
  const noRun = controllers ? `No run of ${controllers.join(', ')} did it` : 'No recorded run did it';
  if (isGone(version) || version.changes.some(({ path }) => path === 'metadata.deletionTimestamp')) {
    return `${noRun}, and Kubernetes keeps no name for a deletion. ${advice}`;
  }
  if (version.changes.length > 0 && version.changes.every(({ after }) => after === undefined)) {
    return `${noRun}, and managedFields keeps no name for a removal. ${advice}`;
  }
  return `${noRun}, and managedFields names nobody.`;
}

function soleManager({ managers }: Version, otherwise: string): Writer {
  const [manager, ...others] = managers;
  if (!manager) return { certainty: 'unknown', reason: otherwise };
  if (others.length === 0) return { certainty: 'inferred', manager: manager.name, time: manager.time };
  const all = managers.map(({ name }) => name).join(', ');
  return { certainty: 'unknown', reason: `managedFields names several writers: ${all}.` };
}

/** For a field that may have been set in a version that is missing. */
export function ownerAsWriter(version: Version): Writer {
  return soleManager(version, 'managedFields names no owner of the field.');
}

/** For a version that no run was found to have written. */
function inferWriter(version: Version, extent: Extent): Writer {
  const { credit, facts } = version;
  const writer = soleManager(version, whyNobody(version, extent));
  const manager = writer.certainty === 'inferred' ? writer.manager : undefined;
  const note = manager && unrecordedRun(manager, extent);
  if (credit?.type === 'witnessed') {
    const {
      user,
      authenticated: isAuthenticated,
      request: { subresource },
    } = credit;
    return { certainty: 'witnessed', user: user.username, manager, isAuthenticated, subresource, note };
  }
  // Nobody looks for a user behind a status, and a break has its own note.
  const isLacking = credit && facts.role === 'intent' && version.missingBefore === undefined;
  return writer.certainty === 'inferred'
    ? { ...writer, note, noUser: isLacking ? caveatOf(credit) : undefined }
    : writer;
}

/** A run's update always has one of our names. An apply may have any, and a removal leaves none. */
export function mayBeOurs({ managers, missingBefore }: Version): boolean {
  if (missingBefore || managers.length === 0) return true;
  return managers.some(({ name, operation }) => name.startsWith(OUR_MANAGERS) || operation === 'Apply');
}

/** Who wrote a version, given the runs that may have, in the order they were stored. */
export function attribute(version: Version, runs: RunRecord[], extent: Extent): Attribution {
  const writes = runs.flatMap((record) =>
    record.calls.filter((call) => made(call, record, version, extent)).map((call) => ({ record, call })),
  );
  const [first] = writes;
  if (!first) return { writer: inferWriter(version, extent) };
  // The runs of one key take turns, so the first made the version. Those of different keys may have raced.
  const racers = new Set(writes.map(({ record }) => `${record.controller} ${record.key}`));
  if (racers.size > 1) {
    const reason = `Several runs wrote at once and were answered with this version: ${[...racers].join(', ')}.`;
    return { writer: { certainty: 'unknown', reason } };
  }
  const { record, call } = first;
  const { verb, target } = call;
  return { writer: { certainty: 'proven', run: summaryOf(record), verb, subresource: target.subresource }, record };
}

/** Who wrote a version: a run, or else the user that the witness saw, or else a field manager. */
export async function findWriter(version: Version, search: RunSearch, extent: Extent): Promise<Attribution> {
  const runs = mayBeOurs(version) ? await search.writing(version.uid, version.resourceVersion) : [];
  return attribute(version, runs, extent);
}
