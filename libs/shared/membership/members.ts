import type { Position } from '../records/format.ts';
import type { SlowedKey } from '../records/loops.ts';
import { token } from '../nats/names.ts';
import type { PauseReport } from '../records/pauses.ts';
import type { Source } from '../records/sources.ts';

/** A member's report on itself, sent in each heartbeat. */
export interface MemberReport {
  /** The sources that it wants recorded. A heartbeat has them as `toStored` gives them. */
  sources: Source[];
  controllers: ControllerReport[];
  /** How far its cache is behind the log. */
  lag?: { messages: number; ms: number } | undefined;
  /** From the active watcher, by source id. */
  watches?: Record<string, WatchReport> | undefined;
  pauses?: PauseReport | undefined;
  /** Why the member cannot do its job. */
  problem?: string | undefined;
}

export interface WatchReport {
  objects: number;
  /** The time since the API server last sent anything. */
  silentMs: number | null;
  /**
   * Set once the source has been listed. At its last confirmation, EVENTS had all that the API server had sent, up to
   * `sequence`. The next confirmation is `overdueMs` late.
   */
  confirmed?: { sequence: number; overdueMs: number } | undefined;
}

export interface ControllerReport {
  name: string;
  /** Without a version, so that a rollout may move to a newer one. */
  kind: string;
  /** A `sharded` controller's partitions are the slots of its keys' namespaces. */
  mode: 'partitioned' | 'sharded' | 'everyReplica';
  version: string;
  /** Whether its kind has namespaces, once that is known. */
  isNamespaced?: boolean | undefined;
  /** The controller has loaded its sources and is not leaving, so it takes a share of the partitions. */
  available: boolean;
  /** Of a sharded controller, the slots whose objects it holds. */
  slots?: number[] | undefined;
  /** How many of its keys are in a loop, if any, and the first few. */
  slowed?: { count: number; keys: SlowedKey[] } | undefined;
  /** Why the controller is not running keys. */
  problem?: string | undefined;
}

export interface Heartbeat extends MemberReport {
  name: string;
  role: string;
  startedAt: number;
  /** Observers wait this long, so members with different settings agree on each lease. */
  leaseMs: number;
  /** How long the member had had its id when it sent this, on its monotonic clock. */
  memberForMs?: number | undefined;
}

export interface Assignment {
  controller: string;
  kind: string;
  mode: string;
  /** A member id or null for each partition. */
  owners: (string | null)[];
}

export interface WatcherLease {
  holder: string;
}

/** From this position on, the state at any point of EVENTS can be rebuilt. */
export type Horizon = Position;

export const MEMBER_PREFIX = 'member.';
const ASSIGNMENT_PREFIX = 'assignment.';
export const WATCHER_KEY = 'watcher';
export const HORIZON_KEY = 'horizon';

export function assignmentKey(controller: string): string {
  return ASSIGNMENT_PREFIX + token(controller);
}

/** The keys below an assignment, which hold delete tallies and rate limits, are not assignments. */
export function isAssignmentKey(key: string): boolean {
  return key.startsWith(ASSIGNMENT_PREFIX) && !key.includes('.', ASSIGNMENT_PREFIX.length);
}
