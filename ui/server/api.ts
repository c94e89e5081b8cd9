import { z } from 'zod';
import type { Span } from '../../libs/history/timeline/marks.ts';
import { spanOfRange } from '../../libs/history/timeline/range.ts';
import { findRow, namespaceOf } from '../../libs/history/timeline/row-names.ts';
import { pageOfRows, type RowPage } from '../../libs/history/timeline/rows.ts';
import { parsePoint, parseTime } from '../../libs/history/archive/points.ts';
import { warningsOf, type Warning } from '../../libs/history/archive/warnings.ts';
import { explain } from '../../libs/history/why/explain.ts';
import { graphOfChange, graphOfRun, type Graph } from '../../libs/history/why/graph.ts';
import type { StoredObject } from '../../libs/shared/kube/objects.ts';
import type { Outcome } from '../../libs/shared/records/results.ts';
import { messageOf, UserError } from '../../libs/shared/process/errors.ts';
import { isRecorder, showChanges, type ShownChanges } from './changes.ts';
import type { HistorySource, Origin } from './history-source.ts';
import {
  activityOfObject,
  readVersion,
  readVersions,
  typedObject,
  type ObjectActivity,
  type VersionList,
} from './objects.ts';
import { readOverview, type Overview } from './overview.ts';
import type { Replayed, Replayer } from './replayer.ts';
import { locateRun, showRun, type ShownRun } from './runs.ts';

export interface State {
  origin: Origin;
  problem: string | undefined;
  isLoaded: boolean;
  span: Span;
  counts: { objects: number; versions: number; runs: number; unreadable: number };
  kinds: string[];
  namespaces: string[];
  controllers: string[];
}

/** What `/api/NAME` answers. */
export interface Answers {
  state: State;
  home: { isRecorder: boolean };
  changes: ShownChanges;
  overview: Overview;
  timeline: RowPage;
  versions: VersionList;
  version: { object: StoredObject | null };
  activity: ObjectActivity;
  /** Without `warnings`, Events are not recorded. */
  warnings: { warnings?: Warning[] | undefined };
  why: Graph;
  run: ShownRun & { replay: { command: string; file: string | undefined } };
  replay: Replayed;
}

/** Each throws a `ZodError` for a wrong question, and a `UserError` for one that history cannot answer. */
export type Api = { [Name in keyof Answers]: (query: object) => Answers[Name] | Promise<Answers[Name]> };

const OUTCOMES = ['success', 'conflict', 'error', 'terminal', 'timeout', 'aborted'] as const;

const name = z.string().min(1);
const whole = (least: number, most = Number.MAX_SAFE_INTEGER): z.ZodType<number> =>
  z.coerce.number().int().min(least).max(most);
const parsed = <T>(parse: (text: string) => T): z.ZodType<T> =>
  z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
const time = parsed(parseTime);
const address = z.object({ kind: name, key: name, at: whole(0).optional() });
const runId = z.object({ id: z.string().regex(/^[\w-]+$/, 'Give the id of a run, or its first characters.') });
const changesQuery = z.object({
  since: time.optional(),
  until: time.optional(),
  namespace: name.optional(),
  kind: name.optional(),
  user: name.optional(),
  limit: whole(1, 1000).default(50),
});
const rowQuery = z.object({
  since: time.optional(),
  until: time.optional(),
  search: z.string().optional(),
  kind: name.optional(),
  namespace: name.optional(),
  controller: name.optional(),
  outcome: z.enum([...OUTCOMES, 'failed']).optional(),
  order: z.enum(['name', 'latest', 'busiest']).default('name'),
  bins: whole(1, 1000).default(100),
  offset: whole(0).default(0),
  limit: whole(1, 200).default(50),
});

function outcomesOf(outcome: Outcome['result'] | 'failed' | undefined): Outcome['result'][] | undefined {
  return outcome === 'failed' ? OUTCOMES.slice(1) : outcome && [outcome];
}

function stateOf({ origin, reader }: HistorySource): State {
  const { marks, problem, isLoaded, span } = reader;
  const { rows, versionCount, runs, kinds, controllers } = marks;
  const namespaces = [...new Set(rows.map((row) => namespaceOf(row) ?? ''))].filter(Boolean).sort();
  const counts = { objects: rows.length, versions: versionCount, runs: runs.length, unreadable: marks.unreadableCount };
  return { origin, problem, isLoaded, span, counts, kinds, namespaces, controllers };
}

export function createApi(source: HistorySource, replayer: Replayer): Api {
  const { reader } = source;
  return {
    state: () => stateOf(source),
    home: async () => ({ isRecorder: await isRecorder(source) }),
    changes(query) {
      const { since, until, ...rest } = changesQuery.parse(query);
      return showChanges(source, { ...rest, sinceMs: since, untilMs: until });
    },
    overview: (query) => readOverview(source, z.object({ since: time.default(0) }).parse(query).since),
    timeline(query) {
      const { since, until, outcome, ...rest } = rowQuery.parse(query);
      const { span, marks, isLoaded } = reader;
      if ((since ?? 0) > (until ?? Infinity)) throw new UserError('The range ends before it begins.');
      if (isLoaded && rest.kind !== undefined && marks.kindsNamed(rest.kind).length === 0) {
        throw new UserError(`History has no kind called "${rest.kind}".`);
      }
      return pageOfRows(marks, { ...rest, ...spanOfRange(span, since, until), outcomes: outcomesOf(outcome) });
    },
    versions(query) {
      const object = address.parse(query);
      return source.read((archive) => readVersions(archive, object));
    },
    async version(query) {
      const { key, at } = z.object({ key: name, at: whole(1) }).parse(query);
      return { object: await source.read((archive) => readVersion(archive, key, at)) };
    },
    activity(query) {
      const object = address.parse(query);
      return activityOfObject(reader.marks, findRow(reader.marks, typedObject(object)) ?? object);
    },
    async warnings(query) {
      const object = z.object({ apiVersion: name, kind: name, key: name, uid: name.optional() }).parse(query);
      return { warnings: await source.read((archive) => warningsOf(archive, object)) };
    },
    why(query) {
      if ('id' in query) {
        const { id } = runId.parse(query);
        return source.read(async (archive) => graphOfRun(archive, await locateRun(archive, reader.marks, id)));
      }
      const { at, ...object } = address.extend({ at: parsed(parsePoint).optional() }).parse(query);
      const typed = typedObject({ ...object, at: at && 'sequence' in at ? at.sequence : undefined });
      return source.read(async (archive) => graphOfChange(await explain(archive, typed, { at })));
    },
    async run(query) {
      const { id } = runId.parse(query);
      const run = await source.read(async (archive) => showRun(await locateRun(archive, reader.marks, id), archive));
      return { ...run, replay: { command: replayer.commandFor(run.id), file: replayer.file } };
    },
    replay: (query) => replayer.replay(runId.parse(query).id),
  };
}
