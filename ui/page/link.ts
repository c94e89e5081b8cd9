import { parsePoint, parseTime } from '../../libs/history/archive/points.ts';
import { isoOf } from './words.ts';

export interface Link {
  view: string;
  params: Partial<Record<string, string>>;
  /** The first parameter that is not understood. */
  mistake?: { name: string; advice: string };
}

/** A query string reads the `+` of a zone as a space, unless whoever made the link escaped it. */
const SPACE_BEFORE_ZONE = /(?<=:\d\d(\.\d+)?) +(?=\d\d:?\d\d$)/;

/** The parameter as views take it. A moment is fixed on arrival, while a range such as `since=10m` goes on moving. */
function understood(name: string, given: string): [name: string, value: string] {
  const text = given.trim().replace(SPACE_BEFORE_ZONE, '+');
  if (name === 'time' || name === 'at') {
    const point = name === 'at' ? parsePoint(text) : { timeMs: parseTime(text) };
    return 'timeMs' in point ? ['time', isoOf(point.timeMs)] : [name, text];
  }
  if (name === 'from' && !/^\d+$/.test(text)) throw new Error('Give the position of a version, such as 120.');
  if (!['since', 'until', 'resume'].includes(name)) return [name, given];
  if (name === 'until' || text !== 'all') parseTime(text);
  return [name, text];
}

/** Reads the part of an address from `#` on. Its times are those of the command line. */
export function parseLink(hash: string): Link {
  const [, view = '', query = ''] = /^#?\/?([^?]*)(.*)$/s.exec(hash) ?? [];
  const link: Link = { view, params: {} };
  for (const [name, given] of new URLSearchParams(query)) {
    if (given === '') continue;
    try {
      const [known, value] = understood(name, given);
      link.params[known] = value;
    } catch (error) {
      link.params[name] = given;
      link.mistake ??= { name, advice: (error as Error).message };
    }
  }
  return link;
}
