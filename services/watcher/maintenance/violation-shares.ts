import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import type { StreamState } from '../../../libs/shared/nats/streams.ts';
import { noteDropped, overflowOf } from '../../../libs/shared/records/violation-history.ts';
import { SHARING_SOURCES } from '../../../libs/shared/records/violations.ts';
import { StreamShares } from './stream-shares.ts';

/**
 * Shares out VIOLATIONS between audits, admission and the witness, and notes what each has lost. A source that is alone is trimmed
 * too: once NATS has dropped records, nobody can tell whose they were.
 */
export class ViolationShares extends StreamShares {
  readonly #log: LogConnection;

  constructor(log: LogConnection) {
    super(log, 'violations', {
      minOwners: 1,
      beforeRemoval: (source, last, { id }) => noteDropped(log, id, source, last),
    });
    this.#log = log;
  }

  override async trim(state: StreamState, signal: AbortSignal): Promise<boolean> {
    // Trimming removes the only sign of an overflow.
    const overflow = await overflowOf(this.#log, state);
    if (overflow) for (const source of SHARING_SOURCES) await noteDropped(this.#log, state.id, source, overflow);
    return super.trim(state, signal);
  }
}
