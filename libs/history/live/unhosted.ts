import { isAssignmentKey, MEMBER_PREFIX, type Assignment } from '../../shared/membership/members.ts';
import type { Entry } from '../../shared/nats/bucket.ts';
import { PAUSING_ROLE } from './pause-status.ts';

/** A controller that has had partitions, and that no live member runs. */
export interface UnhostedController {
  name: string;
  /** It is `lost` if its workers died or no worker is left, and `off` if the instance has gone on without it. */
  state: 'lost' | 'off';
  /** When its last worker was heard from, or left. */
  since: string;
}

interface Present {
  members: { name: string; role: string }[];
  controllers: { name: string }[];
  isRecording: boolean;
  now: number;
}

/** Workers that are stopped together all hand over within this time. */
const SHUTDOWN_MS = 60_000;
/** Assignments are never removed. Without this limit, a controller that was retired by force would stay lost. */
const RETIRED_MS = 86_400_000;

/** A member's id is its name and a random suffix. */
function wasNamed(id: string, name: string): boolean {
  return id.slice(0, id.lastIndexOf('-')) === name.replace(/[^A-Za-z0-9-]/g, '-').slice(0, 100);
}

/** Goes by the assignments, which outlive their workers. A recorder has none. A worker that stops in order frees its partitions. */
export function unhostedIn(entries: Map<string, Entry>, present: Present): UnhostedController[] {
  const { members, controllers, isRecording, now } = present;
  const unhosted = [...entries.values()].flatMap(({ key, value, writtenAt }) => {
    if (!isAssignmentKey(key) || value === undefined) return [];
    const { controller: name, owners } = value as Assignment;
    if (controllers.some((each) => each.name === name)) return [];
    const dead = [...new Set(owners)].filter((id) => id !== null);
    const leftAt = Math.max(writtenAt, ...dead.map((id) => entries.get(MEMBER_PREFIX + id)?.writtenAt ?? 0));
    const isBackWithoutIt = dead.some((id) => members.some((member) => wasNamed(id, member.name)));
    return [{ name, leftAt, hasDied: dead.length > 0 && !isBackWithoutIt }];
  });
  const hasWorkers = members.some(({ role }) => role === PAUSING_ROLE);
  const lastLeftAt = Math.max(...unhosted.map(({ leftAt }) => leftAt));
  return unhosted.map(({ name, leftAt, hasDied }) => {
    const leftWithTheLast = !hasWorkers && lastLeftAt - leftAt < SHUTDOWN_MS;
    // Without workers, sources remain only if the instance has been made a recorder.
    const isRetired = now - leftAt > RETIRED_MS && (hasWorkers || isRecording);
    const state = (hasDied || leftWithTheLast) && !isRetired ? 'lost' : 'off';
    return { name, state, since: new Date(leftAt).toISOString() };
  });
}
