import { Bucket, type Entry } from '../../shared/nats/bucket.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { isWhole, latestStateMarkers, type SourceState } from '../../shared/records/events.ts';
import { decodeRecord, millisecondsOf } from '../../shared/records/format.ts';
import type { SlowedKey } from '../../shared/records/loops.ts';
import { readLosses } from '../../shared/records/losses.ts';
import {
  assignmentKey,
  MEMBER_PREFIX,
  WATCHER_KEY,
  type Assignment,
  type ControllerReport,
  type Heartbeat,
  type WatcherLease,
} from '../../shared/membership/members.ts';
import { PARTITIONS, type StreamRole } from '../../shared/nats/names.ts';
import { scan } from '../../shared/nats/reader.ts';
import { isFailure, type Requeue } from '../../shared/records/requeues.ts';
import { describeSource, fromStored, sourceId, type Source } from '../../shared/records/sources.ts';
import { stalenessOf } from '../../shared/membership/staleness.ts';
import { streamState } from '../../shared/nats/streams.ts';
import { pausesIn, type PauseStatus } from './pause-status.ts';
import { unhostedIn, type UnhostedController } from './unhosted.ts';

export interface MemberStatus {
  id: string;
  name: string;
  role: string;
  /** A `silent` member's lease has run out, and nobody is left to expire it. */
  state: 'active' | 'standby' | 'silent';
  uptimeMs: number;
  heartbeatAgeMs: number;
  problem: string | null;
}

export interface SourceStatus {
  id: string;
  name: string;
  /** `waiting` until the watcher has begun on it. */
  state: SourceState | 'waiting';
  cause: string | null;
  /** Why a source that is whole may be out of date. Its controllers are held. */
  stale: string | null;
  /** How late the API server's next confirmation of the source was at the watcher's last heartbeat. */
  overdueMs: number | null;
  objects: number | null;
  /** The time since the API server last sent anything on the watch. Null without an active watcher. */
  lastContactMs: number | null;
  /** The lag of the reader that is furthest behind. */
  lag: { messages: number; ms: number } | null;
}

export interface ControllerStatus {
  name: string;
  kind: string;
  /**
   * With `everyReplica`, each of its members has all the partitions. While members disagree, it is the one in force.
   */
  mode: ControllerReport['mode'];
  versions: string[];
  /** The version that each member runs, by member id. */
  memberVersions: Record<string, string>;
  /** How many partitions each member has, by member id. */
  partitions: Record<string, number>;
  unowned: number;
  timers: number;
  slowedKeys: number;
  problems: string[];
}

export interface FailingKey {
  controller: string;
  key: string;
  attempts: number;
  /** Null after a terminal error, which waits for a change. */
  retryAt: string | null;
  error: string;
}

export interface InstanceStatus {
  instance: string;
  nats: { address: string; version: string };
  /** How far back the state of the cluster can be rebuilt. */
  historyFrom: string;
  streams: Record<StreamRole, { messages: number; bytes: number; maxBytes: number }>;
  members: MemberStatus[];
  sources: SourceStatus[];
  controllers: ControllerStatus[];
  unhosted: UnhostedController[];
  /** Without the keys of controllers that are switched off. */
  failing: FailingKey[];
  /** Each worker names only the first few of each controller. */
  slowed: (SlowedKey & { controller: string })[];
  pauses: PauseStatus[];
  /** Problems that keep a pause from reaching every worker. */
  pauseProblems: string[];
}

type Member = MemberStatus & { heartbeat: Heartbeat };

function byName<T extends { name: string }>(items: T[]): T[] {
  return items.sort((a, b) => a.name.localeCompare(b.name));
}

export function loadEntries(log: LogConnection, signal: AbortSignal): Promise<Map<string, Entry>> {
  return new Bucket(log).all(signal);
}

export function membersIn(entries: Map<string, Entry>, now: number): Member[] {
  const lease = entries.get(WATCHER_KEY)?.value as WatcherLease | undefined;
  return [...entries.values()].flatMap(({ key, value, writtenAt }): Member[] => {
    if (!key.startsWith(MEMBER_PREFIX) || value === undefined) return [];
    const heartbeat = value as Heartbeat;
    const { name, role, startedAt, leaseMs, problem = null } = heartbeat;
    const id = key.slice(MEMBER_PREFIX.length);
    const heartbeatAgeMs = Math.max(0, now - writtenAt);
    const state =
      heartbeatAgeMs > leaseMs ? 'silent' : role === 'watcher' && lease?.holder !== id ? 'standby' : 'active';
    return [
      { id, name, role, state, uptimeMs: Math.max(0, writtenAt - startedAt), heartbeatAgeMs, problem, heartbeat },
    ];
  });
}

async function sourcesOf(log: LogConnection, live: Member[], signal: AbortSignal): Promise<SourceStatus[]> {
  const known = new Map<string, { source: Source; state: SourceStatus['state']; cause?: string | undefined }>();
  for (const source of live.flatMap(({ heartbeat }) => heartbeat.sources.map(fromStored)))
    known.set(sourceId(source), { source, state: 'waiting' });
  for (const marker of await latestStateMarkers(log, signal))
    if (marker.state !== 'stopped') known.set(sourceId(marker.source), marker);
  const watcher = live.find(({ role, state }) => role === 'watcher' && state === 'active');
  return [...known].map(([id, { source, state, cause = null }]) => {
    const { objects = null, silentMs = null, confirmed } = watcher?.heartbeat.watches?.[id] ?? {};
    const readers = live.filter(({ heartbeat }) => heartbeat.sources.some((each) => sourceId(each) === id));
    const [lag = null] = readers.flatMap(({ heartbeat }) => heartbeat.lag ?? []).sort((a, b) => b.ms - a.ms);
    const lastContactMs = silentMs === null ? null : silentMs + (watcher?.heartbeatAgeMs ?? 0);
    const staleness =
      state !== 'waiting' && isWhole(state)
        ? stalenessOf(id, watcher?.heartbeat, watcher?.heartbeatAgeMs ?? 0)
        : undefined;
    const [name, overdueMs] = [describeSource(source), confirmed?.overdueMs ?? null];
    return { id, name, state, cause, stale: staleness ?? null, overdueMs, objects, lastContactMs, lag };
  });
}

function controllersOf(entries: Map<string, Entry>, live: Member[], timers: Map<string, number>): ControllerStatus[] {
  const reports = live.flatMap(({ heartbeat }) => heartbeat.controllers);
  return [...new Map(reports.map((report) => [report.name, report])).values()].map(({ name, kind, mode }) => {
    const own = reports.filter((report) => report.name === name);
    const assignment = entries.get(assignmentKey(name))?.value as Assignment | undefined;
    const replicas = live.filter(({ heartbeat }) => heartbeat.controllers.some((report) => report.name === name));
    const owners =
      mode === 'everyReplica' ? replicas.flatMap(({ id }) => Array<string>(PARTITIONS).fill(id)) : assignment?.owners;
    const owned = (owners ?? []).flatMap((owner) => live.find(({ id }) => id === owner)?.id ?? []).sort();
    const partitions: Record<string, number> = {};
    for (const owner of owned) partitions[owner] = (partitions[owner] ?? 0) + 1;
    return {
      name,
      kind: assignment?.kind ?? kind,
      mode: mode === 'everyReplica' ? mode : (own.find((report) => report.mode === assignment?.mode)?.mode ?? mode),
      versions: [...new Set(own.map(({ version }) => version))],
      memberVersions: Object.fromEntries(
        replicas.flatMap(({ id, heartbeat }) =>
          heartbeat.controllers.filter((each) => each.name === name).map(({ version }) => [id, version]),
        ),
      ),
      partitions,
      unowned: Math.max(0, PARTITIONS - owned.length),
      timers: timers.get(name) ?? 0,
      slowedKeys: own.reduce((sum, { slowed }) => sum + (slowed?.count ?? 0), 0),
      problems: [...new Set(own.flatMap(({ problem }) => problem ?? []))],
    };
  });
}

function slowedAmong(live: Member[]): InstanceStatus['slowed'] {
  return live
    .flatMap(({ heartbeat }) => heartbeat.controllers)
    .flatMap(({ name, slowed }) => slowed?.keys.map((each) => ({ controller: name, ...each })) ?? [])
    .sort((a, b) => a.object.localeCompare(b.object) || a.controller.localeCompare(b.controller));
}

async function summarizeRequeues(
  log: LogConnection,
  signal: AbortSignal,
): Promise<{ failing: FailingKey[]; timers: Map<string, number> }> {
  const failing = new Map<string, FailingKey>();
  const timers = new Map<string, number>();
  await scan(log, {
    stream: log.names.stream('requeues'),
    filter: log.names.subject('requeues', '>'),
    from: { sequence: 1 },
    signal,
    onMessage: ({ subject, time, data }) => {
      const requeue = decodeRecord<Requeue>(data, subject);
      const { controller, key, reason, dueAt, delayMs = Infinity, attempt = 1, error = '' } = requeue;
      if (reason === 'timer') timers.set(controller, (timers.get(controller) ?? 0) + 1);
      if (!isFailure(requeue)) return;
      failing.set(subject, {
        controller,
        key,
        attempts: attempt,
        retryAt: dueAt === null ? null : new Date(Math.min(dueAt, millisecondsOf(time) + delayMs)).toISOString(),
        error,
      });
    },
  });
  const sorted = [...failing.values()].sort(
    (a, b) => a.controller.localeCompare(b.controller) || a.key.localeCompare(b.key),
  );
  return { failing: sorted, timers };
}

/** The controllers that the members have. */
export async function controllerNames(log: LogConnection, signal: AbortSignal): Promise<string[]> {
  const members = membersIn(await loadEntries(log, signal), Date.now());
  return [...new Set(members.flatMap(({ heartbeat }) => heartbeat.controllers.map(({ name }) => name)))].sort();
}

/** What an instance is doing, from NATS alone. */
export async function readStatus(log: LogConnection, signal: AbortSignal): Promise<InstanceStatus> {
  const events = await streamState(log, log.names.stream('events'));
  const sizeOf = async (role: StreamRole): Promise<InstanceStatus['streams'][StreamRole]> => {
    const { messages, bytes, maxBytes } = await streamState(log, log.names.stream(role));
    return { messages, bytes, maxBytes };
  };
  const entries = await loadEntries(log, signal);
  const members = membersIn(entries, events.now);
  const live = members.filter(({ state }) => state !== 'silent');
  const { failing, timers } = await summarizeRequeues(log, signal);
  const { horizon } = await readLosses(log);
  const sources = byName(await sourcesOf(log, live, signal));
  const controllers = byName(controllersOf(entries, live, timers));
  const present = { members: live, controllers, isRecording: sources.length > 0, now: events.now };
  const unhosted = byName(unhostedIn(entries, present));
  const switchedOff = new Set(unhosted.filter(({ state }) => state === 'off').map(({ name }) => name));
  return {
    instance: log.names.instance,
    nats: { address: log.address, version: log.nats.info?.version ?? '' },
    historyFrom: new Date(horizon ? millisecondsOf(horizon.time) : events.createdAt).toISOString(),
    streams: {
      events: await sizeOf('events'),
      requeues: await sizeOf('requeues'),
      results: await sizeOf('results'),
      violations: await sizeOf('violations'),
    },
    members: byName(members.map(({ heartbeat: _heartbeat, ...member }) => member)),
    sources,
    controllers,
    unhosted,
    failing: failing.filter(({ controller }) => !switchedOff.has(controller)),
    slowed: slowedAmong(live),
    ...pausesIn(
      live.map(({ heartbeat }) => heartbeat),
      events.now,
    ),
  };
}
