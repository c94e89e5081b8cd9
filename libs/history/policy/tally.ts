import { groupKindOf, keyOf } from '../../shared/kube/objects.ts';
import type { Change, Finding, Group, Section, Totals, Verdict } from './findings.ts';

/** These bound the memory of a long history, in which owners come and go. */
const MAX_GROUPS = 1000;
const MAX_EXAMPLES = 3;
const ORDER: Verdict['type'][] = ['violation', 'resolved', 'mutation', 'unchecked'];

function groupKeyOf(finding: Finding): string {
  const { owner } = finding.change;
  return finding.type === 'unchecked' ? finding.reason : `${groupKindOf(owner)} ${keyOf(owner)}`;
}

function addTo(group: Group, finding: Finding): void {
  const { writers, messages } = group;
  const { writer } = finding.change;
  if (group.changes === 0 || group.latest.change !== finding.change) group.changes++;
  group.latest = finding;
  if (writers.length <= MAX_EXAMPLES && !writers.some(({ name }) => name === writer.name)) writers.push(writer);
  const message = 'message' in finding ? finding.message : undefined;
  if (message && messages.length <= MAX_EXAMPLES && !messages.includes(message)) messages.push(message);
}

/** Sums findings up by policy and top-level owner. */
export class Tally {
  readonly totals: Totals = { reviewed: 0, violating: 0, denied: 0, resolved: 0, mutated: 0, unchecked: 0, leftOut: 0 };
  readonly #sections = new Map<string, Omit<Section, 'groups'> & { groups: Map<string, Group>; last?: Change }>();

  /** Takes all the findings of one change. */
  add(findings: Finding[]): void {
    const count = (type: Verdict['type']): number => Number(findings.some((each) => each.type === type));
    const { totals } = this;
    totals.reviewed++;
    totals.violating += count('violation');
    totals.denied += Number(findings.some((each) => each.type === 'violation' && each.action === 'deny'));
    totals.resolved += count('resolved');
    totals.mutated += count('mutation');
    totals.unchecked += count('unchecked');
    for (const finding of findings) {
      const { type, policy, change } = finding;
      const action = 'action' in finding ? finding.action : undefined;
      const key = JSON.stringify([type, policy, action]);
      const section = this.#sections.get(key) ?? { type, policy, action, changes: 0, groups: new Map<string, Group>() };
      if (section.last !== change) section.changes++;
      this.#sections.set(key, Object.assign(section, { last: change }));
      const groupKey = groupKeyOf(finding);
      if (!section.groups.has(groupKey) && section.groups.size < MAX_GROUPS)
        section.groups.set(groupKey, { changes: 0, writers: [], messages: [], since: change.time, latest: finding });
      const group = section.groups.get(groupKey);
      if (group) addTo(group, finding);
    }
  }

  get sections(): Section[] {
    return [...this.#sections.values()]
      .map(({ last: _last, groups, ...rest }) => ({
        ...rest,
        groups: [...groups.values()].sort((a, b) => b.changes - a.changes),
      }))
      .sort((a, b) => ORDER.indexOf(a.type) - ORDER.indexOf(b.type) || a.policy.localeCompare(b.policy, 'en'));
  }
}
