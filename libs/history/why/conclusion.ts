import type { Change } from '../archive/object-history.ts';
import { isControlPlane } from './actors.ts';
import {
  branchesOf,
  controllerAndKey,
  isChange,
  isStanding,
  runOf,
  type Explanation,
  type FollowsLink,
  type Link,
  type WriteLink,
} from './links.ts';
import type { Mutation } from './mutated-fields.ts';
import { nameOfWriter } from './names.ts';
import { beginsDeletion, changesNothing } from './words.ts';

type Chain = Pick<Explanation, 'subject' | 'links' | 'mutations'>;

/** Where a chain ends. `isStart` is false if something unrecorded may lie behind that. */
interface Ending {
  isStart: boolean;
  text: string;
}

const VERBS = {
  created: 'created',
  modified: 'changed',
  deleted: 'deleted',
  found: 'last wrote',
  left: 'deleted or relabelled',
};

function actionOf(origin: Change, link: WriteLink): string {
  const { kind, key, change } = origin;
  if (changesNothing(origin)) return `wrote ${kind} ${key} without changing a value`;
  const verb = beginsDeletion(origin) ? 'deleted' : VERBS[change];
  const isEviction = link.certainty === 'witnessed' && link.subresource === 'eviction' && verb === 'deleted';
  return `${isEviction ? 'evicted' : verb} ${kind} ${key}`;
}

function endingOf(subject: Chain['subject'], links: Link[]): Ending {
  const last = links.at(-1);
  const origin = links.findLast(isChange) ?? subject;
  const run = links.map(runOf).findLast(Boolean);
  const runName = run ? controllerAndKey(run) : 'the run';
  if (last?.type === 'write' && last.certainty !== 'proven' && origin.change !== 'written') {
    const text = `${nameOfWriter(last)}, ${last.certainty === 'inferred' ? 'which' : 'who'} ${actionOf(origin, last)}`;
    if (last.certainty === 'unknown') return { isStart: !last.doubt, text };
    return { isStart: !(last.doubt ?? last.note ?? origin.missingBefore) && !isControlPlane(last), text };
  }
  if (last?.type === 'sweep')
    return { isStart: true, text: `a sweep: ${runName} ran as a worker started, took over or resynced` };
  if (last?.type === 'requeue')
    return { isStart: true, text: `the code of ${run?.controller}, which asked for this run itself` };
  return { isStart: false, text: run || origin.change === 'written' ? runName : `${origin.kind} ${origin.key}` };
}

function sentenceOf(subject: Chain['subject'], links: Link[]): string {
  if (links.at(-1)?.type === 'repeat') return 'Its start is further back than was searched.';
  const { isStart, text } = endingOf(subject, links);
  const standing = links.find(isStanding);
  if (!standing) return `${isStart ? 'It began with' : 'The trail ends at'} ${text}.`;
  // Whoever last changed the object is in the chain, but is not named here, where a name is read as the culprit's.
  if (standing.relation === 'upkeep') return withoutCause(standing);
  return `${withoutCause(standing)} The last change that someone meant there goes back to ${text}.`;
}

function withoutCause({ relation, kind, key }: FollowsLink): string {
  return relation === 'schedule'
    ? `It began with the schedule of ${kind} ${key}.`
    : `The trail ends at ${kind} ${key}: history does not show what made a controller act.`;
}

/** Where a chain began, in a sentence or two. */
export function originInWords({ subject, links }: Chain): string {
  const branches = branchesOf(links);
  if (branches.length === 1) return sentenceOf(subject, links);
  const endings = branches.map((branch) => {
    const standing = branch.find(isStanding);
    const controller = standing && (standing.relation === 'schedule' ? 'the schedule of' : 'an unknown cause at');
    return standing ? `${controller} ${standing.kind} ${standing.key}` : endingOf(subject, branch).text;
  });
  const distinct = [...new Set(endings)];
  if (distinct.length > 1) return `More than one change could account for it: ${distinct.join('; or ')}.`;
  const standing = links.find(isStanding);
  return standing ? withoutCause(standing) : `It began with one of ${branches.length} changes by ${distinct[0]}.`;
}

export function describeMutation({ mutator: { kind, name }, path, certainty }: Mutation): string {
  return `${path} ${certainty === 'inferred' ? 'was' : 'may have been'} set by the mutator ${kind} ${name}`;
}

/** The answer in a few sentences. */
export function conclusionOf(chain: Chain): string {
  const set = chain.mutations?.filter(({ certainty }) => certainty === 'inferred') ?? [];
  const mutators = [...new Set(set.map(({ mutator: { kind, name } }) => `${kind} ${name}`))];
  if (mutators.length === 0) return originInWords(chain);
  const fields = set.length === 1 ? set[0]?.path : `${set.length} fields`;
  const request = originInWords(chain).replace(/^It began/, 'The request began');
  return `The ${mutators.length === 1 ? 'mutator' : 'mutators'} ${mutators.join(' and ')} set ${fields}. ${request}`;
}
