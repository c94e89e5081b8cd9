import { EventEmitter, once } from 'node:events';
import type { Kind, Live } from '../../libs/engine/index.ts';
import { keyOf } from '../../libs/shared/kube/objects.ts';
import type { Rig } from './rig.ts';

const MAX_WAIT_MS = 300_000;
const WATCH_MS = 3_600_000;

/** One watch that notes a value of each object. It outlasts the steps that are timed, so none of them pays to open it. */
export class Observer {
  readonly #values = new Map<string, string | undefined>();
  readonly #changes = new EventEmitter();
  #failure: Error | undefined;

  /** The watch ends when the rig's transport closes. */
  static async of<const K extends Kind>(
    { client }: Rig,
    kind: K,
    valueOf: (object: Live<K>) => string | undefined,
  ): Promise<Observer> {
    const observer = new Observer();
    let { resourceVersion } = await client.list(kind, { limit: 1 });
    const follow = async (): Promise<never> => {
      // The API server ends a watch that falls behind a burst.
      for (;;) {
        for await (const event of client.watch(kind, { resourceVersion, timeoutMs: WATCH_MS })) {
          if (!('object' in event)) continue;
          ({ resourceVersion } = event.object.metadata);
          observer.#values.set(keyOf(event.object.metadata), valueOf(event.object));
          observer.#changes.emit('change');
        }
      }
    };
    follow().catch((error: unknown) => {
      observer.#failure = error as Error;
      observer.#changes.emit('change');
    });
    return observer;
  }

  /** The milliseconds from the start of `act` until it has ended and every key has shown the value. */
  async time(act: () => Promise<unknown>, keys: string[], value: string): Promise<number> {
    const signal = AbortSignal.timeout(MAX_WAIT_MS);
    const began = performance.now();
    await act();
    for (const key of keys) {
      while (this.#values.get(key) !== value) {
        if (this.#failure) throw this.#failure;
        if (signal.aborted) throw new Error(`${key} did not show "${value}" in ${MAX_WAIT_MS / 1000} s`);
        await once(this.#changes, 'change', { signal }).catch(() => {});
      }
    }
    return performance.now() - began;
  }
}
