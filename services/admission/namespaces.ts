import type { KubeClient } from '../../libs/engine/client/kube-client.ts';
import type { Informer } from '../../libs/engine/informers/informer.ts';
import type { JsonObject } from '../../libs/shared/json/values.ts';
import type { StoredObject } from '../../libs/shared/kube/objects.ts';
import { scoped, sleep } from '../../libs/shared/process/tasks.ts';
import type { WebhookOptions } from './webhooks/serve.ts';

const Namespace = { apiVersion: 'v1', kind: 'Namespace' };

/** Reads the informer, if any, and the API server for a namespace too new to be in it. Requests for one share that read. */
export function namespaceFinder(namespaces: Informer | undefined, client: KubeClient): WebhookOptions['findNamespace'] {
  const reading = new Map<string, Promise<StoredObject>>();
  const readLive = (name: string): Promise<StoredObject> => {
    const read = reading.get(name) ?? client.get(Namespace, { name }).finally(() => reading.delete(name));
    reading.set(name, read);
    return read;
  };
  const giveUpAt = async (deadline: number, signal: AbortSignal): Promise<never> => {
    await sleep(Math.max(0, deadline - performance.now()), signal);
    throw new Error('the API server did not answer in time');
  };
  return async (name, limits) => {
    const namespace =
      namespaces?.find(name) ??
      (await scoped([limits.signal], ({ signal }) =>
        Promise.race([readLive(name), giveUpAt(limits.deadline, signal)]),
      ));
    return namespace as unknown as JsonObject;
  };
}
