import { messageOf, truncate, UserError } from '../process/errors.ts';

export interface StatusCause {
  reason?: string;
  message?: string;
  field?: string;
}

/** The `Status` object in which the API server explains a refusal. */
export interface FailureStatus {
  code?: number;
  reason?: string;
  message?: string;
  details?: { causes?: StatusCause[] | undefined; retryAfterSeconds?: number | undefined };
}

/** The API server answered with an error status. */
export class ApiError extends Error {
  override readonly name: string = 'ApiError';
  /** The HTTP status. */
  readonly code: number;
  /** Such as `NotFound`, `AlreadyExists`, `Conflict`, `Invalid` or `Forbidden`. Empty if the answer had none. */
  readonly reason: string;
  readonly causes: readonly StatusCause[];
  /** How long the API server asked us to wait. A run that fails with this error is not retried sooner. */
  readonly retryAfterMs: number | undefined;

  /** By name, since a user's module may bring its own copy of this package. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === 'ApiError' && 'causes' in value;
  }

  constructor(status: FailureStatus) {
    super(status.message || `the API server answered ${status.code}`);
    this.code = status.code ?? 500;
    this.reason = status.reason ?? '';
    this.causes = status.details?.causes ?? [];
    this.retryAfterMs = (status.details?.retryAfterSeconds ?? 0) * 1000 || undefined;
  }
}

type WireStatus = FailureStatus & { kind?: unknown; metadata?: { continue?: string } };

function statusIn(body: string): WireStatus | undefined {
  try {
    const parsed = JSON.parse(body) as WireStatus | null;
    return parsed?.kind === 'Status' ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** A proxy in front of the API server, or an unknown path, answers with something other than a `Status`. */
export function errorFromAnswer(code: number, contentType: unknown, body: string): ApiError {
  const status = String(contentType).startsWith('application/json') ? statusIn(body) : undefined;
  if (status) {
    const error = new ApiError({ ...status, code });
    const next = status.metadata?.continue;
    return code === 410 && next ? Object.assign(error, { next }) : error;
  }
  const message = truncate(`the API server answered ${code} ${body.replace(/\s+/g, ' ')}`.trim(), 300);
  return new ApiError({ code, message, reason: code === 404 ? 'NotFound' : '' });
}

/** No whole answer came. A write that fails this way may still have been made. */
export class ApiUnreachableError extends UserError {
  override readonly name: string = 'ApiUnreachableError';

  constructor(server: string, cause: unknown) {
    super(
      `Cannot reach the Kubernetes API server at ${server} (${messageOf(cause)}). ` +
        'Check that it is running and that KUBECONFIG points to it.',
      { cause },
    );
  }
}

/** When a list's snapshot has expired, the API server offers a token that goes on from the same key in a newer one. */
export function continuationOf(error: unknown): string | undefined {
  return error instanceof ApiError && 'next' in error ? String(error.next) : undefined;
}

const NOT_SERVED = 'NotServed';
const SERVED_AT = 'ServedAt';

/**
 * A 404 that says nothing of the object, since its kind, version or subresource is not served. It is marked in
 * the reason and the causes, because a replay rebuilds the error from those.
 */
export function notServedError(message: string, servedAt?: string): ApiError {
  const causes = servedAt === undefined ? [] : [{ reason: SERVED_AT, message: servedAt }];
  return new ApiError({ code: 404, reason: NOT_SERVED, message, details: { causes } });
}

export function isNotServed(error: unknown): error is ApiError {
  return error instanceof ApiError && error.reason === NOT_SERVED;
}

/** The API version that serves the kind, if the error is that another was asked for. */
export function servedVersionOf(error: unknown): string | undefined {
  return isNotServed(error) ? error.causes.find(({ reason }) => reason === SERVED_AT)?.message : undefined;
}

/** The object does not exist. False for a 404 that leaves this open, whose reason is `NotServed`. */
export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.code === 404 && error.reason !== NOT_SERVED;
}

/** The object changed, or was replaced, since it was read. */
export function isConflict(error: unknown): boolean {
  return error instanceof ApiError && error.reason === 'Conflict';
}

export function isForbidden(error: unknown): error is ApiError {
  return error instanceof ApiError && error.code === 403;
}

export function isAlreadyExists(error: unknown): boolean {
  return error instanceof ApiError && error.reason === 'AlreadyExists';
}

/** For `.catch`: a missing object becomes undefined, and every other failure stands. */
export function ignoreNotFound(error: unknown): undefined {
  if (isNotFound(error)) return undefined;
  throw error;
}

/** Whether an error is a refusal by an admission webhook or policy, whose end names the rule that was broken. */
export function isDenial(error: string): boolean {
  return /denied (the )?request|is forbidden: (violates|exceeded quota|failed quota)/.test(error);
}
