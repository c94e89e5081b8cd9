import { aliasesOf } from '../../../libs/history/archive/kind-names.ts';
import type { Discovery, Resource } from '../../../libs/shared/kube/discovery.ts';
import { ApiUnreachableError, isForbidden } from '../../../libs/shared/kube/errors.ts';
import { groupKindOf, isVersionAtLeast } from '../../../libs/shared/kube/objects.ts';
import type { KubeTransport } from '../../../libs/shared/kube/transport.ts';
import { listPage, openWatch, type Collection, type WatchEventWithJson } from '../../../libs/shared/kube/watch.ts';
import { isWhole } from '../../../libs/shared/records/events.ts';
import { messageOf, truncate } from '../../../libs/shared/process/errors.ts';
import type { Logger } from '../../../libs/shared/process/logger.ts';
import { Backoff, scoped, sleep } from '../../../libs/shared/process/tasks.ts';
import { confirmAbsent } from '../../../libs/shared/kube/absence.ts';
import { confinement } from '../../../libs/shared/kube/namespaces.ts';
import { servedNamespaces } from '../../../libs/shared/kube/served-namespaces.ts';
import type { SourceReading, WatcherMetrics } from '../metrics.ts';
import { NamespaceWatches } from './namespace-watches.ts';
import { BackgroundComparison } from './background-comparison.ts';
import { asBreak, leavesPosition, relistIfExpired, RelistNeeded, WatchBroken, WatchExpired } from './breaks.ts';
import { Confirmations, type Milestone } from './confirmations.ts';
import { MIN_OBJECTS } from './relist-by-metadata.ts';
import { isTooLarge, SourceLister } from './source-lister.ts';
import type { SourceLog } from './source-log.ts';

export interface RecorderDependencies {
  transport: KubeTransport;
  discovery: Discovery;
  logger: Logger;
  metrics: WatcherMetrics;
  watchTimeoutMs: number;
  leaseMs: number;
  /** If there are any, a source of a namespaced kind that names no namespace is recorded only in these. */
  namespaces: readonly string[];
  /** Sends the next heartbeat at once. */
  announce: () => void;
}

const ABSENCE_POLL_MS = 1000;
const POLLS_PER_CONFIRMATION = 30;
/** A watch that lasts this long was working, so its end is no reason to slow down. */
const STEADY_MS = 1000;
/** A watch with a backlog has its next event ready sooner than this. */
const IDLE_MS = 10;
/** A bookmark comes with nearly every renewal, and a marker for each would crowd history out of EVENTS. */
const PROGRESS_INTERVAL_MS = 60_000;
/** Between watches that ran their full time. An API server that is restarted ends its watches early. */
const RESTORE_CHECK_INTERVAL_MS = 60_000;
/** The shortest watch that gets a bookmark: the watch cache sends one about 2 s before the timeout. */
const CATCH_UP_TIMEOUT_MS = 3000;

/**
 * Keeps one source in the log equal to the cluster: list, watch, and list again whenever the watch may have missed
 * something. A failure is written to the log as a marker and retried; it never leaves this source.
 *
 * A watch that has been cut off looks like a quiet one, and only its end tells them apart. So watches are short, and
 * each that the API server ends on time renews the source's `Confirmations`. Workers run on confirmed sources alone.
 *
 * After a break the watch resumes where the log ends, provided that the cluster's version has not gone back. The source is
 * confirmed again once the watch has reached that version, or a `BackgroundComparison` has found it equal to the cluster.
 */
export class SourceRecorder {
  readonly #log: SourceLog;
  readonly #dependencies: RecorderDependencies;
  readonly #logger: Logger;
  readonly #lister: SourceLister;
  readonly #comparison: BackgroundComparison;
  readonly #confirmations: Confirmations;
  #lastContactAt: number | undefined;
  /** The log has every event up to this version. Undefined from when a list is needed until it has ended. */
  #position: string | undefined;
  #hasHadBookmark = false;
  #progressAt = 0;
  #wasForbidden = false;

  constructor(log: SourceLog, dependencies: RecorderDependencies) {
    this.#log = log;
    this.#dependencies = dependencies;
    this.#logger = dependencies.logger.child({ source: log.id });
    this.#confirmations = new Confirmations(log, dependencies);
    this.#lister = new SourceLister(log, {
      ...dependencies,
      logger: this.#logger,
      onBegin: () => this.#confirmations.withdraw(),
      onContact: () => (this.#lastContactAt = performance.now()),
    });
    this.#comparison = new BackgroundComparison(log, this.#logger, () => this.#position);
  }

  get isForbidden(): boolean {
    return this.#wasForbidden && this.#log.state === 'failed';
  }

  get reading(): SourceReading {
    const silentMs = this.#lastContactAt === undefined ? null : Math.round(performance.now() - this.#lastContactAt);
    const confirmed = this.#confirmations.reading;
    return { id: this.#log.id, whole: isWhole(this.#log.state), objects: this.#log.size, silentMs, confirmed };
  }

  async run(resumeFrom: string | undefined, signal: AbortSignal): Promise<never> {
    this.#position = resumeFrom;
    const backoff = new Backoff(100, 5000);
    // Each attempt at what is too large costs the API server a list.
    const slowBackoff = new Backoff(500, 30_000);
    // An attempt that reaches no API server costs it nothing, and must not slow the first ones that do.
    const dialBackoff = new Backoff(100, 1000);
    for (let hasExpired = false; ;) {
      const startedAt = performance.now();
      const error = await scoped([signal], (scope) =>
        this.#record(scope, hasExpired).catch((thrown: unknown): unknown => scope.signal.reason ?? thrown),
      );
      signal.throwIfAborted();
      if (!leavesPosition(error)) this.#position = undefined;
      hasExpired = error instanceof WatchExpired;
      if (this.#log.state === 'complete' && performance.now() - startedAt > 10 * STEADY_MS) {
        backoff.reset();
        slowBackoff.reset();
      }
      this.#wasForbidden = isForbidden(error);
      const cause = truncate(messageOf(error), 1000);
      if (error instanceof WatchBroken) this.#logger.info({ cause }, 'resuming the watch');
      else if (error instanceof RelistNeeded) this.#logger.info({ cause }, 'listing again');
      else if (await this.#log.mark('failed', { cause, deleting: this.#lister.unrecordedDeletions }))
        this.#logger.error({ cause }, 'source failed');
      const isAway = error instanceof ApiUnreachableError && (this.#lastContactAt ?? -Infinity) < startedAt;
      if (!isAway) dialBackoff.reset();
      await sleep((isTooLarge(error) ? slowBackoff : isAway ? dialBackoff : backoff).next(), signal);
    }
  }

  async #record(scope: AbortController, hasExpired: boolean): Promise<never> {
    const { signal } = scope;
    const { namespace, labelSelector, fieldSelector, metadataOnly } = this.#log.source;
    const resource = await this.#awaitResource(signal);
    if (!resource.verbs.includes('watch')) throw new Error(`${groupKindOf(resource)} cannot be watched`);
    if (namespace && !resource.namespaced) throw new Error(`${groupKindOf(resource)} has no namespace to narrow it by`);
    const { transport, namespaces: allowed } = this.#dependencies;
    const namespaces =
      confinement(allowed, resource, namespace) && (await servedNamespaces(transport, resource, allowed, signal));
    const collection = { resource, namespace, namespaces, labelSelector, fieldSelector, metadataOnly };
    if (namespaces) [this.#position, this.#lister.isStreaming] = [undefined, false];

    const at = performance.now();
    let resourceVersion = this.#position;
    let isComparisonDue = resourceVersion !== undefined;
    if (resourceVersion === undefined) {
      const byMetadata = hasExpired && !namespaces ? await this.#lister.listByMetadata(collection, signal) : undefined;
      isComparisonDue = byMetadata !== undefined;
      resourceVersion = this.#position = (byMetadata ?? (await this.#lister.list(collection, signal))).resourceVersion;
      this.#confirmations.restart({ resourceVersion, at });
    } else {
      this.#confirmations.restart(await this.#checkNotRestored(collection, resourceVersion, signal));
    }
    return this.#watch(collection, resourceVersion, isComparisonDue, scope);
  }

  async #watch(collection: Collection, from: string, isComparisonDue: boolean, scope: AbortController): Promise<never> {
    const [{ signal }, { resource, namespaces }, confirmations] = [scope, collection, this.#confirmations];
    const { transport, watchTimeoutMs } = this.#dependencies;
    const watches = namespaces && new NamespaceWatches(namespaces, from);
    let [resourceVersion, isComparing, hasStalled] = [from, false, false];
    this.#progressAt = performance.now();
    for (let checkedAt = performance.now(); ;) {
      const [openedAt, position] = [performance.now(), this.#position];
      const isInStep = (): boolean => confirmations.isInStep(this.#position, openedAt);
      const timeoutMs = isInStep() ? this.#watchTimeoutMs() : Math.min(CATCH_UP_TIMEOUT_MS, watchTimeoutMs);
      // A refusal to watch is a failure of the source. A watch that breaks later is not.
      const watch = await (watches ?? { open: openWatch })
        .open(transport, collection, { from: { resourceVersion }, timeoutMs, signal })
        .catch(relistIfExpired);
      const details = { resourceVersion, namespaced: resource.namespaced, namespaces };
      if (await this.#log.mark('complete', details, aliasesOf(resource)))
        this.#logger.info({ objects: this.#log.size }, 'source is complete');
      await confirmations.noteReached(position, signal);
      try {
        if (!confirmations.hasGoal && !isInStep()) {
          confirmations.aimAt(await this.#checkNotRestored(collection, resourceVersion, signal));
          await confirmations.noteReached(position, signal);
        }
        // Without bookmarks a quiet source never reaches its goal, and only a list can show that it is current.
        const isListBest = hasStalled || (!this.#hasHadBookmark && this.#log.size < MIN_OBJECTS);
        if (!isComparing && (isComparisonDue || (confirmations.hasGoal && isListBest))) {
          [isComparing, isComparisonDue] = [true, false];
          this.#compare(collection, signal).then(
            () => (isComparing = false),
            (error: unknown) => scope.abort(error),
          );
        }
        const hadGoal = confirmations.hasGoal;
        const followed = await this.#follow(watch, resourceVersion, watches, signal);
        resourceVersion = followed.resourceVersion;
        hasStalled = hadGoal && confirmations.hasGoal && this.#position === position;
        const endedAt = performance.now();
        await sleep(Math.max(0, openedAt + STEADY_MS / 4 - endedAt), signal);
        const lateMs = endedAt - openedAt - Math.ceil(timeoutMs / 1000) * 1000;
        const isOnTime = endedAt - openedAt >= timeoutMs && lateMs < 2 * STEADY_MS;
        if (!isOnTime || endedAt - checkedAt > RESTORE_CHECK_INTERVAL_MS) {
          const present = await this.#checkNotRestored(collection, resourceVersion, signal);
          if (!isOnTime) confirmations.aimAt(present);
          checkedAt = endedAt;
        }
        await this.#checkNamespaces(collection, signal);
        await this.#noteProgress(resourceVersion);
        if (!isOnTime || !followed.hasDrained || !isInStep()) continue;
        // If the watch's end arrived late, it confirms the source only up to the watch's timeout.
        await confirmations.confirm(Math.min(endedAt, openedAt + timeoutMs + STEADY_MS), signal, endedAt);
      } catch (error) {
        throw asBreak(error);
      }
    }
  }

  /** Rejects once a namespace that was left out is there again. */
  async #checkNamespaces({ resource, namespaces }: Collection, signal: AbortSignal): Promise<void> {
    const { transport, namespaces: allowed } = this.#dependencies;
    if (!namespaces || namespaces.length === allowed.length) return;
    const served = await servedNamespaces(transport, resource, allowed, signal);
    const back = served.find((namespace) => !namespaces.includes(namespace));
    if (back) throw new RelistNeeded(`the namespace ${back} is back`);
  }

  async #awaitResource(signal: AbortSignal): Promise<Resource> {
    const { transport, discovery } = this.#dependencies;
    for (let polls = 0; ; polls++) {
      const resource = await discovery.lookUp(this.#log.source);
      signal.throwIfAborted();
      this.#lastContactAt = performance.now();
      if (resource) return resource;
      this.#position = undefined;
      await this.#log.loaded(signal);
      // The CRD may arrive with other versions than ours, so absence is confirmed again now and then.
      if (polls % POLLS_PER_CONFIRMATION === 0) await confirmAbsent(transport, discovery, this.#log.source, signal);
      if (this.#log.size > 0) await this.#lister.begin();
      await this.#log.removeAllBut(new Set());
      if (await this.#log.mark('absent', { cause: 'its CRD is not installed' })) {
        this.#logger.warn('the CRD is not installed; the source is empty until it is');
      }
      await this.#confirmations.confirm(this.#lastContactAt, signal);
      await sleep(ABSENCE_POLL_MS, signal);
    }
  }

  /** Rejects if the log differs from the cluster. */
  async #compare(collection: Collection, signal: AbortSignal): Promise<void> {
    this.#dependencies.metrics.lists.inc({ source: this.#log.id });
    const list = await this.#comparison.run((onObject) => this.#lister.read(collection, signal, onObject), signal);
    // The watch ran beside the list, so the time that a large list takes has left no backlog.
    await this.#confirmations.confirm(list.beganAt, signal, list.endedAt);
    this.#logger.info({ objects: this.#log.size }, 'the resumed source equals the cluster');
  }

  /**
   * Resolves, when the API server ends the watch, with the version to go on from. A watch also ends in the middle of a
   * burst. It has drained only if, with no goal ahead of it, it brought a bookmark or at some point had nothing to bring.
   */
  async #follow(
    watch: AsyncIterable<WatchEventWithJson>,
    from: string,
    watches: NamespaceWatches | undefined,
    signal: AbortSignal,
  ): Promise<{ resourceVersion: string; hasDrained: boolean }> {
    let [resourceVersion, hasDrained, waitingSince] = [from, false, performance.now()];
    this.#lastContactAt = waitingSince;
    for await (const event of watch) {
      this.#lastContactAt = performance.now();
      // The wait for the first event may be the API server gathering a burst.
      const wasIdle = resourceVersion !== from && this.#lastContactAt - waitingSince > IDLE_MS;
      hasDrained ||= !this.#confirmations.hasGoal && (event.type === 'BOOKMARK' || wasIdle);
      this.#hasHadBookmark ||= event.type === 'BOOKMARK';
      resourceVersion = event.type === 'BOOKMARK' ? event.resourceVersion : event.object.metadata.resourceVersion;
      if (event.type === 'BOOKMARK') await this.#noteProgress(resourceVersion);
      else {
        // A page has no text to compare with the watch's, and each difference would cost a read of the log.
        await this.#log.apply(event, this.#lister.isStreaming ? event.json : undefined, signal);
        this.#comparison.noteWatched(event.object);
      }
      this.#position = watches?.reached ?? resourceVersion;
      if (this.#confirmations.hasGoal) await this.#confirmations.noteReached(this.#position, signal);
      waitingSince = performance.now();
    }
    return { resourceVersion, hasDrained: hasDrained || performance.now() - waitingSince > IDLE_MS };
  }

  async #noteProgress(resourceVersion: string): Promise<void> {
    if (performance.now() - this.#progressAt < PROGRESS_INTERVAL_MS) return;
    this.#progressAt = performance.now();
    await this.#log.progress(resourceVersion);
  }

  /**
   * Resolves with the cluster's version. A watch from one that a restored cluster has not reached would give neither
   * events nor an error.
   */
  async #checkNotRestored(
    { resource, namespace, namespaces }: Collection,
    reached: string,
    signal: AbortSignal,
  ): Promise<Milestone> {
    const at = performance.now();
    const { resourceVersion } = await listPage(
      this.#dependencies.transport,
      { resource, namespace: namespace ?? namespaces?.[0] },
      { limit: 1 },
      signal,
    );
    if (!isVersionAtLeast(resourceVersion, reached)) {
      throw new RelistNeeded(`the cluster is at version ${resourceVersion}, and the log at ${reached}`);
    }
    return { resourceVersion, at };
  }

  /** Spread, so that the watches are not all renewed at once. */
  #watchTimeoutMs(): number {
    return this.#dependencies.watchTimeoutMs * (0.75 + Math.random() / 4);
  }
}
