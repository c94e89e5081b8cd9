import { runOf, controllerAndKey, type Link, type RepeatLink } from './links.ts';

/** A key that runs twice in a chain is only taking a second step. */
const MIN_OCCURRENCES = 3;

function patternOf(stretch: Link[]): RepeatLink['pattern'] {
  const reasons = stretch.map((link) =>
    link.type === 'requeue' ? link.reason : link.type === 'failing' ? 'retry' : undefined,
  );
  if (reasons.every((reason) => reason === 'retry')) return 'retry';
  const timers = reasons.filter((reason) => reason === 'timer').length;
  const isOwnSchedule = reasons.every((reason) => reason === 'timer' || reason === 'retry');
  return isOwnSchedule && timers > 0 ? 'timer' : 'loop';
}

/**
 * Keeps the latest round of whatever comes round again and again, and puts one link for the earlier rounds.
 * `isCut` says that the chain goes on beyond its last link.
 */
export function foldRepeats(links: Link[], isCut: boolean): Link[] {
  const places = new Map<string, number[]>();
  for (const [at, link] of links.entries()) {
    const run = runOf(link);
    if (!run || link.type === 'failing') continue;
    if (!places.has(controllerAndKey(run))) places.set(controllerAndKey(run), []);
    places.get(controllerAndKey(run))?.push(at);
  }
  const occurrences = [...places.values()].find(({ length }) => length >= MIN_OCCURRENCES);
  if (!occurrences) return links;
  const [first = 0, second = 0] = occurrences;
  const last = occurrences.at(-1) ?? 0;
  const runsIn = (from: number, through: number): NonNullable<ReturnType<typeof runOf>>[] =>
    links.slice(from, through + 1).flatMap((link) => runOf(link) ?? []);
  const members = new Map(
    runsIn(first, last).map(({ controller, key }) => [controllerAndKey({ controller, key }), { controller, key }]),
  );
  const rest = links.slice(last + 1);
  const isOpen = isCut && runsIn(last + 1, links.length).every((run) => members.has(controllerAndKey(run)));
  const folded = runsIn(second + 1, isOpen ? links.length : last);
  const repeat: RepeatLink = {
    type: 'repeat',
    certainty: 'proven',
    pattern: patternOf(links.slice(first + 1, last + 1)),
    members: [...members.values()],
    runs: folded.length,
    sinceMs: folded.at(-1)?.startedAt ?? 0,
    isOpen,
  };
  return [...links.slice(0, second + 1), repeat, ...(isOpen ? [] : foldRepeats(rest, isCut))];
}
