import { setImmediate as nextTurn } from 'node:timers/promises';
import type { KubeClient } from '../../libs/engine/client/kube-client.ts';
import { notChecked } from '../../libs/policy/constraints/inventory-gaps.ts';
import { ACTIONS, nameOf, type InventoryGap, type LoadedConstraint } from '../../libs/policy/constraints/types.ts';
import { ignoreNotFound } from '../../libs/shared/kube/errors.ts';
import { groupKindOf, groupOf, versionOf, type StoredObject } from '../../libs/shared/kube/objects.ts';
import type { LogConnection } from '../../libs/shared/nats/connection.ts';
import type { Violation } from '../../libs/shared/records/violations.ts';
import { messageOf } from '../../libs/shared/process/errors.ts';
import { forEachLimited } from '../../libs/shared/process/tasks.ts';
import { logViolation } from './announcer.ts';
import { AuditJournal } from './journal.ts';
import type { AuditMetrics } from './metrics.ts';
import type { ObjectSource } from './objects.ts';
import { actsInAudits, AuditPlan, namesOf, type Skip } from './plan.ts';
import { withRetries } from './retries.ts';
import { reviewObjects, type ReviewerOptions } from './reviewer.ts';
import { Tally } from './tally.ts';

export interface AuditorOptions extends Omit<ReviewerOptions, 'onFailure'> {
  objects: ObjectSource;
  client: KubeClient;
  metrics: AuditMetrics;
  violationsLimit: number;
  /** Beside Gatekeeper the results in constraints' statuses are those of its own audit. */
  writesStatuses: boolean;
  emitEvent: ((violation: Violation, uid: string) => void) | undefined;
}

/** One audit's results so far. Their size does not depend on the number of objects. */
interface Findings {
  id: string;
  /** For each constraint that was in force at the start. */
  tallies: Map<string, { constraint: LoadedConstraint; tally: Tally; gaps: InventoryGap[] }>;
  byAction: Map<string, number>;
  timeouts: Map<string, number>;
  skips: Skip[];
  objects: number;
}

const WRITES_IN_FLIGHT = 4;
/** Reviews that need no `opa` never wait for anything, and the lease must be renewed meanwhile. */
const OBJECTS_PER_TURN = 500;
const ADVICE = "Add them to the chart's audit.read, or narrow the constraints' match.kinds.";

function versionIn({ object }: LoadedConstraint): string {
  const { uid, generation } = (object as unknown as StoredObject).metadata;
  return `${uid} ${generation}`;
}

/** Makes one audit at a time: reviews every object that matters, and says what it found. */
export class Auditor {
  readonly #options: AuditorOptions & ReviewerOptions;
  readonly #plan: AuditPlan;
  #loggedSkips = '';

  constructor(options: AuditorOptions) {
    this.#options = { ...options, onFailure: () => options.metrics.failures.inc({ step: 'review' }) };
    this.#plan = new AuditPlan(options.constraints, options.expansion);
  }

  async audit(log: LogConnection, signal: AbortSignal): Promise<void> {
    const { constraints, objects, metrics, logger, violationsLimit } = this.#options;
    const startedAt = new Date();
    const id = startedAt.toISOString().replace(/\.\d+Z$/, 'Z');
    const findings: Findings = {
      id,
      tallies: new Map(),
      byAction: new Map(),
      timeouts: new Map(),
      skips: [],
      objects: 0,
    };
    for (const constraint of constraints.constraints()) {
      findings.tallies.set(nameOf(constraint), { constraint, tally: new Tally(violationsLimit), gaps: [] });
    }
    this.#noteGaps(findings);
    const journal = new AuditJournal(log, id, signal, (error) => {
      metrics.failures.inc({ step: 'store' });
      logger.error({ audit_id: id, cause: messageOf(error) }, "cannot store this audit's violations");
    });
    const stopTimer = metrics.seconds.startTimer();
    metrics.startedAt.set(startedAt.getTime() / 1000);
    logger.debug({ audit_id: id, event_type: 'audit_started' }, 'auditing');

    await journal.begin();
    for await (const next of findings.tallies.size > 0 ? objects(this.#plan, signal) : []) {
      if (!Array.isArray(next)) findings.skips.push(next);
      else
        for (; next.length > 0; await nextTurn())
          await this.#review(next.splice(0, OBJECTS_PER_TURN), findings, journal, signal);
    }
    const all = [...findings.tallies.values()];
    findings.skips = findings.skips.filter((skip) =>
      all.some(({ constraint }) => this.#plan.concerns(constraint, skip)),
    );
    this.#noteGaps(findings);
    const unchecked = all
      .filter(({ gaps }) => gaps.length > 0)
      .map(({ constraint: { kind, name }, gaps }) => ({ kind, name, message: notChecked(gaps) }));
    await journal.complete(namesOf(findings.skips), unchecked);
    if (this.#options.writesStatuses) await this.#writeStatuses(findings, signal);
    this.#report(findings, stopTimer());
  }

  /** A standby must not go on showing results that another pod has since replaced. */
  withdrawResults(): void {
    const { violations, skipped, objects } = this.#options.metrics;
    for (const gauge of [violations, skipped, objects]) gauge.reset();
  }

  /** A constraint that lacks a synced kind is not checked, even if the audit meets no object that it matches. */
  #noteGaps({ tallies }: Findings): void {
    for (const entry of tallies.values()) {
      const { gaps } = this.#options.constraints.inventoryNeeds(entry.constraint.kind);
      if (gaps.length > 0 && actsInAudits(entry.constraint)) entry.gaps = gaps;
    }
  }

  async #review(
    objects: StoredObject[],
    findings: Findings,
    journal: AuditJournal,
    signal: AbortSignal,
  ): Promise<void> {
    const { logger, emitEvent } = this.#options;
    const found: Violation[] = [];
    for (const { object, violations } of await reviewObjects(this.#options, objects, findings.timeouts, signal)) {
      findings.objects++;
      for (const violation of violations) {
        // A constraint added during the audit has seen only some of the objects, and waits for the next audit.
        const tally = findings.tallies.get(nameOf(violation.constraint))?.tally;
        if (!tally) continue;
        const { enforcementAction: action } = violation;
        tally.add(violation);
        findings.byAction.set(action, (findings.byAction.get(action) ?? 0) + 1);
        found.push(violation);
        logViolation(logger, findings.id, violation);
        emitEvent?.(violation, object.metadata.uid);
      }
    }
    await journal.add(found);
  }

  /** A constraint that changed during the audit was partly judged by each version, and waits for the next. */
  async #writeStatuses({ id, tallies, skips }: Findings, signal: AbortSignal): Promise<void> {
    const { constraints, client, metrics, logger } = this.#options;
    await forEachLimited(constraints.constraints(), WRITES_IN_FLIGHT, async (current) => {
      signal.throwIfAborted();
      const { constraint, tally, gaps = [] } = tallies.get(nameOf(current)) ?? {};
      if (!constraint || !tally || versionIn(constraint) !== versionIn(current)) return;
      const unlisted = skips.filter((skip) => this.#plan.concerns(constraint, skip));
      const unsynced = gaps
        .filter((gap) => !unlisted.some((skip) => groupKindOf(skip) === groupKindOf(gap)))
        .map((gap) => ({ ...gap, reason: 'NotSynced' }));
      const skippedKinds = [...unlisted, ...unsynced].map(({ apiVersion, kind, reason }) => ({
        group: groupOf(apiVersion),
        version: versionOf(apiVersion),
        kind,
        reason,
      }));
      const object = constraint.object as unknown as StoredObject;
      const status = {
        auditTimestamp: id,
        totalViolations: tally.total === 0 && gaps.length > 0 ? null : tally.total,
        notChecked: gaps.length > 0 ? notChecked(gaps) : null,
        violations: tally.violations.length > 0 ? tally.violations : null,
        skippedKinds: skippedKinds.length > 0 ? skippedKinds : null,
      };
      // A merge leaves `byPod` to the workers, and the uid keeps the results off a recreated constraint.
      const merge = { metadata: { uid: object.metadata.uid }, status };
      try {
        await withRetries(() => client.patch(object, { merge }, { subresource: 'status' }), signal).catch(
          ignoreNotFound,
        );
      } catch (error) {
        signal.throwIfAborted();
        metrics.failures.inc({ step: 'status' });
        logger.warn({ constraint: nameOf(constraint), cause: messageOf(error) }, "cannot write a constraint's status");
      }
    });
  }

  #report({ id, byAction, skips, objects }: Findings, seconds: number): void {
    const { metrics, logger } = this.#options;
    this.withdrawResults();
    for (const action of [...ACTIONS, 'scoped', ...byAction.keys()]) {
      metrics.violations.set({ enforcement_action: action }, byAction.get(action) ?? 0);
    }
    for (const skip of skips) metrics.skipped.set({ kind: groupKindOf(skip), reason: skip.reason }, 1);
    metrics.objects.set(objects);
    metrics.endedAt.setToCurrentTime();

    const names = namesOf(skips);
    if (names.length > 0 && names.join() !== this.#loggedSkips) {
      const kinds = Object.fromEntries(skips.map((skip) => [groupKindOf(skip), skip.cause]));
      const advice = skips.some(({ reason }) => reason === 'Forbidden') ? ADVICE : undefined;
      logger.warn({ audit_id: id, kinds, advice }, 'the audit skipped kinds that constraints could match');
    }
    this.#loggedSkips = names.join();
    const violations = [...byAction.values()].reduce((sum, count) => sum + count, 0);
    const summary = { objects, violations, skipped: names.length, seconds: Number(seconds.toFixed(3)) };
    logger.info({ audit_id: id, event_type: 'audit_finished', ...summary }, 'audited');
  }
}
