import type { Json } from '../../shared/json/values.ts';
import type { Named } from './owners.ts';

// `policy replay -o json` prints these, so their fields are part of the command's contract.

export interface Change {
  /** In the log. */
  position: number;
  time: string;
  operation: 'CREATE' | 'UPDATE' | 'DELETE';
  subresource?: string | undefined;
  object: Named;
  /** The top-level owner, or else the object itself. */
  owner: Named;
  /** An inferred name is a field manager. */
  writer: { certainty: 'witnessed' | 'inferred' | 'unknown'; name: string | undefined; authenticated?: boolean };
}

/** What one policy, named as `Kind/name`, makes of one change. */
export type Verdict = { policy: string } & (
  | {
      /** `resolved` is a violation of the policies in force that the candidates do not have. */
      type: 'violation' | 'resolved';
      /** The strictest of its actions at the webhook. */
      action: string;
      message: string;
      details: Json;
    }
  | { type: 'mutation'; fields: { path: string; before?: Json | undefined; after?: Json | undefined }[] }
  /** `reason` is the same for many changes, and `message` is an evaluator's own. */
  | { type: 'unchecked'; reason: string; message?: string }
);

export type Finding = Verdict & { change: Change };

/** Changes that history may lack, so that they could not even be counted. */
export interface BlindSpot {
  reason: string;
  /** Empty if it concerns them all. */
  policies: string[];
}

/** The findings of one policy for one top-level owner, or for one reason. */
export interface Group {
  /** How many changes. */
  changes: number;
  /** The first few, each once. */
  writers: Change['writer'][];
  messages: string[];
  since: string;
  latest: Finding;
}

export interface Section {
  type: Verdict['type'];
  policy: string;
  action?: string | undefined;
  changes: number;
  /** The largest first. Past a limit, further owners count only towards `changes`. */
  groups: Group[];
}

/** Each is a number of changes. */
export interface Totals {
  /** Those that some policy matched. */
  reviewed: number;
  /** Those with any violation, and those with one whose action is `deny`. */
  violating: number;
  denied: number;
  resolved: number;
  mutated: number;
  unchecked: number;
  /** Of the matched kinds, those that no webhook would have looked at. */
  leftOut: number;
}

export interface Report {
  since: string;
  until: string;
  totals: Totals;
  sections: Section[];
  blindSpots: BlindSpot[];
  notes: string[];
}
