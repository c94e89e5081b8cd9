import { testCertificate } from '../support/certificates.ts';
import { gatekeeperCrds } from '../support/gatekeeper.ts';
import { OURS, restrictedPod } from './rig.ts';

const NAMESPACE = 'gatekeeper-system';
const SERVICE = 'gatekeeper-webhook-service';
const labels = { 'gatekeeper.sh/system': 'yes', ...OURS };

/** It knows one policy: a ConfigMap named `probe` needs the label `owner`, outside the namespace that is spared. */
const webhook = (spared: string) => `
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
// Closing an idle connection would race with the next request on it.
createServer({ cert: process.env.CERT, key: process.env.KEY, keepAliveTimeout: 120_000 }, async (incoming, outgoing) => {
  const { apiVersion, kind, request: { uid, name, namespace, object } } = await json(incoming);
  const denies = incoming.url.startsWith('/v1/admit?') && name === 'probe' && namespace !== '${spared}' && !object.metadata.labels?.owner;
  const status = denies ? { code: 403, message: '[stand-in] needs owner' } : undefined;
  outgoing.setHeader('content-type', 'application/json');
  outgoing.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: !denies, status } }));
}).listen(8443);
process.on('SIGTERM', () => process.exit());
`;

/** What Gatekeeper's manifest has, under its names and labels, with a small webhook for its pods. */
export async function gatekeeperManifest(spared: string) {
  const { cert, key, ca } = await testCertificate([`${SERVICE}.${NAMESPACE}.svc`]);
  const app = 'gatekeeper-controller-manager';
  const pod = restrictedPod(NAMESPACE, app, {
    command: ['node', '--input-type=module', '--eval', webhook(spared)],
    env: [
      { name: 'CERT', value: cert },
      { name: 'KEY', value: key },
    ],
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
  });
  const ignore = 'admission.gatekeeper.sh/ignore';
  const hook = (name: string, path: string, resources: string[], failurePolicy: string) => ({
    name: `${name}.gatekeeper.sh`,
    clientConfig: { service: { namespace: NAMESPACE, name: SERVICE, path }, caBundle: btoa(ca) },
    rules: [{ apiGroups: [''], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources }],
    namespaceSelector: { matchExpressions: [{ key: ignore, operator: 'DoesNotExist' }] },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy,
  });
  const configuration = (type: string, webhooks: object[]) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${type}WebhookConfiguration`,
    metadata: { name: `gatekeeper-${type.toLowerCase()}-webhook-configuration`, labels },
    webhooks,
  });
  const items = [
    {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: NAMESPACE, labels: { ...labels, [ignore]: 'no-self-managing' } },
    },
    ...gatekeeperCrds(OURS),
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace: NAMESPACE, name: SERVICE, labels },
      spec: { selector: { app }, ports: [{ port: 443, targetPort: 8443 }] },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace: NAMESPACE, name: app, labels },
      // The Service must have learnt of the pod by the time that it counts as available.
      spec: {
        minReadySeconds: 2,
        selector: { matchLabels: { app } },
        template: { metadata: { labels: { app } }, spec: pod.spec },
      },
    },
    configuration('Mutating', [hook('mutation', '/v1/mutate', ['configmaps'], 'Ignore')]),
    configuration('Validating', [
      hook('validation', '/v1/admit', ['configmaps'], 'Fail'),
      hook('check-ignore-label', '/v1/admitlabel', ['namespaces'], 'Fail'),
    ]),
  ];
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}
