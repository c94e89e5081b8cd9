import type { Resource } from '../../shared/kube/discovery.ts';
import { groupKindOf, groupOf, type KindName } from '../../shared/kube/objects.ts';
import { UserError } from '../../shared/process/errors.ts';

/** A kind as the log knows it. */
export interface NamedKind extends KindName {
  readonly aliases?: readonly string[] | undefined;
}

const SHORT_NAMES: Record<string, string> = {
  ccm: 'clusterconfigmap',
  cj: 'cronjob',
  cm: 'configmap',
  crd: 'customresourcedefinition',
  crds: 'customresourcedefinition',
  deploy: 'deployment',
  ds: 'daemonset',
  ep: 'endpoints',
  ev: 'event',
  hpa: 'horizontalpodautoscaler',
  ing: 'ingress',
  limits: 'limitrange',
  netpol: 'networkpolicy',
  no: 'node',
  ns: 'namespace',
  pc: 'priorityclass',
  pdb: 'poddisruptionbudget',
  po: 'pod',
  pv: 'persistentvolume',
  pvc: 'persistentvolumeclaim',
  quota: 'resourcequota',
  rc: 'replicationcontroller',
  rs: 'replicaset',
  sa: 'serviceaccount',
  sc: 'storageclass',
  sts: 'statefulset',
  svc: 'service',
};

/**
 * Whether `typed` names the kind as it would for kubectl: `cm`, `configmaps`, `Deployment.apps`. The log is read
 * without a cluster to ask, so any other than a regular plural or a built-in short name is among the kind's aliases.
 */
export function namesKind(typed: string, { apiVersion, kind, aliases = [] }: NamedKind): boolean {
  const [name = '', ...qualifiers] = typed.toLowerCase().split('.');
  const singular = kind.toLowerCase();
  const spellings = [singular, `${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies'), ...aliases];
  if (!spellings.includes(name) && SHORT_NAMES[name] !== singular) return false;
  const group = groupOf(apiVersion);
  const version = apiVersion.slice(apiVersion.indexOf('/') + 1);
  const qualifier = qualifiers.join('.');
  return qualifier === '' || [group, `${version}.${group}`].some((full) => `${full}.`.startsWith(`${qualifier}.`));
}

/** The names that the cluster has for a kind, and that `namesKind` could not tell by itself. */
export function aliasesOf({ apiVersion, kind, plural, shortNames = [] }: Resource): string[] {
  return [plural, ...shortNames].filter((name) => !namesKind(name, { apiVersion, kind }));
}

/** Only sources have aliases. This spells one out, so that it names the kind of an object or of a call too. */
export function withoutAlias(typed: string, sources: NamedKind[]): string {
  const named = sources.filter((source) => namesKind(typed, source));
  if (named.every(({ apiVersion, kind }) => namesKind(typed, { apiVersion, kind }))) return typed;
  const [only = typed, ...others] = new Set(named.map(groupKindOf));
  if (others.length > 0)
    throw new UserError(`"${typed}" could be ${[only, ...others].join(' or ')}. Give its group too.`);
  return only;
}
