import { Counter, type Registry } from 'prom-client';
import { textOf } from '../../../libs/shared/json/values.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import { Notifier } from '../../../libs/shared/process/notifier.ts';
import { sleep } from '../../../libs/shared/process/tasks.ts';
import { throttled } from '../../../libs/shared/process/throttle.ts';
import { TimeSlice } from '../../../libs/shared/process/time-slice.ts';
import { witnessedRequest } from '../../../libs/shared/records/request-review.ts';
import type { ViolationPublisher } from '../../../libs/shared/records/violation-publisher.ts';
import { readReview, reviewHeadIn, writeReview } from '../../../libs/webhooks/http/review.ts';
import { ALLOW, HEAD_BYTES, type BodyRoute } from '../../../libs/webhooks/http/route.ts';
import type { RecordedKinds } from './recorded-kinds.ts';
import { TIMEOUT_SECONDS } from './webhooks.ts';

export interface WitnessRouteOptions {
  kinds: Pick<RecordedKinds, 'isKnown' | 'sourcesOf'>;
  publisher: Pick<ViolationPublisher, 'publishRequest'>;
  /** Whether only the API server can call. */
  authenticated: boolean;
  logger: Logger;
  registry: Registry;
}

interface Unread {
  body: Buffer;
  timeMs: number;
  deniedBy: string[] | undefined;
}

const RESULTS = ['recorded', 'skipped', 'malformed', 'dropped'] as const;
const MAX_BACKLOG_BYTES = 32 * 2 ** 20;
/** The least that a review counts for, which bounds their number too. */
const MIN_REVIEW_BYTES = 2 ** 10;
const WARNING_INTERVAL_MS = 60_000;
/** Lets the API server finish the write before the reading competes with it for a core, and batches a burst. */
const PAUSE_MS = 10;

function weightOf(body: Buffer): number {
  return Math.max(body.length, MIN_REVIEW_BYTES);
}

/** Allows each review from its first bytes alone, and reads the rest afterwards, from a backlog of bounded size. */
export class WitnessRoute implements BodyRoute {
  readonly defaultTimeoutMs = TIMEOUT_SECONDS * 1000;
  readonly #options: WitnessRouteOptions;
  readonly #reviews: Counter<'result'>;
  readonly #warn: (cause: string) => void;
  readonly #arrivals = new Notifier();
  /** In order of arrival. */
  readonly #backlog = new Set<Unread>();
  #backlogBytes = 0;

  constructor(options: WitnessRouteOptions) {
    const { logger, registry } = options;
    this.#options = options;
    this.#warn = throttled(WARNING_INTERVAL_MS, (cause) => logger.warn({ cause }, 'the witness missed a request'));
    this.#reviews = new Counter({
      name: 'tidelog_witness_reviews_total',
      help: 'Reviews that the witness saw, by what became of them.',
      labelNames: ['result'],
      registers: [registry],
    });
    for (const result of RESULTS) this.#reviews.inc({ result }, 0);
  }

  async answer(body: Buffer): Promise<string> {
    const review = reviewHeadIn(body.toString('utf8', 0, HEAD_BYTES)) ?? readReview(body);
    this.note(body);
    return writeReview(review, ALLOW);
  }

  /** Never waits or throws. `deniedBy` is for a review that constraints in this process have denied. */
  note(body: Buffer, deniedBy?: string[]): void {
    if (this.#backlogBytes + weightOf(body) > MAX_BACKLOG_BYTES) {
      const { isKnown } = this.#options.kinds;
      return this.#miss('dropped', isKnown ? 'reviews come faster than they are read' : 'the log cannot be read yet');
    }
    this.#backlog.add({ body, timeMs: Date.now(), deniedBy });
    this.#backlogBytes += weightOf(body);
    this.#arrivals.notify();
  }

  /** A record depends on what each source keeps, so a new pod's reviews wait until the log has named the sources. */
  async run(signal: AbortSignal): Promise<never> {
    for (;;) {
      await this.#arrivals.until(() => this.#backlog.size > 0, signal);
      do await sleep(PAUSE_MS, signal);
      while (!this.#options.kinds.isKnown);
      const slice = new TimeSlice();
      for (const unread of this.#backlog) {
        this.#record(unread);
        this.#backlog.delete(unread);
        this.#backlogBytes -= weightOf(unread.body);
        if (slice.isOver) await slice.next();
      }
    }
  }

  #record({ body, timeMs, deniedBy }: Unread): void {
    const { kinds, publisher, authenticated } = this.#options;
    try {
      const { whole, namespace } = readReview(body).request;
      const sources = kinds.sourcesOf(textOf(whole.resource, 'group'), textOf(whole.resource, 'resource'), namespace);
      const request = witnessedRequest(whole, { sources, authenticated, timeMs });
      if (request) publisher.publishRequest({ ...request, deniedBy });
      this.#reviews.inc({ result: request ? 'recorded' : 'skipped' });
    } catch {
      // The error may quote the object.
      this.#miss('malformed', 'its review is malformed, or nested too deeply');
    }
  }

  #miss(result: (typeof RESULTS)[number], cause: string): void {
    this.#reviews.inc({ result });
    this.#warn(cause);
  }
}
