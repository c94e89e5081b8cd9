import {
  isJsonObject,
  JsonError,
  NestingError,
  parseJson,
  stringifyJson,
  type JsonObject,
} from '../../shared/json/values.ts';
import { PastLimit, Refusal, type ReviewRequest, type AdmissionResponse } from './route.ts';

interface ReviewHead {
  /** The answer must be in the version of the question. */
  apiVersion: string;
  request: { uid: string };
}

export interface Review extends ReviewHead {
  request: ReviewRequest;
}

const VERSIONS = ['admission.k8s.io/v1', 'admission.k8s.io/v1beta1'];
const REASONS: Record<number, string> = { 403: 'Forbidden', 422: 'Invalid', 500: 'InternalError' };
/** How the API server begins every review. */
const HEAD =
  /^\{"kind":"AdmissionReview","apiVersion":"(admission\.k8s\.io\/v1(?:beta1)?)","request":\{"uid":"([\w-]+)"/;
const decoder = new TextDecoder();

export function malformed(problem: string): never {
  throw new Refusal(400, `The body is not an AdmissionReview: ${problem}.`);
}

function jsonOf(body: Buffer): unknown {
  try {
    return parseJson(decoder.decode(body));
  } catch (error) {
    if (error instanceof NestingError) throw new PastLimit(400, `The body is refused: ${error.message}.`, [body]);
    if (error instanceof JsonError) malformed(error.message);
    throw error;
  }
}

function objectAt(value: unknown, path: string): JsonObject | undefined {
  if (value === undefined || value === null) return undefined;
  return isJsonObject(value) ? value : malformed(`${path} is not an object`);
}

function textAt(value: unknown, path: string): string {
  const text = value ?? '';
  return typeof text === 'string' ? text : malformed(`${path} is not a string`);
}

function requiredAt(value: unknown, path: string): string {
  return textAt(value, path) || malformed(`${path} is missing`);
}

/** Throws a `Refusal` that names the field at fault, and never its value. */
export function readReview(body: Buffer): Review {
  const review = objectAt(jsonOf(body), 'it') ?? {};
  const apiVersion = textAt(review.apiVersion, 'apiVersion');
  if (!VERSIONS.includes(apiVersion)) malformed(`apiVersion must be ${VERSIONS.join(' or ')}`);
  if (review.kind !== 'AdmissionReview') malformed('it has another kind');

  const whole = objectAt(review.request, 'request') ?? malformed('request is missing');
  const operation = requiredAt(whole.operation, 'request.operation');
  const kind = objectAt(whole.kind, 'request.kind');
  const object = objectAt(whole.object, 'request.object');
  if (!object && (operation === 'CREATE' || operation === 'UPDATE')) malformed('request.object is missing');
  const metadata = objectAt(object?.metadata, 'request.object.metadata');
  const request = {
    apiVersion,
    uid: requiredAt(whole.uid, 'request.uid'),
    operation,
    group: textAt(kind?.group, 'request.kind.group'),
    kind: requiredAt(kind?.kind, 'request.kind.kind'),
    namespace: textAt(whole.namespace, 'request.namespace'),
    name: textAt(metadata?.name, 'request.object.metadata.name') || textAt(whole.name, 'request.name'),
    username: textAt(objectAt(whole.userInfo, 'request.userInfo')?.username, 'request.userInfo.username'),
    dryRun: whole.dryRun === true,
    object,
    whole,
    body,
  };
  return { apiVersion, request };
}

function denial(status: { code: number; message: string }): object {
  return { allowed: false, status: { reason: REASONS[status.code], ...status } };
}

function toWire(response: AdmissionResponse): object {
  if (response.outcome === 'deny') {
    const { outcome: _outcome, warnings: _warnings, ...status } = response;
    return denial(status);
  }
  if (response.outcome === 'error') return denial({ code: 500, message: response.message });
  const allowed = { allowed: true, status: { code: response.warnings?.length ? 299 : 200 } };
  if (response.outcome === 'skip' || !response.patch?.length) return allowed;
  return { ...allowed, patchType: 'JSONPatch', patch: Buffer.from(stringifyJson(response.patch)).toString('base64') };
}

export function writeReview({ apiVersion, request }: ReviewHead, response: AdmissionResponse): string {
  const warnings = response.warnings?.length ? response.warnings : undefined;
  return JSON.stringify({
    apiVersion,
    kind: 'AdmissionReview',
    response: { uid: request.uid, ...toWire(response), warnings },
  });
}

/** As much of a review as an answer needs, if it begins as those of the API server do. */
export function reviewHeadIn(head: string): ReviewHead | undefined {
  const [, apiVersion, uid] = HEAD.exec(head) ?? [];
  return apiVersion === undefined || uid === undefined ? undefined : { apiVersion, request: { uid } };
}

/** Under `failurePolicy: Ignore` the API server would take an HTTP error as leave to store the object unexamined. */
export function writeDenial({ head, message }: PastLimit): string | undefined {
  const review = reviewHeadIn(head);
  return (
    review && writeReview(review, { outcome: 'deny', code: 422, message: `Cannot review this object. ${message}` })
  );
}
