import { LRUCache } from 'lru-cache';
import {
  groupKindOf,
  keyOf,
  type KindName,
  type OwnerReference,
  type StoredObject,
} from '../../shared/kube/objects.ts';
import type { UnparsedEvent } from '../archive/unparsed.ts';
import { objectIn } from './selections.ts';

export interface Named extends KindName {
  namespace?: string | undefined;
  name: string;
}

/** It is parsed when it is first asked about. */
type Owned = { message: UnparsedEvent } | { uid: string; owner: OwnerReference | undefined };

/** Dependents are deleted after their owner, so the latest owners to go are remembered. */
const MAX_DEPARTED = 2000;
const MAX_DEPTH = 10;
const REFERENCES = Buffer.from('"ownerReferences":');

function ownerOf({ metadata: { ownerReferences = [] } }: StoredObject): OwnerReference | undefined {
  return ownerReferences.find(({ controller }) => controller) ?? ownerReferences[0];
}

/** Knows the objects that have an owner. One that it does not know is at the top, as far as history shows. */
export class Owners {
  readonly #live = new Map<string, Owned>();
  readonly #departed = new LRUCache<string, Owned>({ max: MAX_DEPARTED });

  /** `kind` is as `groupKindOf` gives it. */
  read(kind: string, message: UnparsedEvent): void {
    const id = `${kind} ${message.key}`;
    if (message.json.includes(REFERENCES)) return void this.#live.set(id, { message });
    const last = this.#live.get(id);
    if (!last) return;
    this.#live.delete(id);
    if (!objectIn(message)) this.#departed.set(id, last);
  }

  /** `isClusterScoped` says which kinds have no namespace, since a reference does not. */
  topOf(object: StoredObject, isClusterScoped: (kind: string) => boolean): Named {
    let { apiVersion, kind } = object;
    let { namespace, name } = object.metadata;
    for (let owner = ownerOf(object), depth = 0; owner && depth < MAX_DEPTH; depth++) {
      ({ apiVersion, kind, name } = owner);
      if (isClusterScoped(groupKindOf(owner))) namespace = undefined;
      owner = this.#ownerOf(`${groupKindOf(owner)} ${keyOf({ namespace, name })}`, owner.uid);
    }
    return { apiVersion, kind, namespace, name };
  }

  #ownerOf(id: string, uid: string): OwnerReference | undefined {
    let known = this.#live.get(id) ?? this.#departed.get(id);
    if (known && 'message' in known) {
      const object = objectIn(known.message);
      known = { uid: object?.metadata.uid ?? '', owner: object && ownerOf(object) };
      (this.#live.has(id) ? this.#live : this.#departed).set(id, known);
    }
    return known?.uid === uid ? known.owner : undefined;
  }
}
