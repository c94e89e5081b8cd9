import { stringifyExact } from '../../shared/json/exact.ts';
import { keyOfEvent, type RecordedEvent } from '../archive/archive.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';

/** Each checks what it parses, and refuses the bundle if that is not valid. */
interface Parsers {
  line(line: Buffer): RecordedEvent;
  event: UnparsedEvent['parse'];
}

/** How the writer begins the line of an object whose key is plain ASCII. Any other line is parsed whole. */
const HEAD = /^\{"key":"([ !#-[\]-~]+)","source":"([\w./=-]+)","sequence":(\d{1,15}),"time":"(\d{1,21})","event":/;
const MAX_HEAD_BYTES = 256;

/** Converts the lines of a block of events, going by their first bytes. */
export function unparsedLines(parsers: Parsers): (lines: Iterable<Buffer>) => UnparsedEvent[] {
  const parse = parsers.event;
  return (lines) =>
    Array.from(lines, (line) => {
      const head = HEAD.exec(line.toString('latin1', 0, MAX_HEAD_BYTES));
      if (head) {
        const [whole, key, source = '', sequence, time = ''] = head;
        return { source, key, sequence: Number(sequence), time, json: line.subarray(whole.length, -1), parse };
      }
      const { source, sequence, time, event } = parsers.line(line);
      return { source, key: keyOfEvent(event), sequence, time, json: Buffer.from(stringifyExact(event)), parse };
    });
}
