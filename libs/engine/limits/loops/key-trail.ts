import { groupKindOf, type StoredObject } from '../../../shared/kube/objects.ts';
import type { Loop } from '../../../shared/records/loops.ts';
import type { Cause } from '../../../shared/records/results.ts';
import type { WriteListener } from '../../run/journal.ts';
import type { RunResult } from '../../run/reconcile.ts';
import { ObjectTrail, type Rewrite } from './object-trail.ts';

export type Round = Omit<Loop, 'delayMs'>;

/** An object as the cache has it now, by the id of its source and its key. Undefined for a source that is gone. */
export type Lookup = (source: string, key: string) => { kind: string; object: StoredObject | undefined } | undefined;

/** Observes one run. */
export interface Observation {
  onWrite: WriteListener;
  /** Returns the run as a round, if the key has reached the limit of rounds. */
  end: (result: Pick<RunResult, 'id' | 'outcome'>, now: number, isSlowed: boolean) => Round | undefined;
}

/** An object that woke the run, or that earlier runs have rewritten. */
interface Subject {
  source: string;
  kind: string;
  key: string;
  /** As the run found it, and then as each of its writes left it. */
  object: StoredObject | undefined;
  rewrites: Rewrite[];
}

interface Followed extends Pick<Subject, 'source' | 'key'> {
  trail: ObjectTrail;
  /** Another writer has changed the object, and no run has yet checked whether its input changed. */
  isTouched: boolean;
}

const FIGHT_ROUNDS = 20;
const LONE_ROUNDS = 50;
/** One round of a fight is forgiven this often, so that a rare repair never adds up to a fight. */
const FORGIVEN_EVERY_MS = 15_000;
/**
 * How many writes a real change may take, however often one comes. A real change is one to another object, or to a field
 * outside `status` that this key does not write.
 */
const WRITES_PER_CHANGE = 3;
const MAX_OBJECTS = 8;
const MAX_ECHOES = 32;
const MAX_WRITES_JUDGED = 32;
const MAX_NAMED = 5;

function roundOf(pattern: Round['pattern'], { kind, key }: Subject, { fields, rivals }: Rewrite): Round {
  return { pattern, kind, object: key, fields: fields.slice(0, MAX_NAMED), rivals: rivals.slice(0, MAX_NAMED) };
}

/**
 * Detects that one key's writes do not converge. The rate of writes is ignored. Two kinds of run are counted:
 * - a round of a fight, in which it undoes what someone did to its last write;
 * - a lone round, in which only its own write woke it and it changed the same object again.
 * Any other cause may be real work, and takes rounds off the count. A real change of input resets the lone rounds of a
 * key that is not yet slowed. A cause that is in doubt counts as work.
 */
export class KeyTrail {
  /** By kind and key. */
  readonly #followed = new Map<string, Followed>();
  /** The key's latest writes: a uid and a version, or for a deletion the uid alone. */
  #echoes: string[] = [];
  #lastRun: string | undefined;
  #fightRounds = 0;
  #foughtAt = 0;
  #loneRounds = 0;

  /** To be called as the run's snapshot is taken. */
  observe(causes: Cause[], moreCauses: number, lookup: Lookup): Observation {
    const subjects = new Map<string, Subject>();
    for (const { source, key } of [...causes.filter((cause) => cause.type === 'event'), ...this.#followed.values()]) {
      const found = lookup(source, key);
      if (found && !subjects.get(`${found.kind} ${key}`)?.object)
        subjects.set(`${found.kind} ${key}`, { ...found, source, key, rewrites: [] });
    }
    const made: string[] = [];
    let judged = 0;
    return {
      onWrite: ({ kind, key, uid, resourceVersion }, { verb, query }, answer) => {
        const id = `${groupKindOf(kind)} ${key}`;
        const subject = subjects.get(id);
        const isDeletion = verb === 'delete';
        const echo = isDeletion || resourceVersion === undefined ? uid : `${uid} ${resourceVersion}`;
        if (!subject && made.length < MAX_ECHOES) made.push(echo);
        if (!subject) return;
        // The answer of a subresource such as `scale` is not the object.
        if (++judged > MAX_WRITES_JUDGED || (!isDeletion && answer.kind !== kind.kind)) return;
        const after = isDeletion ? undefined : answer;
        const rewrite = this.#trailOf(id, subject).follow(subject.object, after, String(query?.fieldManager));
        subject.object = after;
        if (!rewrite) return;
        subject.rewrites.push(rewrite);
        made.push(echo);
      },
      end: ({ id, outcome }, now, isSlowed) => {
        const round = this.#judge(causes, moreCauses, [...subjects], outcome.result === 'success', now, isSlowed);
        this.#echoes = [...this.#echoes, ...made].slice(-2 * MAX_ECHOES);
        this.#lastRun = id;
        return round;
      },
    };
  }

  #trailOf(id: string, { source, key }: Subject): ObjectTrail {
    const followed = this.#followed.get(id) ?? { source, key, trail: new ObjectTrail(), isTouched: false };
    this.#followed.delete(id);
    this.#followed.set(id, followed);
    for (const oldest of [...this.#followed.keys()].slice(0, -MAX_OBJECTS)) this.#followed.delete(oldest);
    return followed.trail;
  }

  /** Classifies a cause. A `foreign-write` to a followed object may be real input, or the other side of a fight. */
  #classify(cause: Cause): 'echo' | 'progress' | 'schedule' | 'foreign-write' | 'input' | undefined {
    if (cause.type === 'sweep') return undefined;
    if (cause.type === 'requeue') {
      if (cause.reason === 'enqueue')
        return cause.run !== undefined && cause.run === this.#lastRun ? 'schedule' : 'input';
      return cause.reason === 'timer' ? 'schedule' : undefined;
    }
    const followed = [...this.#followed.values()].find(
      ({ source, key }) => source === cause.source && key === cause.key,
    );
    if (this.#echoes.includes(`${cause.uid} ${cause.resourceVersion}`) || this.#echoes.includes(cause.uid))
      return followed ? 'echo' : 'progress';
    if (!followed) return 'input';
    followed.isTouched = true;
    return 'foreign-write';
  }

  #judge(
    causes: Cause[],
    moreCauses: number,
    subjects: [string, Subject][],
    hasSucceeded: boolean,
    now: number,
    isSlowed: boolean,
  ): Round | undefined {
    const classes = new Set(causes.map((cause) => this.#classify(cause)));
    if (moreCauses > 0) classes.add('foreign-write');
    for (const [id, { object, rewrites }] of subjects) {
      const followed = this.#followed.get(id);
      // After a conflict the object still has the rival's values, which the retry will undo.
      if (!followed || (rewrites.length === 0 && !(followed.isTouched && hasSucceeded))) continue;
      if (followed.trail.hasNewInput(object) && followed.isTouched) classes.add('input');
      followed.isTouched = false;
    }
    const isWork = classes.has('input') || classes.has('progress');
    const isAlone = classes.has('echo') && !isWork && !classes.has('schedule') && !classes.has('foreign-write');
    if (isWork && !isSlowed) this.#loneRounds = 0;
    else if (isWork || classes.has('schedule') || classes.has('foreign-write'))
      this.#loneRounds = Math.max(0, this.#loneRounds - WRITES_PER_CHANGE);
    const forgiven = (now - this.#foughtAt) / FORGIVEN_EVERY_MS + (classes.has('input') ? WRITES_PER_CHANGE : 0);
    this.#fightRounds = Math.max(0, this.#fightRounds - forgiven);
    this.#foughtAt = now;

    const writes = subjects.flatMap(([, subject]) => subject.rewrites.map((rewrite) => ({ subject, rewrite })));
    const fought = writes.find(
      ({ rewrite: { contest } }) => contest === 'restored' || (contest === 'replaced' && !classes.has('schedule')),
    );
    if (fought) {
      this.#fightRounds = Math.min(FIGHT_ROUNDS, this.#fightRounds + 1);
      if (this.#fightRounds === FIGHT_ROUNDS) return roundOf('fight', fought.subject, fought.rewrite);
    }
    const [first] = writes;
    if (!first || !isAlone) return undefined;
    this.#loneRounds = Math.min(LONE_ROUNDS, this.#loneRounds + 1);
    return this.#loneRounds === LONE_ROUNDS ? roundOf('alone', first.subject, first.rewrite) : undefined;
  }
}
