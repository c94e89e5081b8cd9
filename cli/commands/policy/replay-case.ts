import { lstat, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Case } from '../../../libs/history/policy/replay.ts';
import { isUnchecked } from '../../../libs/history/policy/trial.ts';
import { nameOf } from '../../../libs/policy/constraints/types.ts';
import { isJsonObject, type JsonObject } from '../../../libs/shared/json/values.ts';
import { keyOf } from '../../../libs/shared/kube/objects.ts';
import { messageOf, UserError } from '../../../libs/shared/process/errors.ts';
import { shellQuote } from '../../../libs/shared/process/shell-quote.ts';
import { yamlLines } from '../../../libs/shared/yaml/format.ts';
import type { Terminal } from '../../output/terminal.ts';
import { idOf } from './input/constraints.ts';
import { MAX_FILE_BYTES } from './input/files.ts';
import type { PolicyFiles } from './input/policy-set.ts';
import type { Notes } from './notes.ts';

/** The objects of each file, by its name. */
type Files = Map<string, object[]>;

/** `policy verify` is another enforcement point than the webhook, and asserts nothing of actions. */
function atEveryPoint(constraint: JsonObject): JsonObject {
  if (!isJsonObject(constraint.spec) || constraint.spec.enforcementAction !== 'scoped') return constraint;
  const { enforcementAction: _scoped, scopedEnforcementActions: _actions, ...spec } = constraint.spec;
  return { ...constraint, spec };
}

function assertionsOf(messages: string[]): object[] {
  const exactly = [...new Set(messages)].map((message) => ({
    message: `^${message.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`,
    violations: messages.filter((each) => each === message).length,
  }));
  return [{ violations: messages.length }, ...exactly];
}

/** A test for each constraint that matched the change and could be checked, which asserts what it found. */
function filesOf({ admission, attempt, inventory }: Case, policies: PolicyFiles): Files {
  const { change, namespace } = admission;
  const { verdicts, matched, expanded } = attempt;
  const [target] = expanded?.targets ?? [];
  if (!target || !('request' in target)) {
    const reasons = verdicts.flatMap((each) => (each.type === 'unchecked' ? ` ${each.policy}: ${each.reason}.` : []));
    throw new UserError(`No constraint could be checked on position ${change.position}.${reasons.join('')}`);
  }
  const files: Files = new Map();
  const add = (name: string, objects: object[]): string[] =>
    objects.length > 0 && files.set(name, objects) ? [name] : [];
  const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request: target.request };
  const [object] = add('review.yaml', [review]);
  const known = [...add('inventory.yaml', inventory), ...add('namespace.yaml', namespace ? [namespace] : [])];
  const expanding = expanded?.resultants.length ? [...policies.expansions, ...policies.mutators] : [];
  const [expansion] = add(
    'expansion.yaml',
    expanding.map((each) => each.object),
  );
  const name = `${change.operation} of ${change.object.kind} ${keyOf(change.object)} at ${change.time}`;
  const tests = policies.constraints.flatMap(({ object: given }) => {
    const id = idOf(given);
    const [policy, kind] = [nameOf(id), id.kind.toLowerCase()];
    if (!matched.has(policy) || isUnchecked(verdicts, policy)) return [];
    const templates = policies.templates.map((each) => each.object).filter((each) => idOf(each).name === kind);
    const [template] = add(`template.${kind}.yaml`, templates);
    const [constraint] = add(`constraint.${kind}.${id.name}.yaml`, [atEveryPoint(given)]);
    const messages = verdicts.flatMap((each) =>
      each.type === 'violation' && each.policy === policy ? each.message : [],
    );
    const cases = [{ name, object, inventory: known, assertions: assertionsOf(messages) }];
    return { name: policy, template, constraint, ...(expansion && { expansion }), cases };
  });
  if (tests.length === 0) throw new UserError(`No constraint could be checked on position ${change.position}.`);
  return files.set('suite.yaml', [{ apiVersion: 'test.gatekeeper.sh/v1alpha1', kind: 'Suite', tests }]);
}

/** Writes a Suite for `policy verify` with its files, or nothing if one of them exists. History has no Secret's values. */
export async function writeCase(
  found: Case,
  policies: PolicyFiles,
  folder: string,
  out: Terminal,
  notes: Notes,
): Promise<void> {
  const texts = [...filesOf(found, policies)].map(([name, objects]) => ({
    path: join(folder, name),
    text: objects.map((object) => `${yamlLines(object).join('\n')}\n`).join('---\n'),
  }));
  for (const { path, text } of texts) {
    if (await lstat(path).catch(() => undefined)) throw new UserError(`${path} exists. Choose another --output-dir.`);
    if (Buffer.byteLength(text) > MAX_FILE_BYTES) notes.warn(`${path} is too large for "policy verify". Cut it down.`);
  }
  try {
    await mkdir(folder, { recursive: true });
    for (const { path, text } of texts) await writeFile(path, text, { flag: 'wx' });
  } catch (cause) {
    throw new UserError(`Cannot write to ${folder}: ${messageOf(cause)}.`, { cause });
  }
  out.line(`Wrote ${texts.length} files, which hold the objects and the user as they were recorded. To run the case:`);
  out.line(`tidelog policy verify ${shellQuote(join(folder, 'suite.yaml'))}`);
}
