import { createHash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { storageOf, versionsOf } from '../../resources/schema/crd-parts.ts';
import { ApiError, isConflict } from '../../shared/kube/errors.ts';
import { keyOf, type StoredMeta } from '../../shared/kube/objects.ts';
import type { KubeTransport } from '../../shared/kube/transport.ts';
import { messageOf, UserError } from '../../shared/process/errors.ts';
import { forEachLimited } from '../../shared/process/tasks.ts';
import { crdPath, getCrd, patchCrd, storedVersionsOf, type InstalledCrd } from '../client/installed-crds.ts';
import { isAbridged } from './abridged.ts';
import { listMetadata, patchMetadata, resourceAt, WRITES_IN_FLIGHT } from './objects.ts';

export interface MigrateOptions {
  say: (line: string) => void;
  /** How long a change of a CRD takes to reach every API server, and the writes before it to end. */
  settleMs?: number | undefined;
}

const SETTLE_MS = 5000;
const MAX_PASSES = 4;
const DISCOVERY_TIMEOUT_MS = 60_000;

export function someOf(lines: string[]): string {
  const more = lines.length > 5 ? [`and ${lines.length - 5} more`] : [];
  return [...lines.slice(0, 5), ...more].map((line) => `\n  ${line}`).join('');
}

function listAll(transport: KubeTransport, crd: InstalledCrd): Promise<StoredMeta[]> {
  return listMetadata(
    transport,
    { resource: resourceAt(crd, storageOf(crd)) },
    ({ namespace, name, uid, resourceVersion }) => ({
      namespace,
      name,
      uid,
      resourceVersion,
    }),
  );
}

/** Once the stored version has moved, every write in another one needs the conversion, so that is tried first. */
async function moveStorage(transport: KubeTransport, name: string, to: string): Promise<InstalledCrd> {
  for (;;) {
    const crd = await getCrd(transport, name);
    if (storageOf(crd) === to) return crd;
    const served = versionsOf(crd).flatMap((version) => (version.served ? version.name : []));
    if (!served.includes(to))
      throw new UserError(`${name} serves ${served.join(' and ')}, but not ${to}. Run a release that has ${to} first.`);
    const tooLarge = await listMetadata(transport, { resource: resourceAt(crd, to) }, (metadata) =>
      isAbridged(metadata) ? keyOf(metadata) : undefined,
    ).catch((error: unknown) => {
      throw new UserError(`Cannot list ${name} in ${to}, so nothing was changed: ${messageOf(error)}`, {
        cause: error,
      });
    });
    if (tooLarge.length > 0) {
      throw new UserError(
        `In some objects, the fields that ${to} lacks are too large to keep, so nothing was changed. ` +
          `Make them smaller in ${storageOf(crd)}, and run this again:${someOf(tooLarge.sort())}`,
      );
    }
    const versions = versionsOf(crd).map((version) => ({ ...version, storage: version.name === to }));
    const moved = await patchCrd(transport, crd, { to: { ...crd, spec: { ...crd.spec, versions } } });
    if (moved) return moved;
  }
}

/** Discovery shows a digest of the version in which the API server stores a kind. */
async function awaitStorage(transport: KubeTransport, crd: InstalledCrd): Promise<void> {
  const { apiVersion, kind, plural } = resourceAt(crd, storageOf(crd));
  const wanted = createHash('sha256').update(`${apiVersion}/${kind}`).digest().subarray(0, 8).toString('base64');
  for (const deadline = performance.now() + DISCOVERY_TIMEOUT_MS; performance.now() < deadline; await delay(100)) {
    const { resources } = await transport.json<{ resources: { name: string; storageVersionHash?: string }[] }>({
      method: 'GET',
      path: `/apis/${apiVersion}`,
    });
    if ((resources.find(({ name }) => name === plural)?.storageVersionHash ?? wanted) === wanted) return;
  }
  throw new UserError(`The API server has not begun to store ${crd.metadata.name} in ${apiVersion}. Run this again.`);
}

/**
 * The API server stores an unchanged object again only if its version differs. The status subresource, where there is
 * one, lets no mutating webhook change the spec. An object that someone else wrote meanwhile needs no rewrite.
 */
async function rewriteAll(transport: KubeTransport, crd: InstalledCrd): Promise<number> {
  const version = versionsOf(crd).find(({ storage }) => storage);
  const resource = resourceAt(crd, storageOf(crd));
  const subresource = version?.subresources?.status && 'status';
  const refusals: string[] = [];
  let rewritten = 0;
  await forEachLimited(await listAll(transport, crd), WRITES_IN_FLIGHT, async (object) => {
    try {
      const resourceVersion = await patchMetadata(transport, resource, object, { subresource });
      if (resourceVersion !== undefined && resourceVersion !== object.resourceVersion) rewritten++;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      refusals.push(`${keyOf(object)}: ${error.message}`);
    }
  });
  if (refusals.length === 0) return rewritten;
  throw new UserError(
    `Some objects could not be rewritten, so ${storedVersionsOf(crd).join(' and ')} both stay in use. ` +
      `Mend these, and run this again:${someOf(refusals.sort())}`,
  );
}

/** A changed `generation` may be another migration, which would have stored objects in its own version. */
async function trimStoredVersions(transport: KubeTransport, migrated: InstalledCrd): Promise<boolean> {
  const { name, generation } = migrated.metadata;
  for (let crd; (crd = await getCrd(transport, name)).metadata.generation === generation;) {
    const { resourceVersion } = crd.metadata;
    try {
      await transport.request({
        method: 'PATCH',
        path: `${crdPath(name)}/status`,
        contentType: 'application/merge-patch+json',
        body: JSON.stringify({ metadata: { resourceVersion }, status: { storedVersions: [storageOf(crd)] } }),
      });
      return true;
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
  }
  return false;
}

/** Moves the stored version, rewrites every object, and only then trims `status.storedVersions`. It can be run again. */
export async function migrateStorage(
  transport: KubeTransport,
  name: string,
  to: string,
  { say, settleMs = SETTLE_MS }: MigrateOptions,
): Promise<void> {
  const crd = await moveStorage(transport, name, to);
  if (storedVersionsOf(crd).length > 1) {
    say(`${name} stores what is written in ${to}`);
    await awaitStorage(transport, crd);
    // A pass that follows another finds what a lagging API server stored in the old version.
    for (let pass = 1; pass <= MAX_PASSES; pass++) {
      await delay(settleMs);
      const count = await rewriteAll(transport, crd);
      if (count === 0) break;
      say(`Rewrote ${count} ${count === 1 ? 'object' : 'objects'}`);
    }
    if (!(await trimStoredVersions(transport, crd)))
      throw new UserError(`The CRD ${name} changed during the migration. Nothing is lost; run this again.`);
  }
  say(`Every object of ${name} is stored in ${to}`);
}
