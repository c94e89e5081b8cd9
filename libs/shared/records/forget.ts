import type { LogNames } from '../nats/names.ts';

/**
 * Asks the active watcher to erase an object's past. The client repeats the request until the answer is final, so
 * another watcher takes the work up if the first one dies.
 */
export interface ForgetObjectRequest {
  /** The same in each repeat. */
  id: string;
  /** As typed for kubectl. */
  kind: string;
  name: string;
  /** A cluster-scoped kind ignores it. */
  namespace: string;
  dryRun: boolean;
}

/** Asks it to erase the requests and violations that name a user. */
export interface ForgetUserRequest {
  id: string;
  user: string;
  dryRun: boolean;
}

export type ForgetRequest = ForgetObjectRequest | ForgetUserRequest;

/** It does not repeat the name, since the watcher logs it. */
export interface ForgottenUser {
  requests: number;
  violations: number;
}

export type Forgotten = ForgottenObject | ForgottenUser;

export interface ForgottenObject {
  /** With its group. */
  kind: string;
  key: string;
  versions: number;
  runs: number;
  requeues: number;
  violations: number;
  /** Missing from the answer of a watcher that predates the witness. */
  requests?: number | undefined;
  /** The resource versions that stay, being the last in their sources. */
  kept: string[];
}

export type ForgetAnswer =
  { state: 'working'; erased: number } | { state: 'done'; forgotten: Forgotten } | { state: 'failed'; error: string };

/** The permission to publish here is the permission to erase history. */
export function forgetSubject({ instance }: LogNames): string {
  return `${instance}.admin.forget`;
}
