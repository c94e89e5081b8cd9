import { covers } from '../../policy/constraints/inventory-gaps.ts';
import { nameOf } from '../../policy/constraints/types.ts';
import { fieldOf, textOf } from '../../shared/json/values.ts';
import { groupKindOf, type KindName, type StoredObject } from '../../shared/kube/objects.ts';
import type { LogConnection } from '../../shared/nats/connection.ts';
import { UserError } from '../../shared/process/errors.ts';
import { millisecondsOf } from '../../shared/records/format.ts';
import type { Archive } from '../archive/archive.ts';
import { describeHole, holesWithin } from '../archive/holes.ts';
import { formatTime } from '../archive/points.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import { INFERRED_NOTE, notesOnWatcher, START_MS, UNAUTHENTICATED_NOTE } from '../changes/notes.ts';
import { CreditStream } from '../witness/credits.ts';
import { Changes, type Admission } from './changes.ts';
import { inCommitOrder } from './commit-order.ts';
import { Coverage, type Range } from './coverage.ts';
import { differenceOf } from './difference.ts';
import type { Finding, Report, Verdict } from './findings.ts';
import { PastInventory } from './inventory.ts';
import { Past } from './past.ts';
import type { TemplateReads } from './reads/template.ts';
import { SUBRESOURCE_KINDS } from './requests.ts';
import type { Selection } from './selections.ts';
import { Tally } from './tally.ts';
import { Trial, type Attempt, type PolicySet } from './trial.ts';
import type { SetUpOptions } from './webhooks.ts';

/** All that is needed to review one change again without history. */
export interface Case {
  admission: Admission;
  attempt: Attempt;
  inventory: StoredObject[];
}

export interface ReplayOptions extends SetUpOptions {
  candidates: PolicySet;
  /** With these, only the difference is reported. */
  inForce?: PolicySet | undefined;
  /** The mutators, as `Kind/name`, that are in both sets as they are. */
  unchanged?: ReadonlySet<string> | undefined;
  /** The two sets differ in which requests the webhooks take, which one pass cannot compare. */
  reachDiffers?: boolean | undefined;
  sinceMs?: number | undefined;
  untilMs?: number | undefined;
  /** Only the change at this position is reviewed, and is handed over. */
  only?: { position: number; onCase: (found: Case) => void } | undefined;
  onFinding?: ((finding: Finding) => void) | undefined;
  onProgress?: ((share: number, reviewed: number) => void) | undefined;
}

interface Waiting {
  admission: Admission;
  /** One for each trial. */
  attempts: Attempt[];
}

const BATCH_CHANGES = 500;
const BATCH_BYTES = 4 * 2 ** 20;

/** One pass over history. Reviews wait in a batch until it is full, or the inventory that they read is to change. */
class Replay {
  readonly tally = new Tally();
  readonly past: Past;
  readonly coverage: Coverage;
  readonly changes: Changes;
  readonly matched = new Set<string>();
  readonly #options: ReplayOptions;
  readonly #range: Range;
  readonly #trials: Trial[];
  readonly #inventory: PastInventory;
  readonly #reviewed: Set<Selection>;
  #waiting: Waiting[] = [];
  #waitingBytes = 0;
  /** Of the reviews that are waiting or under way. */
  readonly #readers = new Set<TemplateReads>();
  #underWay: Promise<void> = Promise.resolve();
  #hasBegun = false;

  constructor(archive: Archive, options: ReplayOptions, range: Range, credits: CreditStream) {
    const { candidates, inForce, unchanged } = options;
    const sets = inForce ? [candidates, inForce] : [candidates];
    this.#options = options;
    this.#range = range;
    this.#trials = sets.map((each) => new Trial(each));
    const kindsRead = sets.flatMap(({ reads }) => [...reads.values()].flatMap(({ kinds }) => kinds));
    const named = kindsRead.filter(({ kind }) => kind !== undefined);
    const isMatched = (kind: KindName): boolean => {
      const own = Object.values(SUBRESOURCE_KINDS).filter(({ parents }) => parents.includes(groupKindOf(kind)));
      return [kind, ...own].some((each) => this.#trials.some((trial) => trial.couldMatch(each)));
    };
    this.past = new Past(archive.extent, { ...options, needs: (kind) => isMatched(kind) || covers(named, kind) });
    this.#reviewed = new Set(this.past.selections.filter(({ source }) => isMatched(source)));
    const clients = sets.map(({ client }) => client);
    this.#inventory = new PastInventory(this.past, clients, kindsRead);
    this.coverage = new Coverage(candidates, this.past.selections, range, (policy) => !unchanged?.has(policy));
    this.changes = new Changes(this.past, credits);
  }

  async read(message: UnparsedEvent): Promise<void> {
    const { source, key, sequence } = message;
    const isInRange = sequence > this.#range.after;
    if (isInRange) this.#begin();
    if (key === undefined) {
      const marker = message.parse(message.json);
      if (marker.type !== 'state') return;
      this.past.mark(source, marker);
      if (this.#hasBegun) this.coverage.observe(millisecondsOf(message.time));
      // A marker can void objects, which the inventory is not told of one by one.
      return this.#hasBegun ? this.#refresh(sequence) : undefined;
    }
    const selection = this.past.selectionOf(source);
    if (!selection) return this.past.store(message, key);
    if (isInRange && this.#reviewed.has(selection) && sequence === (this.#options.only?.position ?? sequence)) {
      const admission = await this.changes.admissionOf(selection, message, key);
      if (admission) await this.#admit(admission);
    }
    this.past.store(message, key);
    if (!this.#inventory.has(selection)) return;
    if ([...this.#readers].some(({ kinds }) => covers(kinds, selection.source))) await this.drain();
    this.#inventory.update(selection, key);
  }

  /** Resolves when every change so far has been tallied. */
  async drain(): Promise<void> {
    await this.#send();
    await this.#underWay;
    this.#readers.clear();
  }

  async end(): Promise<void> {
    this.#begin();
    await this.drain();
  }

  #begin(): void {
    if (!this.#hasBegun) this.coverage.observe(this.#range.sinceMs);
    this.#hasBegun = true;
  }

  async #refresh(sequence: number): Promise<void> {
    if (!this.#inventory.isStaleAt(sequence)) return;
    await this.drain();
    this.#inventory.reload(sequence);
  }

  async #admit(admission: Admission): Promise<void> {
    await this.#refresh(admission.change.position);
    const lackOf = (reads: TemplateReads): string | undefined => this.#inventory.lackOf(reads, admission);
    const attempts: Attempt[] = [];
    for (const trial of this.#trials) attempts.push(await trial.begin(admission, lackOf));
    const [attempt] = attempts;
    if (!attempt || attempts.every(({ matched }) => matched.size === 0)) return;
    for (const policy of attempt.matched) this.matched.add(policy);
    for (const reads of attempts.flatMap((each) => [...each.reads]).filter(({ kinds }) => kinds.length > 0)) {
      this.#readers.add(reads);
      this.#inventory.noteReader(reads.kinds, admission.commit);
    }
    this.#waiting.push({ admission, attempts });
    this.#waitingBytes += admission.bytes;
    if (this.#options.only) {
      await this.drain();
      const kinds = [...attempt.reads].flatMap((each) => each.kinds);
      this.#options.only.onCase({ admission, attempt, inventory: this.#inventory.objectsOf(kinds) });
    }
    if (this.#waiting.length >= BATCH_CHANGES || this.#waitingBytes >= BATCH_BYTES) await this.#send();
  }

  /** One batch is evaluated while the next is read. */
  async #send(): Promise<void> {
    const batch = this.#waiting;
    [this.#waiting, this.#waitingBytes] = [[], 0];
    await this.#underWay;
    this.#underWay = this.#evaluate(batch);
    // The next `#send` meets the failure.
    this.#underWay.catch(() => {});
  }

  async #evaluate(batch: Waiting[]): Promise<void> {
    const { unchanged, onFinding } = this.#options;
    await Promise.all(
      this.#trials.map((trial, at) => trial.finish(batch.flatMap(({ attempts }) => attempts[at] ?? []))),
    );
    for (const { admission, attempts } of batch) {
      const [candidate = [], inForce] = attempts.map(({ verdicts }): Verdict[] => verdicts);
      const verdicts = inForce ? differenceOf(candidate, inForce) : candidate;
      const findings = verdicts
        .filter(({ type, policy }) => type !== 'unchecked' || !unchanged?.has(policy))
        .map((verdict): Finding => ({ ...verdict, change: admission.change }));
      this.tally.add(findings);
      for (const finding of findings) onFinding?.(finding);
    }
  }
}

function notesOf({ past, matched, tally }: Replay, { candidates, unchanged }: ReplayOptions): string[] {
  const { client, mutators, reads } = candidates;
  const tried = mutators.map(({ title }) => title).filter((title) => !unchanged?.has(title));
  // A mutator of predicted objects shows only through the constraints.
  const ofPredicted = mutators.filter(
    ({ manifest }) => textOf(fieldOf(manifest.spec, 'match'), 'source') === 'Generated',
  );
  const idle = [...client.constraints().map(nameOf), ...tried].filter(
    (policy) => !matched.has(policy) && !ofPredicted.some(({ title }) => title === policy),
  );
  const synced = new Set([...reads.values()].flatMap(({ kinds }) => kinds.flatMap(({ kind }) => kind ?? [])));
  const readsOperation = [...reads.values()].some(({ review }) => review.some(({ path }) => path[0] === 'operation'));
  const writers = tally.sections.flatMap(({ groups }) => groups.flatMap((group) => group.writers));
  const some = idle.slice(0, 5).join(', ') + (idle.length > 5 ? ` and ${idle.length - 5} more` : '');
  return [
    idle.length > 0 && `No change was matched by ${some}.`,
    tried.length > 0 && 'Recorded objects are already mutated, so a mutator shows only what it would change further.',
    synced.size > 0 && `The inventory is taken to hold ${[...synced].sort().join(', ')}. Sync that before you enforce.`,
    readsOperation &&
      !past.webhooks.takesDeletes &&
      'Deletions are left out, as the webhook is not sent them. To include them, give --admit-operations CREATE,UPDATE,DELETE.',
    !past.hasNamespaces &&
      'Not all Namespaces are recorded. The unknown ones are taken to lack the label admission.gatekeeper.sh/ignore.',
    writers.some(({ certainty }) => certainty === 'inferred') && `${INFERRED_NOTE} The witness names users.`,
    writers.some(({ authenticated }) => authenticated === false) && UNAUTHENTICATED_NOTE,
  ].filter((note) => typeof note === 'string');
}

/** Reviews each recorded change as the webhooks would have. `log` is that of a live archive. */
export async function replayPolicies(archive: Archive, options: ReplayOptions, log?: LogConnection): Promise<Report> {
  const { extent } = archive;
  const { horizon, end } = extent;
  const { untilMs, onProgress } = options;
  const [firstMs, endMs] = [millisecondsOf(horizon.time), log ? Date.now() : millisecondsOf(end.time)];
  const askedMs = options.sinceMs ?? firstMs;
  if (askedMs > (untilMs ?? Infinity) && options.sinceMs !== undefined)
    throw new UserError('--since is after --until.');
  const [sinceMs, lastMs] = [Math.max(askedMs, firstMs), Math.min(untilMs ?? Infinity, endMs)];
  const after = askedMs <= firstMs ? horizon.sequence : await archive.sequenceAt(askedMs - 1);
  const through = untilMs === undefined ? end.sequence : await archive.sequenceAt(Math.max(untilMs, firstMs));
  const range = { after, through, sinceMs, startedByMs: askedMs <= firstMs ? firstMs + START_MS : 0 };

  const credits = await CreditStream.open(archive, { sinceMs });
  const replay = new Replay(archive, options, range, credits);
  try {
    const { sources } = replay.past;
    for await (const page of sources.length > 0 ? inCommitOrder(archive.unparsed({ from: 1, through, sources })) : []) {
      for (const message of page) await replay.read(message);
      const reached = page.at(-1)?.sequence;
      if (reached)
        onProgress?.(Math.max(0, reached - after) / Math.max(1, through - after), replay.tally.totals.reviewed);
    }
    await replay.end();
  } finally {
    await credits.close();
  }

  const needed = Object.entries(extent.sources).filter(([id]) => replay.coverage.sources.includes(id));
  const isToTheEnd = (untilMs ?? Infinity) > millisecondsOf(end.time);
  const ofAll = [
    askedMs < firstMs && `History begins at ${formatTime(firstMs)}, which is later than --since.`,
    lastMs < firstMs && `History begins at ${formatTime(firstMs)}, which is later than --until.`,
    Math.max(askedMs, log ? 0 : (untilMs ?? 0)) > endMs &&
      `History ends at ${formatTime(endMs)}, before the range does.`,
    options.reachDiffers &&
      'The exclusions or the webhook configurations differ from those in force. Replay without --in-force.',
    ...[...replay.past.lags].map(
      ([kind, timeMs]) =>
        `${kind} was recorded late at ${formatTime(timeMs)}, so changes just before were reviewed against its earlier state.`,
    ),
    ...holesWithin(extent, sinceMs, untilMs).map(describeHole),
    ...(log && isToTheEnd ? await notesOnWatcher(log, { ...extent, sources: Object.fromEntries(needed) }) : []),
  ].filter((reason) => typeof reason === 'string');
  return {
    since: formatTime(Math.min(sinceMs, lastMs)),
    until: formatTime(lastMs),
    totals: { ...replay.tally.totals, leftOut: replay.changes.leftOut },
    sections: replay.tally.sections,
    blindSpots: [...ofAll.map((reason) => ({ reason, policies: [] })), ...replay.coverage.blindSpots],
    notes: notesOf(replay, options),
  };
}
