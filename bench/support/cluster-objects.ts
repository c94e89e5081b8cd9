import type { KindName, ManagedFields, OwnerReference, StoredObject } from '../../libs/shared/kube/objects.ts';

// Objects with the form and about the size that the API server gives them.

export const KINDS = {
  ConfigMap: { kind: 'ConfigMap', apiVersion: 'v1' },
  Event: { kind: 'Event', apiVersion: 'v1' },
  Pod: { kind: 'Pod', apiVersion: 'v1' },
  Deployment: { kind: 'Deployment', apiVersion: 'apps/v1' },
  ReplicaSet: { kind: 'ReplicaSet', apiVersion: 'apps/v1' },
  CronJob: { kind: 'CronJob', apiVersion: 'batch/v1' },
  Job: { kind: 'Job', apiVersion: 'batch/v1' },
} satisfies Record<string, KindName>;

export type Fields = Record<string, unknown>;

export interface ClusterObject extends StoredObject {
  spec?: Fields;
  status?: Fields;
  data?: Fields;
}

/** What `managedFields` has for a value that is owned whole. */
export function ownedOf(value: unknown): object {
  if (typeof value !== 'object' || value === null) return {};
  if (!Array.isArray(value))
    return Object.fromEntries(Object.entries(value).map(([name, each]) => [`f:${name}`, ownedOf(each)]));
  const items = (value as Fields[]).flatMap((item) => {
    const key = ['uid', 'name', 'type'].find((each) => typeof item[each] === 'string');
    return key ? [[`k:${JSON.stringify({ [key]: item[key] })}`, { '.': {}, ...ownedOf(item) }] as const] : [];
  });
  return Object.fromEntries(items);
}

export function entryOf(
  { apiVersion }: KindName,
  manager: string,
  time: string,
  fields: Fields,
  subresource?: string,
): ManagedFields {
  const entry = { manager, operation: 'Update', apiVersion, time, fieldsType: 'FieldsV1', fieldsV1: ownedOf(fields) };
  return subresource ? { ...entry, subresource } : entry;
}

export function referenceTo({ apiVersion, kind, metadata: { name, uid } }: StoredObject): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function podSpec(image: string): Fields {
  const container = {
    name: 'app',
    image,
    ports: [{ name: 'http', containerPort: 8080, protocol: 'TCP' }],
    env: ['LOG_LEVEL', 'REGION', 'QUEUE_URL'].map((name) => ({ name, value: `the ${name.toLowerCase()} setting` })),
    resources: { limits: { memory: '256Mi' }, requests: { cpu: '100m', memory: '256Mi' } },
    readinessProbe: { httpGet: { path: '/ready', port: 8080, scheme: 'HTTP' }, periodSeconds: 10, failureThreshold: 3 },
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
    imagePullPolicy: 'IfNotPresent',
  };
  return {
    containers: [container],
    restartPolicy: 'Always',
    terminationGracePeriodSeconds: 30,
    dnsPolicy: 'ClusterFirst',
    securityContext: {},
    schedulerName: 'default-scheduler',
  };
}

export function podStatus(isReady: boolean, restartCount: number, time: string): Fields {
  const conditions = ['Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map((type) => ({
    type,
    status: isReady || !type.includes('Ready') ? 'True' : 'False',
    lastProbeTime: null,
    lastTransitionTime: time,
  }));
  const container = {
    name: 'app',
    state: { running: { startedAt: time } },
    ready: isReady,
    restartCount,
    imageID: `registry.example/app@sha256:${'5e'.repeat(32)}`,
    containerID: `containerd://${'c7'.repeat(32)}`,
  };
  return { phase: 'Running', conditions, hostIP: '10.0.0.7', podIP: '10.4.1.23', containerStatuses: [container] };
}
