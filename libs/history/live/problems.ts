import { LATE_MS } from '../../shared/membership/staleness.ts';
import { FAILED_DISK_ADVICE } from '../../shared/nats/write-failure.ts';
import { formatDuration } from '../../shared/process/units.ts';
import type { Findings } from './findings.ts';
import { PAUSING_ROLE } from './pause-status.ts';
import type { InstanceStatus, SourceStatus } from './status.ts';

/** One thing that is wrong. What follows from it, such as each controller that it holds, is among its details. */
export interface Problem {
  type:
    | 'recording'
    | 'workers'
    | 'members'
    | 'controllers'
    | 'pausing'
    | 'unchecked'
    | 'failing'
    | 'unready'
    | 'fights'
    | 'brakes';
  severity: 'error' | 'warning';
  summary: string;
  details: string[];
}

const LATE = 'the API server is late in confirming it';
const MAX_NAMES = 3;

function problemOf(
  type: Problem['type'],
  severity: Problem['severity'],
  summary: string,
  details: string[] = [],
): Problem {
  return { type, severity, summary, details };
}

function sentence(text: string): string {
  return text.endsWith('.') ? text : `${text}.`;
}

function someOf(names: string[]): string {
  const more = names.length - MAX_NAMES;
  return names.slice(0, MAX_NAMES).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** However many say something, they make one problem. */
function reported(type: 'members' | 'controllers', reports: { name: string; text: string }[]): Problem[] {
  const [first] = reports;
  if (!first) return [];
  const alike = reports.filter(({ text }) => text === first.text).map(({ name }) => name);
  const rest = reports.length - alike.length;
  const summary = sentence(`${someOf(alike)}: ${first.text}`) + (rest > 0 ? ` The ${type} report ${rest} more.` : '');
  const details = reports.length > 1 ? reports.map(({ name, text }) => `${name}: ${text}`) : [];
  return [problemOf(type, 'error', summary, details)];
}

export function hasActiveWatcher({ members }: Pick<InstanceStatus, 'members'>): boolean {
  return members.some(({ role, state }) => role === 'watcher' && state === 'active');
}

/** Why the log may lack changes to a source. */
export function doubtOf({ state, cause, stale, overdueMs }: SourceStatus): string | undefined {
  if (state === 'failed') return cause ?? 'it has failed';
  if (state === 'waiting' || state === 'listing') return 'the watcher has yet to list it';
  return stale ?? ((overdueMs ?? 0) >= LATE_MS ? LATE : undefined);
}

function recordingProblem(status: InstanceStatus, unwell: SourceStatus[]): Problem | undefined {
  const { members, sources } = status;
  // A member that stops removes its heartbeat, and any member that can write expires those of others.
  if (members.length > 0 && members.every(({ state }) => state === 'silent')) {
    const age = formatDuration(Math.min(...members.map(({ heartbeatAgeMs }) => heartbeatAgeMs)));
    const advice = `If the services are running and reach it, ${FAILED_DISK_ADVICE}`;
    return problemOf('recording', 'error', `No watcher is active: NATS has stored no heartbeat for ${age}. ${advice}`);
  }
  if (!hasActiveWatcher(status))
    return problemOf('recording', 'error', 'No watcher is active, so changes in the cluster are not reaching the log.');
  const isStarting = ({ state, overdueMs }: SourceStatus): boolean => state !== 'failed' && overdueMs === null;
  const first = unwell.find(({ state }) => state === 'failed') ?? unwell.find((each) => !isStarting(each)) ?? unwell[0];
  if (!first) return undefined;
  const severity = unwell.every(isStarting) ? 'warning' : 'error';
  if (unwell.length === 1) {
    const verb = first.state === 'failed' ? 'cannot be recorded' : 'may be out of date';
    return problemOf('recording', severity, sentence(`${first.name} ${verb}: ${doubtOf(first)}`));
  }
  const share = unwell.length === sources.length ? `All ${sources.length}` : `${unwell.length} of ${sources.length}`;
  const summary = `${share} sources may be out of date. ${sentence(`${first.name}: ${doubtOf(first)}`)}`;
  const details = unwell.map((each) => `${each.name}: ${doubtOf(each)}`);
  return problemOf('recording', severity, summary, details);
}

function workerProblems({ members, sources, controllers, unhosted }: InstanceStatus): Problem[] {
  const lost = unhosted.filter(({ state }) => state === 'lost').map(({ name }) => name);
  const hasWorkers = members.some(({ role, state }) => role === PAUSING_ROLE && state !== 'silent');
  if (lost.length > 0) {
    const summary = hasWorkers
      ? `Every worker of ${someOf(lost)} has died, so those keys are not being reconciled.`
      : `No worker is running, so nothing reconciles the keys of ${someOf(lost)}.`;
    return [problemOf('workers', 'error', summary, lost.length > MAX_NAMES ? lost : [])];
  }
  if (controllers.length === 0 && sources.length === 0)
    return [problemOf('workers', 'warning', 'No worker is running, and the watcher has no kind to --record.')];
  const waiting = controllers.filter(({ unowned, problems }) => unowned > 0 && problems.length === 0);
  if (waiting.length === 0) return [];
  const names = someOf(waiting.map(({ name }) => name));
  return [problemOf('workers', 'warning', `Some partitions of ${names} have no owner, so their keys wait.`)];
}

/** Whether a controller's problem only repeats that of the source, in one of the ways that a worker words it. */
function isHeldBy({ name }: SourceStatus, text: string): boolean {
  return (
    text.startsWith(`${name} may be out of date:`) ||
    text.startsWith(`${name} cannot be recorded:`) ||
    text === `waiting for the watcher to list ${name}`
  );
}

function serviceProblems(status: InstanceStatus): Problem[] {
  const { members, sources, controllers, pauseProblems } = status;
  const unwell = sources.filter(doubtOf);
  const outage = recordingProblem(status, unwell);
  if (outage && members.length > 0 && members.every(({ state }) => state === 'silent')) return [outage];
  const reports = controllers.flatMap(({ name, problems }) => problems.map((text) => ({ name, text })));
  const held = reports.filter(({ text }) => unwell.some((source) => isHeldBy(source, text)));
  const impaired = pauseProblems.map((problem) => sentence(`Pausing is impaired: ${problem}`));
  // Pauses come from the API server too. Only kinds that fail on their own leave it out of suspicion.
  const isGeneral =
    outage !== undefined &&
    (unwell.some(({ state }) => state !== 'failed') || !sources.some(({ state }) => state === 'complete'));
  const troubled = members.flatMap(({ name, role, problem }) => (problem ? [{ name, role, text: problem }] : []));
  const isTold = ({ role, text }: (typeof troubled)[number]): boolean =>
    role === 'watcher' && outage?.summary.includes(text) === true;
  if (outage) {
    const count = new Set(held.map(({ name }) => name)).size;
    if (count > 0) outage.summary += ` ${count === 1 ? '1 controller is' : `${count} controllers are`} held.`;
    outage.details.push(...held.map(({ name, text }) => `${name}: ${text}`), ...(isGeneral ? impaired : []));
  }
  return [
    ...(outage ? [outage] : []),
    ...workerProblems(status),
    ...reported(
      'members',
      troubled.filter((each) => !isTold(each)),
    ),
    ...reported(
      'controllers',
      reports.filter((each) => !held.includes(each)),
    ),
    ...(impaired[0] && !isGeneral ? [problemOf('pausing', 'warning', impaired[0], impaired.slice(1))] : []),
  ];
}

/** The one judgement behind `tidelog status` and the overview. All is well only if it finds nothing. */
export function problemsOf(status: InstanceStatus, { unready, fights, unchecked }: Findings): Problem[] {
  const tally = (
    type: Problem['type'],
    severity: Problem['severity'],
    count: number,
    one: string,
    many: string,
  ): Problem[] => (count > 0 ? [problemOf(type, severity, count === 1 ? `1 ${one}.` : `${count} ${many}.`)] : []);
  const slowed = status.controllers.reduce((sum, { slowedKeys }) => sum + slowedKeys, 0);
  return [
    ...serviceProblems(status),
    ...tally('failing', 'error', status.failing.length, 'key is failing', 'keys are failing'),
    ...tally('unready', 'error', unready.length, 'object is not ready', 'objects are not ready'),
    ...tally('fights', 'warning', fights.length, 'object is being fought over', 'objects are being fought over'),
    ...tally('brakes', 'warning', status.pauses.length, 'pause is in force', 'pauses are in force'),
    ...tally('brakes', 'warning', slowed, 'key is slowed', 'keys are slowed'),
    ...unchecked.map((summary) => problemOf('unchecked', 'warning', sentence(summary))),
  ];
}

/** What to say when there is no problem. */
export function allClearOf({ members }: Pick<InstanceStatus, 'members'>): string {
  return members.some(({ role }) => role === PAUSING_ROLE)
    ? 'All is well. No key is failing.'
    : 'All is well. This instance only records, and needs no worker.';
}
