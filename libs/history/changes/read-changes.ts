import { groupKindOf } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { UserError } from '../../shared/process/errors.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { Archive, Extent } from '../archive/archive.ts';
import { namesKind, withoutAlias } from '../archive/kind-names.ts';
import { changeOf } from '../archive/object-history.ts';
import { formatTime } from '../archive/points.ts';
import { caveatOf } from '../witness/credit.ts';
import { analyseLatest, isIn, writersOf, type Analysis, type Filters } from './analysis.ts';
import { notesOnDenials } from './denials.ts';
import type { Activity, ChangeList, Entry } from './list.ts';
import { notesOnExtent, notesOnNames, notesOnSources, notesOnWatcher, type Asked } from './notes.ts';
import { actOf, groupWarnings, placeOf, talliesOf } from './tallies.ts';
import { lastRootOf, type Thread } from './threads.ts';
import type { Scanned } from './track.ts';

export interface ChangesQuery extends Asked, Filters {
  /** How many changes to give. The other lists get a tenth of that. */
  limit: number;
}

/** A change this long before the range is looked at too, since its consequences may lie within it. */
const LEAD_IN_MS = 600_000;
const MIN_OTHERS = 5;
const LAST_APPLIED = 'metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]';

function refuseUnanswerable({ sources }: Extent, { sinceMs = 0, untilMs = Infinity, kind }: ChangesQuery): void {
  if (sinceMs > Math.min(untilMs, Date.now() + LEAD_IN_MS))
    throw new UserError(`The range begins at ${formatTime(sinceMs)}, which is after its end.`);
  const kinds = Object.values(sources);
  if (kind === undefined || kinds.some((each) => namesKind(kind, each))) return;
  const recorded = [...new Set(kinds.map((each) => each.kind))].sort().join(', ') || 'nothing';
  throw new UserError(`The kind "${kind}" is not recorded. History has ${recorded}.`);
}

/** Metadata comes last, as it is seldom what was meant. What `kubectl apply` notes there only repeats the rest. */
function tellingFields(changes: Entry['changes']): Entry['changes'] {
  const isMetadata = ({ path }: { path: string }): number => Number(path.startsWith('metadata.'));
  const telling = changes.filter(({ path }) => path !== LAST_APPLIED);
  return (telling.length > 0 ? telling : changes).toSorted((a, b) => isMetadata(a) - isMetadata(b));
}

function entryOf(thread: Thread, { origins, threads, after }: Analysis, extent: Extent): Entry {
  const { roots, consequences, warnings } = thread;
  const root = lastRootOf(thread);
  const { apiVersion, kind, key, uid, sequence, time, changes, note } = changeOf(root, extent);
  const change = actOf(root);
  const objects = new Set(roots.map((each) => each.key)).size;
  const [first = root] = roots;
  return {
    apiVersion,
    kind,
    key,
    uid,
    sequence,
    time,
    change,
    changes: change === 'modified' ? tellingFields(changes) : [],
    note:
      root.facts.role === 'cleanup' && root.change === 'deleted' ? 'Its deletion had been asked for earlier.' : note,
    writer: origins.attributionOf(root).writer,
    candidates: root.credit?.type === 'candidates' ? caveatOf(root.credit) : undefined,
    doubt: origins.of(root)?.doubt,
    isEarlier: sequence <= after,
    repeats:
      first === root ? undefined : { count: roots.length, since: first.time, objects, owner: threads.headOf(root) },
    consequences: talliesOf(consequences, origins),
    warnings: groupWarnings(warnings),
  };
}

function activityOf(thread: Thread, { origins, threads, after }: Analysis): Activity {
  const latest = lastRootOf(thread);
  const head = threads.headOf(latest);
  const all = [...thread.roots.filter(({ sequence }) => sequence > after), ...thread.consequences];
  const isOwn = (each: Scanned): boolean =>
    each.key === head.key && groupKindOf(each) === head.kind && actOf(each) === 'modified';
  const own = all.filter(isOwn);
  const writers = thread.roots.flatMap((each) => origins.runOf(each)?.controller ?? writersOf(each)[0] ?? []);
  return {
    ...head,
    writers: [...new Set(writers)].sort(),
    fields: [...new Set(own.flatMap(({ changes }) => changes.map(({ path }) => path)))],
    writes: own.length,
    tallies: talliesOf(
      all.filter((each) => !isOwn(each)).sort((a, b) => a.sequence - b.sequence),
      origins,
    ),
    warnings: groupWarnings(thread.warnings),
    latest: { ...placeOf(latest), time: latest.time },
  };
}

/** What people and pipelines changed in a range of time, each with what followed. `log` is that of a live archive. */
export async function readChanges(archive: Archive, query: ChangesQuery, log?: LogConnection): Promise<ChangeList> {
  const { extent } = archive;
  const { horizon, end } = extent;
  const { namespace, sinceMs = 0, untilMs, kind, user, limit } = query;
  refuseUnanswerable(extent, query);
  const firstMs = millisecondsOf(horizon.time);
  const sequenceBefore = async (timeMs: number): Promise<number> =>
    timeMs <= firstMs ? horizon.sequence : archive.sequenceAt(timeMs - 1);
  const [leadIn, after, through, watcherNotes] = await Promise.all([
    sequenceBefore(sinceMs - LEAD_IN_MS),
    sequenceBefore(sinceMs),
    untilMs === undefined ? end.sequence : sequenceBefore(untilMs + 1),
    log && (untilMs ?? Infinity) > millisecondsOf(end.time) ? notesOnWatcher(log, extent) : [],
  ]);
  const lastMs = Math.min(untilMs ?? Infinity, log ? Date.now() : millisecondsOf(end.time));

  const filters = { namespace, user, kind: kind && withoutAlias(kind, Object.values(extent.sources)) };
  const analysis = await analyseLatest(archive, { leadIn, after, through }, filters, limit, log);
  const { scan, threads, meant, automatic } = analysis;
  const cutMs =
    analysis.after > after ? scan.versions.find((each) => each.sequence > analysis.after)?.timeMs : undefined;
  const fromMs = cutMs ?? sinceMs;

  const otherLimit = Math.max(MIN_OTHERS, Math.ceil(limit / 10));
  const [shown, shownAutomatic] = [meant.slice(-limit), automatic.slice(-otherLimit)];
  const warnings = scan.warnings.filter(({ time, object }) => Date.parse(time) >= fromMs && isIn(namespace, object));
  const loose = threads.attach(warnings, [...shown, ...shownAutomatic]);
  const others = groupWarnings(kind === undefined && user === undefined ? loose : [], (warning) =>
    JSON.stringify(threads.headOfWarning(warning)),
  );

  const changes = shown.map((thread) => entryOf(thread, analysis, extent));
  const isUnheardOf = scan.namespace !== undefined && !scan.hasNamespace && !extent.namespaces;
  return {
    namespace,
    since: formatTime(Math.min(Math.max(fromMs, firstMs), lastMs)),
    until: formatTime(lastMs),
    isCut: cutMs !== undefined,
    notes: [
      ...(cutMs === undefined
        ? []
        : [`The limit was reached, so what came before ${formatTime(cutMs)} was not looked at.`]),
      ...notesOnExtent(extent, query, after, log !== undefined),
      ...watcherNotes,
      ...notesOnSources(extent, scan.recording, query),
      ...(isUnheardOf ? [`History has no object in a namespace "${namespace}".`] : []),
      ...(await notesOnDenials(archive, { sinceMs: fromMs, untilMs }, filters)),
      ...notesOnNames(changes, [...shown, ...shownAutomatic].map(lastRootOf), scan.witness),
    ],
    changes,
    automatic: shownAutomatic.map((thread) => activityOf(thread, analysis)),
    warnings: others.slice(-otherLimit),
    totals: { changes: meant.length, automatic: automatic.length, warnings: others.length },
  };
}
