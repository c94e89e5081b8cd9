import type { KindName } from '../../shared/kube/objects.ts';
import type { Change } from '../archive/object-history.ts';
import type { Warning } from '../archive/warnings.ts';
import type { Writer } from '../why/writers.ts';

// What `tidelog changes -o json` prints, and the page shows.

/** A version to ask `why` about. */
export interface Place extends KindName {
  key: string;
  sequence: number;
}

/** How many objects of a kind were touched. One that was created or deleted does not count as modified too. */
export interface Tally extends KindName {
  created: number;
  modified: number;
  deleted: number;
  /** Another change could account for these too. */
  isShared: boolean;
  /** The Tidelog controllers whose runs wrote them. */
  controllers: string[];
  /** Whether they are all one object, which `latest` then names. */
  isOneObject: boolean;
  latest: Place;
}

/** The Warning Events that have one reason and are about one kind. The rest is from the latest, and `count` is of all. */
export interface WarningGroup extends Warning {
  objects: number;
}

/** A change that a person or a pipeline made, or whose maker is unknown. */
export interface Entry extends Omit<Change, 'resourceVersion' | 'missingBefore'> {
  writer: Writer;
  /** Names the users of whom one made it, where the witness cannot tell which. */
  candidates: string | undefined;
  /** Why it is not put down to a change of its owner, where it might have followed from one. */
  doubt: string | undefined;
  /** It is older than the range, and is listed for what it led to within it. */
  isEarlier: boolean;
  /** Set if it is the latest of many like it, which it stands for: of one object, or of the dependents of `owner`. */
  repeats: { count: number; since: string; objects: number; owner: { kind: string; key: string } } | undefined;
  consequences: Tally[];
  warnings: WarningGroup[];
}

/** What controllers did to an object and its dependents, that no listed change accounts for. */
export interface Activity {
  /** With its group. */
  kind: string;
  key: string;
  /** Users, field managers or Tidelog controllers. */
  writers: string[];
  /** The fields of the object itself that changed, and how many times it did. */
  fields: string[];
  writes: number;
  tallies: Tally[];
  warnings: WarningGroup[];
  latest: Place & { time: string };
}

export interface ChangeList {
  namespace: string | undefined;
  /** The part of the range that history has. */
  since: string;
  until: string;
  /** `since` is later than was asked for, because the time from there on has more changes than the limit. */
  isCut: boolean;
  /** Why changes may be missing or names may be wrong, and what Tidelog denied. */
  notes: string[];
  /** The latest, oldest first. */
  changes: Entry[];
  /** The latest, oldest first. */
  automatic: Activity[];
  /** About objects that nothing above touched. The latest, oldest first. */
  warnings: WarningGroup[];
  /** How many there are of each from `since` on, beyond the limit too. */
  totals: { changes: number; automatic: number; warnings: number };
}
