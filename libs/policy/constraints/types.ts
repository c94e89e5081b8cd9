import type { KindName, ObjectName } from '../../shared/kube/objects.ts';
import type { Logger } from '../../shared/process/logger.ts';
import type { ProviderCache } from '../external-data/provider-cache.ts';
import type { Json, JsonObject } from '../../shared/json/values.ts';
import type { Source } from '../match.ts';
import type { Delays } from './delays.ts';

export const TARGET = 'admission.k8s.gatekeeper.sh';

export const POINTS = {
  webhook: 'validation.gatekeeper.sh',
  audit: 'audit.gatekeeper.sh',
  gator: 'gator.gatekeeper.sh',
  vap: 'vap.k8s.io',
} as const;
export type EnforcementPoint = (typeof POINTS)[keyof typeof POINTS];

export const ACTIONS = ['deny', 'dryrun', 'warn'] as const;
export type Action = (typeof ACTIONS)[number];

export interface ConstraintId {
  kind: string;
  name: string;
}

export function nameOf({ kind, name }: ConstraintId): string {
  return `${kind}/${name}`;
}

/** An entry of `errors` in a per-pod status. */
export interface PolicyError {
  /** `ingest_error` for a template's code, `create_error` for its name, target or schema, and empty for a constraint. */
  code: 'ingest_error' | 'create_error' | '';
  message: string;
  /** The source and its line, such as `rego:12` or `libs[0]:3`, or a field of the CEL source. */
  location?: string;
}

/** The result of loading a template or constraint. While a newer version compiles, this describes the older. */
export interface LoadStatus {
  uid: string | undefined;
  generation: number;
  /** Empty if this version is in force. */
  errors: PolicyError[];
  /** True if some version is in force: this one, or the last good one. */
  enforced: boolean;
  /** Set if this version was refused and an earlier one stays in force. The first error's message names it too. */
  lastGoodGeneration?: number;
  /** The fault is not the policy's: `opa` could not be run. Loading is retried, and a pod should not count as ready. */
  retrying?: true;
}

export interface TemplateStatus extends LoadStatus {
  /** The version in force, as it was given. Its CRD is the one to write. */
  inForce?: { template: JsonObject; kind: string; engine: 'Rego' | 'K8sNativeValidation' };
}

/** The template or constraint whose load status appeared, changed or was removed. */
export type LoadStatusChange = { of: 'template'; name: string } | ({ of: 'constraint' } & ConstraintId);

export interface LoadedConstraint extends ConstraintId {
  /** The manifest, without defaults. */
  object: JsonObject;
  enforcementAction: Action | 'scoped';
}

/** A kind that is to be synced. */
export interface InventoryKind extends KindName {
  /** Set while the kind cannot be read. The text follows the kind's name in a message that any requester may see. */
  problem?: string | undefined;
  /** True if the problem is that the cluster does not serve the kind. */
  isUnserved?: boolean | undefined;
}

/** A synced kind that a template reads, and that cannot be read. */
export interface InventoryGap extends KindName {
  message: string;
}

/** What is to be reviewed, and where. */
export type ReviewTarget = (
  | {
      /** An AdmissionRequest. Templates' `operations` filter it. */
      request: JsonObject;
    }
  | {
      /** A stored, expanded or offline object. */
      object: JsonObject;
      /** For an expanded object, that of the request for its parent. Templates' `operations` filter it too. */
      operation?: string | undefined;
    }
) & {
  point: EnforcementPoint;
  /** The Namespace that the object is in. Without it, the one in the inventory is used. */
  namespace?: JsonObject | undefined;
  /** `Original` by default. */
  source?: Source | undefined;
};

export type ReviewInput = ReviewTarget & {
  /** A `performance.now()` time. Each constraint that has no answer by then gets a violation. By default 10 s away. */
  deadline?: number | undefined;
  /** Makes the review reject with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Accumulates the time that the review loses to other work. */
  delays?: Delays | undefined;
  /** Asks for `Review.trace`. It is slow, and holds the object's values. */
  trace?: boolean | undefined;
};

export interface BatchOptions {
  /** The time that each review has to itself, 10 s by default. What it spends in a batch does not count. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
  /**
   * Counts each constraint's timeouts by `nameOf`, over all the calls that are given this map. After 16, a constraint
   * gets a timeout violation without being evaluated.
   */
  timeouts?: Map<string, number> | undefined;
}

/** What a template's verdicts can depend on, beside the review and the parameters. */
export interface Reads {
  /** The kinds in the inventory. A field that is missing may have any value, as `covers` has it. */
  inventory: readonly Partial<KindName>[];
  providers: boolean;
}

export interface Violation {
  constraint: LoadedConstraint;
  msg: string;
  /** `{}` unless the policy gave some. */
  details: Json;
  enforcementAction: Action | 'scoped';
  /** What to do at the point of the review, sorted: the one action, or the scoped ones. */
  actions: Action[];
  /** Set if the constraint could not be evaluated, and `msg` says why. */
  failure?: 'error' | 'timeout';
  /** The unreadable synced kinds, if they caused the failure. */
  gaps?: InventoryGap[];
}

export interface Review {
  /** Sorted by the constraint's kind, then its name. */
  violations: Violation[];
  /** How many constraints matched. */
  matched: number;
  trace?: string;
}

export interface ConstraintClientOptions {
  /** The path of `opa`. By default it is looked for on PATH and then in the tool cache, once a template needs it. */
  opa?: string | undefined;
  /** Built-ins that templates may not call, beside those that reach the network or the environment. */
  disableOpaBuiltin?: readonly string[] | undefined;
  /** Whether Rego may read `data.inventory`. True by default. */
  enableReferentialRules?: boolean | undefined;
  /** Without providers, `external_data` does not exist. */
  providers?: ProviderCache | undefined;
  /** How long a provider's answer is reused, in milliseconds. Three minutes by default, and 0 for never. */
  externalDataProviderResponseCacheTtl?: number | undefined;
  logger?: Logger | undefined;
}

/**
 * Holds templates, constraints and the inventory, and reviews objects against them. `createConstraintClient` in
 * client.ts makes one.
 *
 * Writes are synchronous, take any object in any order, and keep it, so it must not be changed afterwards. Templates
 * compile in the background, and until one has, its earlier version stays in force. Removals, and constraints of a
 * template in force, take effect at once. The inventory follows within milliseconds.
 */
export interface ConstraintClient {
  /** If the template is refused, `lastGood` comes into force, unless a version at least as new is in force already. */
  upsertTemplate(template: object, lastGood?: object): void;
  /** The template's constraints are kept, but go out of force. */
  removeTemplate(name: string): void;
  /** A constraint with a `deletionTimestamp` is removed. */
  upsertConstraint(constraint: object): void;
  removeConstraint(id: ConstraintId): void;
  /** Resolves when all given before the call is in force or refused. Rejects with a `UserError` if `opa` cannot be run. */
  settled(signal?: AbortSignal): Promise<void>;

  /** Undefined until its first version has compiled or been refused. */
  templateStatus(name: string): TemplateStatus | undefined;
  /** Undefined while its template compiles for the first time. */
  constraintStatus(id: ConstraintId): LoadStatus | undefined;
  /** The listener is called synchronously, after the change. Returns the function that removes it. */
  onLoadStatus(listener: (change: LoadStatusChange) => void): () => void;
  /** The constraints in force, sorted by kind and name. */
  constraints(): LoadedConstraint[];

  /** Compiles the template and stores nothing. Empty if the template is valid. Rejects if `opa` cannot be run. */
  checkTemplate(template: object, signal?: AbortSignal): Promise<PolicyError[]>;
  /** Stores nothing. `about` tells an unknown action or point from every other fault. */
  checkConstraint(constraint: object): { about: 'action' | 'constraint'; message: string } | undefined;

  /** Throws a `UserError` if the object has no `apiVersion`, `kind` or name. */
  upsertData(object: object): void;
  removeData(id: KindName & ObjectName): void;
  /** Removes every object of the kind, or those that `where` picks. */
  removeDataOfKind(kind: KindName, where?: (name: ObjectName) => boolean): void;
  /** Replaces the list of synced kinds. A constraint that reads one with a problem fails for each object it matches. */
  setSyncedKinds(kinds: readonly InventoryKind[]): void;
  /** What the inventory lacks for the constraints of a kind. `unmet` is what their template declares and nobody syncs. */
  inventoryNeeds(kind: string): { gaps: InventoryGap[]; unmet: string[] };
  /** The listener is called when an answer of `inventoryNeeds` may have changed with the synced kinds. */
  onSyncedKinds(listener: () => void): void;

  /** Whether the `match.kinds` of some constraint that acts at the point accepts the kind. */
  couldMatch(kind: { group: string; kind: string }, point: EnforcementPoint): boolean;
  /** Rejects only if the signal aborts, the client is closed, or a request lacks its object (a `UserError`). */
  review(input: ReviewInput): Promise<Review>;
  /**
   * What `review` would give or reject with for each target, in order, at a fraction of the cost. Rejects only if the
   * signal aborts or the client is closed. Each review sees the inventory as it is at some time during the call.
   */
  reviewAll(targets: readonly ReviewTarget[], options?: BatchOptions): Promise<PromiseSettledResult<Review>[]>;
  /** The constraints that `Review.matched` would count. It evaluates nothing, and throws where `review` would reject. */
  matching(target: ReviewTarget): LoadedConstraint[];
  /** For the constraints of a kind. */
  readsOf(kind: string): Reads;
  /** Ends `opa` and the CEL worker. */
  close(): Promise<void>;
}
