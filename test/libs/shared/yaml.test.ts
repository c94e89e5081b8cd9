import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { printYaml } from '../../../cli/commands/policy/output.ts';
import { Terminal } from '../../../cli/output/terminal.ts';
import { parseExact } from '../../../libs/shared/json/exact.ts';
import { splitValues } from '../../../libs/shared/json/scan.ts';
import { yamlLines } from '../../../libs/shared/yaml/format.ts';
import { parseYamlDocuments, YamlError } from '../../../libs/shared/yaml/parse.ts';
import { reconcilerSettings } from '../../../services/reconcilers/settings.ts';
import { useCluster } from '../../support/cluster.ts';
import { scratch } from './http.ts';
import { ACCEPTED, awkwardFields, REFUSED } from './yaml-samples.ts';

const cluster = await useCluster({ crds: false });

const THING = { apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name: 'a' } };
const manifest = (body: string) => `apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n${body}\n`;

async function readByKubectl(text: string) {
  const json = await cluster.kubectl(['patch', '--local', '--type=merge', '-p={}', '-f', '-', '-o', 'json'], text);
  return splitValues(json).map((part) => parseExact(part));
}

test('each sample means what it means to kubectl', async () => {
  const theirs = await readByKubectl(ACCEPTED.map(manifest).join('---\n'));
  expect(ACCEPTED.map((body) => [body, ...parseYamlDocuments(manifest(body))])).toEqual(
    ACCEPTED.map((body, index) => [body, theirs[index]]),
  );
});

test.concurrent.for([
  ['JSON objects in a row', JSON.stringify({ ...THING, a: '}"' }, null, '\t').repeat(2)],
  ['JSON and then YAML', `${JSON.stringify(THING)}\n---\n${manifest('a: 1')}`],
  ['joined files', ['', '---\n\ufeff', '---#a\n', '--- \r\n---\n'].map((line) => line + manifest('a: 1')).join('')],
] as const)('a stream is split as kubectl splits it: %s', async ([, text], { expect }) => {
  expect(parseYamlDocuments(text)).toEqual(await readByKubectl(text));
});

test.concurrent.for(REFUSED)('%j is refused, as by kubectl', async (body, { expect }) => {
  expect(() => parseYamlDocuments(manifest(body))).toThrow(YamlError);
  await expect(readByKubectl(manifest(body))).rejects.toThrow('error parsing STDIN');
});

test('what is printed reads back the same in kubectl, here and in YAML 1.2', async () => {
  const objects = awkwardFields(1500).map((fields) => ({ ...THING, ...fields }));
  const printed = objects.map((object, index) => {
    let text = '';
    const screen = { isTTY: false, hasColors: () => false, write: (line: string) => (text += line) };
    printYaml([object], new Terminal(screen), index % 2 === 0);
    return text;
  });
  expect(await readByKubectl(printed.join('---\n'))).toEqual(objects);
  expect(parseYamlDocuments(printed.join('---\n'))).toEqual(objects);
  expect(printed.slice(0, 500).map((each) => parse(each).map)).toEqual(objects.slice(0, 500).map(({ map }) => map));
});

test('a text that needs quotes keeps its lines, so that a diff shows the one that changed', () => {
  expect(yamlLines({ a: 'all:\n\tcc \n  ld\r\n' })).toEqual(['a: "all:\\n\\', '  \\tcc \\n\\', '  \\  ld\\r\\n"']);
});

/** Each level has nine aliases of the one before. */
function multiplied(leaf: string, wrap: (aliases: string) => string, levels = 12) {
  const lines = Array.from({ length: levels }, (_, at) => `a${at + 1}: &a${at + 1} ${wrap(`*a${at}, `.repeat(9))}`);
  return [`a0: &a0 ${leaf}`, ...lines].join('\n');
}

test.each([
  ['empty lists', multiplied('[]', (aliases) => `[${aliases}]`)],
  ['merges', multiplied('{}', (aliases) => `{<<: [${aliases}]}`)],
  [
    'merged keys',
    `${'{<<: '.repeat(400)}{${Array.from({ length: 2000 }, (_, key) => `k${key}`).join()}${'}'.repeat(401)}`,
  ],
  ['long strings', multiplied('x'.repeat(5000), (aliases) => `[${aliases}]`, 4)],
  ['long keys', multiplied(`{${'x'.repeat(5000)}: 1}`, (aliases) => `[${aliases}]`, 4)],
  ['many documents', `${multiplied('x'.repeat(5000), (aliases) => `[${aliases}]`, 3)}\n---\n`.repeat(9)],
])('a small file cannot multiply %s without limit', (_name, text) => {
  expect(() => parseYamlDocuments(text)).toThrow(/merges expand to more than 16 ?MiB/);
});

test('a settings file is read in the same way, and its aliases are held to its own limit', (context) => {
  const files = scratch(context);
  const read = (text: string) => reconcilerSettings.settings.parse(files.write('settings.yaml', text));
  expect(read('prune: yes\nmode: 0644\nzones: [a,\nb]')).toEqual({ prune: true, mode: 420, zones: ['a', 'b'] });
  expect(() => read(multiplied('[]', (aliases) => `[${aliases}]`, 5))).toThrow(/merges expand to more than 64/);
});
