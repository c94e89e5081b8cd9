import { setTimeout as delay } from 'node:timers/promises';
import { liveCaller } from '../../../libs/engine/client/call.ts';
import { KubeClient } from '../../../libs/engine/client/kube-client.ts';
import type { Client, Kind } from '../../../libs/engine/index.ts';
import type { Subject } from '../../../libs/policy-feed/by-pod.ts';
import { isBesideGatekeeper, type GatekeeperMode } from '../../../libs/policy-feed/gatekeeper-mode.ts';
import { ClusterConfigMap } from '../../../libs/resources/cluster-config-map.ts';
import { CONSTRAINT_API_VERSION, constraintKind } from '../../../libs/resources/constraint-template.ts';
import type { Feature } from '../../../libs/resources/crds.ts';
import { OWNER_ANNOTATION } from '../../../libs/resources/installation.ts';
import {
  GESHER_FINALIZERS,
  NamespacedValidatingRule,
  NamespacedValidatingType,
  PROXY_WEBHOOK_NAME,
} from '../../../libs/resources/namespaced-webhooks.ts';
import { familiesOf, PROVIDERS, type StatusFamily } from '../../../libs/resources/pod-statuses.ts';
import { Discovery } from '../../../libs/shared/kube/discovery.ts';
import { ignoreNotFound, isConflict, isForbidden, isNotFound } from '../../../libs/shared/kube/errors.ts';
import type { KubeTransport } from '../../../libs/shared/kube/transport.ts';
import { keyOf } from '../../../libs/shared/kube/objects.ts';
import { UserError } from '../../../libs/shared/process/errors.ts';
import { forEachLimited } from '../../../libs/shared/process/tasks.ts';
import { configurationNames, type ConfigurationKind } from '../../../services/admission/registration/webhooks.ts';
import { witnessConfigurationName } from '../../../services/admission/witness/webhooks.ts';
import type { Terminal } from '../../output/terminal.ts';
import type { RetiredFeature } from './settings.ts';

export interface RetireSettings {
  features: RetiredFeature[];
  podNamespace: string;
  rolePrefix: string | undefined;
  gatekeeperMode: GatekeeperMode;
  check: boolean;
}

/** Something that a feature has left in the cluster. */
interface Leftover {
  description: string;
  remove: () => Promise<unknown>;
}

type Finder = (client: Client, settings: RetireSettings, transport: KubeTransport) => Promise<Leftover[]>;

const RBAC = 'rbac.authorization.k8s.io/v1';
const WRITES_IN_FLIGHT = 8;
const MAX_PASSES = 10;
/** Lets writes land that were in flight when their role was unbound. */
const PASS_INTERVAL_MS = 1000;

function finalizers(kind: Kind, prefix: string): Finder {
  return async (client) => {
    const { items = [] } = (await client.list(kind).catch(ignoreNotFound)) ?? {};
    return items.flatMap((owner) => {
      const { resourceVersion, finalizers: held = [] } = owner.metadata;
      const kept = held.filter((finalizer) => !finalizer.startsWith(prefix));
      const remove = (): Promise<unknown> =>
        client.patch(owner, { merge: { metadata: { resourceVersion, finalizers: kept } } });
      const description = `the finalizer of ${kind.kind} ${keyOf(owner.metadata)}`;
      return kept.length < held.length ? [{ description, remove }] : [];
    });
  };
}

/** `names` maps the kind of each webhook configuration to its name. */
function webhooks(names: Record<string, string>): Finder {
  return async (client, { podNamespace }) => {
    const leftovers: Leftover[] = [];
    for (const [kind, name] of Object.entries(names)) {
      const stored = await client.find({ apiVersion: 'admissionregistration.k8s.io/v1', kind }, name);
      // Whichever instance made it, the pods that it calls were in this namespace.
      if (!stored?.metadata.annotations?.[OWNER_ANNOTATION]?.startsWith(`${podNamespace}/`)) continue;
      leftovers.push({ description: `${kind} ${name}`, remove: () => client.delete(stored) });
    }
    return leftovers;
  };
}

const witnessWebhooks: Finder = (client, settings, transport) =>
  webhooks({ ValidatingWebhookConfiguration: witnessConfigurationName(settings.podNamespace) })(
    client,
    settings,
    transport,
  );

function unlessForbidden(error: unknown): Leftover[] {
  if (isForbidden(error)) return [];
  throw error;
}

/** An install whose mode was changed may have left a configuration under its other name, which its role need not cover. */
function policyWebhooks(kind: ConfigurationKind): Finder {
  return async (client, settings, transport) => {
    const under = (mode: GatekeeperMode): Promise<Leftover[]> =>
      webhooks({ [kind]: configurationNames(mode)[kind] })(client, settings, transport);
    const present = await under(settings.gatekeeperMode);
    if (isBesideGatekeeper(settings)) return present;
    return [
      ...present,
      ...(await under(settings.gatekeeperMode === 'none' ? 'replace' : 'none').catch(unlessForbidden)),
    ];
  };
}

/** Left as it is, `Ready` would go on saying that a webhook is called. */
function conditions(kind: typeof NamespacedValidatingType | typeof NamespacedValidatingRule): Finder {
  return async (client) => {
    const { items = [] } = (await client.list(kind).catch(ignoreNotFound)) ?? {};
    return items
      .filter(({ status }) => status?.conditions)
      .map((object) => ({
        description: `status.conditions of ${kind.kind} ${keyOf(object.metadata)}`,
        remove: () => client.patch(object, { merge: { status: { conditions: null } } }, { subresource: 'status' }),
      }));
  };
}

/** A CRD outlives its template where no garbage collector runs, so the kinds come from discovery. */
async function constraintKinds(transport: KubeTransport): Promise<Kind[]> {
  const list = await transport
    .json<{ resources: { name: string; kind: string }[] }>({ method: 'GET', path: `/apis/${CONSTRAINT_API_VERSION}` })
    .catch(ignoreNotFound);
  return (list?.resources ?? []).filter(({ name }) => !name.includes('/')).map(({ kind }) => constraintKind(kind));
}

/** Left as it is, `byPod` would go on saying that a policy is enforced. */
function statuses(families: StatusFamily[]): Finder {
  return async (client, { podNamespace, gatekeeperMode }, transport) => {
    if (isBesideGatekeeper({ gatekeeperMode })) return [];
    const subjects: Subject[] = [];
    for (const family of families) {
      const namespace = family.isNamespaced && podNamespace;
      for (const kind of family.anyKindOf ? await constraintKinds(transport) : family.subjects)
        subjects.push(...((await client.list(kind, { namespace }).catch(ignoreNotFound))?.items ?? []));
    }
    return subjects
      .filter(({ status }) => status?.byPod)
      .map((subject) => ({
        description: `status.byPod of ${subject.kind} ${subject.metadata.name}`,
        remove: () => client.patch(subject, { merge: { status: { byPod: null } } }, { subresource: 'status' }),
      }));
  };
}

function ownStatusesOf(feature: Feature): Finder {
  return statuses(familiesOf([feature]).filter((family) => family !== PROVIDERS));
}

/** The parts that mutation and constraints share, which are removed only when both features are. */
const SHARED = {
  roles: ['registration'],
  finders: [policyWebhooks('ValidatingWebhookConfiguration'), statuses([PROVIDERS])],
};

/** The chart's roles with which a feature would put its leftovers back, and how those are found. */
const FEATURES: Record<RetiredFeature, { roles: string[]; finders: Finder[] }> = {
  'cluster-config-maps': {
    roles: ['reconcilers-cluster-config-maps'],
    finders: [finalizers(ClusterConfigMap, 'tidelog.dev/cluster-config-map.')],
  },
  mutation: {
    roles: ['reconcilers-mutation', 'registration-mutation'],
    finders: [policyWebhooks('MutatingWebhookConfiguration'), ownStatusesOf('mutation')],
  },
  constraints: { roles: ['reconcilers-constraints'], finders: [ownStatusesOf('constraints')] },
  'namespaced-webhooks': {
    roles: ['reconcilers-namespaced-webhooks'],
    finders: [
      webhooks({ ValidatingWebhookConfiguration: PROXY_WEBHOOK_NAME }),
      finalizers(NamespacedValidatingType, GESHER_FINALIZERS.type),
      finalizers(NamespacedValidatingRule, GESHER_FINALIZERS.rule),
      conditions(NamespacedValidatingType),
      conditions(NamespacedValidatingRule),
    ],
  },
  witness: { roles: ['witness'], finders: [witnessWebhooks] },
};

/** Whether the feature is this release's. The roles outlast their bindings, so a retry finds the same. */
async function hasAny(client: Client, roles: string[]): Promise<boolean> {
  const found = await Promise.all(roles.map((name) => client.find({ apiVersion: RBAC, kind: 'ClusterRole' }, name)));
  return found.some(Boolean);
}

/** Unbinds a feature's roles. Resolves with whether the feature is this release's. */
async function revoke(client: Client, roles: string[], { check }: RetireSettings): Promise<boolean> {
  const isOurs = await hasAny(client, roles);
  if (check && isOurs) {
    throw new UserError(
      'The release still has a feature, whose webhooks or finalizers would be left behind. ' +
        'Upgrade it with every feature off first, and only then set recorderOnly.',
    );
  }
  for (const name of check ? [] : roles)
    await client.delete({ apiVersion: RBAC, kind: 'ClusterRoleBinding', metadata: { name } });
  return isOurs;
}

/**
 * Takes away what features leave outside their own namespace, and that would harm a cluster without them. With
 * `rolePrefix` their pods may still be running, and so answer every request until the webhooks are gone.
 */
export async function retire(transport: KubeTransport, settings: RetireSettings, out: Terminal): Promise<void> {
  const { client } = new KubeClient(
    liveCaller({ transport, discovery: new Discovery(transport) }),
    'tidelog.dev/retire',
  );
  const { rolePrefix, features } = settings;
  const parts = features.map((feature) => FEATURES[feature]);
  if (features.includes('mutation') && features.includes('constraints')) parts.push(SHARED);
  const finders: Finder[] = [];
  for (const { roles, finders: own } of parts) {
    const isOurs =
      rolePrefix === undefined ||
      (await revoke(
        client,
        roles.map((role) => `${rolePrefix}-${role}`),
        settings,
      ));
    if (isOurs) finders.push(...own);
  }
  for (let pass = 1; pass <= MAX_PASSES; pass++) {
    const leftovers = (await Promise.all(finders.map((find) => find(client, settings, transport)))).flat();
    if (leftovers.length === 0 && (pass > 1 || finders.length === 0))
      return out.line(`Nothing is left of the install in ${settings.podNamespace}`);
    await forEachLimited(leftovers, WRITES_IN_FLIGHT, ({ description, remove }) =>
      remove().then(
        () => out.line(`Removed ${description}`),
        (error: unknown) => {
          if (!isConflict(error) && !isNotFound(error)) throw error;
        },
      ),
    );
    await delay(PASS_INTERVAL_MS);
  }
  throw new UserError('What is removed keeps coming back. Stop the workers and the admission pods first.');
}
