import { stringifyExact } from '../../shared/json/exact.ts';
import { truncate } from '../../shared/process/errors.ts';

/** How many characters of a common prefix are shown before two long values differ. */
const LEAD_IN = 10;

/** Two values as JSON. Long ones are cut where they first differ, or the cuts could look the same. */
export function excerpts(before: unknown, after: unknown, width: number): (string | undefined)[] {
  const texts = [before, after].map((value) => (value === undefined ? undefined : stringifyExact(value)));
  const [old = '', fresh = ''] = texts;
  let shared = 0;
  while (shared < old.length && old[shared] === fresh[shared]) shared++;
  const isLong = Math.max(old.length, fresh.length) > width && shared > 2 * LEAD_IN;
  const cut = (text: string): string =>
    truncate(isLong ? `…${text.slice(shared - LEAD_IN).replace(/^[\udc00-\udfff]/, '')}` : text, width);
  return texts.map((text) => text && cut(text));
}
