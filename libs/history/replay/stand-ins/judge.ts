import { performance } from 'node:perf_hooks';
import { isDeepStrictEqual } from 'node:util';
import { isGuessable } from '../../../engine/redaction/value-index.ts';
import { stringifyExact } from '../../../shared/json/exact.ts';
import type { RunRecord } from '../../../shared/records/results.ts';
import { WITHHELD_TEXT } from '../../../shared/records/stand-ins.ts';
import type { OfflineCode } from '../offline-code.ts';
import type { Judged, Prepare } from '../prepared-run.ts';
import { notReplayable, type Difference, type Diverged, type Same, type Traces, type Verdict } from '../verdict.ts';
import { isAppliedDigest } from './lens.ts';
import { probesFor } from './probes.ts';
import { Trials, Unplayable, type Panel, type Trial } from './trials.ts';
import { hiderOf, realValuesFor, standInsFor, type Values } from './values.ts';

/** A handler that sleeps would make its probes take minutes. Only idle time counts, so a busy machine changes no verdict. */
const MAX_SLEEP_MS = 30_000;
const NEEDS_VALUES = notReplayable(
  'secret',
  "what it does may depend on a Secret's value, which stand-ins cannot reproduce; give the real values with --secrets",
);

function differencesOf({ verdict }: Trial): Difference[] {
  return verdict.verdict === 'diverged' ? verdict.differences : [];
}

function placeOf({ type, subject, field }: Difference): string {
  return `${type}\0${subject}\0${field}`;
}

/** Whether a play only left more of the record undone than the first did, which says nothing of the first's differences. */
function isWorse(first: Trial, other: Trial): boolean {
  const before = new Set(differencesOf(first).map(placeOf));
  const isLoss = ({ type, subject }: Difference): boolean =>
    type === 'missing' || type === 'unreached' || subject === 'outcome';
  return (
    other.verdict.verdict === 'not-replayable' ||
    differencesOf(other).some((each) => !before.has(placeOf(each)) && isLoss(each))
  );
}

/** The differences that a play with other values has as well. The rest are the values' doing. */
function borneOut(differences: Difference[], [first, second, repeat]: Panel, other: Trial): Difference[] {
  if (isWorse(first, other)) return differences;
  const now = differencesOf(other);
  const sent = (trial: Trial, place: string): unknown => {
    const found = differencesOf(trial).find((each) => placeOf(each) === place);
    return found?.changes ?? found?.replayed;
  };
  return differences.filter((each) => {
    const place = placeOf(each);
    if (!now.some((one) => placeOf(one) === place)) return false;
    // A field that neither plain stand-in moves, and this one does, comes from parsing a value.
    const isSteady = [second, repeat].every((trial) => isDeepStrictEqual(sent(trial, place), sent(first, place)));
    return !isSteady || isDeepStrictEqual(sent(other, place), sent(first, place));
  });
}

/** Judges a run whose record has stand-ins. Whatever the values may have caused makes it not replayable. */
class Judge {
  readonly #record: RunRecord;
  readonly #code: OfflineCode;
  readonly #prepare: Prepare;
  readonly #real: Values;
  readonly #trials: Trials;

  constructor(record: RunRecord, code: OfflineCode, prepare: Prepare) {
    this.#record = record;
    this.#code = code;
    this.#prepare = prepare;
    this.#real = realValuesFor(record, code.code.secrets ?? []);
    this.#trials = new Trials(record, prepare, this.#real);
  }

  async judge(): Promise<Judged> {
    const values = await this.#valuesOf(0);
    const panel = await this.#trials.learn(values, await this.#valuesOf(1));
    const [first] = panel;
    const verdict = await this.#verdictOn(panel, values);
    if (verdict.verdict === 'not-replayable')
      return {
        verdict: verdict === NEEDS_VALUES ? verdict : { ...verdict, detail: hiderOf(this.#real)(verdict.detail) },
      };
    const dependent = [...first.lens.changes]
      .filter(([id, { field }]) => this.#trials.dependent.has(id) && !isAppliedDigest(field))
      .map(([, { subject, field }]) => hiderOf(this.#real)(`${subject}: ${field}`));
    const shown = dependent.length > 0 ? { dependent } : {};
    if (verdict.verdict === 'diverged')
      return { verdict: { ...(await this.#withoutValues(verdict, first)), ...shown } };
    const failed = verdict.failure && { failure: await this.#failureWithoutValues(verdict.failure, first) };
    return { verdict: { ...verdict, ...failed, ...shown }, echoes: first.played.result.echoes };
  }

  async #failureWithoutValues(traces: Traces, first: Trial): Promise<Same['failure']> {
    const bare: Diverged = { verdict: 'diverged', differences: [], predictions: [], sightings: [], ...traces };
    const { logs, stack } = await this.#withoutValues(bare, first);
    return { outcome: this.#record.outcome, logs, stack };
  }

  async #valuesOf(variant: number): Promise<Values> {
    const standIns = await standInsFor(this.#record, variant);
    return new Map([...standIns].map(([number, standIn]) => [number, this.#real.get(number) ?? standIn]));
  }

  async #verdictOn(panel: Panel, values: Values): Promise<Verdict> {
    const [first, second, repeat] = panel;
    const { verdict, lens, played } = first;
    const isUnchanged = this.#record.codeVersion === this.#code.code.version;
    if (verdict.verdict === 'not-replayable') return lens.certain === undefined ? verdict : NEEDS_VALUES;
    if (verdict.verdict === 'same') {
      if (second.verdict.verdict !== 'same' || repeat.verdict.verdict !== 'same') return NEEDS_VALUES;
      if (isUnchanged) return verdict;
      if (this.#trials.isBlind) return NEEDS_VALUES;
      return (await this.#probe(panel, values, [])) ? verdict : NEEDS_VALUES;
    }
    // A value that is made in a way that cannot be repeated, as a key pair is, moves whatever derives from it.
    const isRepeatable = isDeepStrictEqual(lens.values, repeat.lens.values);
    let left = verdict.differences.filter(
      (each) =>
        isRepeatable || each.type !== 'changed' || differencesOf(repeat).some((one) => isDeepStrictEqual(one, each)),
    );
    if (lens.certain !== undefined) {
      const certain = played.tape.departures.differences.slice(0, lens.certain).filter((each) => left.includes(each));
      const { result } = played.result.outcome;
      const hasFailed = result !== 'success' && left.some(({ subject }) => subject === 'outcome');
      // A call whose very name comes from a value is both extra and missing.
      const places = new Set(differencesOf(second).map(placeOf));
      const isMoved = left.some((each) => each.type === 'extra' && !places.has(placeOf(each)));
      left = isUnchanged || hasFailed || isMoved ? [] : borneOut(left, panel, second);
      if (left.length > 0) left = (await this.#probe(panel, values, left)) ?? [];
      left = verdict.differences.filter((each) => certain.includes(each) || left.includes(each));
    }
    return left.some(({ type }) => type !== 'unreached') ? { ...verdict, differences: left } : NEEDS_VALUES;
  }

  /** The differences that no probe explains. Undefined if a probe changes a run that has none, or probing was given up. */
  async #probe(panel: Panel, values: Values, found: Difference[]): Promise<Difference[] | undefined> {
    const [first] = panel;
    if (first.lens.certain === undefined) return found;
    const { adopted } = this.#trials;
    const { vocabulary, idleProbes } = this.#code;
    const open = [...values.keys()].filter((number) => !this.#real.has(number) && !adopted.includes(number));
    const run = { record: this.#record, values, open, objects: first.played.seen.flat(), differences: found };
    const began = performance.eventLoopUtilization();
    let left = found;
    for (const { id, together, singly, formed } of probesFor(run, vocabulary)) {
      if (idleProbes.get(id)) continue;
      if (performance.eventLoopUtilization(began).idle > MAX_SLEEP_MS) return undefined;
      const trial = together && (await this.#trials.settle(together));
      if (found.length === 0 && trial && trial.verdict.verdict !== 'same') return undefined;
      const isIdle = !trial || (!isWorse(first, trial) && borneOut(found, panel, trial).length === found.length);
      let kept = trial && singly.length === 0 ? borneOut(found, panel, trial) : found;
      for (const guess of isIdle ? formed : [...singly, ...formed])
        kept = borneOut(kept, panel, await this.#trials.settle(guess));
      if (kept.length === found.length) idleProbes.set(id, true);
      left = left.filter((each) => kept.includes(each));
      if (found.length > 0 && left.length === 0) break;
    }
    return left;
  }

  /**
   * Puts markers in place of values. A handler can recast a real value past recognition, so after a play with one, only
   * what a play with stand-ins says as well is shown.
   */
  async #withoutValues(verdict: Diverged, { lens }: Trial): Promise<Diverged> {
    const isGiven = (number: number): boolean => this.#record.standIns?.[number - 1]?.origin === 'given';
    const telling = [...lens.values].filter(([number, value]) => isGiven(number) || !isGuessable(value.toString()));
    const hide = hiderOf([...telling, ...this.#real]);
    let harmless: string | undefined;
    if (this.#real.size > 0) {
      const trials = new Trials(this.#record, this.#prepare, new Map(), true);
      const plain = await trials.settle({ values: await standInsFor(this.#record, 0) });
      harmless = stringifyExact([
        this.#record,
        plain.verdict,
        hiderOf(plain.lens.values)(plain.verdict),
        plain.played.seen,
      ]);
    }
    const isHarmless = (leaf: unknown): boolean =>
      harmless?.includes(typeof leaf === 'string' ? JSON.stringify(leaf) : stringifyExact(leaf)) ?? true;
    const name = (text: string): string =>
      harmless !== undefined && isHarmless(text) ? text : (shown(text) as string);
    const shown = (value: unknown): unknown => {
      if (Array.isArray(value)) return value.map(shown);
      if (typeof value === 'object' && value !== null)
        return Object.fromEntries(Object.entries(value).map(([key, each]) => [name(key), shown(each)]));
      if (value === undefined) return undefined;
      const hidden = hide(value);
      return isHarmless(hidden) ? hidden : WITHHELD_TEXT;
    };
    const maybe = (text: string | undefined): string | undefined => text && name(text);
    return {
      ...verdict,
      differences: verdict.differences.map(({ type, subject, field, recorded, replayed, changes, restsOn }) => ({
        type,
        subject: name(subject),
        field: maybe(field),
        recorded: hide(recorded),
        replayed: shown(replayed),
        changes: changes?.map(({ field: path, before, after }) => ({
          field: name(path),
          before: hide(before),
          after: shown(after),
        })),
        restsOn: maybe(restsOn),
      })),
      predictions: verdict.predictions.map(({ subject, from }) => ({ subject: name(subject), from })),
      stoppedAt: maybe(verdict.stoppedAt),
      logs: verdict.logs.map(({ level, message, fields }) => ({
        level,
        message: name(message),
        fields: shown(fields) as typeof fields,
      })),
      stack: verdict.stack && hiderOf(this.#real)(verdict.stack),
    };
  }
}

export async function judgeWithStandIns(record: RunRecord, code: OfflineCode, prepare: Prepare): Promise<Judged> {
  try {
    return await new Judge(record, code, prepare).judge();
  } catch (error) {
    if (error instanceof Unplayable) return { verdict: error.verdict };
    throw error;
  }
}
