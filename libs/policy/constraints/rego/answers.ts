import { messageOf, truncate } from '../../../shared/process/errors.ts';
import { fieldOf, parseJson, stringifyJson, textOf, type Json } from '../../../shared/json/values.ts';
import type { Evaluation } from '../engine.ts';
import type { Answer } from './connection.ts';
import type { Query, RegoJob } from './query.ts';
import { locationOf, withOwnNames } from './rename.ts';

const NO_RESULT = 'opa gave no result';
const PASSED: Evaluation = { found: [] };

function outcomeOf(elements: Json[]): Evaluation {
  const found = new Map<string, { msg: string; details: Json }>();
  for (const element of elements) {
    const [msg, details = {}] = [fieldOf(element, 'msg'), fieldOf(element, 'details')];
    if (msg === undefined) continue;
    if (typeof msg !== 'string') return { failure: 'error', message: "a violation's msg is not a string" };
    found.set(stringifyJson([msg, details]), { msg, details });
  }
  return { found: [...found.values()] };
}

/** One constraint's violations by the position of their review, or undefined if the answer has another shape. */
function elementsOf(pairs: Json | undefined, count: number): (Json[] | undefined)[] | undefined {
  if (!Array.isArray(pairs)) return undefined;
  const elements: Json[][] = [];
  for (const pair of pairs) {
    const [position, element] = Array.isArray(pair) ? pair : [];
    if (typeof position !== 'number' || position >= count || element === undefined) return undefined;
    (elements[position] ??= []).push(element);
  }
  return elements;
}

function errorIn(reply: Json): string {
  const errors = fieldOf(reply, 'errors');
  const error = (Array.isArray(errors) ? errors[0] : undefined) ?? reply;
  const at = fieldOf(error, 'location');
  const where = at ? `${locationOf(textOf(at, 'file'), Number(fieldOf(at, 'row')))}: ` : '';
  return truncate(withOwnNames(`${where}${textOf(error, 'code')}: ${textOf(error, 'message')}`), 1000);
}

/** One outcome for each job of a query, or why there are none. Anything unexpected is an error, never a pass. */
export function readAnswer(
  { status, body }: Answer,
  { columns }: Query,
  traces: string[] | undefined,
): Map<RegoJob, Evaluation> | string {
  let reply: Json;
  try {
    reply = parseJson(body);
  } catch (error) {
    return `the result cannot be read: ${messageOf(error)}`;
  }
  if (status !== 200) return errorIn(reply);
  const [results, lines] = [fieldOf(reply, 'result'), fieldOf(reply, 'explanation')];
  if (!Array.isArray(results) || results.length !== columns.length) return NO_RESULT;
  if (Array.isArray(lines)) traces?.push(withOwnNames(lines.filter((line) => typeof line === 'string').join('\n')));
  const outcomes = new Map<RegoJob, Evaluation>();
  for (const [index, jobs] of columns.entries()) {
    const elements = elementsOf(results[index], jobs.length);
    if (!elements) return NO_RESULT;
    for (const [position, job] of jobs.entries()) {
      const own = elements[position];
      outcomes.set(job, own ? outcomeOf(own) : PASSED);
    }
  }
  return outcomes;
}
