import { createConstraintClient } from '../../../../libs/policy/constraints/client.ts';
import type { ConstraintClient, ConstraintId, LoadStatus } from '../../../../libs/policy/constraints/types.ts';
import { ProviderCache } from '../../../../libs/policy/external-data/provider-cache.ts';
import { fieldOf, isJsonObject, stringifyJson, textOf, type JsonObject } from '../../../../libs/shared/json/values.ts';
import { CONSTRAINT_GROUP } from '../../../../libs/resources/constraint-template.ts';
import { groupOf } from '../../../../libs/shared/kube/objects.ts';
import type { Manifest } from './files.ts';

export interface ReviewOptions {
  opa?: string | undefined;
  ownerReferences: boolean;
  trace: boolean;
  enableK8sNativeValidation: boolean;
}

export function isConstraint(object: JsonObject): boolean {
  return groupOf(textOf(object, 'apiVersion')) === CONSTRAINT_GROUP;
}

export function idOf(object: JsonObject): ConstraintId {
  return { kind: textOf(object, 'kind'), name: textOf(object.metadata, 'name') };
}

export function mentionsNamespaceObject(template: JsonObject): boolean {
  return stringifyJson(fieldOf(template.spec, 'targets') ?? null).includes('namespaceObject');
}

/** The client has no Providers, so a template that calls `external_data` compiles, and each call returns an error. */
export async function withClient<T>(
  { opa }: Pick<ReviewOptions, 'opa'>,
  use: (client: ConstraintClient) => Promise<T>,
): Promise<T> {
  const client = createConstraintClient({ opa, providers: new ProviderCache({}) });
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}

/** The template without its CEL, if that is switched off. */
export function withChosenEngines(template: JsonObject, { enableK8sNativeValidation }: ReviewOptions): JsonObject {
  const { spec } = template;
  if (enableK8sNativeValidation || !isJsonObject(spec) || !Array.isArray(spec.targets)) return template;
  const targets = spec.targets.map((target) => {
    const code = fieldOf(target, 'code');
    if (!isJsonObject(target) || !Array.isArray(code)) return target;
    return { ...target, code: code.filter((entry) => textOf(entry, 'engine') !== 'K8sNativeValidation') };
  });
  return { ...template, spec: { ...spec, targets } };
}

/** The reason for a refusal, or undefined if the template or constraint is in force as given. */
export function refusalIn(status: LoadStatus | undefined, { object, origin }: Manifest): string | undefined {
  if (status?.errors.length === 0) return undefined;
  const reasons = status?.errors.map(({ message, location }) => (location ? `${location}: ${message}` : message));
  const { kind, name } = idOf(object);
  return `${kind}/${name} in ${origin} is refused: ${reasons?.join('; ') ?? 'it is being deleted'}.`;
}
