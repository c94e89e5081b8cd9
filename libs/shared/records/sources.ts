import { compileFieldSelector } from '../kube/field-selectors.ts';
import { groupKindOf, type KindName } from '../kube/objects.ts';
import { isProjected, projectionOf, type Projection } from '../kube/projection.ts';
import { compileSelector, type SelectorInput } from '../kube/selectors.ts';
import { digest } from '../nats/names.ts';

/** A source is what the watcher records: a kind at one version, optionally narrowed. */
export interface Source extends KindName, Projection {
  readonly namespace?: string | undefined;
  /** In its normal form, so that equal selectors make one source. */
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** In state markers: the short names or irregular plural that people may type for the kind. No part of the id. */
  readonly aliases?: readonly string[] | undefined;
}

export interface Narrowing extends Projection {
  readonly namespace?: string | undefined;
  readonly selector?: SelectorInput | undefined;
  readonly fieldSelector?: string | undefined;
}

export function sourceOf({ apiVersion, kind }: KindName, narrowing: Narrowing = {}): Source {
  const { namespace, selector } = narrowing;
  if (
    !/^([a-z0-9]([a-z0-9.-]*[a-z0-9])?\/)?[a-z][a-z0-9-]*$/.test(apiVersion ?? '') ||
    !/^[A-Za-z][\w-]*$/.test(kind ?? '')
  ) {
    const given = JSON.stringify({ apiVersion, kind });
    throw new TypeError(`${given} is not a kind; write it as { apiVersion: 'apps/v1', kind: 'Deployment' }`);
  }
  if (namespace !== undefined && !/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(namespace)) {
    throw new TypeError(`${JSON.stringify(namespace)} is not the name of a namespace`);
  }
  const labelSelector = selector === undefined ? '' : compileSelector(selector).text;
  const fieldSelector = compileFieldSelector(narrowing.fieldSelector ?? '').text;
  return {
    apiVersion,
    kind,
    ...(namespace && { namespace }),
    ...(labelSelector && { labelSelector }),
    ...(fieldSelector && { fieldSelector }),
    ...projectionOf(narrowing),
  };
}

/** Whether the source has every object of its kind, whatever it keeps of them. */
export function hasEveryObject({ namespace, labelSelector, fieldSelector }: Source): boolean {
  return namespace === undefined && labelSelector === undefined && fieldSelector === undefined;
}

/** Whether an object can come into the source, or leave it, by a change of its own. */
export function isSelective({ labelSelector, fieldSelector }: Source): boolean {
  return labelSelector !== undefined || (fieldSelector !== undefined && compileFieldSelector(fieldSelector).isMutable);
}

/** A source as heartbeats and markers have it. */
export interface StoredSource extends Source {
  /** The real label selector, where `labelSelector` holds the guard. */
  readonly guardedSelector?: string | undefined;
}

/**
 * A watcher that predates `fieldSelector`, `metadataOnly` and `omit` would ignore them, and record everything. So such
 * a source is stored with a guard for its label selector, which the API server refuses and quotes. That watcher then
 * computes the same id, records no object, and marks the source as failed with the guard's words in the cause.
 */
export function toStored(source: StoredSource): StoredSource {
  if (source.guardedSelector !== undefined) return source;
  const { labelSelector = '', fieldSelector = '', metadataOnly = false, omit = [] } = source;
  if (!fieldSelector && !isProjected(source)) return source;
  const narrowing = digest(JSON.stringify([labelSelector, fieldSelector, metadataOnly, omit]), 16);
  return { ...source, labelSelector: `upgrade-the-watcher/to-record/${narrowing}`, guardedSelector: labelSelector };
}

export function fromStored(stored: StoredSource): Source {
  if (stored.guardedSelector === undefined) return stored;
  const { guardedSelector, labelSelector: _guard, ...source } = stored;
  return { ...source, ...(guardedSelector && { labelSelector: guardedSelector }) };
}

/** Such as `apps/v1/Deployment`, with `=` and a digest after it when the source is narrowed. */
export function sourceId(source: Source): string {
  const { apiVersion, kind, namespace = '', labelSelector = '' } = toStored(source);
  const narrowing = namespace || labelSelector ? `=${digest(`${namespace}/${labelSelector}`, 16)}` : '';
  return `${apiVersion}/${kind}${narrowing}`;
}

export function describeSource(source: Source): string {
  const { namespace, labelSelector, fieldSelector, metadataOnly, omit } = source;
  const selectors = [labelSelector, fieldSelector].filter(Boolean).join(' and ');
  const kept = [metadataOnly && 'metadata only', omit && `without ${omit.join(', ')}`].filter(Boolean).join(', ');
  const where = (namespace ? ` in ${namespace}` : '') + (selectors && ` with ${selectors}`);
  return groupKindOf(source) + where + (kept && ` (${kept})`);
}
