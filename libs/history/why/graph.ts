import { groupKindOf } from '../../shared/kube/objects.ts';
import type { RunRecord } from '../../shared/records/results.ts';
import type { Archive } from '../archive/archive.ts';
import type { Change } from '../archive/object-history.ts';
import { Versions } from '../archive/versions.ts';
import { summaryOf, type RunSummary } from './writers.ts';
import { conclusionOf, describeMutation } from './conclusion.ts';
import { excerpts } from './excerpts.ts';
import { controllerAndKey, runOf, type Explanation, type Link } from './links.ts';
import type { Mutation } from './mutated-fields.ts';
import { Tracer } from './tracer.ts';
import {
  beginsDeletion,
  CHANGE_WORDS,
  describeFight,
  describeLoop,
  describeSlowing,
  relationOf,
  remarkOn,
  REQUEUE_WORDS,
  describeFailures,
} from './words.ts';
import { isUnauthenticated, nameOfWriter, NOT_AUTHENTICATED } from './names.ts';

const MAX_FIELDS = 4;
const MAX_VALUE_LENGTH = 120;

/** Where to learn more of a node. */
export type Place =
  | { view: 'object'; kind: string; key: string; at: number }
  | { view: 'run'; id: string }
  | { view: 'timeline'; controller: string | undefined; search: string | undefined; sinceMs: number };

export interface GraphNode {
  type: 'version' | 'run' | 'writer' | 'other';
  title: string;
  /** What became of the object, how the run ended, or what sort of writer it is. */
  status: string;
  timeMs?: number | undefined;
  /** The values are JSON, and may be cut. */
  fields?: { path: string; before: string | undefined; after: string | undefined }[];
  error?: string | undefined;
  remarks: string[];
  opens: Place;
}

/** An edge from the node before, and the node that it leads to. */
export interface GraphStep {
  certainty: Link['certainty'];
  relation: string;
  node: GraphNode;
  /** Further causes of the node before, each followed for a step or two. */
  branches: GraphStep[][];
  moreBranches: number;
  /** Whole chains that could stand in place of this step and those after it. */
  alternatives: GraphStep[][];
}

/** A further chain about the same object. */
export interface Aside {
  title: string;
  verdict: string;
  subject: GraphNode | undefined;
  steps: GraphStep[];
}

export interface Graph {
  verdict: string;
  warnings: string[];
  subject: GraphNode;
  /** Back in time. */
  steps: GraphStep[];
  asides: Aside[];
  /** Deletions that Kubernetes would have followed with this one. They are facts, and not causes. */
  leads: GraphNode[];
}

function versionNode(version: Change, mutations: Mutation[] = []): GraphNode {
  const { kind, key, change, time, sequence, note } = version;
  // All of a new object's fields are new, so a few of them would say nothing.
  const changes = change === 'modified' ? version.changes : [];
  const isMetadata = ({ path }: { path: string }): number => Number(path.startsWith('metadata.'));
  const shown = changes.toSorted((a, b) => isMetadata(a) - isMetadata(b)).slice(0, MAX_FIELDS);
  return {
    type: 'version',
    title: `${kind} ${key}`,
    status: beginsDeletion(version) ? 'deletion requested' : CHANGE_WORDS[change],
    timeMs: Date.parse(time),
    fields: shown.map(({ path, ...values }) => {
      const [before, after] = excerpts(values.before, values.after, MAX_VALUE_LENGTH);
      return { path, before, after };
    }),
    remarks: [
      ...(changes.length > shown.length ? [`${changes.length} fields in all.`] : []),
      ...(note ? [note] : []),
      ...mutations.map((each) => `${describeMutation(each)}. ${each.evidence}`),
    ],
    opens: { view: 'object', kind: groupKindOf(version), key, at: sequence },
  };
}

function runNode(run: RunSummary): GraphNode {
  const { id, worker, codeVersion, startedAt, outcome, loop } = run;
  return {
    type: 'run',
    title: controllerAndKey(run),
    status: outcome.result,
    timeMs: startedAt,
    error: outcome.error,
    remarks: [`On ${worker}, code ${codeVersion}.`, ...(loop ? [`It was ${describeSlowing(loop)}.`] : [])],
    opens: { view: 'run', id },
  };
}

/**
 * A node without a record of its own opens that of the node before it: a writer's edit, or the run that a sweep woke.
 */
function nodeOf(link: Link, before: GraphNode): GraphNode {
  const other = (title: string, status: string, ...remarks: (string | undefined)[]): GraphNode => ({
    type: link.type === 'write' ? 'writer' : 'other',
    title,
    status,
    remarks: remarks.filter((remark) => remark !== undefined),
    opens: before.opens,
  });
  switch (link.type) {
    case 'write':
      if (link.certainty === 'proven') return runNode(link.run);
      if (link.certainty === 'unknown') return other('An unknown writer', '', remarkOn(link), link.doubt);
      return other(
        nameOfWriter(link),
        link.certainty === 'inferred' ? 'going by managedFields' : 'seen by the witness',
        remarkOn(link),
        isUnauthenticated(link) ? NOT_AUTHENTICATED : undefined,
        link.doubt,
      );
    case 'follows': {
      const node = versionNode(link);
      return { ...node, remarks: [link.evidence, ...node.remarks] };
    }
    case 'failing': {
      const node = runNode(link.run);
      return { ...node, remarks: [`It is the first of ${describeFailures(link)}.`, ...node.remarks] };
    }
    case 'change':
    case 'deletion-request':
      return versionNode(link);
    case 'requeue':
      return link.run
        ? runNode(link.run)
        : other(link.reason === 'timer' ? 'A timer' : 'An enqueue', 'outside any run');
    case 'sweep':
      return other('A sweep', '', 'A worker started, took over or resynced.');
    case 'missing':
      return other(link.cause, 'not recorded', link.reason);
    case 'repeat': {
      const { pattern, members, runs, isOpen, sinceMs } = link;
      const only = members.length === 1 ? members[0] : undefined;
      const title = { loop: 'A loop', timer: 'Timers', retry: 'Retries' }[pattern];
      return {
        ...other(title, `${runs}${isOpen ? ' or more' : ''} earlier ${runs === 1 && !isOpen ? 'run' : 'runs'}`),
        timeMs: sinceMs,
        opens: { view: 'timeline', controller: only?.controller, search: only?.key, sinceMs },
      };
    }
  }
}

function labelOf(link: Link, above: Link | Explanation['subject']): string {
  if (link.type === 'repeat') return 'after';
  if (link.type === 'deletion-request') return 'its deletion was asked for in';
  const relation = relationOf(link, above);
  if (link.type === 'write') return `${relation}by`;
  return link.type === 'requeue' && link.run ? relation + REQUEUE_WORDS[link.reason] : relation.replace(/:? $/, '');
}

function stepsOf(links: Link[], subject: Explanation['subject'], first: GraphNode): GraphStep[] {
  let before = first;
  return links.map((link, at) => {
    const { others = [], moreCauses = 0 } = 'others' in link || 'moreCauses' in link ? link : {};
    const branches = others.map((other) => stepsOf(other, subject, before));
    const alternatives =
      (link.type === 'follows' ? link.alternatives : undefined)?.map((each) => stepsOf(each, subject, before)) ?? [];
    before = nodeOf(link, before);
    const relation = labelOf(link, links[at - 1] ?? subject);
    return { certainty: link.certainty, relation, node: before, branches, moreBranches: moreCauses, alternatives };
  });
}

function loopsIn(links: Link[]): string[] {
  return links.flatMap((link) =>
    link.type === 'repeat' && link.pattern === 'loop' ? `Loop: ${describeLoop(link)}.` : [],
  );
}

function asidesOf({ subject, meant, failing = [] }: Explanation, node: GraphNode): Aside[] {
  const asides = failing.map((links): Aside => ({
    title: `Failing: ${runOf(links[0])?.controller}`,
    verdict: conclusionOf({ subject, links }),
    subject: undefined,
    steps: stepsOf(links, subject, node),
  }));
  if (!meant) return asides;
  const first = versionNode(meant.subject, meant.mutations);
  const steps = stepsOf(meant.links, meant.subject, first);
  return [
    { title: 'The last change that someone meant', verdict: conclusionOf(meant), subject: first, steps },
    ...asides,
  ];
}

export function graphOfChange(explanation: Explanation): Graph {
  const { kind, key, subject, links, fight, leads, notes, mutations, warnings = [] } = explanation;
  const timeMs = Date.parse(subject.time);
  const node: GraphNode =
    subject.change === 'written'
      ? {
          type: 'version',
          title: `${kind} ${key}`,
          status: `had a ${subject.verb} call`,
          timeMs,
          remarks: [],
          opens: { view: 'timeline', controller: undefined, search: key, sinceMs: timeMs },
        }
      : versionNode(subject, mutations);
  return {
    verdict: conclusionOf(explanation),
    warnings: [
      ...(fight ? [`Fight: ${describeFight(fight)}.`] : []),
      ...(fight?.parties.some(isUnauthenticated) ? [NOT_AUTHENTICATED] : []),
      ...loopsIn(links),
      ...notes,
      ...warnings.map(({ reason, time, message }) => `Warning Event ${reason}, last at ${time}: ${message}`),
    ],
    subject: node,
    steps: stepsOf(links, subject, node),
    asides: asidesOf(explanation, node),
    leads: leads.map((lead) => versionNode(lead)),
  };
}

/** Why a run happened, whether or not it wrote anything. */
export async function graphOfRun(archive: Archive, run: RunRecord): Promise<Graph> {
  // The words for a chain look to its links for the run that it is about.
  const own: Link = { type: 'requeue', certainty: 'proven', reason: 'enqueue', run: summaryOf(run) };
  const { links } = await new Tracer(archive, new Versions(archive)).follow({ links: [own], run });
  const subject = { change: 'written', verb: 'update', time: '' } as const;
  const node = runNode(run);
  return {
    verdict: conclusionOf({ subject, links }),
    warnings: loopsIn(links),
    subject: node,
    steps: stepsOf(links.slice(1), subject, node),
    asides: [],
    leads: [],
  };
}
