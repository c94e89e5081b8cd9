import type { JsonObject } from '../../shared/json/values.ts';

/** The parts of an AdmissionReview's request that are checked on arrival. An absent string is empty. */
export interface ReviewRequest {
  /** Of the review. */
  apiVersion: string;
  uid: string;
  operation: string;
  group: string;
  kind: string;
  namespace: string;
  /** Empty while the API server has yet to generate it. */
  name: string;
  username: string;
  dryRun: boolean;
  /** Always there on CREATE and UPDATE. */
  object: JsonObject | undefined;
  /** The request as it was sent. */
  whole: JsonObject;
  /** The whole review, byte for byte. */
  body: Buffer;
}

export interface ReviewLimits {
  /** The path that was called. */
  path: string;
  /** Aborts when the caller hangs up. It belongs to the connection, so remove what you add to it. */
  signal: AbortSignal;
  /** The `performance.now()` time at which the request's headers had come. */
  arrivedAt: number;
  /** The `performance.now()` time by which to stop waiting for others, if the answer is to arrive in time. */
  deadline: number;
}

export type AdmissionResponse = { warnings?: readonly string[] | undefined } & (
  | { outcome: 'allow'; patch?: readonly object[] }
  /** Allowed without being looked at. */
  | { outcome: 'skip' }
  /** Without a `reason` key it gets the usual one for its code. */
  | {
      outcome: 'deny';
      code: number;
      message: string;
      reason?: string | undefined;
      details?: object | undefined;
    }
  /** No decision could be reached. That denies the request too, whatever the webhook's failure policy. */
  | { outcome: 'error'; message: string }
);

export const ALLOW: AdmissionResponse = { outcome: 'allow' };
export const SKIP: AdmissionResponse = { outcome: 'skip' };

/** In seconds, for a histogram of the time that reviews take. */
export const REVIEW_BUCKETS = [0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 3, 10];

export interface Route {
  /** For a caller that names no timeout. */
  defaultTimeoutMs: number;
  /** How much of a timeout is kept back for the answer, up to a second. By default a fifth. */
  marginShare?: number;
  /** The answer to another content type. By default 415. */
  wrongTypeStatus?: number;
  /** Such a route limits the bodies that its reviews hold while they wait, so they leave the budget that all share. */
  countsOwnBytes?: boolean;
  /** Such a route answers 503 until the policies are loaded. */
  needsPolicy: boolean;
  /** Such a route answers every review with a bare `allowed: true`. Only `onAnswered` learns the real one. */
  alwaysAllows?: boolean;
  review: (request: ReviewRequest, limits: ReviewLimits) => AdmissionResponse | Promise<AdmissionResponse>;
  onAnswered?: (request: ReviewRequest, response: AdmissionResponse, seconds: number) => void;
}

/** A route that reads its body by itself, such as one for conversions. It has the same limits. */
export interface BodyRoute extends Pick<Route, 'defaultTimeoutMs' | 'marginShare'> {
  /** Resolves with the JSON text of the answer, or rejects with a `Refusal`. */
  answer: (body: Buffer, limits: ReviewLimits) => Promise<string>;
}

/** A request that gets an HTTP error and no AdmissionResponse, so that the webhook's failure policy decides. */
export class Refusal extends Error {
  override readonly name: string = 'Refusal';
  readonly status: number;

  /** The message is logged, so it must hold nothing from the request. */
  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/**
 * For a request that another pod behind the Service may know how to answer. It is told to come again at once, on a new
 * connection, which the API server does up to ten times.
 */
export class TryAnotherPod extends Refusal {
  constructor(message: string) {
    super(503, message);
  }
}

/** Enough of a review to hold its version and its uid. */
export const HEAD_BYTES = 256;

/** A refusal that whoever writes an object can bring about, and that must therefore not be a way round the policies. */
export class PastLimit extends Refusal {
  readonly head: string;

  constructor(status: number, message: string, chunks: Buffer[]) {
    super(status, message);
    this.head = Buffer.concat(chunks, HEAD_BYTES).toString();
  }
}
