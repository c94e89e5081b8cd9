import { chmodSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { createConstraintClient } from '../../../../libs/policy/constraints/client.ts';
import { locateOpa } from '../../../../libs/policy/constraints/rego/locate.ts';
import { renameModule } from '../../../../libs/policy/constraints/rego/rename.ts';
import { ProviderCache } from '../../../../libs/policy/external-data/provider-cache.ts';
import { parseJson, type JsonObject } from '../../../../libs/shared/json/values.ts';
import { listen, scratch } from '../../shared/http.ts';
import { constraintOf, linesOf, load, rule, startClient, templateOf } from './constraint-helpers.ts';

const checker = createConstraintClient({
  providers: new ProviderCache({}),
  disableOpaBuiltin: ['time.now_ns', 'upper'],
});
afterAll(() => checker.close());

const errorsOf = (rego: string, parts = {}) => checker.checkTemplate(templateOf('Probe', rego, parts));
const withImport = (path: string) => rule('msg := "m"').replace('\n', `\nimport ${path}\n`);
const OTHER = `t${'0'.repeat(32)}`;

describe.concurrent('a template cannot reach', () => {
  test.for([
    ['the network', 'msg := http.send({}).body', /http\.send is not available/],
    ['it by brackets', 'msg := http["send"]({}).body', /http\.send is not available/],
    ['it by replacing a function', 'msg := count({}) with count as http.send', /http\.send is not available/],
    ['it behind a variable', 'http = {"send": 1}; msg := count({}) with count as http.send', /not available/],
    ['names', 'msg := net.lookup_ip_addr("localhost")', /net\.lookup_ip_addr is not available/],
    ['a schema to fetch', 'msg := json.match_schema({}, {})', /json\.match_schema is not available/],
    ['the environment', 'msg := opa.runtime().env.HOME', /opa\.runtime is not available/],
    ['a disabled built-in', 'msg := time.now_ns()', /time\.now_ns is not available/],
    ['a disabled built-in of one word', 'msg := upper("a")', /undefined function upper/],
    ['that behind a variable', 'upper = 1; msg := lower("a") with lower as upper', /upper is not available/],
    ['all data', 'msg := data', /data cannot be read/],
    ['data by a variable', 'k := "templates"; msg := data[k]', /data cannot be read/],
    ['data by walking it', 'walk(data, [_, msg])', /data cannot be read/],
    ['another template', `msg := data.templates.${OTHER}.main.violation[_]`, /cannot be read/],
    ["another template's libs", `msg := data["templates"].${OTHER}.lib.a.b`, /cannot be read/],
    ['them by an escape', 'msg := data["\\u0074emplates"][_]', /cannot be read/],
    ['them deep in a term', 'msg := [{"a": {x | x := input[data.templates[_]]}}][0]', /cannot be read/],
    ['them in a with', 'msg := input.a with input.a as data.templates', /cannot be read/],
    ['them as the target of a with', 'msg := "a" with data.tidelog as {}', /cannot be read/],
    ['our own modules', 'msg := data.tidelog.review.results', /cannot be read/],
  ] as const)('%s', async ([, body, message], { expect }) => {
    expect(await errorsOf(rule(body))).toContainEqual({
      code: 'ingest_error',
      message: expect.stringMatching(message),
      location: 'rego:3',
    });
  });

  test.for(['data', 'data.templates as t', 'data.tidelog.provider'])(
    'anything by import %s',
    async (path, { expect }) => {
      expect(await errorsOf(withImport(path))).toMatchObject([
        { message: expect.stringContaining('cannot be imported') },
      ]);
    },
  );

  test.for([
    ['an else', 'package lib.a\nx = 1 { false } else = data.templates { true }'],
    ['a head', 'package lib.a\nx[data.templates] { true }'],
    ['an every', 'package lib.a\nimport future.keywords\nx { every y in data.templates { y } }'],
    ['a some', 'package lib.a\nimport future.keywords\nx { some y in data.templates; y }'],
  ] as const)('another template from %s of a lib', async ([, lib], { expect }) => {
    const [error] = await errorsOf(rule('msg := "m"'), { libs: [lib] });
    expect(error).toMatchObject({ message: expect.stringContaining('data.templates cannot be read') });
    expect(error?.location).toMatch(/^libs\[0]:\d$/);
  });
});

test('a schema in a METADATA comment is refused before anything fetches it', async () => {
  let requests = 0;
  const address = await listen(
    { onTestFinished },
    createServer((_, response) => response.end(`{"n":${++requests}}`)),
  );
  const comment = `# METADATA\n# schemas:\n# - input: {"$ref": "http://${address}/schema"}\n`;
  const errors = await errorsOf(rule('msg := input.a').replace('\n', `\n${comment}`));
  expect(errors).toMatchObject([{ message: 'a METADATA comment cannot have schemas' }]);
  expect(requests).toBe(0);
});

test('a check compiles, names the line in the words of the author, and stores nothing', async () => {
  const libs = ['package lib.a\nf(x) = x', 'package lib.b\n\ng(x) = y { y := data.lib.a.missing(x) }'];
  expect(await errorsOf(rule('msg := "m"'), { libs })).toEqual([
    { code: 'ingest_error', message: 'rego_type_error: undefined function data.lib.a.missing', location: 'libs[1]:3' },
  ]);
  expect(await errorsOf(rule('msg := "m"'))).toEqual([]);
  expect(checker.templateStatus('probe')).toBeUndefined();
});

test('the inventory and external_data can be withdrawn', async () => {
  const { client } = startClient({ enableReferentialRules: false });
  const messageFor = async (body: string) => (await client.checkTemplate(templateOf('A', rule(body))))[0]?.message;
  expect(await messageFor('msg := data.inventory.cluster')).toMatch(/referential rules are off/);
  expect(await messageFor('msg := external_data({})')).toMatch(/undefined function external_data/);
});

test('renaming leaves strings, comments, fields and lines alone', () => {
  const body =
    '# data.lib.a "\nx = ["data.lib.a", `\ndata.lib`, input.data.lib, data.lib.a, data["lib"].a, data.library]';
  expect(
    renameModule(`# a\npackage lib["a"].b\n${body}`, { id: 'X', isMain: false, isV1: false, externalData: true }),
  ).toBe(
    '# a\npackage templates.X.lib["a"].b\n# data.lib.a "\nx = ["data.lib.a", `\ndata.lib`, input.data.lib, ' +
      'data.templates.X.lib.a, data.templates.X["lib"].a, data.library]',
  );
});

test('rego.v1 can be imported, libs resolve at every depth, and integers print as integers', async () => {
  const { client } = startClient();
  const libs = ['package lib.names\nfirst := "deep"'];
  const v1 = 'package a\nimport rego.v1\nviolation contains {"msg": [[data.lib.names.first]][0][0]} if true';
  const keywords =
    '\ufeffpackage a # b\r\nimport future.keywords.in\r\nimport rego.v1\r\nviolation[{"msg": "v1"}] if 1 in [1]\r\n';
  client.upsertTemplate(templateOf('A', v1, { libs }));
  client.upsertTemplate(templateOf('B', keywords, { version: 'v1' }));
  client.upsertTemplate(
    templateOf('C', rule('msg := sprintf("%v %v", [input.review.object.n, input.parameters.n - 1])')),
  );
  for (const kind of ['A', 'B']) client.upsertConstraint(constraintOf(kind, kind.toLowerCase()));
  client.upsertConstraint(constraintOf('C', 'c', { parameters: { n: 9223372036854775807n } }));
  await client.settled();
  const object = parseJson('{"apiVersion":"v1","kind":"Pod","n":[1000680000,9007199254740993]}') as JsonObject;
  expect(await linesOf(client, object)).toEqual([
    'a: deep',
    'b: v1',
    'c: [1000680000, 9007199254740993] 9223372036854775806',
  ]);
});

test('templates that arrive together share processes, and each gets the verdict that it would get alone', async () => {
  const folder = scratch({ onTestFinished });
  const calls = folder.write('calls', '');
  const opa = folder.write('opa', `#!/bin/sh\necho "$1" >> '${calls}'\nexec '${await locateOpa(undefined)}' "$@"\n`);
  chmodSync(opa, 0o755);
  const { client } = startClient({ opa });
  const countOf = (command: string) =>
    readFileSync(calls, 'utf8')
      .split('\n')
      .filter((line) => line === command).length;
  const withLibs = (kind: string, ...libs: string[]) =>
    templateOf(kind, rule(`msg := data.lib.a.x # ${kind}`), { libs });
  const good = 'package lib.a\nx = count(data.inventory.cluster.v1.Node)';
  const kinds = Array.from({ length: 12 }, (_, n) => `Good${n}`);
  for (const kind of kinds) client.upsertTemplate(withLibs(kind, good));
  await client.settled();
  expect(countOf('parse')).toBe(kinds.length + 1);
  expect(countOf('check')).toBeLessThan(kinds.length);
  for (const kind of kinds) expect(client.readsOf(kind).inventory).toEqual([{ apiVersion: 'v1', kind: 'Node' }]);

  const prying = 'package lib.b\nx = data.templates';
  const mixed = [
    withLibs('Fine', good),
    withLibs('Unsafe', 'package lib.a\nx = y'),
    withLibs('Lacking'),
    withLibs('Prying', prying),
    withLibs('Second', good, prying),
    withLibs('Unknown', good, 'package lib.b\nx = nothing(1)'),
  ];
  for (const template of mixed) client.upsertTemplate(template);
  await client.settled();
  const errors = mixed.map(({ metadata }) => client.templateStatus(metadata.name)?.errors);
  expect(errors.map((each) => each?.[0]?.location)).toEqual([
    undefined,
    'libs[0]:2',
    undefined,
    'libs[0]:2',
    'libs[1]:2',
    'libs[1]:2',
  ]);
  expect(errors).toEqual(await Promise.all(mixed.map((template) => checker.checkTemplate(template))));
});

test('code that passes the gate but not the server keeps no other template out', async () => {
  const lenient = `#!/bin/sh\n[ "$1" = check ] || exec '${await locateOpa(undefined)}' "$@"\n`;
  const opa = scratch({ onTestFinished }).write('opa', lenient);
  chmodSync(opa, 0o755);
  const { client } = startClient({ opa });
  await load(client, { Odd: rule('msg := nothing'), Plain: rule('msg := "plain"') });
  expect(client.templateStatus('odd')).toMatchObject({
    enforced: false,
    errors: [{ message: expect.stringMatching(/opa ended.*rego:3: .*unsafe/s) }],
  });
  expect(await linesOf(client)).toEqual(['plain: plain']);
});
