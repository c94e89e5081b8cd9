import { inspect } from 'node:util';

/** A failure whose message tells a person all they need. Commands print it as one line, without a stack. */
export class UserError extends Error {
  override readonly name: string = 'UserError';
}

/** Work was refused for its size or number. It may fit later, but not if it is tried again at once. */
export class OverLimitError extends Error {
  override readonly name: string = 'OverLimitError';
}

/** The text of anything thrown. Node's connection errors for a name with several addresses have only a code. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === 'string' ? error : inspect(error);
  if (typeof error.message !== 'string') return inspect(error.message);
  return error.message || ('code' in error ? String(error.code) : error.name);
}

export function truncate(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}
