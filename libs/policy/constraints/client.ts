import { messageOf, UserError } from '../../shared/process/errors.ts';
import { createLogger } from '../../shared/process/logger.ts';
import { scoped, sharedAbortController, unlessAborted } from '../../shared/process/tasks.ts';
import { textOf, type JsonObject } from '../../shared/json/values.ts';
import { subjectOf } from '../match.ts';
// The linter does not follow `import()`, and this line lets it see a cycle.
import type * as Cel from './cel/engine.ts';
import { BatchReviewer } from './batch.ts';
import { compileTemplate, type WithCompilers } from './compile.ts';
import { compileConstraint, ConstraintError } from './constraint.ts';
import type { CelEngine, Limits } from './engine.ts';
import { InventoryGaps } from './inventory-gaps.ts';
import { Inventory } from './inventory.ts';
import { Loader } from './loader.ts';
import { noTemplateFor, PolicyStore, type CompileResult, type TemplateEntry } from './policy-store.ts';
import { RegoEvaluator } from './rego/evaluator.ts';
import { ExternalData } from './rego/external-data.ts';
import { Gate } from './rego/gate.ts';
import { locateOpa } from './rego/locate.ts';
import { SupersededError, Supervisor } from './rego/supervisor.ts';
import { finishReview, PendingReview } from './review.ts';
import { reviewSubjectOf, type Subject } from './subject.ts';
import { readTemplate, type TemplateSpec } from './template.ts';
import type { ConstraintClient, ConstraintClientOptions, LoadStatusChange, Review } from './types.ts';

const DEFAULT_DEADLINE_MS = 10_000;
const DEFAULT_RESPONSE_TTL_MS = 180_000;

/** A template that is still compiling here may have its CRD already, written by a quicker pod. */
function newestSpecOf(entry: TemplateEntry | undefined): TemplateSpec | undefined {
  if (!entry || entry.newest === entry.attempted) return entry?.inForce?.spec;
  try {
    return readTemplate(entry.newest);
  } catch {
    return entry.inForce?.spec;
  }
}

/** Starts no process and no thread until a template needs one. */
export function createConstraintClient(options: ConstraintClientOptions = {}): ConstraintClient {
  const { providers, logger = createLogger('silent', {}) } = options;
  const lifetime = sharedAbortController();
  const listeners = new Set<(change: LoadStatusChange) => void>();
  const within = <T>(signal: AbortSignal | undefined, body: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    scoped(signal ? [signal, lifetime.signal] : [lifetime.signal], (scope) => body(scope.signal));

  const unlessClosed = (error: unknown): void => {
    if (!lifetime.signal.aborted) throw error;
  };

  let located: Promise<string> | undefined;
  const opa = (): Promise<string> =>
    (located ??= locateOpa(options.opa).catch((error: unknown) => {
      located = undefined;
      throw error;
    }));
  let celEngine: Promise<CelEngine> | undefined;
  const cel = (): Promise<CelEngine> =>
    (celEngine ??= import('./cel/engine.ts').then(({ createCelEngine }: typeof Cel) => createCelEngine()));

  const inventory = new Inventory();
  const policies = new PolicyStore((change) => {
    for (const listener of listeners) {
      try {
        listener(change);
      } catch (error) {
        logger.error({ ...change, cause: messageOf(error) }, 'a listener for statuses failed');
      }
    }
  });
  const ttlMs = options.externalDataProviderResponseCacheTtl ?? DEFAULT_RESPONSE_TTL_MS;
  const externalData = providers && new ExternalData(providers, ttlMs);
  const gate = new Gate(opa, {
    disabled: options.disableOpaBuiltin ?? [],
    inventory: options.enableReferentialRules ?? true,
    externalData: externalData !== undefined,
  });
  const supervisor = new Supervisor({ opa, inventory, externalData, logger, signal: lifetime.signal });
  const syncListeners = new Set<() => void>();
  const gaps = new InventoryGaps(
    () => supervisor.holds(inventory.version, lifetime.signal),
    () => syncListeners.forEach((listener) => listener()),
  );
  const withCompilers: WithCompilers = (use) => gate.session(lifetime.signal, (admit) => use({ admit, cel }));
  const loader = new Loader(policies, withCompilers, supervisor, lifetime.signal);
  const engines = { rego: new RegoEvaluator(supervisor), cel };

  const begin = (subject: Subject): PendingReview => new PendingReview(policies.inForce, subject, gaps);
  async function finish(first: PendingReview, limits: Limits, trace?: boolean): Promise<Review> {
    for (let pending = first; ; pending = begin(pending.subject)) {
      limits.signal?.throwIfAborted();
      lifetime.signal.throwIfAborted();
      try {
        const review = finishReview(pending, engines, limits, trace);
        return await (limits.delays?.watchCpu(() => [process.pid, ...supervisor.pids], review) ?? review);
      } catch (error) {
        if (!(error instanceof SupersededError)) throw error;
      }
    }
  }
  const batches = new BatchReviewer(
    { subjectOf: (target) => reviewSubjectOf(target, inventory), begin, finish },
    engines,
  );

  return {
    upsertTemplate(template, lastGood) {
      policies.upsertTemplate(template as JsonObject, lastGood as JsonObject | undefined);
      loader.wake();
    },
    removeTemplate(name) {
      policies.removeTemplate(name);
      loader.wake();
    },
    upsertConstraint: (constraint) => policies.upsertConstraint(constraint as JsonObject),
    removeConstraint: (id) => policies.removeConstraint(id),
    settled: (given) =>
      within(given, async (signal) => {
        const { version } = inventory;
        await loader.settled(signal);
        await supervisor.holds(version, signal);
      }),

    templateStatus: (name) => policies.templates.get(name)?.status,
    constraintStatus: (id) => policies.constraintStatus(id),
    onLoadStatus(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    constraints: () => policies.inForce.map(({ constraint }) => constraint.loaded),

    async checkTemplate(template, given) {
      const compiling = (): Promise<CompileResult> =>
        withCompilers((compilers) => compileTemplate(template, compilers));
      const result = await within(given, (signal) => unlessAborted(compiling(), signal));
      return 'errors' in result ? result.errors : [];
    },
    checkConstraint(constraint) {
      const kind = textOf(constraint, 'kind');
      const spec = newestSpecOf(policies.templates.get(kind.toLowerCase()));
      if (spec?.kind !== kind) return { about: 'constraint', message: noTemplateFor(kind) };
      try {
        compileConstraint(constraint as JsonObject, spec, 'refuse');
        return undefined;
      } catch (error) {
        if (!(error instanceof ConstraintError)) throw error;
        return { about: error.about, message: error.message };
      }
    },

    upsertData: (object) => inventory.upsert(object as JsonObject),
    removeData: (id) => inventory.remove(id),
    removeDataOfKind: (kind, where) => inventory.removeKind(kind, where),
    setSyncedKinds: (kinds) => void gaps.set(kinds).catch(unlessClosed),
    inventoryNeeds(kind) {
      const template = policies.templates.get(kind.toLowerCase())?.inForce;
      return template ? { gaps: gaps.of(template), unmet: gaps.unmetBy(template) } : { gaps: [], unmet: [] };
    },
    onSyncedKinds: (listener) => void syncListeners.add(listener),

    couldMatch({ group, kind }, point) {
      const subject = { ...subjectOf({}, undefined, 'Original'), group, kind };
      return policies.inForce.some(
        ({ constraint }) => constraint.actionsAt.has(point) && constraint.kindMatcher.matches(subject),
      );
    },
    async review(input) {
      const { deadline = performance.now() + DEFAULT_DEADLINE_MS, signal, delays, trace } = input;
      return finish(begin(reviewSubjectOf(input, inventory)), { deadline, signal, delays }, trace);
    },
    reviewAll: (targets, { timeoutMs = DEFAULT_DEADLINE_MS, signal: given, timeouts } = {}) =>
      within(given, (signal) => batches.reviewAll(targets, { timeoutMs, signal, timeouts })),
    matching: (target) =>
      [...begin(reviewSubjectOf(target, inventory)).outcomes.keys()].map(({ constraint }) => constraint.loaded),
    readsOf(kind) {
      const code = policies.templates.get(kind.toLowerCase())?.inForce?.code;
      const rego = code?.engine === 'Rego' ? code.rego : undefined;
      return { inventory: rego?.inventoryReads ?? [], providers: rego?.callsProviders ?? false };
    },
    async close() {
      lifetime.abort(new UserError('The constraint client is closed.'));
      await loader.running;
      await Promise.all([supervisor.close(), celEngine?.then((engine) => engine.close())]);
    },
  };
}
