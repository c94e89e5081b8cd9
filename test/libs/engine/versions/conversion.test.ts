import fc from 'fast-check';
import { expect, test } from 'vitest';
import { conditionsSchema, coreSchemas, defineKind, z } from '../../../../libs/engine/index.ts';
import { arbitraryOf } from '../../../../libs/engine/versions/arbitraries.ts';
import { Converter } from '../../../../libs/engine/versions/converter.ts';
import { movedEntries } from '../../../../libs/engine/versions/managed-fields.ts';
import type { CustomResourceDefinition } from '../../../../libs/resources/schema/define-kind.ts';
import { toStructuralSchema } from '../../../../libs/resources/schema/from-zod.ts';
import { toJson, type JsonObject } from '../../../../libs/shared/json/values.ts';
import { checkRoundTrips } from '../../../../sandbox/testing/index.ts';

const names = { group: 'example.com', kind: 'Vault', plural: 'vaults', scope: 'Namespaced', version: 'v1' } as const;
const port = z.object({ name: z.string(), number: z.int() });
const keyed = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] };
const same = ({ spec }) => ({ spec });

function define(v1: z.ZodRawShape, v2: z.ZodRawShape, toStored = same, fromStored = same) {
  const otherVersions = { v2: { spec: z.object(v2), toStored, fromStored } };
  return defineKind({ ...names, spec: z.object(v1), status: z.object({ count: z.int().optional() }), otherVersions });
}

const at = (version: string, spec: object, more = {}) => ({
  apiVersion: `example.com/${version}`,
  kind: 'Vault',
  metadata: { name: 'a' },
  spec,
  ...more,
});

function converterOf({ crd }: { crd: CustomResourceDefinition }, installed?: { crd: CustomResourceDefinition }) {
  const converter = Object.assign(new Converter(crd), { installed: installed?.crd });
  return async (object, version: string) =>
    toJson(await converter.convert(object, `example.com/${version}`)) as JsonObject;
}

const Sized = define(
  { size: z.string().regex(/^\d+Gi$/), id: z.int().optional() },
  {
    storage: z.object({ gi: z.int().min(0) }),
    uid: z.int().optional(),
    backup: z.object({ at: z.string(), keep: z.int().optional() }).optional(),
  },
  ({ spec }) => ({ spec: { size: `${spec.storage.gi}Gi`, id: spec.uid } }),
  ({ spec }) => ({ spec: { storage: { gi: Number(/^(\d+)Gi$/.exec(spec.size)![1]) }, uid: spec.id } }),
);

test('a field that the other version lacks comes back, and leaves no annotation', async () => {
  const convert = converterOf(Sized);
  const original = at('v2', { storage: { gi: 2 }, backup: { at: 'noon', keep: 3 } }, { status: { count: 1 } });
  const stored = await convert(original, 'v1');
  expect(stored).toMatchObject({ spec: { size: '2Gi' }, status: { count: 1 } });
  expect(Object.keys(stored.metadata.annotations)).toHaveLength(2);
  expect(await convert(stored, 'v2')).toEqual(original);
  expect((await convert({ ...stored, spec: { size: '5Gi' } }, 'v2')).spec).toEqual({
    ...original.spec,
    storage: { gi: 5 },
  });
});

test('an edit in the other version wins over the value that was kept', async () => {
  const convert = converterOf(Sized);
  const seen = await convert(at('v1', { size: '007Gi' }), 'v2');
  expect((await convert(seen, 'v1')).spec).toEqual({ size: '007Gi' });
  expect(await convert({ ...seen, spec: { storage: { gi: 8 } } }, 'v1')).toEqual(at('v1', { size: '8Gi' }));
});

test('a kept field follows its item, and goes with a parent that is deleted', async () => {
  const tls = z.object({ on: z.boolean() });
  const convert = converterOf(
    define(
      { ports: z.array(port).meta(keyed), tls: tls.optional() },
      {
        ports: z.array(port.extend({ udp: z.boolean().optional() })).meta(keyed),
        tls: tls.extend({ ca: z.string() }).optional(),
      },
    ),
  );
  const ports = [
    { name: 'a', number: 1, udp: true },
    { name: 'b', number: 2, udp: false },
  ];
  const stored = await convert(at('v2', { ports, tls: { on: true, ca: 'x' } }), 'v1');
  const edited = {
    ...stored,
    spec: {
      ports: [
        { name: 'c', number: 3 },
        { name: 'a', number: 9 },
      ],
    },
  };
  expect(await convert(edited, 'v2')).toEqual(
    at('v2', {
      ports: [
        { name: 'c', number: 3 },
        { name: 'a', number: 9, udp: true },
      ],
    }),
  );
});

test('64-bit integers keep their digits when a conversion moves them', async () => {
  const stored = await converterOf(Sized)(at('v2', { storage: { gi: 1 }, uid: 9_007_199_254_740_993n }), 'v1');
  expect(stored).toEqual(at('v1', { size: '1Gi', id: 9_007_199_254_740_993n }));
});

test('fields of a newer schema pass by name if both versions have them, and are otherwise kept', async () => {
  const [size, extra] = [z.int(), z.string().optional()];
  const rebuild = ({ spec }) => ({ spec: { size: spec.size } });
  const newer = define({ size, both: extra, one: extra }, { size, both: extra });
  const convert = converterOf(define({ size }, { size }, rebuild, rebuild), newer);
  const seen = await convert(at('v1', { size: 1, both: 'b', one: 'o' }), 'v2');
  expect(seen.spec).toEqual({ size: 1, both: 'b' });
  expect((await convert({ ...seen, spec: { size: 2 } }, 'v1')).spec).toEqual({ size: 2, one: 'o' });
});

test('an object without a required field converts to one without what depends on it', async () => {
  const convert = converterOf(Sized);
  expect((await convert(at('v1', { id: 4 }), 'v2')).spec).toEqual({ uid: 4 });
  expect((await convert(at('v2', { uid: 4 }), 'v1')).spec).toEqual({ id: 4 });
  const bare = { apiVersion: 'example.com/v1', kind: 'Vault' };
  expect(await convert(bare, 'v2')).toEqual({ ...bare, apiVersion: 'example.com/v2', metadata: {} });
});

test('a conversion changes labels and annotations, and no other metadata', async () => {
  const withMetadata = (metadata: object) =>
    converterOf(define({}, {}, same, () => ({ spec: {}, metadata })))(at('v1', {}), 'v2');
  expect((await withMetadata({ name: 'b', labels: { a: 'b' } })).metadata).toEqual({ name: 'a', labels: { a: 'b' } });
  const convert = converterOf(
    define({}, {}, same, () => ({ spec: {}, metadata: { annotations: { a: null, c: '3' } } })),
  );
  const annotated = at('v1', {}, { metadata: { annotations: { a: '1', b: '2' } } });
  expect((await convert(annotated, 'v2')).metadata).toEqual({ annotations: { b: '2', c: '3' } });
  await expect(withMetadata({ labels: { a: 'b c' } })).rejects.toThrow('the label "a" is not valid');
});

test('an annotation that was tampered with sets no value of another type, and nothing beside the content', async () => {
  const kept = (path: string[], value: unknown) => JSON.stringify({ version: 'v2', path, value, lostParents: 5 });
  const annotations = {
    'kept.tidelog.dev/a': kept(['spec', 'uid'], 'text'),
    'kept.tidelog.dev/b': kept(['metadata', 'name'], 'b'),
    'kept.tidelog.dev/c': '{',
  };
  const seen = await converterOf(Sized)(at('v1', { size: '1Gi' }, { metadata: { name: 'a', annotations } }), 'v2');
  expect(seen).toEqual(
    at('v2', { storage: { gi: 1 } }, { metadata: { name: 'a', annotations: { 'kept.tidelog.dev/c': '{' } } }),
  );
});

test('a forged annotation cannot make the versions disagree, and the true ones beside it stay', async () => {
  const convert = converterOf(Sized);
  const original = at('v2', { storage: { gi: 1 }, backup: { at: 'noon', keep: 3 } });
  const stored = await convert(original, 'v1');
  for (const value of [999, undefined]) {
    const forged = JSON.stringify({ version: 'v2', path: ['spec', 'storage', 'gi'], value, inverse: 1 });
    const annotations = { ...stored.metadata.annotations, 'kept.tidelog.dev/a': forged };
    expect(await convert({ ...stored, metadata: { name: 'a', annotations } }, 'v2')).toEqual(original);
  }
});

test('a kept field of the status holds only for the object that it was taken from', async () => {
  const [spec, status] = [z.object({}), z.object({ phase: z.string().optional() })];
  const otherVersions = { v2: { spec, status, toStored: same, fromStored: same } };
  const convert = converterOf(defineKind({ ...names, spec, status: z.object({}), otherVersions }));
  const stored = await convert(at('v2', {}, { metadata: { uid: 'a' }, status: { phase: 'Ready' } }), 'v1');
  expect((await convert(stored, 'v2')).status).toEqual({ phase: 'Ready' });
  const metadata = { annotations: stored.metadata.annotations, uid: 'b' };
  expect((await convert({ ...stored, metadata }, 'v2')).status).toEqual({});
});

test('whatever the functions drop, every object comes back whole', async () => {
  const rich = { ...coreSchemas, free: z.unknown().optional(), none: z.string().nullable() };
  const poor = { env: z.array(z.object({ name: z.string() })).meta(keyed), tolerations: z.array(z.object({})) };
  const convert = converterOf(define(poor, rich));
  const specs = arbitraryOf(toStructuralSchema(z.object(rich), 'spec'), 'spec');
  const property = fc.asyncProperty(specs, async (spec) => {
    const original = toJson(at('v2', spec as object));
    expect(await convert(await convert(original, 'v1'), 'v2')).toEqual(original);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('generated values are those that zod accepts', () => {
  const schema = z.object({
    conditions: conditionsSchema,
    quantity: coreSchemas.quantity,
    texts: z.object({
      a: z.email(),
      b: z.url(),
      c: z.uuid(),
      d: z.iso.datetime(),
      e: z.iso.duration(),
      f: z.ipv4(),
      g: z.cidrv4(),
    }),
    name: z
      .string()
      .min(3)
      .max(20)
      .regex(/^[a-z]([-a-z0-9]*[a-z0-9])?$/i),
    numbers: z.object({ a: z.int().positive(), b: z.number().gt(0).lt(1), c: z.int().multipleOf(5).max(-3) }),
    choice: z.enum(['a', 'b']).nullable(),
    either: z.union([z.literal('auto'), z.int().min(1).max(5)]),
    map: z.record(z.string(), z.array(z.boolean()).min(1)),
  });
  for (const value of fc.sample(arbitraryOf(toStructuralSchema(schema, 'spec'), 'spec'), { seed: 1, numRuns: 50 }))
    expect(schema.safeParse(value).error?.message).toBeUndefined();
});

test('the round-trip check names the lost field, with a small object', async () => {
  await expect(checkRoundTrips(Sized)).rejects.toThrow(
    /from v2 through v1: spec.backup.at was "" and came back absent.*\n.*seed 1: \{"spec":\{"storage":\{"gi":0\},"backup":\{"at":""\}\}\}$/,
  );
  await expect(checkRoundTrips(Sized, { annotated: ['spec.backup'] })).rejects.toThrow(/spec.size was "0\dGi"/);
  await checkRoundTrips(Sized, { annotated: ['spec.backup', 'spec.size'], runs: 50 });
  await expect(checkRoundTrips(define({}, {}, async () => ({ spec: {} })))).rejects.toThrow('cannot be async');
});

test.for([
  [{ otherVersions: { v1: {} } }, 'as its stored version and in otherVersions'],
  [{ otherVersions: { v2: { spec: z.object({}) } } }, 'needs a spec, and the functions'],
  [{ otherVersions: { V2: {} } }, '"V2" cannot be a version'],
  [{ scale: { specReplicasPath: '.spec.size' } }, 'the schema has no z.int() there'],
] as const)('the definition %j is refused', ([more, problem]) => {
  expect(() => defineKind({ ...names, spec: z.object({ size: z.number() }), ...(more as object) })).toThrow(problem);
});

test('managed fields that move to another version keep the fields that it has, in one entry', () => {
  const entry = (apiVersion: string, fieldsV1: object) => ({ manager: 'm', operation: 'Update', apiVersion, fieldsV1 });
  const schema = toStructuralSchema(z.object({ spec: z.object({ a: z.int(), b: z.int(), c: z.object({}) }) }), 'Vault');
  const labels = { 'f:metadata': { 'f:labels': { 'f:x': {} } } };
  const old = entry('v1', { ...labels, 'f:spec': { 'f:a': {}, 'f:old': {}, 'f:c': { 'f:old': {} } } });
  expect(movedEntries([old, entry('v2', { 'f:spec': { 'f:b': {} } })], 'v1', 'v2', schema)).toEqual([
    entry('v2', { ...labels, 'f:spec': { 'f:a': {}, 'f:b': {} } }),
  ]);
});
