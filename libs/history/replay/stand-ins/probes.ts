import { canonicalJson, fieldOf } from '../../../shared/json/values.ts';
import { splitKey } from '../../../shared/kube/objects.ts';
import { digest } from '../../../shared/nats/names.ts';
import type { RunRecord } from '../../../shared/records/results.ts';
import type { Difference } from '../verdict.ts';
import type { Guess } from './trials.ts';
import { hasForm, isCredential, plainStandIn, type Values } from './values.ts';
import type { Vocabulary } from './vocabulary.ts';

const MAX_WORDS = 500;
const SHAPES = ['0', '1', '1000000', 'true', 'false', 'x', 'x'.repeat(300), '{}', '[]', '2000-01-01T00:00:00Z'];

/** The short strings and the numbers in some JSON. */
function wordsIn(value: unknown): string[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(wordsIn);
  const word = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  return word !== '' && word.length <= 64 && !word.includes('<secret:') ? [word] : [];
}

/** One text, tried in place of a run's values. */
export interface Probe {
  /** Equal for runs that are so much alike that only one of them needs the probe. */
  id: string;
  /** Has the text in every value that has no known form. If that changes nothing, no single one of them will. */
  together: Guess | undefined;
  singly: Guess[];
  /** One for each value that has a known form. Any other text may fail to parse there, and hide what the rest do. */
  formed: Guess[];
}

export interface ProbedRun {
  record: RunRecord;
  values: Values;
  /** The numbers of the values that are neither real nor spelled out by the handler. */
  open: number[];
  /** What the first play read from the cache, its own object first. */
  objects: unknown[];
  differences: Difference[];
}

/** What a run's probes are to explain, without the names that tell it from another key's run. */
function questionOf({ record, differences }: ProbedRun): string {
  const { controller, settings, key, standIns = [] } = record;
  const { name } = splitKey(key);
  return canonicalJson([
    [controller, settings, standIns.map(({ origin, heldBy }) => heldBy?.[0]?.key ?? origin)],
    differences.map(({ type, subject, field }) => [type, subject.replace(key, '').replace(name, ''), field]),
  ]);
}

function pathOf({ calls, effects, outcome }: RunRecord): string {
  return canonicalJson([
    calls.map(({ verb, target, code }) => [verb, target.kind, target.subresource, code]),
    effects.map(({ name, thrown }) => [name, thrown?.name]),
    outcome.result,
  ]);
}

/** The probes of one run, the likeliest first. */
export function* probesFor(run: ProbedRun, { compared, literals, properties }: Vocabulary): Generator<Probe> {
  const { record, values, open, objects, differences } = run;
  const hasDiverged = differences.length > 0;
  const having = (test: typeof hasForm, numbers: number[]): number[] =>
    numbers.filter((number) => test(record.standIns?.[number - 1] ?? { origin: 'given' }));
  const [formed, credentials] = [having(hasForm, open), having(isCredential, open)];
  const probe = (id: string, sparesCredentials: boolean, textOf: (number: number) => string): Probe => {
    const guess = (numbers: number[]): Guess => ({
      values: new Map([...values, ...numbers.map((number) => [number, Buffer.from(textOf(number))] as const)]),
      probed: new Set(numbers),
    });
    const chosen = open.filter((number) => !sparesCredentials || !credentials.includes(number));
    const plain = chosen.filter((number) => !formed.includes(number));
    const each = (numbers: number[]): Guess[] => (hasDiverged ? numbers.map((number) => guess([number])) : []);
    return {
      id,
      together: plain.length > 0 ? guess(plain) : undefined,
      singly: plain.length > 1 ? each(plain) : [],
      formed: each(chosen.filter((number) => formed.includes(number))),
    };
  };

  // A branch on a value may be reached only on some paths and with some specs, so the likely texts are tried for each.
  const question = digest(questionOf(run), 20);
  const specs = objects.map((object) => [fieldOf(object, 'spec'), fieldOf(object, 'data')]);
  const pathAndSpec = digest(question + pathOf(record) + canonicalJson(specs[0] ?? []), 20);
  const shapes = [
    (text: string): string => JSON.stringify(Object.fromEntries(properties.map((name) => [name, text]))),
    (text: string): string => `https://${text}:${text}@${text}.invalid:1/${text}`,
    (text: string): string => `${text}:${text},${text}=${text}.${text}`,
  ];
  for (const [at, shape] of shapes.entries())
    yield probe(`${pathAndSpec}${at}`, !hasDiverged, (number) => shape(plainStandIn(number, 0)));

  const likely = new Set([...SHAPES, ...wordsIn(specs[0]), ...compared]);
  // Values that the record tells apart were not equal, so one value's stand-in is no guess at another.
  const standIns = [...values.values()].map(String);
  const sent = wordsIn(differences.map(({ recorded, replayed, changes }) => [recorded, changes ?? replayed])).filter(
    (word) => !standIns.includes(word),
  );
  const others = hasDiverged ? [...sent, ...record.key.split('/'), ...wordsIn(specs), ...literals] : wordsIn(specs);
  // A constant that the new code sends in a credential's place is a difference, and no guess at the credential.
  const constants = new Set(wordsIn(differences.map(({ replayed }) => replayed)));
  for (const word of [...new Set([...likely, ...others])].slice(0, MAX_WORDS))
    yield probe(`${likely.has(word) ? pathAndSpec : question} ${word}`, constants.has(word), () => word);
}
