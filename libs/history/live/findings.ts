import type { LogConnection } from '../../shared/nats/connection.ts';
import { streamState } from '../../shared/nats/streams.ts';
import { messageOf } from '../../shared/process/errors.ts';
import { readCurrentFights, type CurrentFight } from './current-fights.ts';
import { readUnready, type UnreadyObject } from './unready.ts';

/** What only the recorded objects tell. It costs more to read than an `InstanceStatus`. */
export interface Findings {
  unready: UnreadyObject[];
  fights: CurrentFight[];
  /** Why a list may lack something. */
  unchecked: string[];
}

/** Never rejects: a search that fails must not cost the rest of the status, nor pass for one that found nothing. */
export async function readFindings(log: LogConnection): Promise<Findings> {
  const unchecked: string[] = [];
  const failed = (what: string) => (error: unknown) => {
    unchecked.push(`The search for ${what} failed: ${messageOf(error)}`);
    return [];
  };
  const [unready, fights] = await Promise.all([
    readUnready(log).catch(failed('objects that are not ready')),
    streamState(log, log.names.stream('events'))
      .then(({ now }) => readCurrentFights(log, now))
      .catch(failed('fights')),
  ]);
  return { unready, fights, unchecked };
}
