import { liveCaller } from '../../../libs/engine/client/call.ts';
import { KubeClient } from '../../../libs/engine/client/kube-client.ts';
import { Discovery } from '../../../libs/shared/kube/discovery.ts';
import { ApiError } from '../../../libs/shared/kube/errors.ts';
import { KubeTransport } from '../../../libs/shared/kube/transport.ts';
import type { TestCluster } from '../../support/cluster.ts';

export const Pod = { apiVersion: 'v1', kind: 'Pod' } as const;
export const SCHEDULER = 'system:kube-scheduler';
export const KUBELET = 'system:node:one';

/** A client with a user's own credentials, which writes under a field manager. */
export async function connectAs(cluster: TestCluster, user: string, manager: string) {
  const settings = { kubeconfig: cluster.kubeconfigFor(user), context: undefined };
  const transport = await KubeTransport.open(settings, { userAgent: manager });
  const { client } = new KubeClient(liveCaller({ transport, discovery: new Discovery(transport) }), manager);
  return { client, transport };
}

/** Makes the writes of a scheduler and a kubelet, which the sandbox lacks. It returns a function that stops it. */
export async function runNode(cluster: TestCluster) {
  const scheduler = await connectAs(cluster, SCHEDULER, 'kube-scheduler');
  const kubelet = await connectAs(cluster, KUBELET, 'kubelet');
  const tend = async (pod) => {
    const { namespace, name, uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    if (deletionTimestamp) {
      if (deletionGracePeriodSeconds)
        await kubelet.client.delete(pod, { gracePeriodSeconds: 0, preconditions: { uid } });
    } else if (!pod.spec?.nodeName) {
      const body = JSON.stringify({ metadata: { name, uid }, target: { kind: 'Node', name: 'one' } });
      await scheduler.transport.request({
        method: 'POST',
        path: `/api/v1/namespaces/${namespace}/pods/${name}/binding`,
        body,
      });
    } else if (pod.status?.phase === 'Pending') {
      const ready = {
        phase: 'Running',
        conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' }],
      };
      await kubelet.client.updateStatus({
        ...pod,
        status: pod.spec.restartPolicy === 'Never' ? { phase: 'Succeeded' } : ready,
      });
    }
  };
  const stopping = new AbortController();
  const { signal } = stopping;
  const events = await kubelet.transport.lines({
    method: 'GET',
    path: '/api/v1/pods',
    query: { watch: 'true' },
    signal,
  });
  const running = (async () => {
    for await (const line of events) {
      const { type, object } = JSON.parse(line);
      if (type === 'DELETED') continue;
      await tend(object).catch((error: unknown) => {
        // The Pod has changed or gone since this version.
        if (!(error instanceof ApiError && [404, 409].includes(error.code))) throw error;
      });
    }
  })().catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
  return async () => {
    stopping.abort();
    await running;
    await Promise.all([scheduler, kubelet].map(({ transport }) => transport.close()));
  };
}
