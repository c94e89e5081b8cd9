import type { Discovery, Resource } from '../../libs/shared/kube/discovery.ts';
import { ApiError, ApiUnreachableError } from '../../libs/shared/kube/errors.ts';
import { groupKindOf, isVersionAtLeast, keyOf } from '../../libs/shared/kube/objects.ts';
import type { KubeTransport } from '../../libs/shared/kube/transport.ts';
import { listPage, openWatch, type Collection, type WatchEvent } from '../../libs/shared/kube/watch.ts';
import { isWhole } from '../../libs/shared/log/events.ts';
import { messageOf, truncate } from '../../libs/shared/process/errors.ts';
import type { Logger } from '../../libs/shared/process/logger.ts';
import { Backoff, scoped, sleep } from '../../libs/shared/process/tasks.ts';
import { confirmAbsent } from '../../libs/shared/kube/absence.ts';
import {
  listByPages,
  listByStreaming,
  StreamingUnavailableError,
  type Listed,
} from '../../libs/shared/kube/listing.ts';
import type { SourceReading, WatcherMetrics } from './metrics.ts';
import { NoRoomError } from './room.ts';
import type { SourceLog } from './source-log.ts';
import { ObjectTooLargeError } from './writer.ts';

export interface RecorderDependencies {
  transport: KubeTransport;
  discovery: Discovery;
  logger: Logger;
  metrics: WatcherMetrics;
  watchTimeoutMs: number;
}

const ABSENCE_POLL_MS = 1000;
const POLLS_PER_CONFIRMATION = 30;
/** A watch that lasts this long was working, so its end is no reason to slow down. */
const STEADY_MS = 1000;

/** The watch cannot be trusted to go on, but nothing says that a list would fail. */
class RelistNeeded extends Error {}

/**
 * Keeps one source in the log equal to the cluster: list, watch, and list again whenever the watch may have missed
 * something. A failure is written to the log as a marker and retried; it never leaves this source.
 */
export class SourceRecorder {
  readonly #log: SourceLog;
  readonly #dependencies: RecorderDependencies;
  readonly #logger: Logger;
  #streamingWorks = true;
  #lastContactAt: number | undefined;
  #wasForbidden = false;

  constructor(log: SourceLog, dependencies: RecorderDependencies) {
    this.#log = log;
    this.#dependencies = dependencies;
    this.#logger = dependencies.logger.child({ source: log.id });
  }

  get isForbidden(): boolean {
    return this.#wasForbidden && this.#log.state === 'failed';
  }

  get reading(): SourceReading {
    const silentMs = this.#lastContactAt === undefined ? null : Math.round(performance.now() - this.#lastContactAt);
    return { id: this.#log.id, whole: isWhole(this.#log.state), objects: this.#log.size, silentMs };
  }

  async run(signal: AbortSignal): Promise<never> {
    const backoff = new Backoff(100, 5000);
    // Each attempt at what is too large costs the API server a list.
    const slowBackoff = new Backoff(500, 30_000);
    for (;;) {
      const startedAt = performance.now();
      const error = await scoped([signal], (scope) => this.#record(scope.signal)).catch((thrown: unknown) => thrown);
      signal.throwIfAborted();
      if (this.#log.state === 'complete' && performance.now() - startedAt > 10 * STEADY_MS) {
        backoff.reset();
        slowBackoff.reset();
      }
      this.#wasForbidden = error instanceof ApiError && error.code === 403;
      const cause = truncate(messageOf(error), 1000);
      if (error instanceof RelistNeeded) this.#logger.info({ cause }, 'listing again');
      else if (await this.#log.mark('failed', { cause })) this.#logger.error({ cause }, 'source failed');
      const isTooLarge = error instanceof ObjectTooLargeError || error instanceof NoRoomError;
      await sleep((isTooLarge ? slowBackoff : backoff).next(), signal);
    }
  }

  async #record(signal: AbortSignal): Promise<never> {
    const { namespace, labelSelector } = this.#log.source;
    const resource = await this.#awaitResource(signal);
    if (!resource.verbs.includes('watch')) throw new Error(`${groupKindOf(resource)} cannot be watched`);
    if (namespace && !resource.namespaced) throw new Error(`${groupKindOf(resource)} has no namespace to narrow it by`);
    const collection = { resource, namespace, labelSelector };

    let { resourceVersion, watch } = await this.#list(collection, signal);
    for (;;) {
      const { transport } = this.#dependencies;
      const openedAt = performance.now();
      // A refusal to watch is a failure of the source. A watch that breaks later only calls for a list.
      watch ??= await openWatch(transport, collection, {
        from: { resourceVersion },
        timeoutMs: this.#watchTimeoutMs(),
        signal,
      }).catch(relistIfExpired);
      if (await this.#log.mark('complete', { resourceVersion, namespaced: resource.namespaced })) {
        this.#logger.info({ objects: this.#log.size }, 'source is complete');
      }
      try {
        resourceVersion = await this.#follow(watch, resourceVersion);
        watch = undefined;
        await sleep(Math.max(0, openedAt + STEADY_MS / 4 - performance.now()), signal);
        await this.#checkNotRestored(collection, resourceVersion, signal);
      } catch (error) {
        const broken = error instanceof ApiError || error instanceof ApiUnreachableError;
        throw broken ? new RelistNeeded(error.message) : error;
      }
    }
  }

  async #awaitResource(signal: AbortSignal): Promise<Resource> {
    const { transport, discovery } = this.#dependencies;
    for (let polls = 0; ; polls++) {
      const resource = await discovery.lookUp(this.#log.source);
      signal.throwIfAborted();
      this.#lastContactAt = performance.now();
      if (resource) return resource;
      // The CRD may arrive with other versions than ours, so absence is confirmed again now and then.
      if (polls % POLLS_PER_CONFIRMATION === 0) await confirmAbsent(transport, discovery, this.#log.source, signal);
      if (this.#log.size > 0) await this.#beginListing();
      await this.#log.removeAllBut(new Set());
      if (await this.#log.mark('absent', { cause: 'its CRD is not installed' })) {
        this.#logger.warn('the CRD is not installed; the source is empty until it is');
      }
      await sleep(ABSENCE_POLL_MS, signal);
    }
  }

  /** A failed source keeps its cause on show until a list has succeeded. */
  async #beginListing(): Promise<void> {
    if (this.#log.state !== 'failed') await this.#log.mark('listing');
  }

  async #list(collection: Collection, signal: AbortSignal): Promise<Listed> {
    const { transport, metrics } = this.#dependencies;
    metrics.lists.inc({ source: this.#log.id });
    await this.#beginListing();
    const seen = new Set<string>();
    // A list that has run out of room still goes on, to find the deletions that would make some.
    let noRoom: NoRoomError | undefined;
    const noteNoRoom = (error: unknown): void => {
      if (!(error instanceof NoRoomError)) throw error;
      noRoom = error;
    };
    const list = this.#streamingWorks ? listByStreaming : listByPages;
    try {
      const listed = await list(transport, collection, {
        watchTimeoutMs: this.#watchTimeoutMs(),
        signal,
        onObject: (object) => {
          this.#lastContactAt = performance.now();
          const key = keyOf(object.metadata);
          if (noRoom && !this.#log.has(key)) return Promise.resolve();
          seen.add(key);
          return this.#log.put(object).catch(noteNoRoom);
        },
      });
      await this.#log.removeAllBut(seen);
      if (noRoom) throw noRoom;
      return listed;
    } catch (error) {
      if (!(error instanceof StreamingUnavailableError)) throw error;
      this.#logger.debug({ cause: error.message }, 'listing by pages');
      this.#streamingWorks = false;
      return this.#list(collection, signal);
    }
  }

  /** Resolves, when the API server ends the watch, with the version to go on from. */
  async #follow(watch: AsyncIterable<WatchEvent>, from: string): Promise<string> {
    let resourceVersion = from;
    this.#lastContactAt = performance.now();
    for await (const event of watch) {
      this.#lastContactAt = performance.now();
      resourceVersion = event.type === 'BOOKMARK' ? event.resourceVersion : event.object.metadata.resourceVersion;
      if (event.type === 'BOOKMARK') await this.#log.progress(resourceVersion);
      else if (event.type === 'DELETED') await this.#log.remove(keyOf(event.object.metadata), resourceVersion);
      else await this.#log.put(event.object);
    }
    return resourceVersion;
  }

  /** A watch from a version that a restored cluster has not reached would give neither events nor an error. */
  async #checkNotRestored({ resource, namespace }: Collection, reached: string, signal: AbortSignal): Promise<void> {
    const { resourceVersion } = await listPage(
      this.#dependencies.transport,
      { resource, namespace },
      { limit: 1 },
      signal,
    );
    if (!isVersionAtLeast(resourceVersion, reached)) {
      throw new RelistNeeded(`the cluster is at version ${resourceVersion}, and the log at ${reached}`);
    }
  }

  /** Spread, so that the watches are not all renewed at once. */
  #watchTimeoutMs(): number {
    return this.#dependencies.watchTimeoutMs * (0.75 + Math.random() / 4);
  }
}

function relistIfExpired(error: unknown): never {
  throw error instanceof ApiError && error.code === 410 ? new RelistNeeded(error.message) : error;
}
