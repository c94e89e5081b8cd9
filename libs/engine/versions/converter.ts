import { conversionsOf, isSuspended, type Conversion } from '../../resources/schema/conversions.ts';
import { schemaOf, storageOf, versionsOf } from '../../resources/schema/crd-parts.ts';
import type { CustomResourceDefinition } from '../../resources/schema/define-kind.ts';
import type { StructuralSchema } from '../../resources/schema/structural-schema.ts';
import { keepUnknownFields } from '../../resources/schema/unknown-fields.ts';
import { parseExact } from '../../shared/json/exact.ts';
import { canonicalJson, fieldOf, isJsonObject, isSameJson, toJson, type JsonObject } from '../../shared/json/values.ts';
import { versionOf, type KindName, type ObjectMeta } from '../../shared/kube/objects.ts';
import { isLabelValue, isQualifiedName } from '../../shared/kube/selectors.ts';
import { messageOf } from '../../shared/process/errors.ts';
import { IntegerAliases } from '../cache/integers.ts';
import { convertingWhole } from './incomplete.ts';
import { acceptedFields, annotationsFor, lostFields, takeKept, withKeptFields, type KeptField } from './kept-fields.ts';
import { missingApplied } from './managed-fields.ts';
import { defaulted, pruned, withoutDefaults, withoutField } from './prune.ts';

/** An object in one version. `content` has its `spec` and `status`. */
interface Parts {
  version: string;
  metadata: ObjectMeta;
  content: JsonObject;
}

/** A converted object, what it converts back to, and what that lacks of the original. */
interface RoundTrip {
  result: Parts;
  returned: Parts;
  lost: KeptField[];
  /** Whether it is a copy from which a server-side apply has taken fields. */
  isRemoving: boolean;
}

export type AnyObject = KindName & { metadata?: ObjectMeta };

function contentOf(object: object): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([name]) => name === 'spec' || name === 'status'));
}

/** A server-side apply leaves null where it has taken the last label or annotation. */
function metadataOf({ metadata }: AnyObject): ObjectMeta {
  return Object.fromEntries(Object.entries(metadata ?? {}).filter(([, value]) => value !== null));
}

/** Null removes an entry. */
function withChanges(
  entries: Record<string, string> | undefined,
  changes: unknown,
): Record<string, string> | undefined {
  if (!isJsonObject(changes)) return entries;
  const all = Object.entries({ ...entries, ...changes }).filter(([, value]) => value !== null);
  return Object.fromEntries(all) as Record<string, string>;
}

/** The API server would refuse these too, but without naming the object. */
function checkMetadata({ labels = {}, annotations = {} }: ObjectMeta): void {
  for (const [name, value] of Object.entries(labels)) {
    if (!isQualifiedName(name) || typeof value !== 'string' || !isLabelValue(value))
      throw new Error(`the label ${JSON.stringify(name)} is not valid`);
  }
  for (const [name, value] of Object.entries(annotations)) {
    if (!isQualifiedName(name.toLowerCase()) || typeof value !== 'string')
      throw new Error(`the annotation ${JSON.stringify(name)} is not valid`);
  }
}

/** Converts the objects of one kind with its author's functions, and keeps whatever those lose. */
export class Converter {
  readonly crd: CustomResourceDefinition;
  /** The cluster's CRD as last seen. Newer code may have added fields and versions to it. */
  installed: CustomResourceDefinition | undefined;
  /** Whether the cluster's CRD sends its conversions to this deployment. */
  isCalled = false;
  readonly #conversions: Record<string, Conversion>;
  readonly #stored: string;

  constructor(crd: CustomResourceDefinition) {
    this.crd = crd;
    this.#conversions = conversionsOf(crd) ?? {};
    this.#stored = storageOf(crd);
  }

  knows(apiVersion: string): boolean {
    return this.#shapeOf(apiVersion) !== undefined;
  }

  /** `onLoss` is told what had to go into annotations on the way. */
  async convert(object: AnyObject, apiVersion: string, onLoss?: (lost: KeptField[]) => void): Promise<AnyObject> {
    const [from, to] = [this.#shapeOf(object.apiVersion), this.#shapeOf(apiVersion)];
    if (!from || !to) throw new Error(`this code has no version ${versionOf(from ? apiVersion : object.apiVersion)}`);
    let parts: Parts = { version: from, metadata: metadataOf(object), content: contentOf(object) };
    const isPruned = missingApplied(parts.content, from, parts.metadata).length > 0;
    for (const next of from === to ? [] : [this.#stored, to])
      if (next !== parts.version) parts = await this.#step(parts, next, isPruned, onLoss);
    checkMetadata(parts.metadata);
    return { apiVersion, kind: object.kind, metadata: parts.metadata, ...parts.content };
  }

  /** As a read will give the object once it is stored. Its managed fields cannot pass it off as a copy within an apply. */
  async convertAsStored(object: AnyObject, apiVersion: string): Promise<AnyObject> {
    const { resourceVersion, ...metadata } = object.metadata ?? {};
    const converted = await this.convert({ ...object, metadata }, apiVersion);
    return { ...converted, metadata: { ...converted.metadata, ...(resourceVersion && { resourceVersion }) } };
  }

  /** A suspended version that this code lacks is only another name for the stored one. */
  #shapeOf(apiVersion: string): string | undefined {
    const version = versionOf(apiVersion);
    if (schemaOf(this.crd, version)) return version;
    const known = this.installed && versionsOf(this.installed).find(({ name }) => name === version);
    return known && isSuspended(known) ? this.#stored : undefined;
  }

  #ownSchema(version: string): StructuralSchema {
    return schemaOf(this.crd, version) ?? {};
  }

  /** The schema by which the API server prunes. */
  #servedSchema(version: string): StructuralSchema {
    const served = this.installed && versionsOf(this.installed).find(({ name }) => name === version);
    return (served && !isSuspended(served) && served.schema?.openAPIV3Schema) || this.#ownSchema(version);
  }

  async #step(given: Parts, to: string, isPruned: boolean, onLoss?: (lost: KeptField[]) => void): Promise<Parts> {
    // Fields that were kept for the object's own version can only be stale copies.
    const { kept, others } = takeKept(takeKept(given.metadata.annotations, given.version).others, to);
    const from = { ...given, metadata: { ...given.metadata, annotations: others } };
    const plain = await this.#call(from, to);
    const { result, returned, lost } = await this.#restore(from, plain, kept, isPruned);
    onLoss?.(lost);
    const annotations = { ...result.metadata.annotations, ...annotationsFor(from.version, lost, from.metadata.uid) };
    const isAnnotated = Object.keys(annotations).length > 0;
    const metadata = { ...result.metadata, annotations: isAnnotated ? annotations : undefined };
    const whole = { ...result, metadata };
    const mayBePruned = metadata.resourceVersion !== undefined && lost.some(({ value }) => value === undefined);
    if (!isPruned && !mayBePruned) return whole;

    // An apply removes a field only if its pruned copy lacks the field in every version, so no default may take its place.
    const bare = await this.#call(from, to, (content) => content);
    const undefaulted = { ...whole, content: withoutDefaults(result.content, plain.content, bare.content) };
    if (isPruned) return undefaulted;
    for (const path of missingApplied(undefaulted.content, to, metadata)) {
      // A field that the other version does not have is also missing if it was applied with its default.
      const probe = await this.#call({ ...result, content: withoutField(result.content, path) }, from.version);
      if (!isSameJson(probe.content, returned.content)) return undefaulted;
    }
    return whole;
  }

  /**
   * A kept field stands for what `from` cannot express, so it must not change what the object converts back to. One that
   * does was forged or overtaken by an edit, and would have the two versions disagree.
   */
  async #restore(from: Parts, plain: Parts, kept: KeptField[], isPruned: boolean): Promise<RoundTrip> {
    const schema = this.#ownSchema(plain.version);
    const tripWith = async (fields: KeptField[]): Promise<RoundTrip> => {
      const restored = withKeptFields(plain.content, fields, schema, from.metadata.uid);
      // That a field was absent is kept for the apply that is removing it. Afterwards the field has its default again.
      const isRemoving = isPruned || missingApplied(restored, plain.version, from.metadata).length > 0;
      const result = { ...plain, content: isRemoving ? restored : defaulted(restored, schema) };
      const returned = await this.#call(result, from.version);
      const lost = lostFields(from.content, returned.content, this.#ownSchema(from.version));
      return { result, returned, lost, isRemoving };
    };
    if (kept.length === 0) return tripWith([]);
    // A kept value that the author's function throws on is left out like any other that does not convert back.
    const attempt = (fields: KeptField[]): Promise<RoundTrip | undefined> => tripWith(fields).catch(() => undefined);
    const whole = await attempt(kept);
    if (whole && (whole.isRemoving || whole.lost.length === 0)) return whole;
    const lostAnyway = new Set((await attempt([]))?.lost.map((field) => canonicalJson(field)));
    const agrees = (trip: RoundTrip | undefined): boolean =>
      trip?.lost.every((field) => lostAnyway.has(canonicalJson(field))) ?? false;
    if (whole && agrees(whole)) return whole;
    return tripWith(await acceptedFields(kept, async (fields) => agrees(await attempt(fields))));
  }

  /** The author's function sees only the fields that it was written for. Newer ones pass it by, under their own names. */
  async #call({ version, metadata, content }: Parts, to: string, fill: typeof defaulted = defaulted): Promise<Parts> {
    const [schema, target] = [this.#ownSchema(version), this.#ownSchema(to)];
    const converted = await convertingWhole(pruned(content, schema), schema, this.crd.spec.names.kind, (whole) => {
      const result = this.#callAuthor({ metadata: toJson(metadata), ...whole }, version, to);
      return { ...result, ...fill(pruned(contentOf(result), target), target) };
    });
    const all = pruned(keepUnknownFields(content, contentOf(converted), schema), this.#servedSchema(to));
    const [labels, annotations] = (['labels', 'annotations'] as const).map((name) =>
      withChanges(metadata[name], fieldOf(converted.metadata, name)),
    );
    return { version: to, metadata: { ...metadata, labels, annotations }, content: all };
  }

  #callAuthor(object: JsonObject, from: string, to: string): JsonObject {
    const [version, name] = to === this.#stored ? ([from, 'toStored'] as const) : ([to, 'fromStored'] as const);
    const aliases = new IntegerAliases();
    try {
      const result = this.#conversions[version]?.[name](aliases.show(toJson(object) as JsonObject) as never);
      if (!isJsonObject(result) || !('spec' in result))
        throw new Error('it must return an object with a spec, and cannot be async');
      const { metadata, spec, status } = { status: object.status, ...(result as object) } as JsonObject;
      return parseExact(aliases.stringify({ metadata, spec, status })) as JsonObject;
    } catch (error) {
      throw new Error(`${name} of ${version} failed: ${messageOf(error)}`, { cause: error });
    }
  }
}
