import { isDeepStrictEqual } from 'node:util';
import {
  between,
  countBefore,
  lastBefore,
  msBetween,
  PROMPT_MS,
  wasWatched,
  type Family,
  type Observed,
} from './family.ts';
import { MAX_CAUSES } from './replicas.ts';

/** A change of an owner that its controller had not finished with. */
export interface OpenChange<T> {
  version: T;
  /**
   * - `unobserved`: `status.observedGeneration` had not reached it.
   * - `unsettled`: the status still showed a rollout or scaling.
   * - `recent`: the owner reports neither, and had only just changed.
   * - `copied`: it changed only metadata, which the dependent then got too.
   */
  state: 'unobserved' | 'unsettled' | 'recent' | 'copied';
}

/** A status that has been unsettled for more versions than this is not searched further back. */
const MAX_VERSIONS = 2000;

export function changesTemplate({ change, changes }: Observed): boolean {
  return change === 'modified' && changes.some(({ steps }) => steps[0] === 'spec' && steps[1] === 'template');
}

function changesOnly({ change, changes }: Observed, isIt: (change: Observed['changes'][number]) => boolean): boolean {
  const wanted = changes.filter(({ steps }) => steps[0] === 'spec');
  return change === 'modified' && wanted.length > 0 && wanted.every(isIt);
}

function onlyScales(version: Observed): boolean {
  return changesOnly(version, ({ path }) => path === 'spec.replicas');
}

function onlyPauses(version: Observed): boolean {
  return changesOnly(version, ({ path, after }) => path === 'spec.paused' && after === true);
}

/** A rollout that had come to a halt does not compete with a change that has just arrived, unless that may set it going. */
function stillMoving<T extends Observed>(open: OpenChange<T>[], dependents: readonly T[]): OpenChange<T>[] {
  const fresh = open.filter(({ state }) => state !== 'unsettled');
  const arrival = fresh.at(-1)?.version;
  const lastStep = arrival && lastBefore(dependents, arrival);
  if (!arrival || (lastStep && msBetween(lastStep, arrival) <= PROMPT_MS)) return open;
  const rollout = open.find(({ version }) => changesTemplate(version));
  const isResumed = rollout?.state === 'unsettled' && !fresh.every(({ version }) => onlyScales(version));
  return isResumed ? [...fresh, rollout] : fresh;
}

function changesSpec({ change, changes }: Observed): boolean {
  return (
    change !== 'modified' ||
    changes.length === 0 ||
    changes.some(({ steps }) => steps[0] !== 'metadata' && steps[0] !== 'status')
  );
}

/** Whether the dependent got a value that the owner had just got, under the same name. */
function isEchoed(change: Observed, version: Observed): boolean {
  return change.changes.some(
    ({ steps, after }) =>
      after !== undefined &&
      version.changes.some(
        (each) => isDeepStrictEqual(each.steps.at(-1), steps.at(-1)) && isDeepStrictEqual(each.after, after),
      ),
  );
}

function hasObserved({ facts: { observedGeneration = 0 } }: Observed, change: Observed): boolean {
  return observedGeneration >= (change.facts.generation ?? 0);
}

/** The owner's changes since its status last showed all earlier ones carried out. Latest first. */
function sinceSettled<T extends Observed>(own: readonly T[], version: T): OpenChange<T>[] {
  const end = countBefore(own, version);
  const now = own[end - 1];
  const open: OpenChange<T>[] = [];
  let settled: T | undefined;
  for (let at = end - 1; now && at >= Math.max(0, end - MAX_VERSIONS) && open.length <= MAX_CAUSES; at--) {
    const each = own[at] as T;
    if (each.facts.isSettled && hasObserved(each, each)) settled = each;
    if (settled) break;
    if (each.facts.role === 'intent' && each.facts.generation !== own[at - 1]?.facts.generation)
      open.push({ version: each, state: hasObserved(now, each) ? 'unsettled' : 'unobserved' });
  }
  return open;
}

/** The changes of an owner that a write to one of its dependents may have been carrying out. Latest first. */
export function openChanges<T extends Observed>(family: Family<T>, owner: T, version: T): OpenChange<T>[] {
  const own = family.versionsOf(owner.uid);
  const meant = family.meantOf(owner.uid);
  const end = countBefore(meant, version);
  const written = lastBefore(family.meantOf(version.uid), version);
  const recent = meant
    .slice(Math.max(0, end - MAX_CAUSES - 1), end)
    .filter((each) => msBetween(each, version) <= PROMPT_MS && wasWatched(each))
    .reverse();
  // What came before the dependent's last write is in that write already.
  const unanswered = written ? between(recent.toReversed(), written, version).reverse() : recent;
  const reports = own.at(-1)?.facts.observedGeneration !== undefined;
  const found: OpenChange<T>[] = reports
    ? sinceSettled(own, version)
    : unanswered.map((each) => ({ version: each, state: 'recent' }));
  const copied =
    version.change === 'modified' ? unanswered.filter((each) => !changesSpec(each) && isEchoed(each, version)) : [];
  if (copied.length > 0 && !changesSpec(version)) return copied.map((each) => ({ version: each, state: 'copied' }));
  const open = found.filter(
    (each) => (changesSpec(each.version) && !onlyPauses(each.version)) || copied.includes(each.version),
  );
  const moving = stillMoving(open, family.dependentsOf(owner.uid));
  if (moving.length < 2 || version.change !== 'modified') return moving;
  // A rollout goes through many replica counts, so a count that fits another change does not rule it out.
  const echoed = moving.filter((each) => isEchoed(each.version, version));
  return echoed.length === 0 ? moving : moving.filter((each) => echoed.includes(each) || changesTemplate(each.version));
}
