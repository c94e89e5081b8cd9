import { LRUCache } from 'lru-cache';
import type { JsonObject } from '../../shared/json/values.ts';
import { isVersionAtLeast, splitKey, type StoredObject } from '../../shared/kube/objects.ts';
import { isProjected } from '../../shared/kube/projection.ts';
import type { ObjectEvent, Tombstone } from '../../shared/records/events.ts';
import { formatTime } from '../archive/points.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import { afterStatusWrite, hasKnownForm, outlineOf } from '../changes/status-writes.ts';
import type { CreditStream } from '../witness/credits.ts';
import { writeOf } from '../witness/fit.ts';
import { commitOf, type Commit } from './commit-order.ts';
import type { Change } from './findings.ts';
import type { Past } from './past.ts';
import { unknownAt, unknownWithin, type Unknown } from './reads/paths.ts';
import { rebuild, type Rebuilt } from './requests.ts';
import { objectIn, type Entry, type Selection } from './selections.ts';
import { askedFor, asJson, EVICTION_REASON, type Asked } from './writes.ts';

/** A recorded change, as the webhooks would have been sent it. */
export interface Admission extends Rebuilt {
  change: Change;
  commit: Commit;
  namespace: JsonObject | undefined;
  /** The object is in a Namespace that is not known. */
  lacksNamespace: boolean;
  /** What the recording leaves out of the object. */
  hidden: Unknown[];
  isMutated: boolean;
  isValidated: boolean;
  /** Why no policy can be checked on it. */
  doubt: string | undefined;
  /** Why a violation would not show that it was denied. */
  doubtOfDenial: string | undefined;
  bytes: number;
}

/** Two watches are never this many changes apart. */
const MAX_REMEMBERED = 20_000;
const NO_NAMESPACE = unknownAt(['namespaceObject'], 'the Namespace, which is not recorded');
const LEFT = 'the object left a recording with a selector, which does not show what became of it';
const ENTERED = ['operation', 'oldObject'].map((field) =>
  unknownAt([field], 'the old object or the operation, which a recording with a selector does not show'),
);

/** Most versions in a cluster are status writes, and these are told without parsing them. */
function isPlainStatusWrite({ source, kind }: Selection, last: Entry | undefined, { json }: UnparsedEvent): boolean {
  if (!last || kind === 'Service' || !hasKnownForm(source) || json.includes(EVICTION_REASON)) return false;
  const outline = outlineOf(last.json);
  return outline !== undefined && afterStatusWrite(last.json, outline, json) !== undefined;
}

function identityOf(event: ObjectEvent | Tombstone): Partial<StoredObject['metadata'] | Tombstone> {
  return event.type === 'deleted' ? event : event.object.metadata;
}

/** Turns versions into the requests that made them. */
export class Changes {
  /** How many changes no webhook would have been sent, or would have looked at. */
  leftOut = 0;
  readonly #past: Past;
  readonly #credits: CreditStream;
  readonly #taken = new LRUCache<string, true>({ max: MAX_REMEMBERED });

  constructor(past: Past, credits: CreditStream) {
    this.#past = past;
    this.#credits = credits;
  }

  /** Call it before the message is stored. Undefined if no review came of it. */
  async admissionOf(selection: Selection, message: UnparsedEvent, key: string): Promise<Admission | undefined> {
    const { source, sequence, time } = message;
    if (!selection.hasWatched(message)) return undefined;
    const last = selection.objects.get(key);
    if (isPlainStatusWrite(selection, last, message)) return this.#leaveOut(selection, key);
    const event = message.parse(message.json) as ObjectEvent | Tombstone;
    if (event.type === 'deleted' && last?.source !== source) return undefined;
    if (this.#isTakenElsewhere(selection, key, event)) return undefined;

    const isErased = selection.isErased(key, last?.sequence ?? 0, sequence - 1) && event.type !== 'added';
    const write = writeOf({ source, sequence, time, event }, objectIn(last), isErased);
    const { before, after, timeMs } = write;
    const credit = await this.#credits.of(write);
    const witnessed = credit.type === 'witnessed' ? credit : undefined;
    const operation = witnessed?.request.operation;
    // A constraint also matches by the old object, so it would have seen the update that takes one out of a selection.
    const mayHaveLeft =
      !after && selection.isSelective && operation !== 'DELETE' && !before?.metadata.deletionTimestamp;
    const lacksOld = isErased || (event.type === 'modified' && !before);
    const hasEntered = !before && selection.isSelective && operation !== 'CREATE';
    const asked: Asked | undefined = mayHaveLeft
      ? { operation: 'UPDATE', before, after: before, doubt: LEFT }
      : after && (lacksOld || (hasEntered && operation === 'UPDATE'))
        ? { operation: 'UPDATE', before: undefined, after }
        : askedFor(before, after, witnessed?.request, isProjected(selection.source));
    const subject = after ?? before;
    if (!asked || !subject) return this.#leaveOut(selection, key);

    const { request, unknown } = rebuild(asked, subject, witnessed?.user, selection.hidden);
    const commit = commitOf(message);
    const namespace = this.#past.namespaceOf(key, sequence, commit);
    const { webhooks } = this.#past;
    const { needsOptIn, ...reach } = webhooks.reach(asked, subject, request, namespace?.object);
    if (!reach.isMutated && !reach.isValidated) return this.#leaveOut(selection, key);
    const lacksNamespace = !namespace && splitKey(key).namespace !== undefined;
    if (lacksNamespace) unknown.push(NO_NAMESPACE);
    if (hasEntered) unknown.push(...ENTERED);
    unknown.push(...(namespace?.from?.hidden ?? []).map((each) => unknownWithin('namespaceObject', each)));
    return {
      request,
      unknown,
      ...reach,
      change: {
        position: sequence,
        time: formatTime(timeMs),
        operation: asked.operation,
        subresource: asked.subresource,
        object: { apiVersion: subject.apiVersion, kind: subject.kind, ...splitKey(key) },
        owner: this.#past.topOwnerOf(subject),
        writer: witnessed
          ? { certainty: 'witnessed', name: witnessed.user.username, authenticated: witnessed.authenticated }
          : { certainty: asked.manager ? 'inferred' : 'unknown', name: asked.manager },
      },
      commit,
      namespace: namespace && asJson(namespace.object),
      lacksNamespace,
      hidden: selection.hidden,
      doubt: lacksOld ? 'the version before the change is missing' : asked.doubt,
      doubtOfDenial: this.#doubtOfDenial(needsOptIn || (lacksNamespace && this.#past.hasNamespaces)),
      bytes: message.json.length + (last?.json.length ?? 0),
    };
  }

  #doubtOfDenial(dependsOnNamespace: boolean): string | undefined {
    if (this.#past.webhooks.hasConditions) return "the webhook's matchConditions may have kept the request away";
    return dependsOnNamespace
      ? 'the Namespace is not known at that time, and its labels may have kept the request away'
      : undefined;
  }

  #rivalsOf(selection: Selection): Selection[] {
    return this.#past.selections.filter(({ kind }) => kind === selection.kind);
  }

  #leaveOut(selection: Selection, key: string): undefined {
    if ((this.#rivalsOf(selection).find((each) => each.follows(key)) ?? selection) === selection) this.leftOut++;
    return undefined;
  }

  /** Where several sources have an object, a change counts for the best that was watching, or else for the first. */
  #isTakenElsewhere(selection: Selection, key: string, event: ObjectEvent | Tombstone): boolean {
    const rivals = this.#rivalsOf(selection);
    if (rivals.length === 1) return false;
    const { uid, resourceVersion = '' } = identityOf(event);
    const best = rivals.find((each) => each.follows(key));
    if (best && best !== selection && best.rank >= selection.rank) {
      const entry = best.objects.get(key);
      // A source that has only just begun got this version from its list, and so will not see it as a change.
      const isMissed = entry?.isListed && isVersionAtLeast(objectIn(entry)?.metadata.resourceVersion, resourceVersion);
      if (!isMissed) return true;
    }
    const id = `${uid} ${resourceVersion}`;
    const isTaken = this.#taken.has(id);
    this.#taken.set(id, true);
    return isTaken;
  }
}
