import { z } from 'zod';
import { webhookScope } from '../services/admission/registration/scope.ts';

// The shape of helm/values.yaml. Kubernetes checks what is passed on to it, so those parts are left open.

const object = z.strictObject;
const open = z.record(z.string(), z.unknown());
const strings = z.record(z.string(), z.string());
const flag = z.boolean();

const label = z.string().regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/);
const nameOrNone = z.string().regex(/^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$/);
const size = z.string().regex(/^[1-9][0-9]*[MGT]i$/);
const duration = z.string().regex(/^([0-9]+(ms|s|m|h|d))+$/);
const port = z.int().min(1024).max(65_535);
const failurePolicy = z.enum(['Ignore', 'Fail']);
const workerCount = z.int().min(0).max(64);

const image = object({
  repository: z.string().min(1),
  tag: z.string(),
  digest: z.string().regex(/^(sha256:[0-9a-f]{64})?$/),
  pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
});

const pod = object({
  labels: strings,
  annotations: strings,
  nodeSelector: strings,
  tolerations: z.array(open),
  affinity: open,
  topologySpreadConstraints: z.array(open),
  priorityClassName: z.string(),
  securityContext: open,
}).partial();

const service = {
  replicas: z.int().min(0),
  resources: object({ requests: open, limits: open }).partial(),
  args: z.array(z.string()),
  env: z.array(open),
  extraVolumes: z.array(open).optional(),
  extraVolumeMounts: z.array(open).optional(),
  serviceAccountAnnotations: strings.optional(),
  pod,
};

const autoscaling = object({
  enabled: flag,
  minReplicas: workerCount.min(1),
  maxReplicas: workerCount.min(1),
  cpuPercent: z.int().min(1),
});

/** The watcher's rules are the list of what may be recorded, so they take no wildcard. */
const apiGroup = nameOrNone;
const resource = z.string().regex(/^[a-z0-9-]+$/);

const resourceNames = z.array(z.string().regex(/^[a-z0-9-]+(\.[a-z0-9-]+)*$/));

const rule = object({
  apiGroups: z.array(z.string()),
  resources: z.array(z.string()),
  resourceNames: z.array(z.string()).optional(),
  verbs: z.array(z.string()),
});

const envFrom = z.array(open);

/** A port's name has a letter, and no two hyphens in a row. */
const workerPort = object({
  name: z
    .string()
    .max(15)
    .regex(/^([0-9]+-)*[0-9]*[a-z][a-z0-9]*(-[a-z0-9]+)*$/),
  containerPort: z.int().min(1).max(65_535),
  protocol: z.enum(['TCP', 'UDP', 'SCTP']).optional(),
  from: z.array(open).optional(),
});

const workerWebhooks = object({
  enabled: flag,
  port: port.optional(),
  namespaces: z.array(label).optional(),
  crds: z.array(z.string().regex(/^[a-z0-9-]+(\.[a-z0-9-]+){2,}$/)).optional(),
});

const shadow = object({ ...service, envFrom, settings: open })
  .omit({ replicas: true, serviceAccountAnnotations: true })
  .partial()
  .extend({ image: image.partial() });

const worker = object({
  ...service,
  replicas: workerCount,
  autoscaling: autoscaling.partial(),
  watch: z.array(object({ apiGroups: z.array(apiGroup), resources: z.array(resource) })),
  clusterRules: z.array(rule),
  rules: z.array(rule),
  sets: flag,
  settings: open,
  envFrom,
  ports: z.array(workerPort),
  sidecars: z.array(z.looseObject({ name: label, image: z.string().min(1) })),
  webhooks: workerWebhooks,
  shadow,
})
  .partial()
  .extend({ name: label.max(23), image: image.partial().required({ repository: true }) });

const subjects = z.array(
  object({
    kind: z.enum(['User', 'Group', 'ServiceAccount']),
    name: z.string(),
    namespace: z.string().optional(),
    apiGroup: z.string().optional(),
  }),
);

export const chartValues = object({
  // Helm sets both on a chart that is part of another.
  global: open.optional(),
  enabled: flag.optional(),
  image,
  imagePullSecrets: z.array(z.string()),
  fullnameOverride: z.string().regex(/^([a-z][a-z0-9-]{0,31})?$/),
  instance: z.string().regex(/^[a-z0-9][a-z0-9-]{0,62}$/),
  logLevel: z.enum(['debug', 'info', 'warn', 'error', 'silent']),
  features: object({
    clusterConfigMaps: object({ enabled: flag, excludeNamespaces: z.array(label) }),
    mutation: object({
      enabled: flag,
      failurePolicy,
      timeoutSeconds: z.int().min(1).max(30),
      annotations: flag,
      log: flag,
    }),
    constraints: object({
      enabled: flag,
      timeoutSeconds: z.int().min(1).max(30),
      extraOperations: z.array(z.enum(['DELETE', 'CONNECT'])),
      syncResources: resourceNames,
      log: flag,
      events: z.enum(['none', 'release', 'object']),
    }),
    namespacedWebhooks: object({ enabled: flag, tenantRole: z.enum(['admin', 'edit', 'none']) }),
    // `helm upgrade --reuse-values` from a chart without the witness leaves it out.
    witness: object({ enabled: flag }).optional(),
  }),
  // Optional, since `helm upgrade --reuse-values` gives a release from an earlier chart none of them.
  commonLabels: strings.optional(),
  commonAnnotations: strings.optional(),
  resourceQuota: object({ enabled: flag, pods: z.int().min(1) })
    .partial()
    .optional(),
  recorderOnly: flag.optional(),
  gatekeeper: object({
    mode: z.enum(['none', 'report', 'enforce', 'replace']),
    namespace: label.or(z.literal('')),
  }).optional(),
  crds: object({ install: flag }),
  pod,
  watcher: object({
    ...service,
    record: z.array(
      object({
        apiVersion: z.string().regex(/^([a-z0-9.-]+\/)?[a-z0-9]+$/),
        kind: z.string().regex(/^[A-Za-z0-9]+$/),
        resource,
        fieldSelector: z
          .string()
          .regex(/^[\w./-]+(!=|==?)[\w.:/-]*(,[\w./-]+(!=|==?)[\w.:/-]*)*$/)
          .optional(),
      }),
    ),
    retention: duration,
    streamSizes: object({ events: size, requeues: size, results: size, violations: size }),
  }),
  reconcilers: object({ ...service, replicas: workerCount, autoscaling }),
  statusAggregator: object(service),
  admission: object({
    ...service,
    port,
    healthPort: port,
    hostNetwork: flag,
    skipNamespaces: z.array(label),
    exemptNamespaces: z.array(label),
    validationFailurePolicy: failurePolicy,
    labelFailurePolicy: failurePolicy,
    mutatingWebhook: webhookScope.extend({ reinvocationPolicy: z.enum(['Never', 'IfNeeded']).optional() }).optional(),
    validatingWebhook: webhookScope.optional(),
    externalData: flag,
    clientCertificate: object({ caConfigMap: nameOrNone, names: z.array(z.string().regex(/^[^\s,]+$/)).min(1) }),
    certManager: object({
      enabled: flag,
      issuerRef: object({ name: z.string(), kind: z.string(), group: z.string() }).partial(),
    }),
  }),
  audit: object({
    ...service,
    intervalSeconds: z.int().min(0).max(604_800),
    violationsLimit: z.int().min(0).max(1000),
    read: resourceNames,
    readAll: flag,
    events: z.enum(['none', 'release', 'object']),
    export: object({ enabled: flag, volume: open }),
    sidecars: z.array(open),
  }),
  workers: z.array(worker),
  nats: object({
    enabled: flag,
    replicas: z.literal([1, 3]),
    image,
    storage: object({ size, storageClass: z.string() }),
    tls: object({ enabled: flag, secretName: nameOrNone }),
    external: object({
      url: z.string().regex(/^((nats|tls):\/\/[^,@/ ]+(,(nats|tls):\/\/[^,@/ ]+)*)?$/),
      streamReplicas: z.int().min(1).max(5),
      auth: z.enum(['password', 'creds', 'none']),
      secrets: object({ watcher: nameOrNone, worker: nameOrNone, reader: nameOrNone, admin: nameOrNone }),
      // `helm upgrade --reuse-values` from a chart without these two leaves them out.
      certificates: object({ watcher: nameOrNone, worker: nameOrNone, reader: nameOrNone, admin: nameOrNone })
        .partial()
        .optional(),
      handshakeFirst: flag.optional(),
    }),
    resources: service.resources,
    pod,
  }),
  access: object({ readers: subjects, admins: subjects }),
  networkPolicy: object({
    enabled: flag,
    webhooksFrom: z.array(open),
    metricsFrom: z.array(open),
    natsFrom: z.array(open),
  }),
  monitoring: object({
    serviceMonitor: object({ enabled: flag, interval: duration, labels: strings }),
    alerts: object({ enabled: flag, labels: strings, disabled: z.array(z.string()), runbookUrl: z.string() }),
    dashboard: object({ enabled: flag, labels: strings }),
  }),
});
