import type { WebhookDefinition } from '../engine/manager/webhook-definition.ts';
import { ABRIDGED_REFUSAL, isAbridged } from '../engine/versions/abridged.ts';
import type { AnyObject, Converter } from '../engine/versions/converter.ts';
import { parseExact, stringifyExact } from '../shared/json/exact.ts';
import { patchBetween } from '../shared/json/patch.ts';
import { isJsonObject, type Json, type JsonObject } from '../shared/json/values.ts';
import { callHandler, type HandlerCall, type Mutation } from './handler-call.ts';

function asSent(object: object): JsonObject {
  return parseExact(stringifyExact(object)) as JsonObject;
}

/**
 * Calls a handler with the objects in its own version, and gives a mutation in the request's. The API server could convert
 * them, but in a rollout it would ask pods that lack the new version, and every write in the old one would fail.
 */
export async function callInOwnVersion(
  definition: WebhookDefinition,
  call: HandlerCall,
  converter: Converter | undefined,
): Promise<Mutation> {
  const { object, request } = call;
  const { apiVersion, kind } = definition.kind;
  // A subresource such as `scale` has objects of another kind.
  if (!converter || object.kind !== kind || object.apiVersion === apiVersion) return callHandler(definition, call);
  // The handler would judge the object without the fields that only its own version has.
  if (isAbridged((object as unknown as AnyObject).metadata)) throw new Error(ABRIDGED_REFUSAL);
  const convert = async (given: Json, to: string): Promise<JsonObject> =>
    asSent(await converter.convertAsStored(given as unknown as AnyObject, to));

  const { oldObject } = request.whole;
  const whole = {
    ...request.whole,
    ...(isJsonObject(oldObject) && { oldObject: await convert(oldObject, apiVersion) }),
  };
  const own = { ...call, request: { ...request, whole }, object: await convert(object, apiVersion) };
  const mutation = await callHandler(definition, own);
  if (mutation.patch.length === 0) return { object, patch: [] };
  const mutated = await convert(mutation.object, object.apiVersion as string);
  return { object: mutated, patch: patchBetween(asSent(object), mutated) };
}
