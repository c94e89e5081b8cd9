import { ApiError, isConflict, isDenial } from '../../shared/kube/errors.ts';
import type { Outcome } from '../../shared/records/results.ts';
import { WITHHELD_TEXT } from '../../shared/records/stand-ins.ts';
import { messageOf, truncate } from '../../shared/process/errors.ts';
import { isCausedBy, isTerminal } from '../api/errors.ts';
import type { Redactor } from '../redaction/redactor.ts';

export interface HandlerFailure {
  handler: string;
  error: unknown;
}

export const MAX_ERROR_LENGTH = 2000;
/** A denial has a line for each constraint that was broken, and any of them may be the one that matters. */
const MAX_DENIAL_LENGTH = 32_000;
/** `fetch` reports a failed request, and a broken answer, as a `TypeError` with one of these messages. */
const FETCH_FAILURES = ['fetch failed', 'terminated'];

/** A mistake in the handler's code, as opposed to a failure that it met or reported. */
export function isCrash(error: unknown): boolean {
  if (error instanceof TypeError && FETCH_FAILURES.includes(error.message)) return false;
  return !(error instanceof Error) || [TypeError, RangeError, ReferenceError].some((type) => error instanceof type);
}

/** The message is cut only once the values are out, since a cut could leave too little of one to be found. */
export function describeError(
  error: unknown,
  redactor: Redactor | undefined,
  denialLength: number = MAX_ERROR_LENGTH,
): string {
  const message = redactor?.text(messageOf(error)) ?? messageOf(error);
  if (!redactor || message !== WITHHELD_TEXT)
    return truncate(message, isDenial(message) ? denialLength : MAX_ERROR_LENGTH);
  const type = error instanceof Error ? error.constructor.name : typeof error;
  const status = error instanceof ApiError ? ` ${error.code} ${error.reason}` : '';
  return `${redactor.text(type + status, 'name')}: ${WITHHELD_TEXT}`;
}

/** Where the error was thrown, without its message. */
export function framesOf(error: unknown, redactor?: Redactor): string | undefined {
  if (!(error instanceof Error) || typeof error.stack !== 'string' || !error.stack.includes(messageOf(error)))
    return undefined;
  const frames = error.stack.slice(error.stack.indexOf(messageOf(error)) + messageOf(error).length).split('\n');
  const text = frames.filter((line) => line.startsWith('    at ')).join('\n');
  return redactor?.text(text, 'name') ?? text;
}

/** The chain is retried as a whole, so one failure that is worth a retry outweighs any that are not. */
export function outcomeOf(failures: HandlerFailure[], redactor: Redactor | undefined): Outcome {
  if (failures.length === 0) return { result: 'success' };
  const texts = failures.map(
    ({ handler, error }) => `${handler}: ${describeError(error, redactor, MAX_DENIAL_LENGTH)}`,
  );
  const retried = failures.filter(({ error }) => !isTerminal(error));
  const onlyConflicts = retried.every(({ error }) => isCausedBy(error, isConflict));
  const result = retried.length === 0 ? 'terminal' : onlyConflicts ? 'conflict' : 'error';
  return { result, error: truncate(texts.join('; '), texts.some(isDenial) ? MAX_DENIAL_LENGTH : MAX_ERROR_LENGTH) };
}
