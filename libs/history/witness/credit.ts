import { isDeepStrictEqual } from 'node:util';
import type { RequestUser } from '../../shared/records/requests.ts';
import type { Source } from '../../shared/records/sources.ts';
import type { RecordedRequest, RequestCoverage } from '../archive/archive.ts';
import { fitOf, type Fit, type Write } from './fit.ts';

/**
 * - `off`: the archive has no request at all.
 * - `left-out`: the bundle was exported without users.
 * - `dropped`: the requests of that time are gone, for lack of room or by age.
 * - `forgotten`: the request that fits has had its user erased.
 * - `break`: several writes may lie behind the version.
 * - `unseen`: no recorded request fits.
 * - `unproven`: a request may have made it, but too much time lies between them, or too little was recorded to compare.
 */
export type Uncredited = 'off' | 'left-out' | 'dropped' | 'forgotten' | 'break' | 'unseen' | 'unproven';

export type Credit =
  | {
      type: 'witnessed';
      user: RequestUser;
      authenticated: boolean;
      /** With `circumstances`, the content could not be compared, as for a deletion or a Secret. */
      evidence: 'content' | 'circumstances';
      request: RecordedRequest;
    }
  /** Requests of several users fit, and one of them was written. `usernames` lacks any that were erased. */
  | { type: 'candidates'; usernames: string[]; authenticated: boolean; requests: RecordedRequest[] }
  | { type: 'nobody'; reason: Uncredited };

/** The API server gives up on a write after 34 s, so an older request than that is no longer under way. */
export const IN_FLIGHT_MS = 35_000;
/** How long before its version was recorded a request may have come, if the version is pinned to it. */
export const PINNED_MS = 300_000;
/** The same for any other. In that time, a refused request could be taken for a like one that the witness missed. */
const PROMPT_MS = 3000;
const CLOCK_SKEW_MS = 500;

interface Fitting extends Fit {
  request: RecordedRequest;
  /** How long before the write it came. Negative if it seems to have come after. */
  leadMs: number;
}

function isSameRequest(a: RecordedRequest, b: RecordedRequest): boolean {
  const facts = ({ user, operation, subresource, object, base, expected }: RecordedRequest): unknown[] => [
    [user?.username, operation, subresource, object.uid, base],
    expected,
  ];
  return Math.abs(a.timeMs - b.timeMs) <= PROMPT_MS && isDeepStrictEqual(facts(a), facts(b));
}

/** Each of Tidelog's own denials cancels one request, since the same user may have asked again and been allowed. */
export function withoutDenied(records: readonly RecordedRequest[]): RecordedRequest[] {
  const left = records.filter(({ deniedBy }) => !deniedBy);
  for (const denial of records) {
    if (!denial.deniedBy || !denial.user) continue;
    const distance = ({ timeMs }: RecordedRequest): number => Math.abs(timeMs - denial.timeMs);
    const [twin] = left
      .filter((each) => (denial.authenticated || !each.authenticated) && isSameRequest(each, denial))
      .sort((a, b) => distance(a) - distance(b));
    if (twin) left.splice(left.indexOf(twin), 1);
  }
  return left;
}

function leadOf({ timeMs, storedAt }: RecordedRequest, { stamp }: Fit, write: Write): number {
  // A request came before it was stored, whatever the witness's clock says.
  const lead = write.timeMs - Math.min(timeMs, storedAt);
  const second = Date.parse(stamp ?? '');
  if (Number.isNaN(second) || lead <= PROMPT_MS) return lead;
  // The watcher may have lagged, and the API server's own time is then the better one.
  return timeMs < second ? second - timeMs : Math.min(0, second + 1000 - timeMs);
}

function fittingOf(write: Write, source: Source, records: readonly RecordedRequest[]): Fitting[] {
  const requests = withoutDenied(records).filter(
    ({ timeMs, storedAt }) => timeMs >= write.timeMs - PINNED_MS && storedAt <= write.timeMs + IN_FLIGHT_MS,
  );
  const fitting = requests.flatMap((request) => {
    const fit = fitOf(write, source, request);
    if (!fit) return [];
    const leadMs = leadOf(request, fit, write);
    // A base shows that a request came before the write, even if the witness was slow to note it.
    if (request.operation === 'CREATE' && request.subresource && leadMs < -CLOCK_SKEW_MS) return [];
    // After a grace period, an evicted Pod is removed by the deletion that ended it.
    const isOvertaken = (): boolean => requests.some((each) => each.operation === 'DELETE' && each.base !== write.base);
    return request.subresource === 'eviction' && !write.after && isOvertaken() ? [] : [{ ...fit, request, leadMs }];
  });
  // A request that was over by the time a later one found the object unchanged was not written.
  const latest = fitting.reduce((least, { leadMs }) => Math.min(least, Math.max(0, leadMs)), Infinity);
  return fitting.filter(({ leadMs }) => leadMs <= latest + IN_FLIGHT_MS).sort((a, b) => a.leadMs - b.leadMs);
}

function isConvincing({ evidence, isPinned, leadMs }: Fitting): boolean {
  return evidence !== 'none' && (isPinned === true || (leadMs <= PROMPT_MS && leadMs >= -CLOCK_SKEW_MS));
}

function nobody(reason: Uncredited): Credit {
  return { type: 'nobody', reason };
}

/**
 * Who made a version. A request is not a write: it may have been denied or have lost a conflict, and the review of the
 * one that was written may have been missed. So a user is credited only if a request of theirs fits the version and
 * its time, and no other user's could have made it. `requests` are those of the object, in any order.
 */
export function creditOf(
  write: Write,
  source: Source,
  requests: readonly RecordedRequest[],
  coverage: RequestCoverage,
): Credit {
  if (coverage.state !== 'kept') return nobody(coverage.state);
  const isCreation = ({ request }: Fitting): boolean => request.operation === 'CREATE' && !request.subresource;
  let fitting = fittingOf(write, source, requests);
  if (write.followsBreak) {
    // An object that is still exactly as it was created has no other writer.
    fitting = fitting.filter((each) => isCreation(each) && each.evidence === 'content');
    if (fitting.length === 0) return nobody('break');
  }
  // The request that was written may be gone, and one that lost to it be left.
  const mayLack = [{ fromMs: 0, throughMs: coverage.droppedThroughMs }, ...(coverage.missing ?? [])].some(
    ({ fromMs, throughMs }) => write.timeMs >= fromMs && write.timeMs - IN_FLIGHT_MS < throughMs,
  );
  if (mayLack && !fitting.some(isCreation)) return nobody('dropped');
  if (fitting.length === 0) return nobody('unseen');
  const users = new Set(fitting.map(({ request }) => request.user?.username));
  if (users.size > 1) {
    const all = fitting.map(({ request }) => request).reverse();
    const usernames = [...users].filter((name) => name !== undefined).sort();
    return { type: 'candidates', usernames, authenticated: all.every((each) => each.authenticated), requests: all };
  }
  const best = fitting.find(isConvincing);
  if (!best || best.evidence === 'none') return nobody('unproven');
  const { request, evidence } = best;
  if (!request.user) return nobody('forgotten');
  return { type: 'witnessed', user: request.user, authenticated: request.authenticated, evidence, request };
}

const REASONS: Record<Uncredited, string> = {
  off: 'History has no requests from the witness.',
  'left-out': 'User names were left out of this bundle.',
  dropped: "The requests of that time are no longer kept. The watcher's --violations-size and --retention limit them.",
  forgotten: 'The name was erased by "tidelog forget".',
  break: 'Several writes may lie behind this version, so no one request accounts for it.',
  unseen: 'No recorded request fits: the witness missed it, or it was erased.',
  unproven: 'A request was seen, but too little shows that it made this change.',
};

/** A sentence on why no user is named, or on why the name is not sure. Undefined if there is nothing to add. */
export function caveatOf(credit: Credit): string | undefined {
  if (credit.type === 'nobody') return REASONS[credit.reason];
  if (credit.type === 'witnessed') {
    return credit.authenticated ? undefined : 'The name is not authenticated: the witness accepts any caller.';
  }
  const erased = credit.requests.some(({ user }) => !user) ? ['a user whose name was erased'] : [];
  const names = new Intl.ListFormat('en').format([...credit.usernames, ...erased]);
  const doubt = credit.authenticated ? '' : ' The names are not authenticated.';
  return `Requests of ${names} fit equally, and only one was written.${doubt}`;
}
