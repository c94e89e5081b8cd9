import { OUR_MANAGERS } from '../../engine/fields/managers.ts';
import type { Party } from './links.ts';
import type { RunSummary, Writer } from './writers.ts';

type Witnessed = Extract<Writer, { certainty: 'witnessed' }>;

function runAsParty({ controller, key }: RunSummary): Party {
  return { certainty: 'proven', controller, key };
}

function userAsParty({ user, manager }: Witnessed, witnessed: Witnessed[]): Party {
  const own = witnessed.filter((each) => each.user === user);
  // A removal has no field manager, and is put down to the one that its user wrote with.
  const named = manager ?? own.find((each) => each.manager !== undefined)?.manager;
  return { certainty: 'witnessed', user, manager: named, isAuthenticated: own.every((each) => each.isAuthenticated) };
}

/**
 * The party behind each of a series of writes. Programs that share a field manager are told apart by their users. A write
 * whose record or request is missing is no further party: it goes to the one with its manager, or to none if there are several.
 */
export function partiesOf(writers: Writer[]): (Party | undefined)[] {
  const runs = writers.flatMap((writer) => (writer.certainty === 'proven' ? writer.run : []));
  const witnessed = writers.filter((writer) => writer.certainty === 'witnessed');
  return writers.map((writer): Party | undefined => {
    if (writer.certainty === 'unknown') return { certainty: 'unknown' };
    if (writer.certainty === 'proven') return runAsParty(writer.run);
    const { manager } = writer;
    const run = runs.find(({ controller }) => OUR_MANAGERS + controller === manager);
    if (run) return runAsParty(run);
    if (writer.certainty === 'witnessed') return userAsParty(writer, witnessed);
    const [first, ...rest] = witnessed.filter((each) => each.manager === manager);
    if (!first) return { certainty: 'inferred', manager: writer.manager };
    return rest.every(({ user }) => user === first.user) ? userAsParty(first, witnessed) : undefined;
  });
}

export function hasUnauthenticated({ parties }: { parties: Party[] }): boolean {
  return parties.some((party) => party.certainty === 'witnessed' && !party.isAuthenticated);
}
