import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { isMap, isScalar, parseDocument, stringify, type YAMLMap } from 'yaml';
import { z } from 'zod';
import { FEATURE_KINDS } from '../../libs/resources/crds.ts';
import { PauseSet } from '../../libs/resources/pause-set.ts';
import { VERSION } from '../../libs/shared/process/version.ts';
import { chartValues } from '../../scripts/chart-values.ts';
import { CHART } from './chart.ts';

// "npm run chart" rewrites the files that these tests compare.

const read = (file: string) => readFileSync(join(CHART, file), 'utf8');

test("the chart's CRDs are those of the code", async () => {
  const files = Object.entries({ ...FEATURE_KINDS, pauses: [PauseSet] }).flatMap(([feature, kinds]) =>
    kinds.map(({ crd }) => ({ crd, path: join(feature, `${crd.metadata.name}.yaml`) })),
  );
  for (const { crd, path } of files) {
    const text = stringify(crd, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
    await expect(`# Written by "npm run chart".\n${text}`).toMatchFileSnapshot(join(CHART, 'files/crds', path));
  }
  const present = readdirSync(join(CHART, 'files/crds'), { recursive: true, encoding: 'utf8' });
  expect(present.filter((path) => path.endsWith('.yaml') && !files.some((file) => file.path === path))).toEqual([]);
});

test('the schema is that of scripts/chart-values.ts', async () => {
  const schema = z.toJSONSchema(chartValues, { target: 'draft-7' });
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot(join(CHART, 'values.schema.json'));
});

test('every value has a default that fits the schema, and a comment where it is declared', () => {
  const text = read('values.yaml');
  const document = parseDocument(text);
  expect(chartValues.safeParse(document.toJS()).error).toBeUndefined();
  const hasComment = (offset: number) => text.slice(0, offset).trimEnd().split('\n').at(-1)?.trim().startsWith('#');
  const unexplained = (map: YAMLMap, path: string): string[] =>
    map.items.flatMap(({ key, value }) => {
      const name = isScalar(key) ? String(key.value) : '';
      if (isMap(value) && !value.flow && name !== 'securityContext') return unexplained(value, `${path}${name}.`);
      return isScalar(key) && hasComment(key.range?.[0] ?? 0) ? [] : [path + name];
    });
  expect(unexplained(document.contents as YAMLMap, '')).toEqual([]);
});

test("the chart's versions are the package's", () => {
  expect(parseDocument(read('Chart.yaml')).toJS()).toMatchObject({ version: VERSION, appVersion: VERSION });
});
