import { defineWebhook, type WebhookDefinition } from '../engine/manager/webhook-definition.ts';
import {
  ABRIDGED_REFUSAL,
  hasOversizeAnnotations,
  isAbridged,
  MAX_ANNOTATION_BYTES,
} from '../engine/versions/abridged.ts';
import type { AnyObject, Converter } from '../engine/versions/converter.ts';
import { KEPT_PREFIX, takeKept } from '../engine/versions/kept-fields.ts';
// The linter does not follow `import()`, and this line lets it see a cycle.
import type * as Conform from '../policy/constraints/conform.ts';
import { schemaOf, storageOf, versionNamesOf } from '../resources/schema/crd-parts.ts';
import { fieldOf, isSameJson, textOf, toJson, type Json } from '../shared/json/values.ts';
import { versionOf } from '../shared/kube/objects.ts';
import { messageOf, truncate } from '../shared/process/errors.ts';
import { formatSize } from '../shared/process/units.ts';
import { ALLOW, TryAnotherPod, type AdmissionResponse, type ReviewRequest } from '../webhooks/http/route.ts';
import type { Webhook } from '../webhooks/registration/blueprint.ts';
import { webhookOf, type BlueprintOptions } from './blueprint.ts';
import { idOf } from './paths.ts';
import type { RuleResource } from './resources.ts';

// The API server checks a write only in the version in which it is made. The guard is a validator that checks what the
// object would be in the kind's other versions.

const MAX_MESSAGE_LENGTH = 2000;

const SETS_KEPT_FIELD =
  `has(object.metadata.annotations) && object.metadata.annotations.exists(name, name.startsWith("${KEPT_PREFIX}") && ` +
  '(oldObject == null || !has(oldObject.metadata.annotations) || !(name in oldObject.metadata.annotations) || ' +
  'oldObject.metadata.annotations[name] != object.metadata.annotations[name]))';

/**
 * A write in the stored version needs no pod, and that stays so: the first registration, for all writes, is ignored if
 * nobody answers. The second fails closed, but only for a write that sets a kept field.
 */
function definitionsOf({ crd }: Converter): [WebhookDefinition, WebhookDefinition] {
  const { group, names } = crd.spec;
  const kind = { apiVersion: `${group}/${storageOf(crd)}`, kind: names.kind };
  const define = (name: string, failurePolicy: 'Ignore' | 'Fail'): WebhookDefinition => ({
    ...defineWebhook('validate', name, kind, () => {}, { failurePolicy, timeoutMs: 5000 }),
    name: `${name}.${crd.metadata.name}`,
  });
  return [define('versions', 'Ignore'), define('kept-fields', 'Fail')];
}

export function guardedKindOf(converter: Converter): WebhookDefinition['kind'] {
  return definitionsOf(converter)[0].kind;
}

export function guardWebhooks(converter: Converter, resource: RuleResource, options: BlueprintOptions): Webhook[] {
  const [all, keeping] = definitionsOf(converter);
  const [ofObject, ofStatus] = [all, { ...all, subresource: 'status' }].map((each) =>
    webhookOf(each, resource, options),
  );
  return [
    { ...(ofObject as Webhook), rules: [ofObject?.rules, ofStatus?.rules].flat() },
    { ...webhookOf(keeping, resource, options), matchConditions: [{ name: 'keeps', expression: SETS_KEPT_FIELD }] },
  ];
}

const guardIds = new WeakMap<Converter, string[]>();

export function isGuardOf(converter: Converter, id: string): boolean {
  const ids = guardIds.get(converter) ?? definitionsOf(converter).map(idOf);
  guardIds.set(converter, ids);
  return ids.includes(id);
}

function withAnnotations(object: AnyObject, annotations: Record<string, string>): AnyObject {
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** What the kept fields alone make invalid in a version. */
async function schemaProblems(converter: Converter, object: AnyObject, converted: AnyObject): Promise<string[]> {
  const version = versionOf(converted.apiVersion);
  const own = Object.entries(object.metadata?.annotations ?? {});
  const others = own.filter(([name]) => !name.startsWith(KEPT_PREFIX));
  if (others.length === own.length) return [];
  // Its regular expression engine is large, and many operators never keep a field.
  const { conform }: typeof Conform = await import('../policy/constraints/conform.ts');
  const problemsIn = (each: AnyObject): string[] =>
    conform(toJson(each), schemaOf(converter.crd, version) ?? {}, '').problems;
  const problems = problemsIn(converted);
  if (problems.length === 0) return [];
  const plain = await converter.convertAsStored(
    withAnnotations(object, Object.fromEntries(others)),
    converted.apiVersion,
  );
  const anyway = new Set(problemsIn(plain));
  return problems
    .filter((problem) => !anyway.has(problem))
    .map((problem) => `its ${KEPT_PREFIX} annotations make it invalid in ${version}: ${problem}`);
}

async function problemsAt(converter: Converter, object: AnyObject, apiVersion: string): Promise<string[]> {
  const version = versionOf(apiVersion);
  let converted: AnyObject;
  try {
    converted = await converter.convertAsStored(object, apiVersion);
  } catch (error) {
    return [`it cannot be converted to ${version}: ${messageOf(error)}`];
  }
  const tooLarge =
    `in ${version}, the fields which that version lacks are kept in annotations, and those would exceed ` +
    `${formatSize(MAX_ANNOTATION_BYTES)}. Make these fields or the object's annotations smaller`;
  return [
    ...(hasOversizeAnnotations(converted.metadata) ? [tooLarge] : []),
    ...(await schemaProblems(converter, object, converted)),
  ];
}

/** The status has its own rights and validators, which a write of the object's annotations would pass by. */
async function setsStatus(
  converter: Converter,
  object: AnyObject,
  old: AnyObject | undefined,
  apiVersion: string,
): Promise<boolean> {
  const entries = Object.entries(object.metadata?.annotations ?? {});
  const isNewStatus = ([name, text]: [string, string]): boolean =>
    old?.metadata?.annotations?.[name] !== text &&
    versionNamesOf(converter.crd).some((each) => takeKept({ [name]: text }, each).kept[0]?.path[0] === 'status');
  const rest = entries.filter((entry) => !isNewStatus(entry));
  if (rest.length === entries.length) return false;
  // A kept field of a status that is absent would take effect with the first write of one.
  const statusOf = async (each: AnyObject): Promise<Json> =>
    toJson(
      fieldOf(await converter.convertAsStored({ status: {}, ...each } as AnyObject, apiVersion), 'status') ?? null,
    );
  return !isSameJson(await statusOf(object), await statusOf(withAnnotations(object, Object.fromEntries(rest))));
}

/** A problem that the object already had is let through, so that it can be mended step by step, and deleted. */
async function firstProblem(converter: Converter, request: ReviewRequest): Promise<string | undefined> {
  const object = request.object as unknown as AnyObject;
  const old = (request.whole.oldObject ?? undefined) as AnyObject | undefined;
  const version = versionOf(object.apiVersion);
  const isConverted = version !== storageOf(converter.installed ?? converter.crd);
  if (isAbridged(object.metadata) || (isConverted && isAbridged(old?.metadata))) return ABRIDGED_REFUSAL;
  for (const other of versionNamesOf(converter.crd).filter((each) => each !== version)) {
    const apiVersion = `${converter.crd.spec.group}/${other}`;
    const problems = await problemsAt(converter, object, apiVersion);
    const known = new Set(old && problems.length > 0 ? await problemsAt(converter, old, apiVersion) : []);
    const problem = problems.find((each) => !known.has(each));
    if (problem) return problem;
    if (textOf(request.whole, 'subResource') === '' && (await setsStatus(converter, object, old, apiVersion)))
      return `its ${KEPT_PREFIX} annotations would change its status in ${other}. Write the status subresource`;
  }
  return undefined;
}

export async function guardVerdict(converter: Converter, request: ReviewRequest): Promise<AdmissionResponse> {
  if (!converter.knows(textOf(request.object, 'apiVersion')))
    throw new TryAnotherPod('This pod does not convert that version.');
  const problem = await firstProblem(converter, request);
  if (problem === undefined) return ALLOW;
  const message = truncate(`This ${request.kind} cannot be stored: ${problem}.`, MAX_MESSAGE_LENGTH);
  return { outcome: 'deny', code: 403, message };
}
