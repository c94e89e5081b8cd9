import type { Archive, Extent } from '../../../libs/history/archive/archive.ts';
import { describeHole, holeAround } from '../../../libs/history/archive/holes.ts';
import { namesKind } from '../../../libs/history/archive/kind-names.ts';
import { describePoint, describePosition, resolvePoint, type Point } from '../../../libs/history/archive/points.ts';
import { stateAt, type State } from '../../../libs/history/archive/state.ts';
import type { JsonObject } from '../../../libs/shared/json/values.ts';
import { groupKindOf, splitKey, type StoredObject } from '../../../libs/shared/kube/objects.ts';
import { isProjected } from '../../../libs/shared/kube/projection.ts';
import type { Selector } from '../../../libs/shared/kube/selectors.ts';
import { isWhole } from '../../../libs/shared/records/events.ts';
import { millisecondsOf } from '../../../libs/shared/records/format.ts';
import { describeSource, sourceId, type Source } from '../../../libs/shared/records/sources.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { formatDuration } from '../../../libs/shared/process/units.ts';
import { withSteadyArchive, type ArchiveSettings } from '../../connect/archive.ts';
import { printYaml } from '../policy/output.ts';
import type { Progress } from '../../output/progress.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

export interface StateRequest extends ArchiveSettings {
  at: Point;
  /** As typed for kubectl. */
  kinds: string[] | undefined;
  name: string | undefined;
  namespace: string | undefined;
  allNamespaces: boolean;
  selector: Selector | undefined;
  output: 'text' | 'yaml' | 'json' | 'name';
  showManagedFields: boolean;
}

interface Answer extends State {
  /** The time of the point, which ages are counted to. */
  timeMs: number;
  warnings: string[];
}

function sourcesOf(kinds: string[], { sources, controllers }: Extent): string[] {
  return kinds.flatMap((kind) => {
    const ids = Object.entries(sources).flatMap(([id, source]) => (namesKind(kind, source) ? id : []));
    if (ids.length > 0) return ids;
    const recorded = [...new Set(Object.values(sources).map(groupKindOf))].sort().join(', ') || 'nothing';
    const advice = controllers
      ? `The bundle has only what ${controllers.join(', ')} read.`
      : 'To record it, start "tidelog watcher" with --record GROUP/VERSION/KIND.';
    throw new UserError(`The kind "${kind}" is not recorded; history has ${recorded}. ${advice}`);
  });
}

/** A list has every namespace unless one is named. One object is looked for in `default`, as by kubectl. */
function namespaceOf({ name, namespace, allNamespaces }: StateRequest): string | undefined {
  return allNamespaces ? undefined : (namespace ?? (name === undefined ? undefined : 'default'));
}

function warningsOn({ markers }: State, namespace: string | undefined): string[] {
  const isAllThatWasAsked = (source: Source): boolean =>
    !source.labelSelector &&
    !source.fieldSelector &&
    !isProjected(source) &&
    (!source.namespace || source.namespace === namespace);
  const narrowed = markers.map(({ source }) => source).filter((source) => !isAllThatWasAsked(source));
  return markers.flatMap(({ source, state, cause }) => {
    const name = describeSource(source);
    const ofKind = narrowed.filter((each) => groupKindOf(each) === groupKindOf(source));
    const trouble = state === 'failed' ? `could not be recorded (${cause})` : 'was being listed';
    return [
      ...(ofKind[0] === source
        ? [`Only ${ofKind.map(describeSource).join(' and ')} ${ofKind.length > 1 ? 'were' : 'was'} recorded.`]
        : []),
      ...(isWhole(state) ? [] : [`${name} ${trouble} at that point, so objects may be missing or out of date.`]),
    ];
  });
}

async function timeOf(archive: Archive, at: Point): Promise<number> {
  const { horizon, end } = archive.extent;
  if ('timeMs' in at) return at.timeMs;
  for await (const { time } of archive.events({ from: at.sequence })) return millisecondsOf(time);
  return millisecondsOf((at.sequence === horizon.sequence ? horizon : end).time);
}

async function readState(archive: Archive, request: StateRequest, progress: Progress): Promise<Answer> {
  const { at, kinds, name, selector, file } = request;
  const { end, namespaces } = archive.extent;
  const namespace = namespaceOf(request);
  const sequence = await resolvePoint(archive, at);
  const state = await stateAt(archive, sequence, {
    sources: kinds && sourcesOf(kinds, archive.extent),
    wants: (key) => {
      const object = splitKey(key);
      // A cluster-scoped kind that is asked for by name ignores the namespace.
      const isInScope = namespace === undefined || object.namespace === namespace || (!object.namespace && !!kinds);
      return isInScope && (name === undefined || object.name === name);
    },
    onProgress: (reached) => progress.update(() => `Reading the log: position ${reached} of ${sequence}`),
  });
  const unrecorded = kinds?.find((kind) => !state.markers.some(({ source }) => namesKind(kind, source)));
  if (unrecorded) throw new UserError(`The kind "${unrecorded}" was not being recorded at ${describePoint(at)}.`);

  const warnings = warningsOn(state, namespace);
  if (namespaces && state.markers.some(({ namespaced }) => namespaced !== false)) {
    const limit = `The bundle has only the namespaces ${namespaces.join(', ')}.`;
    if (namespace === undefined) warnings.push(limit);
    else if (!namespaces.includes(namespace)) throw new UserError(limit);
  }
  const holes = state.markers.flatMap(({ source }) => holeAround(archive.extent, sourceId(source), sequence) ?? []);
  for (const hole of new Set(holes)) warnings.push(`${describeHole(hole)} The log had not caught up at that point.`);
  let timeMs = await timeOf(archive, at);
  if (file !== undefined && timeMs > millisecondsOf(end.time)) {
    warnings.push(`This is the state at the end of the bundle, ${describePosition(end)}.`);
    timeMs = millisecondsOf(end.time);
  }
  const objects = state.objects.filter(({ metadata }) => selector?.matches(metadata.labels) ?? true);
  return { ...state, objects, timeMs, warnings };
}

function qualifiedName(object: StoredObject): string {
  return `${groupKindOf(object).toLowerCase()}/${object.metadata.name}`;
}

function printTables({ objects, timeMs }: Answer, hasNamespaceColumn: boolean, out: Terminal): void {
  const kinds = [...new Set(objects.map(groupKindOf))];
  for (const kind of kinds) {
    const ofKind = objects.filter((object) => groupKindOf(object) === kind);
    const firstColumn = hasNamespaceColumn && ofKind[0]?.metadata.namespace ? 0 : 1;
    const rows = ofKind.map((object) => {
      const { namespace = '', name, resourceVersion, creationTimestamp = '', deletionTimestamp } = object.metadata;
      const ageMs = timeMs - Date.parse(creationTimestamp);
      return [
        namespace,
        kinds.length > 1 ? qualifiedName(object) : name,
        resourceVersion + (deletionTimestamp ? ' (terminating)' : ''),
        Number.isNaN(ageMs) ? '<unknown>' : ageMs < 1000 ? '0s' : formatDuration(ageMs),
      ].slice(firstColumn);
    });
    if (kind !== kinds[0]) out.line();
    out.table(['NAMESPACE', 'NAME', 'VERSION', 'AGE'].slice(firstColumn), rows);
  }
}

/** As kubectl prints them, so that the two can be compared with diff. */
function withSortedKeys(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withSortedKeys);
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([key, each]) => [key, withSortedKeys(each)]));
}

function documentOf(objects: StoredObject[], { name, allNamespaces, showManagedFields }: StateRequest): JsonObject {
  const items = objects.map((object) => {
    const { managedFields: _managedFields, ...metadata } = object.metadata;
    return showManagedFields ? object : { ...object, metadata };
  });
  const [only] = name !== undefined && !allNamespaces && items.length === 1 ? items : [];
  return withSortedKeys(
    only ?? { apiVersion: 'v1', kind: 'List', items, metadata: { resourceVersion: '' } },
  ) as JsonObject;
}

export async function printState(request: StateRequest, out: Terminal, notes: Terminal): Promise<void> {
  const answer = await withSteadyArchive(request, (archive, progress) => readState(archive, request, progress));
  const { objects, unknown, warnings } = answer;
  const { at, kinds = [], name, output } = request;
  const namespace = namespaceOf(request);
  const place =
    namespace !== undefined && answer.markers.some(({ namespaced }) => namespaced) ? ` in ${namespace}` : '';
  for (const warning of warnings) notes.line(styled('yellow', warning));
  if (name === undefined || objects.length > 0) {
    if (output === 'json') out.json(documentOf(objects, request), 2);
    else if (output === 'yaml') printYaml([documentOf(objects, request)], out);
    else if (output === 'name') for (const object of objects) out.line(qualifiedName(object));
    else if (objects.length > 0) printTables(answer, namespace === undefined, out);
    else if (unknown.length === 0) notes.line(`No objects${place} at ${describePoint(at)}.`);
  } else if (unknown.length === 0) {
    throw new UserError(`${kinds.join()} "${name}" was not found${place} at ${describePoint(at)}.`);
  }
  if (unknown.length === 0) return;
  const gaps = unknown.map(
    ({ kind, key, from, until }) => `${groupKindOf(kind)} ${key} (positions ${from} to ${until - 1})`,
  );
  throw new UserError(`Not known at that point, since "tidelog forget" left a gap: ${gaps.join(', ')}.`);
}
