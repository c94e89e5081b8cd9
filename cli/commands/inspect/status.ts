import { readFindings, type Findings } from '../../../libs/history/live/findings.ts';
import {
  allClearOf,
  doubtOf,
  hasActiveWatcher,
  problemsOf,
  type Problem,
} from '../../../libs/history/live/problems.ts';
import { readReach, type HistoryReach } from '../../../libs/history/live/reach.ts';
import { describeReach } from '../../../libs/history/live/reach-words.ts';
import {
  readStatus,
  type ControllerStatus,
  type InstanceStatus,
  type SourceStatus,
} from '../../../libs/history/live/status.ts';
import type { LogConnection } from '../../../libs/shared/nats/connection.ts';
import { messageOf, UserError } from '../../../libs/shared/process/errors.ts';
import { sleep } from '../../../libs/shared/process/tasks.ts';
import { formatDuration, formatSize } from '../../../libs/shared/process/units.ts';
import { printFights, printSlowed } from './loops.ts';
import { printPauses } from './pause-status.ts';
import { styled, type Span, type Style, type Terminal } from '../../output/terminal.ts';

const POLL_MS = 500;
const MAX_ROWS = 50;

const STYLES: Record<string, Style> = {
  active: 'green',
  complete: 'green',
  standby: 'dim',
  silent: 'red',
  failed: 'red',
};

function stateOf(state: string): Span {
  return styled(STYLES[state] ?? 'yellow', state);
}

type Report = InstanceStatus & Findings & { problems: Problem[]; history: HistoryReach | null };

function sourceRow(source: SourceStatus): Span[] {
  const { name, state, cause, stale, objects, lastContactMs, lag } = source;
  return [
    name,
    stateOf(stale ? 'stale' : state),
    String(objects ?? '-'),
    lastContactMs === null ? '-' : `${formatDuration(lastContactMs)} ago`,
    lag === null
      ? '-'
      : lag.messages === 0
        ? 'none'
        : `${formatDuration(lag.ms)} (${lag.messages} event${lag.messages === 1 ? '' : 's'})`,
    stale ?? cause ?? (state === 'complete' ? (doubtOf(source) ?? '') : ''),
  ];
}

function controllerRow(controller: ControllerStatus, { members, failing }: InstanceStatus): Span[] {
  const { name, kind, mode, versions, partitions, unowned, timers, problems } = controller;
  const shares = members
    .filter(({ id }) => partitions[id])
    .map((each) => `${each.name}: ${mode === 'everyReplica' ? 'all' : partitions[each.id]}`);
  const failures = failing.filter((each) => each.controller === name).length;
  return [
    name,
    mode === 'sharded' ? `${kind}, by namespace` : kind,
    versions.length > 1 ? styled('yellow', `${versions.length} versions`) : versions.join(),
    unowned > 0 ? styled('yellow', [...shares, `unowned: ${unowned}`].join(', ')) : shares.join(', '),
    String(timers),
    styled(failures > 0 ? 'red' : undefined, String(failures)),
    styled('yellow', problems.join('; ')),
  ];
}

/** A row for each version of a controller that is being rolled out. */
function rolloutRows(
  { name, versions, memberVersions, partitions }: ControllerStatus,
  { members }: InstanceStatus,
): Span[][] {
  return (versions.length > 1 ? versions : []).map((version) => {
    const running = members.filter(({ id }) => memberVersions[id] === version);
    const owned = running.reduce((sum, { id }) => sum + (partitions[id] ?? 0), 0);
    return [name, version, String(owned), running.map((member) => member.name).join(', ')];
  });
}

function retryIn(delayMs: number): string {
  return delayMs > 0 ? `in ${formatDuration(delayMs)}` : 'due';
}

function printText(status: Report, out: Terminal): void {
  const { instance, nats, history, streams, members, sources, controllers, unhosted, failing, unready, problems } =
    status;
  const section = (headings: string[], rows: Span[][]): void => {
    if (rows.length === 0) return;
    out.line();
    out.table(headings, rows);
  };
  const firstRows = (headings: string[], rows: Span[][]): void => {
    section(headings, rows.slice(0, MAX_ROWS));
    if (rows.length > MAX_ROWS) out.line(`… and ${rows.length - MAX_ROWS} more; -o json has them all.`);
  };
  const sizes = Object.entries(streams).map(
    ([role, { bytes, maxBytes }]) => `${role.toUpperCase()} ${formatSize(bytes)} of ${formatSize(maxBytes)}`,
  );
  out.line('Instance ', styled('bold', instance), ` on NATS ${nats.version} at ${nats.address}`);
  out.line(`${sizes.join(', ')}.`);
  for (const line of history ? describeReach(history) : []) out.line(line);
  for (const { severity, summary } of problems) out.line(styled(severity === 'error' ? 'red' : 'yellow', summary));
  if (problems.length === 0) out.line(styled('green', allClearOf(status)));
  section(
    ['MEMBER', 'ROLE', 'STATE', 'UP', 'HEARTBEAT', ''],
    members.map(({ name, role, state, uptimeMs, heartbeatAgeMs, problem }) => [
      name,
      role,
      stateOf(state),
      formatDuration(uptimeMs),
      `${formatDuration(heartbeatAgeMs)} ago`,
      styled('red', problem ?? ''),
    ]),
  );
  section(['SOURCE', 'STATE', 'OBJECTS', 'LAST CONTACT', 'LAG', ''], sources.map(sourceRow));
  section(
    ['CONTROLLER', 'KIND', 'VERSION', 'PARTITIONS', 'TIMERS', 'FAILING', ''],
    controllers.map((each) => controllerRow(each, status)),
  );
  const off = unhosted.filter(({ state }) => state === 'off').map(({ name }) => name);
  if (off.length > 0) out.line(styled('dim', `Switched off, so their keys are left out: ${off.join(', ')}.`));
  printPauses(status, out);
  section(
    ['ROLLOUT', 'VERSION', 'PARTITIONS', 'WORKERS'],
    controllers.flatMap((each) => rolloutRows(each, status)),
  );
  printSlowed(status, out);
  printFights(status.fights, out);
  firstRows(
    ['NOT READY', 'KIND', 'CONDITION', 'REASON', 'MESSAGE'],
    unready.map(({ key, kind, condition, reason, message }) => [
      key,
      kind,
      condition,
      reason ?? '',
      styled('red', message ?? ''),
    ]),
  );
  firstRows(
    ['FAILING KEY', 'CONTROLLER', 'ATTEMPTS', 'RETRY', 'ERROR'],
    failing.map(({ key, controller, attempts, retryAt, error }) => [
      key,
      controller,
      String(attempts),
      retryAt === null ? 'on change' : retryIn(Date.parse(retryAt) - Date.now()),
      styled('red', error),
    ]),
  );
}

/** What `--wait` waits out. A failing key is not among it: that concerns only its controller. */
function obstaclesIn({ members, sources, controllers }: InstanceStatus): string[] {
  return [
    ...(hasActiveWatcher({ members }) ? [] : ['no watcher is active']),
    ...members.flatMap(({ name, problem }) => (problem ? [`${name}: ${problem}`] : [])),
    ...sources.flatMap(({ name, state }) =>
      ['complete', 'absent', 'stopped'].includes(state) ? [] : [`${name} is ${state}`],
    ),
    ...sources.flatMap(({ name, stale }) => (stale ? [`${name} may be out of date`] : [])),
    ...controllers.flatMap(({ name, unowned }) => (unowned > 0 ? [`${name} has partitions that nobody owns`] : [])),
  ];
}

export async function printStatus(
  log: LogConnection,
  { output, wait }: { output: 'text' | 'json'; wait: number | undefined },
  out: Terminal,
): Promise<void> {
  const deadline = performance.now() + (wait ?? 0);
  const read = async (): Promise<InstanceStatus> => {
    for (; performance.now() < deadline; await sleep(POLL_MS, log.link)) {
      const status = await readStatus(log, log.link).catch(() => undefined);
      if (status && obstaclesIn(status).length === 0) return status;
    }
    return readStatus(log, log.link);
  };
  const status = await read();
  const findings = await readFindings(log);
  const history = await readReach(log).catch((error: unknown) => {
    findings.unchecked.push(`How far history reaches could not be read: ${messageOf(error)}`);
    return null;
  });
  const report = { ...status, history, ...findings, problems: problemsOf(status, findings) };
  if (output === 'json') out.json(report, 2);
  else printText(report, out);
  const obstacles = wait === undefined ? [] : obstaclesIn(status);
  if (obstacles.length > 0) throw new UserError(`The instance is not at work: ${obstacles.join('; ')}.`);
}
