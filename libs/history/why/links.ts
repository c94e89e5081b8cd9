import type { KindName } from '../../shared/kube/objects.ts';
import type { RequeueReason } from '../../shared/records/requeues.ts';
import type { Verb } from '../../shared/records/results.ts';
import type { Change } from '../archive/object-history.ts';
import type { Warning } from '../archive/warnings.ts';
import type { Relation } from './causes.ts';
import type { Mutation } from './mutated-fields.ts';
import type { RunSummary, Writer } from './writers.ts';

/** The causes of a run that the chain does not follow. */
export interface OtherCauses {
  /** The first link or two of each. */
  others?: Link[][] | undefined;
  /** How many there are besides. */
  moreCauses?: number | undefined;
}

/** Who wrote the change above. */
export type WriteLink = Writer & {
  type: 'write';
  /** Why the chain ends here although the writer may have acted on some other change. */
  doubt?: string | undefined;
};

/** The change that accounts for what an outside controller wrote above. */
export interface FollowsLink extends Change {
  type: 'follows';
  certainty: 'inferred';
  relation: Relation;
  evidence: string;
  /** The whole chains of other changes that could account for it as well, and that began elsewhere. */
  alternatives?: Link[][] | undefined;
}

/** The key of the run above was failing already. `run` is the first that failed, and the chain goes on to its cause. */
export interface FailingLink extends OtherCauses {
  type: 'failing';
  certainty: 'proven';
  run: RunSummary;
  /** How many have failed in a row. */
  runs: number;
  /** Earlier runs failed too, but have no record. */
  isOpen: boolean;
}

/** What woke the run above. */
export type CauseLink = OtherCauses &
  (
    | ({ type: 'change'; certainty: 'proven' } & Change)
    /** Without a run, it was asked for outside one. */
    | { type: 'requeue'; certainty: 'proven'; reason: RequeueReason; run?: RunSummary | undefined }
    | { type: 'sweep'; certainty: 'proven' }
    | { type: 'missing'; certainty: 'unknown'; cause: string; reason: string }
  );

/** The object above was waiting for its finalizers since this change, which is what deleted it. */
export type RequestLink = { type: 'deletion-request'; certainty: 'proven' } & Change;

/** Stands for a stretch of the chain that comes back to the same run of a controller and key. */
export interface RepeatLink {
  type: 'repeat';
  certainty: 'proven';
  pattern: 'loop' | 'timer' | 'retry';
  /** The controllers and keys that take part, each once. */
  members: { controller: string; key: string }[];
  /** How many runs it stands for, and when the earliest began. */
  runs: number;
  sinceMs: number;
  /** The search stopped before it came to the start. */
  isOpen: boolean;
}

export type Link = WriteLink | CauseLink | RequestLink | RepeatLink | FollowsLink | FailingLink;

/** A writer in a fight, with the certainty of the writes that name it. */
export type Party =
  | { certainty: 'proven'; controller: string; key: string }
  | { certainty: 'witnessed'; user: string; manager?: string | undefined; isAuthenticated: boolean }
  | { certainty: 'inferred'; manager: string }
  | { certainty: 'unknown' };

/** Writers that have been taking turns at the object, up to the change that is explained. */
export interface Fight {
  parties: Party[];
  /** Empty if the object is created and deleted in turn. */
  fields: string[];
}

export interface Explanation extends KindName {
  key: string;
  field?: string | undefined;
  /** What is explained. For an object that is not recorded, it is the last write to it that a run has a record of. */
  subject: Change | { change: 'written'; verb: Verb; time: string };
  /** From the subject back in time. Each explains the one before it. */
  links: Link[];
  mutations?: Mutation[] | undefined;
  /** If the subject only reports or finishes something: the last change that someone meant, unless `links` has it. */
  meant?: (Pick<Explanation, 'links' | 'mutations'> & { subject: Change }) | undefined;
  /** For each controller that is failing on the object now, a chain that starts with a `failing` link. */
  failing?: Link[][] | undefined;
  /** The latest Warning Events about the object, if Events are recorded. */
  warnings?: Warning[] | undefined;
  fight?: Fight | undefined;
  /** What was deleted just before a deletion that no run made. These are facts to look into, and not causes. */
  leads: Change[];
  notes: string[];
}

export function runOf(link: Link | undefined): RunSummary | undefined {
  return link && 'run' in link ? link.run : undefined;
}

export function isChange(link: Link): link is Extract<Link, Change> {
  return link.type === 'change' || link.type === 'deletion-request' || link.type === 'follows';
}

/** A chain, and the same with each of its alternatives in place of the rest. No two end at the same link. */
export function branchesOf(links: Link[]): Link[][] {
  const others = links.flatMap((link, at) =>
    link.type === 'follows'
      ? (link.alternatives ?? []).flatMap(branchesOf).map((branch) => [...links.slice(0, at), ...branch])
      : [],
  );
  return [...new Map([links, ...others].map((branch) => [originOf(branch), branch])).values()];
}

/** Tells chains apart by where they end, and by whether that set them off. */
export function originOf(links: Link[]): string {
  return `${links.findLast(isChange)?.sequence} ${links.some(isStanding)}`;
}

/** Whether the link leads to a change that did not set off what is above it. */
export function isStanding(link: Link): link is FollowsLink {
  return link.type === 'follows' && (link.relation === 'schedule' || link.relation === 'upkeep');
}

export function controllerAndKey({ controller, key }: { controller: string; key: string }): string {
  return `${controller} ${key}`;
}
