import { z } from 'zod';
import { findCrd, storedVersionsOf } from '../engine/client/installed-crds.ts';
import {
  abridged,
  ABRIDGED_REFUSAL,
  hasOversizeAnnotations,
  isAbridged,
  MAX_ANNOTATION_BYTES,
} from '../engine/versions/abridged.ts';
import type { AnyObject, Converter } from '../engine/versions/converter.ts';
import { parseExact, stringifyExact } from '../shared/json/exact.ts';
import { groupKindOf, keyOf, versionOf } from '../shared/kube/objects.ts';
import type { KubeTransport } from '../shared/kube/transport.ts';
import { messageOf } from '../shared/process/errors.ts';
import type { Logger } from '../shared/process/logger.ts';
import { throttled } from '../shared/process/throttle.ts';
import { formatSize } from '../shared/process/units.ts';
import { Refusal, TryAnotherPod, type BodyRoute } from '../webhooks/http/route.ts';

export const CONVERSION_PATH = '/convert';

const reviewSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal('ConversionReview'),
  request: z.object({
    uid: z.string(),
    desiredAPIVersion: z.string(),
    objects: z.array(
      z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: z.looseObject({}).optional() }),
    ),
  }),
});

/** The API server's own limit on a conversion. */
const TIMEOUT_MS = 30_000;
const LOG_INTERVAL_MS = 10_000;
const TOO_LARGE = `its annotations, with the fields that this version lacks, exceed ${formatSize(MAX_ANNOTATION_BYTES)}`;

function readReview(body: Buffer): z.infer<typeof reviewSchema> {
  try {
    return reviewSchema.parse(parseExact(body.toString()));
  } catch {
    throw new Refusal(400, 'Send a ConversionReview.');
  }
}

/** Answers ConversionReviews. `converters` is by the name of the CRD. */
export function conversionRoute(
  converters: ReadonlyMap<string, Converter>,
  transport: KubeTransport,
  logger: Logger,
): BodyRoute {
  const warn = throttled(LOG_INTERVAL_MS, (fields: object) => logger.warn(fields, 'a conversion failed'));
  const warnAbridged = throttled(LOG_INTERVAL_MS, (fields: object) =>
    logger.warn(fields, 'an object is read-only in this version, since the fields that it lacks are too large to keep'),
  );

  /** A review does not say whether its result will be stored. The CRD is read afresh, since a migration may just have begun. */
  const mayStore = async ({ crd }: Converter, apiVersion: string, signal: AbortSignal): Promise<boolean> => {
    const installed = await findCrd(transport, crd.metadata.name, signal);
    return !installed || storedVersionsOf(installed).includes(versionOf(apiVersion));
  };

  const converterFor = (object: AnyObject, apiVersion: string): Converter => {
    const converter = [...converters.values()].find(
      ({ crd: { spec } }) => `${spec.names.kind}.${spec.group}` === groupKindOf(object),
    );
    if (converter?.knows(object.apiVersion) && converter.knows(apiVersion)) return converter;
    throw new TryAnotherPod('This pod does not convert that version.');
  };

  return {
    defaultTimeoutMs: TIMEOUT_MS,
    async answer(body, { signal }) {
      const { request, ...review } = readReview(body);
      const { uid, desiredAPIVersion: to } = request;
      const respond = (response: object): string => stringifyExact({ ...review, response: { uid, ...response } });
      const convertedObjects: AnyObject[] = [];
      let isStorable: boolean | undefined;
      for (const object of request.objects as AnyObject[]) {
        const converter = converterFor(object, to);
        const key = keyOf({ name: '', ...object.metadata });
        const fields = { kind: object.kind, key, from: object.apiVersion, to };
        try {
          const converted = await converter.convert(object, to);
          if (isAbridged(object.metadata) || hasOversizeAnnotations(converted.metadata)) {
            isStorable ??= await mayStore(converter, to, signal);
            if (isStorable) throw new Error(isAbridged(object.metadata) ? ABRIDGED_REFUSAL : TOO_LARGE);
            warnAbridged(fields);
            converted.metadata = abridged(converted.metadata);
          }
          convertedObjects.push(converted);
        } catch (error) {
          // The cause may quote the object, so only whoever asked for it is told.
          warn(fields);
          const message = `cannot convert ${object.kind} ${key} to ${to}: ${messageOf(error)}`;
          return respond({ result: { status: 'Failure', message } });
        }
      }
      return respond({ convertedObjects, result: { status: 'Success' } });
    },
  };
}
