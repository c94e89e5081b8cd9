import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseLink } from '../../ui/page/link.ts';
import { shorten } from '../../ui/page/timeline/shorten.ts';

test.for([
  ['time=2026-03-14T10:30:00+01:00', { time: '2026-03-14T09:30:00.000Z' }],
  ['time=2026-03-14+10:30%2B0100', { time: '2026-03-14T09:30:00.000Z' }],
  ['at=2026-03-14T10:30:00.5+01:00', { time: '2026-03-14T09:30:00.500Z' }],
  [
    'since=2026-03-14+10:30&until=2026-03-14T11:00+01:00',
    { since: '2026-03-14 10:30', until: '2026-03-14T11:00+01:00' },
  ],
  ['since=10m&at=12&from=&search=a+b+', { since: '10m', at: '12', search: 'a b ' }],
] as const)('a link with %s is understood', ([query, params]) => {
  expect(parseLink(`#/object?${query}`)).toEqual({ view: 'object', params });
});

test.for(['time=yesterday', 'time=12', 'at=soon', 'from=10m', 'since=10x', 'until=all'])('%s is a mistake', (query) => {
  expect(parseLink(`#/object?${query}`).mistake).toEqual({
    name: query.split('=')[0],
    advice: expect.stringMatching(/^Give /),
  });
});

test('names that differ anywhere are shortened differently, and fit', () => {
  const choice = fc.constantFrom('a', 'b', 'ab');
  const name = fc.tuple(choice, choice, choice).map((parts) => `shop/${parts.join('-a-long-shared-stretch-of-text-')}`);
  const property = fc.property(fc.uniqueArray(name), (names) => {
    const labels = names.map((each) => shorten(each, names, (text) => text.length <= 24));
    expect(new Set(labels).size).toBe(names.length);
    for (const label of labels) expect(label.length).toBeLessThanOrEqual(24);
  });
  fc.assert(property, { seed: 21, numRuns: 200 });
});
