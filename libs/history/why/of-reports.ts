import { after, because, OWN_DOING, type Account, type Context, type Reason } from './account.ts';
import { between, countBefore, isBefore, lastBefore, msBetween, PROMPT_MS, type Observed } from './family.ts';
import { MAX_CAUSES } from './replicas.ts';

// What accounts for a version that nobody meant: a status, a binding, or a later step of a deletion.

export function ofCleanup<T extends Observed>(context: Context<T>, version: T): Account<T> {
  const request = context.family.deletionOf(version.uid);
  if (!request || (version.change === 'modified' && context.actors.isByHand(version))) return OWN_DOING;
  return because(request, 'completion', 'The object had been terminating since then.');
}

/** A server-side apply of the values that are there already is stored, since it makes its manager one of their owners. */
function isIdleApply({ changes, managers, facts }: Observed): boolean {
  return (
    changes.length === 0 &&
    managers.some(({ name, operation }) => operation === 'Apply' && !facts.statusManagers.includes(name))
  );
}

export function ofReport<T extends Observed>(context: Context<T>, version: T): Account<T> {
  const { family } = context;
  const { uid, facts } = version;
  const previous = family.previous(version);
  const deletion = family.deletionOf(uid);
  if (facts.disruption && !previous?.facts.disruption) {
    const isAnnounced = deletion && isBefore(version, deletion) && msBetween(version, deletion) <= PROMPT_MS;
    return isAnnounced
      ? because(deletion, 'report', `The condition DisruptionTarget (${facts.disruption}) announces it.`)
      : OWN_DOING;
  }
  const meant = lastBefore(family.meantOf(uid), version);
  if (!meant || context.actors.isByHand(version) || isIdleApply(version)) return OWN_DOING;
  const [first] = family.versionsOf(uid);
  if (facts.role === 'binding' && first?.change === 'created')
    return because(first, 'completion', 'A new Pod is given a node.');

  const [from = 0, through = 0] = [previous?.facts.observedGeneration, facts.observedGeneration];
  const own = family.meantOf(uid);
  const end = countBefore(own, version);
  const observed = own.slice(Math.max(0, end - MAX_CAUSES - 1), end).filter((each) => {
    const { generation = 0 } = each.facts;
    return from < generation && generation <= through && generation !== family.previous(each)?.facts.generation;
  });
  const causes = observed.map((each): Reason<T> => ({
    version: each,
    relation: 'report',
    evidence: `It reports generation ${each.facts.generation} as observed.`,
  }));
  if (causes.length > 0) return { causes: causes.reverse() };
  if (meant === deletion) return because(meant, 'report', 'The object had been terminating since then.');

  const news = facts.hasEnded ? [] : newsFor(context, version, meant, previous);
  if (news.length === 0)
    return {
      causes: [],
      standing: {
        version: meant,
        relation: 'upkeep',
        evidence: 'Nothing had just been asked of it or had happened to its dependents.',
      },
    };
  return {
    causes: news.map((each) => ({
      version: each,
      relation: 'report',
      evidence: `That was ${after(each, version)}.`,
    })),
  };
}

/** What had just happened to an object or its dependents, latest first. */
function newsFor<T extends Observed>(context: Context<T>, version: T, meant: T, previous: T | undefined): T[] {
  const dependents = context.family.dependentsOf(version.uid);
  const end = countBefore(dependents, version);
  const lately = dependents.slice(Math.max(0, end - MAX_CAUSES), end);
  const latest = lately.at(-1);
  // A controller's cache lags, so a status may report what came just before the last one.
  const unreported = between(lately, previous, version);
  const news = !latest || isBefore(latest, meant) ? [meant] : unreported.length > 0 ? unreported : [latest];
  return [...new Map(news.map((each) => [each.uid, each])).values()]
    .filter((each) => msBetween(each, version) <= PROMPT_MS)
    .reverse();
}
