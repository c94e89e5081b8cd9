import { splitKey } from '../../shared/kube/objects.ts';
import { UserError } from '../../shared/process/errors.ts';
import type { ObjectEvent, SourceEvent } from '../../shared/records/events.ts';
import type { Bundle } from '../bundle/reader.ts';
import { Outline, outlineOf, writeIn, type Identity } from './outline.ts';

/** An event that neither bundle has, and that the difference between them implies. */
export interface Implied {
  source: string;
  event: SourceEvent;
  /** It must come before this sequence of the later bundle, where its name is used again. */
  before: number;
}

/** What takes the state at the end of one bundle to that of the next. Sequences are the later bundle's own. */
export interface Seam {
  /** By id. Up to this sequence, a source's versions count only if they are `kept`. */
  caughtUp: Map<string, number>;
  /** By sequence, the versions that the earlier bundle lacks, and what each is to its state. */
  kept: Map<number, { type: ObjectEvent['type'] | 'state'; time: string }>;
  implied: Implied[];
}

export interface Crossing {
  earlier: Bundle;
  later: Bundle;
  /** The first sequence of `later` whose state is wanted. */
  start: number;
  /** Whether `later` is of another log, or of one that has issued sequences again. */
  isNewLog: boolean;
  /** After a restore, the last sequence that both have in common, if `later` reaches back to it. */
  sharedThrough?: number | undefined;
  /** Whether an object is to be taken from `later` even if it is the same in both. */
  isWantedAgain: (source: string, key: string) => boolean;
}

/** Objects that a cluster makes as it begins, and keeps. */
const LANDMARKS = new Set([
  'Namespace kube-system',
  'Namespace default',
  'ConfigMap kube-system/kube-root-ca.crt',
  'ConfigMap default/kube-root-ca.crt',
  'Service default/kubernetes',
  'ServiceAccount kube-system/default',
  'ServiceAccount default/default',
]);

async function outlinesAtEnd(bundle: Bundle): Promise<Map<string, Outline>> {
  const outlines = new Map<string, Outline>();
  for await (const page of bundle.unparsed({ from: 0, through: Infinity }))
    for (const message of page) outlineOf(outlines, message.source).add(message);
  return outlines;
}

/**
 * Folds `later` to its start. In a new log, a source goes on until it has caught up with what `earlier` knew: by a list,
 * or after a restore by a watch that repeats the lost writes. Those that never do are left out of `caughtUp`.
 */
async function catchUp(
  { later, start, isNewLog, sharedThrough = Infinity }: Crossing,
  before: Map<string, Outline>,
): Promise<{ outlines: Map<string, Outline>; caughtUp: Map<string, number> }> {
  const outlines = new Map<string, Outline>();
  for await (const page of later.unparsed({ from: 0, through: start }))
    for (const message of page) outlineOf(outlines, message.source).add(message);
  const caughtUp = new Map(Object.keys(later.extent.sources).map((source) => [source, start]));
  /** With the last write that the restore took back, if there is one. */
  const behind = new Map<string, string | undefined>();
  for (const [source, { last }] of isNewLog ? before : []) {
    const lost = last && last.sequence > sharedThrough ? writeIn(last.parse(last.json)) : undefined;
    if (caughtUp.has(source) && (lost !== undefined || !outlines.get(source)?.isWhole)) behind.set(source, lost);
  }
  const listed = new Set([...behind.keys()].filter((source) => !outlines.get(source)?.isWhole));
  for await (const page of behind.size > 0 ? later.unparsed({ from: start + 1, through: Infinity }) : []) {
    for (const message of page) {
      const { source, sequence, json, parse } = message;
      if (!behind.has(source)) continue;
      const outline = outlineOf(outlines, source);
      outline.add(message);
      if (outline.marker?.event.state === 'listing') listed.add(source);
      const lost = behind.get(source);
      if (listed.has(source) ? !outline.isWhole : writeIn(parse(json)) !== lost) continue;
      behind.delete(source);
      caughtUp.set(source, sequence);
    }
    if (behind.size === 0) break;
  }
  for (const source of behind.keys()) {
    // A source that is whole at the end has no later point to catch up at.
    if (outlines.get(source)?.isWhole) caughtUp.set(source, later.extent.end.sequence);
    else caughtUp.delete(source);
  }
  return { outlines, caughtUp };
}

/** Compares the state at the end of one bundle with that at the start of the next, where they do not meet. */
export async function seamOf(crossing: Crossing): Promise<Seam> {
  const { earlier, later, isNewLog, isWantedAgain } = crossing;
  const before = await outlinesAtEnd(earlier);
  const { outlines, caughtUp } = await catchUp(crossing, before);
  const seam: Seam = { caughtUp, kept: new Map(), implied: [] };
  let sharesAnObject = false;
  let landmark: string | undefined;

  for (const source of new Set([...before.keys(), ...caughtUp.keys()])) {
    const [was, is] = [before.get(source) ?? new Outline(), outlines.get(source) ?? new Outline()];
    const old = was.identities();
    if (!caughtUp.has(source)) {
      const marker = was.marker?.event;
      if (marker && marker.state !== 'stopped') {
        const event = { type: 'state', state: 'stopped', source: marker.source, base: 0 } as const;
        seam.implied.push({ source, event, before: Infinity });
      }
      continue;
    }
    // In one log, a source that was stopped meanwhile has a marker that makes its earlier objects void.
    const base = isNewLog ? 0 : (is.marker?.event.base ?? 0);
    for (const [key, { sequence }] of old) if (sequence <= base) old.delete(key);
    const bury = (key: string, { uid }: Identity, sequence: number): void =>
      void seam.implied.push({ source, event: { type: 'deleted', ...splitKey(key), uid }, before: sequence });

    const kind = later.extent.sources[source]?.kind ?? '';
    for (const [key, { sequence, time, uid, resourceVersion }] of is.identities()) {
      const known = old.get(key);
      old.delete(key);
      const isSame = known?.uid === uid;
      sharesAnObject ||= isSame;
      if (isSame && known.resourceVersion === resourceVersion && !isWantedAgain(source, key)) continue;
      seam.kept.set(sequence, { type: isSame ? 'modified' : 'added', time });
      if (!known || isSame) continue;
      bury(key, known, sequence);
      if (LANDMARKS.has(`${kind} ${key}`)) landmark ??= `${kind} ${key}`;
    }
    for (const [key, known] of old) bury(key, known, Infinity);
    if (is.marker) seam.kept.set(is.marker.sequence, { type: 'state', time: is.marker.time });
  }
  if (landmark && !sharesAnObject) {
    throw new UserError(
      `${earlier.path} and ${later.path} are of different clusters: they share no object, not even the ${landmark}.`,
    );
  }
  return seam;
}
