import { millisecondsOf } from '../../shared/records/format.ts';
import { messageOf } from '../../shared/process/errors.ts';
import { keyOfEvent, type Archive } from '../archive/archive.ts';
import { Marks, type MarkReader, type Span } from './marks.ts';

/** The marks of a history that does not grow. */
export class ArchiveMarks implements MarkReader {
  readonly marks: Marks = new Marks();
  readonly span: Span;
  isLoaded = false;
  problem: string | undefined;
  readonly #archive: Archive;
  #urgent: Promise<unknown> | undefined;

  constructor(archive: Archive) {
    const { horizon, end, sources } = archive.extent;
    this.#archive = archive;
    this.span = { fromMs: millisecondsOf(horizon.time), toMs: millisecondsOf(end.time) };
    for (const [id, source] of Object.entries(sources)) this.marks.setSource(id, source, false);
  }

  async run(signal: AbortSignal): Promise<void> {
    try {
      await Promise.all([this.#readEvents(signal), this.#readRuns(signal)]);
      this.isLoaded = true;
    } catch (error) {
      this.problem = messageOf(error);
    }
  }

  giveWayTo(work: Promise<unknown>): void {
    this.#urgent = Promise.allSettled([work]);
  }

  async #readEvents(signal: AbortSignal): Promise<void> {
    for await (const { source, sequence, time, event } of this.#archive.events()) {
      await this.#urgent;
      signal.throwIfAborted();
      if (event.type === 'state') this.marks.setSource(source, event.source, event.state === 'stopped');
      const key = keyOfEvent(event);
      if (key === undefined) continue;
      this.marks.addVersion(source, key, {
        sequence,
        timeMs: millisecondsOf(time),
        isDeletion: event.type === 'deleted',
      });
    }
  }

  async #readRuns(signal: AbortSignal): Promise<void> {
    for await (const run of this.#archive.runs()) {
      await this.#urgent;
      signal.throwIfAborted();
      this.marks.addRun(run);
      this.span.fromMs = Math.min(this.span.fromMs, run.startedAt);
      this.span.toMs = Math.max(this.span.toMs, run.startedAt);
    }
  }
}
