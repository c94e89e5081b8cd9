import type { SourceState, StateMarker } from '../../shared/records/events.ts';

/** A state of a source, from this message on. */
export interface Period {
  sequence: number;
  timeMs: number;
  state: SourceState;
  cause: string | undefined;
  /** The source had been whole since it was last stopped, so what a list finds new has changed in between. */
  wasWhole: boolean;
  /** The watcher was confined to these. */
  namespaces: readonly string[] | undefined;
}

/** The states that each source went through. */
export class Recording {
  readonly #periods = new Map<string, Period[]>();

  /** Markers must be added in the order of the log. */
  add(source: string, sequence: number, timeMs: number, { state, cause, namespaces }: StateMarker): void {
    const periods = this.#periods.get(source) ?? [];
    const last = periods.at(-1);
    const wasWhole = state === 'complete' || state === 'absent' || (state !== 'stopped' && last?.wasWhole === true);
    periods.push({ sequence, timeMs, state, cause, wasWhole, namespaces });
    this.#periods.set(source, periods);
  }

  /** Oldest first. */
  of(source: string): readonly Period[] {
    return this.#periods.get(source) ?? [];
  }

  at(source: string, sequence: number): Period | undefined {
    return this.of(source).findLast((each) => each.sequence < sequence);
  }
}
