import type { KindName, ManagedFields } from '../../libs/shared/kube/objects.ts';
import type { ObjectEvent, Tombstone } from '../../libs/shared/records/events.ts';
import { entryOf, KINDS, podSpec, podStatus, referenceTo, type ClusterObject, type Fields } from './cluster-objects.ts';

const MANAGER = 'kube-controller-manager';
const REPLICAS = 10;
const CONTROLLERS = 'system:serviceaccount:kube-system:';

/** Who makes a write: its field manager, and the user that the witness would see. */
export interface Caller {
  manager: string;
  user: string;
  subresource?: string;
}

export interface Write {
  kind: KindName;
  event: ObjectEvent | Tombstone;
  before: ClusterObject | undefined;
  by: Caller;
}

interface App {
  deployment: ClusterObject;
  replicaSet: ClusterObject;
  pods: ClusterObject[];
  settings: ClusterObject;
  report: ClusterObject;
}

const KUBELET: Caller = { manager: 'kubelet', user: 'system:node:node-1' };
const controller = (name: string): Caller => ({ manager: MANAGER, user: `${CONTROLLERS}${name}-controller` });
const PIPELINE: Caller = { manager: 'deploy-pipeline', user: 'system:serviceaccount:ci:deployer' };
const person = (manager: string): Caller => ({ manager, user: 'on-call' });
const now = (): string => new Date().toISOString().replace(/\.\d+/, '');

/** Plays a cluster's writes in the order that its controllers would make them, and collects them in `writes`. */
export class PlayedCluster {
  readonly writes: Write[] = [];
  readonly #apps: App[] = [];
  #version = 0;

  /** Adds a Deployment of ten Pods, with a ConfigMap and a CronJob. */
  install(namespace: string, name: string): void {
    const labels = { app: name };
    const template = { metadata: { labels }, spec: podSpec(`${name}:1`) };
    const spec = {
      replicas: REPLICAS,
      selector: { matchLabels: labels },
      template,
      strategy: { type: 'RollingUpdate' },
    };
    const deployment = this.#create(KINDS.Deployment, namespace, name, PIPELINE, { spec, status: {} });
    const replicaSet = this.#replicaSetOf(deployment, REPLICAS);
    const pods = Array.from({ length: REPLICAS }, () => this.#startPod(replicaSet, 'replicaset'));
    this.#report(deployment, REPLICAS, REPLICAS);
    const data = { mode: 'mode-0', text: 'a line of the settings\n'.repeat(20) };
    const settings = this.#create(KINDS.ConfigMap, namespace, `${name}-settings`, PIPELINE, { data });
    const schedule = { spec: { schedule: '* * * * *', jobTemplate: { spec: { template } } }, status: {} };
    const report = this.#create(KINDS.CronJob, namespace, `${name}-report`, PIPELINE, schedule);
    this.#apps.push({ deployment, replicaSet, pods, settings, report });
  }

  rollOut(index: number): void {
    const app = this.#app(index);
    const { deployment, replicaSet: old } = app;
    const template = { metadata: { labels: { app: deployment.metadata.name } }, spec: podSpec(`app:${this.#version}`) };
    this.#update(deployment, PIPELINE, { spec: { ...deployment.spec, template } });
    const fresh = (app.replicaSet = this.#replicaSetOf(deployment, 1));
    app.pods = app.pods.map((pod, at) => {
      if (at > 0) this.#scale(fresh, at + 1);
      const started = this.#startPod(fresh, 'replicaset');
      this.#scale(old, REPLICAS - at - 1);
      this.#stopPod(pod, controller('replicaset'));
      for (const each of [fresh, old, deployment]) this.#report(each, at + 1, REPLICAS);
      return started;
    });
  }

  editSettings(index: number): void {
    const { settings } = this.#app(index);
    this.#update(settings, person('kubectl-edit'), { data: { ...settings.data, mode: `mode-${this.#version}` } });
  }

  deletePod(index: number): void {
    const { pods, replicaSet } = this.#app(index);
    for (const pod of pods.splice(0, 1)) this.#stopPod(pod, person('kubectl'));
    pods.push(this.#startPod(replicaSet, 'replicaset'));
  }

  runJob(index: number): void {
    const { report } = this.#app(index);
    const { namespace = '', name } = report.metadata;
    const contents = { spec: { template: { spec: podSpec('report:1') } }, status: {} };
    const job = this.#create(KINDS.Job, namespace, `${name}-${this.#version}`, controller('cronjob'), contents, report);
    this.#setStatus(report, controller('cronjob'), { lastScheduleTime: now() });
    const pod = this.#startPod(job, 'job');
    this.#setStatus(job, controller('job'), { succeeded: 1 });
    this.#remove(job, controller('cronjob'));
    this.#stopPod(pod, { manager: MANAGER, user: `${CONTROLLERS}generic-garbage-collector` });
  }

  /** Each Pod fails its probe and recovers, and one of them gets a Warning Event. */
  flap(index: number): void {
    const { pods, replicaSet, deployment } = this.#app(index);
    for (const isReady of [false, true]) {
      for (const pod of pods) this.#setStatus(pod, KUBELET, podStatus(isReady, index, now()));
      for (const each of [replicaSet, deployment]) this.#report(each, REPLICAS, isReady ? REPLICAS : 0);
    }
    const { namespace = '', name, uid } = (pods[0] as ClusterObject).metadata;
    this.#create(KINDS.Event, namespace, `${name}.${this.#version}`, KUBELET, {
      involvedObject: { ...KINDS.Pod, namespace, name, uid },
      reason: 'Unhealthy',
      message: 'Readiness probe failed: HTTP probe failed with statuscode: 503',
      count: 1,
      type: 'Warning',
    });
  }

  #app(index: number): App {
    return this.#apps[index % this.#apps.length] as App;
  }

  #replicaSetOf(deployment: ClusterObject, replicas: number): ClusterObject {
    const { namespace = '', name } = deployment.metadata;
    const { selector, template } = deployment.spec ?? {};
    const contents = { spec: { replicas, selector, template }, status: { replicas: 0 } };
    const by = controller('deployment');
    return this.#create(KINDS.ReplicaSet, namespace, `${name}-${this.#version}`, by, contents, deployment);
  }

  #report(owner: ClusterObject, updatedReplicas: number, readyReplicas: number): void {
    const status = { replicas: owner.spec?.replicas, updatedReplicas, readyReplicas };
    this.#setStatus(owner, controller(owner.kind.toLowerCase()), status);
  }

  #scale(replicaSet: ClusterObject, replicas: number): void {
    this.#update(replicaSet, controller('deployment'), { spec: { ...replicaSet.spec, replicas } });
  }

  #startPod(owner: ClusterObject, by: string): ClusterObject {
    const { namespace = '', name } = owner.metadata;
    const { spec } = (owner.spec as { template: { spec: Fields } }).template;
    const contents = { spec, status: { phase: 'Pending' } };
    const pod = this.#create(KINDS.Pod, namespace, `${name}-${this.#version}`, controller(by), contents, owner);
    // A binding leaves no entry in managedFields.
    const scheduler = { manager: 'kube-scheduler', user: 'system:kube-scheduler', subresource: 'binding' };
    this.#store(pod, scheduler, { spec: { ...spec, nodeName: 'node-1' } });
    for (const isReady of [false, false, true]) this.#setStatus(pod, KUBELET, podStatus(isReady, 0, now()));
    return pod;
  }

  #stopPod(pod: ClusterObject, by: Caller): void {
    this.#store(pod, by, {}, { deletionTimestamp: now(), deletionGracePeriodSeconds: 30 });
    for (let step = 0; step < 2; step++) this.#setStatus(pod, KUBELET, podStatus(false, step, now()));
    this.#store(pod, KUBELET, {}, { deletionGracePeriodSeconds: 0 });
    this.#remove(pod, KUBELET);
  }

  #create(
    kind: KindName,
    namespace: string,
    name: string,
    by: Caller,
    contents: Fields,
    owner?: ClusterObject,
  ): ClusterObject {
    const resourceVersion = String(++this.#version);
    const uid = `00000000-0000-4000-8000-${resourceVersion.padStart(12, '0')}`;
    const marks = { labels: { team: namespace }, ...(owner && { ownerReferences: [referenceTo(owner)] }) };
    const { status: _status, ...owned } = contents;
    const managedFields = [entryOf(kind, by.manager, now(), { metadata: marks, ...owned })];
    const identity = { name, namespace, uid, resourceVersion, ...('spec' in contents && { generation: 1 }) };
    const object = {
      ...kind,
      metadata: { ...identity, creationTimestamp: now(), ...marks, managedFields },
      ...contents,
    };
    this.writes.push({ kind, event: { type: 'added', object: { ...object } }, before: undefined, by });
    return object;
  }

  #update(object: ClusterObject, by: Caller, contents: Fields): void {
    const generation = object.spec && { generation: (object.metadata.generation ?? 0) + 1 };
    const entry = entryOf(object, by.manager, now(), contents);
    this.#store(object, by, contents, { ...generation, managedFields: withEntry(object, entry) });
  }

  #setStatus(object: ClusterObject, by: Caller, fields: Fields): void {
    const status = { ...fields, observedGeneration: object.metadata.generation };
    const managedFields = withEntry(object, entryOf(object, by.manager, now(), { status }, 'status'));
    this.#store(object, { ...by, subresource: 'status' }, { status }, { managedFields });
  }

  #store(object: ClusterObject, by: Caller, contents: Fields, changed: Fields = {}): void {
    const before = { ...object };
    const { managedFields, ...rest } = { ...object.metadata, ...changed, resourceVersion: String(++this.#version) };
    Object.assign(object, contents, { metadata: { ...rest, managedFields } });
    const { apiVersion, kind } = object;
    this.writes.push({ kind: { apiVersion, kind }, event: { type: 'modified', object: { ...object } }, before, by });
  }

  #remove(object: ClusterObject, by: Caller): void {
    const { apiVersion, kind, metadata } = object;
    const { namespace, name, uid } = metadata;
    const event: Tombstone = { type: 'deleted', namespace, name, uid, resourceVersion: String(++this.#version) };
    this.writes.push({ kind: { apiVersion, kind }, event, before: object, by });
  }
}

function withEntry({ metadata: { managedFields = [] } }: ClusterObject, entry: ManagedFields): ManagedFields[] {
  const isOther = ({ manager, subresource }: ManagedFields): boolean =>
    manager !== entry.manager || subresource !== entry.subresource;
  return [...managedFields.filter(isOther), entry];
}
