import { expect, test } from 'vitest';
import { installCrds } from '../../../../libs/engine/client/install-crds.ts';
import { defineKind, z } from '../../../../libs/engine/index.ts';
import { migrateStorage } from '../../../../libs/engine/versions/migrate.ts';
import { useCluster } from '../../../support/cluster.ts';
import { eventually, useOperator } from './rig.ts';

const cluster = await useCluster({ crds: false });
const same = ({ spec }) => ({ spec });

test.for(['v1', 'v2'])(
  'with %s stored, an apply drops a field that only the other version defaults',
  async (stored) => {
    const { first, start, apply, get, namespace } = await useOperator(cluster);
    const names = { group: first.crd.spec.group, kind: 'Vault', plural: 'vaults', scope: 'Namespaced' } as const;
    const [size, status] = [z.int().optional(), z.object({})];
    const v1 = { spec: z.object({ size, tier: z.string().optional() }), status };
    const v2 = { spec: z.object({ size, tier: z.string().default('plain'), zone: z.string().default('a') }), status };
    const otherVersions = { v1: { ...v1, toStored: same, fromStored: same } };
    const Vault = defineKind({ ...names, version: 'v2', ...v2, otherVersions });
    if (stored === 'v1') await installCrds(cluster.transport, [defineKind({ ...names, version: 'v1', ...v1 })]);
    const reviewed = new Set<unknown>();
    await start(Vault, (manager) =>
      manager.validates('tier', Vault, ({ spec }) => void reviewed.add(spec.tier).add(spec.zone)),
    );
    const specs = async () => [(await get('v1')).spec, (await get('v2')).spec];

    await apply('v1', { tier: 'gold' });
    await apply('v2', { size: 1, zone: 'b' }, 'other');
    await apply('v1', {});
    expect(await specs()).toEqual([{ size: 1 }, { size: 1, tier: 'plain', zone: 'b' }]);

    // A manager that moves to the other version keeps the value, and can drop it there.
    await apply('v1', { tier: 'gold' });
    await apply('v2', { tier: 'gold' });
    expect((await get('v2')).spec).toEqual({ size: 1, tier: 'gold', zone: 'b' });
    await apply('v1', { size: 1 }, 'other');
    await apply('v2', {});
    expect((await get('v2')).spec).toEqual({ size: 1, tier: 'plain', zone: 'a' });

    await apply('v1', { size: 1, tier: 'gold' });
    await apply('v2', { zone: 'b' }, 'other');
    await apply('v1', { size: 1 });
    expect(await specs()).toEqual([{ size: 1 }, { size: 1, tier: 'plain', zone: 'b' }]);
    await apply('v2', { zone: 'a' }, 'other');
    await apply('v1', { size: 2 });
    expect(reviewed).toEqual(new Set(['gold', 'plain', 'a', 'b']));

    // The API server sends null for the labels while it takes the last one away.
    const labelled = {
      ...Vault.versions.v1,
      metadata: { namespace, name: 'a', labels: { a: 'b' } },
      spec: { size: 1 },
    };
    await cluster.client.apply(labelled, { fieldManager: 'git' });
    expect((await apply('v1', { size: 1 })).metadata.labels).toBeUndefined();
  },
);

/** v1 is stored. Each version has a field of its own in the spec, and another in the status. */
async function lopsided() {
  const operator = await useOperator(cluster);
  const names = { group: operator.first.crd.spec.group, kind: 'Vault', plural: 'vaults', scope: 'Namespaced' } as const;
  const [size, text] = [z.int().optional(), z.string().optional()];
  const v1 = { spec: z.object({ size, notes: text }), status: z.object({ log: text }) };
  const v2 = {
    spec: z.object({ size, tier: z.enum(['plain', 'gold']).optional() }),
    status: z.object({ phase: text }),
  };
  const otherVersions = { v2: { ...v2, toStored: same, fromStored: same } };
  const Vault = defineKind({ ...names, version: 'v1', ...v1, otherVersions });
  const at = (version: string, name: string) => ({
    apiVersion: `${names.group}/${version}`,
    kind: 'Vault',
    metadata: { namespace: operator.namespace, name },
  });
  const patch = (version: string, name: string, merge: object) => cluster.client.patch(at(version, name), { merge });
  await installCrds(cluster.transport, [defineKind({ ...names, version: 'v1', ...v1 })]);
  return { ...operator, Vault, at, patch };
}

test('fields too large to keep are refused, and an object that has them is read-only in the other version', async () => {
  const { Vault, at, patch, start, get, name, namespace } = await lopsided();
  const { client, transport } = cluster;
  const notes = 'x'.repeat(2 ** 18);
  await client.create({ ...at('v1', 'large'), spec: { size: 1, notes } });
  await client.create({ ...at('v1', 'small'), spec: { size: 2, notes: 'n' } });
  const full = { ...at('v1', 'full').metadata, annotations: { a: notes.slice(10), b: 'b' } };
  await client.create({ ...at('v1', 'full'), metadata: full, spec: { size: 3, notes: 'n' } });
  await start(Vault);

  const { items } = await client.list(Vault.versions.v2, { namespace });
  expect(items.map(({ spec }) => spec)).toEqual([{ size: 3 }, { size: 1 }, { size: 2 }]);
  const mark = 'kept.tidelog.dev/abridged';
  expect(Object.keys(items[0].metadata.annotations)).toEqual(['b', mark]);

  const tooLarge = /in v2, .* exceed 256/;
  const creating = () => client.create({ ...at('v1', 'new'), spec: { notes } }, { dryRun: true });
  await eventually(() => expect(creating()).rejects.toThrow(tooLarge));
  await expect(patch('v1', 'small', { spec: { notes } })).rejects.toThrow(tooLarge);
  const path = `/apis/${Vault.apiVersion}/namespaces/${namespace}/vaults/small/status`;
  const body = JSON.stringify({ status: { log: notes } });
  const contentType = 'application/merge-patch+json';
  await expect(transport.request({ method: 'PATCH', path, contentType, body })).rejects.toThrow(tooLarge);

  await expect(patch('v2', 'large', { spec: { size: 5 } })).rejects.toThrow('abridged copy');
  await expect(patch('v2', 'large', { metadata: { annotations: { [mark]: null } } })).rejects.toThrow('abridged copy');
  // The guard is not asked about this write, so the conversion must refuse it.
  await expect(patch('v2', 'large', { metadata: { finalizers: ['tidelog.dev/a'] } })).rejects.toThrow('abridged copy');
  await expect(migrateStorage(transport, name, 'v2', { say: () => {} })).rejects.toThrow(
    /nothing was changed[^]*large/,
  );
  await patch('v1', 'large', { spec: { size: 4 } });
  expect((await get('v1', 'large')).spec).toEqual({ size: 4, notes });

  await patch('v1', 'large', { spec: { notes: 'short' } });
  // The API server starts a patch from its cache of that version, which may lag.
  await eventually(() => patch('v2', 'large', { spec: { size: 5 } }));
  expect((await get('v1', 'large')).spec).toEqual({ size: 5, notes: 'short' });
  await client.delete(at('v1', 'full'));
});

test('a forged annotation gets past neither the schema, a validator nor the status subresource', async () => {
  const { Vault, at, patch, start, get } = await lopsided();
  const { uid } = (await cluster.client.create({ ...at('v1', 'a'), spec: { size: 1 } })).metadata;
  const pod = await start(Vault, (manager) =>
    manager.validates(
      'no-gold',
      Vault.versions.v2,
      ({ spec }, { deny }) => {
        if (spec.tier === 'gold') deny('No gold.');
      },
      { failurePolicy: 'Ignore' },
    ),
  );
  const forge = (path: string[], value: unknown, name = 'a') => {
    const kept = JSON.stringify({ version: 'v2', path, value, uid });
    return patch('v1', name, { metadata: { annotations: { 'kept.tidelog.dev/a': kept } } });
  };
  const gold = { ...at('v2', 'gold'), spec: { tier: 'gold' } };
  await eventually(() => expect(cluster.client.create(gold, { dryRun: true })).rejects.toThrow('No gold.'));
  await expect(forge(['spec', 'tier'], 'gold')).rejects.toThrow('No gold.');
  await expect(forge(['spec', 'tier'], 'lead')).rejects.toThrow('invalid in v2: .spec.tier must be one of');
  await expect(forge(['status', 'phase'], 'Ready')).rejects.toThrow('would change its status in v2');

  // A backup that was taken in the stored version restores.
  await patch('v2', 'a', { spec: { tier: 'plain' } });
  const { metadata, spec } = await get('v1');
  const copy = { ...at('v1', 'b').metadata, annotations: metadata.annotations };
  await cluster.client.create({ ...at('v1', 'b'), metadata: copy, spec });
  expect((await get('v2', 'b')).spec).toEqual({ size: 1, tier: 'plain' });

  // With no pod, only a write that sets a kept field is refused.
  await pod.stop();
  await patch('v1', 'b', { spec: { size: 2 } });
  await expect(forge(['spec', 'tier'], 'lead', 'b')).rejects.toThrow('failed calling webhook "kept-fields');
});
