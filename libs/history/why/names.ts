import { controllerAndKey, type Party } from './links.ts';
import type { Writer } from './writers.ts';

// The page bundles this module, so it must need nothing of Node.

export const NOT_AUTHENTICATED =
  'The user name is not authenticated: anyone who can reach the witness could have sent it.';

/** A witnessed user has the field manager after it, as in `ann (kubectl-edit)`. */
export function nameOfWriter(writer: Writer): string {
  if (writer.certainty === 'unknown') return 'an unknown writer';
  if (writer.certainty === 'proven') return controllerAndKey(writer.run);
  if (writer.certainty === 'inferred') return writer.manager;
  return writer.manager ? `${writer.user} (${writer.manager})` : writer.user;
}

export function isUnauthenticated(writer: Writer | Party): boolean {
  return writer.certainty === 'witnessed' && !writer.isAuthenticated;
}
