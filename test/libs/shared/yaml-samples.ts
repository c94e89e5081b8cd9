import fc from 'fast-check';

// Model-written. Each is what follows the head of a manifest. The right answer is whatever kubectl gives.

export const PLAIN =
  String.raw`y Y yes Yes YES yEs n no NO on Off oFF true TRUE tRue ~ null NULL nUll = << 0 -0 +1 00 0644 0o17 0O17
  -0644 08 0_8 09.5 0x1F 0X1f -0x1F 0x_1 0x 0b101 -0b101 0B11 0b2 1_000 1__0 1_ _1 +_1 1e3 1E+3 1e 1.5 1. .5 -.5 . ._5 .5_5 .5_
  1_0.5 1e1_0 12e567 1.2.3 1:30 190:20:30.15 2024-01-02 2024-01-02T03:04:05Z 9007199254740993 9223372036854775807
  -9223372036854775808 0x7fffffffffffffff 123456789012345678901234567890 0x1ffffffffffffffff 1e-400 .Infinity -a ?a :a a:b a#b
  http://a/b?c=d`.split(/\s+/);

export const ACCEPTED = [
  ...PLAIN.map((word) => `a: ${word}`),
  'a: "one\ntwo"',
  "a:\n  b: 'one\n  two\n\nthree'",
  'a:\n  b: [1,\n2, {c: d,\ne: f}\n]',
  'a:\n  - b: {\n  c: d\n  }',
  'a: [one\n two]',
  String.raw`a: ["it\'s", "b\\'", 'c\', d\'e]` + '\n' + String.raw`"f\'": g`,
  'a: [b, c,]\nd: {e, f: , "g":1}',
  'a: [b: c, d]',
  'a: 1\nb: 2\na: 3',
  'yes: a\n0644: b\n1.5: c\n"no": d\n__proto__: e\n? f\n: g\nh  : i',
  'a: &a {b: 1, c: 2}\nd: {<<: *a, b: 3}',
  'a: &a {b: 1, c: 2}\nd:\n  b: 3\n  <<: *a',
  'a: &a {b: 1}\nd: {b: 2, <<: *a, b: 3}',
  'a: &a {80: x, 81: x}\nd: {81: z, <<: *a, "80": z}',
  'a: &a {b: 1}\nc: &c {b: 2, d: 2}\ne: {<<: [*a, *c]}\nf: {<<: *a, <<: *c}',
  'a: &a {b: 1}\nc: &c {<<: *a, d: 2}\ne:\n  !!merge <<: *c',
  'a: {"<<": {b: 1}}\nc: {<<: {d: 1}}',
  'a: &a b\n*a : c\n&d e: f\ng: *d',
  'a:\n- &a b: 1\n  c: *a\n- &a\n  d: 2\n- *a',
  `a: &a {b: c}\nd: [${'*a, '.repeat(150)}]`,
  `a: &a {${Array.from({ length: 90 }, (_, key) => `k${key}: 1`).join()}}\nb: [${'{<<: *a, c: d}, '.repeat(150)}]`,
  'a: !!str 1\nb: !!int "2"\nc: !!float 3\nd: !!bool "yes"\ne: !!null ""\nf: !!binary aGk=\ng: !!str\nh: !!map {}',
  'a: !own 1\nb: !own [1]\nc: !own {d: 1}\ne: ! 1\nf: !own',
  'a: |\n  one\n\n   two\nb: >-\n  one\n  two\nc: |+\n  one\n\nd: |2\n    one\ne: |\nf: 1',
  'a: |\n  b: c\n  <<: d\n  ---\ne: one\n  two',
  String.raw`a: "\0\a\t\e\ \"\\\N\_\L\x41\u00e9\U0001F600"`,
  'a: "one\\\n  two"',
  'a:\tb\t# c\nd: [e,\tf]',
  'a: 1\r\nb: |\r\n  c\r\n  d\r\ne: "f\r\n  g"\r',
  'a: é😀\u00a0b',
];

export const REFUSED = [
  'a: .inf',
  'a: [.NaN]',
  'a: *b',
  'a: &a [*a]',
  'a: {<<: 1}',
  'a: {<<: [[{b: 1}]]}',
  'a: {{ .Values.a }}',
  '[a]: b',
  'a: !!int b',
  'a: b: c',
  'a:\n\tb: c',
  'a: "b',
  'a: [b',
];

const UNITS = [
  '\n',
  '\n',
  ' ',
  'a',
  'a',
  '1',
  '---',
  '...',
  ...`-?:#,[]{}&*!|>'"%@\`\\.\t\r\u0085\u00a0\u2028\u202e\ufeff😀`.match(/[^]/gu)!,
];
const NUMBERS = [0, -1, 0.1, 1.5e-7, 1e-7, 1e21, -1.25e300, 5e-324, 2 ** 53 - 1, 2n ** 62n + 1n, -(2n ** 63n)];

/** Seeded fields for an object, with keys, strings and numbers that YAML could take for something else. */
export function awkwardFields(count: number) {
  const text = fc.oneof(fc.constantFrom(...PLAIN), fc.string({ unit: fc.constantFrom(...UNITS), maxLength: 6 }));
  const drawn = fc.sample(fc.tuple(text, text), { seed: 2026, numRuns: count });
  return [...PLAIN.map((word) => [word, word]), ...drawn].map(([key, value], at) => ({
    map: { [key]: value, ['k'.repeat(at % 10 === 0 ? 1100 : 1)]: [key] },
    list: [value, [value, []], { a: value, b: [{}, null, NUMBERS[at % NUMBERS.length]] }],
    tail: value,
  }));
}
