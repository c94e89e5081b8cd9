import type { Manager } from 'tidelog';
import type { Version } from './kinds.ts';
import { addDoomed, addPulses, addTreadmill, addVault } from './probes.ts';
import { addTickets } from './tickets.ts';
import { addWitnesses } from './witnesses.ts';

export function controllersOf(version: Version): (manager: Manager) => void {
  return (manager) => {
    addTickets(manager, version);
    for (const add of [addWitnesses, addTreadmill, addPulses, addDoomed, addVault]) add(manager);
  };
}
