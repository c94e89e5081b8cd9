# values.schema.json refuses any key that is not here. docs/start/install.md has the common changes.

image:
  # There is no public image: publish one with `make image push REGISTRY=...`, and name it here.
  repository: tidelog
  # Empty means the chart's appVersion.
  tag: ''
  # Such as sha256:…. It wins over the tag.
  digest: ''
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# Names of Secrets with which every pod pulls its image.
imagePullSecrets: []

# The start of every object's name. Empty means the release's name, followed by -tidelog unless it has that in it.
fullnameOverride: ''
# The prefix of every NATS name. Installs that share an outside NATS account each need their own.
instance: tidelog
# debug, info, warn, error or silent.
logLevel: info
# Added to every object that the chart renders, and to every pod. The chart's own win.
commonLabels: {}
# Likewise.
commonAnnotations: {}

# What is built in. A feature that is off has no controllers, no CRDs and no permissions.
features:
  clusterConfigMaps:
    # Copies of a ConfigMap in every namespace that a selector picks. Its workers may write ConfigMaps everywhere.
    enabled: true
    # Namespaces that never get a copy.
    excludeNamespaces: []
  mutation:
    # Gatekeeper-compatible mutators, with the admission pods and the status aggregator.
    enabled: true
    # What becomes of a request when no admission pod answers: Ignore stores it unchanged, Fail refuses it.
    failurePolicy: Ignore
    # How long the API server waits for the answer.
    timeoutSeconds: 1
    # Annotate each mutated object with its mutators.
    annotations: false
    # Log which mutator changed which paths of each object.
    log: false
  constraints:
    # Gatekeeper-compatible ConstraintTemplates and constraints. Every write in the cluster is sent to the admission pods,
    # under admission.validationFailurePolicy. Its workers may create and change CRDs.
    enabled: true
    # How long the API server waits for the answer. A constraint that has none by then counts as violated.
    timeoutSeconds: 3
    # What is reviewed besides CREATE and UPDATE: any of DELETE and CONNECT.
    extraOperations: []
    # The resources that a Config or a SyncSet may sync, besides namespaces, such as [services, ingresses.networking.k8s.io].
    # Whoever can read the log can read their objects.
    syncResources: []
    # Log each violation at admission.
    log: false
    # Where each violation at admission gets an Event: none, release (in its namespace) or object (in the object's).
    events: none
  namespacedWebhooks:
    # Tenants' own validating webhooks, behind a proxy in the admission pods. Nothing is proxied until you add a
    # NamespacedValidatingType. The watcher records every Service.
    enabled: true
    # Which of Kubernetes' roles may write rules, and so read what is proxied in a namespace: admin, edit or none.
    # It gets that right only once admission.clientCertificate or networkPolicy.webhooksFrom restricts the proxy's callers.
    tenantRole: admin
  witness:
    # Record who asks for each write to a recorded kind, with a webhook in the admission pods that always allows. Names count
    # as authenticated once admission.clientCertificate or networkPolicy.webhooksFrom restricts its callers.
    enabled: false

# Promise that the release can change none of your objects, even in its hooks. presets/recorder.yaml sets it. Of the
# features it allows only the witness.
recorderOnly: false

# For a cluster that has Gatekeeper, or had it. docs/policy/from-gatekeeper.md goes through the modes.
gatekeeper:
  # none if it never had. report or enforce beside it, which leave it its CRDs and statuses. replace once it is gone.
  mode: none
  # Its namespace, which no webhook sees unless the mode is none. Under replace, make this empty once that is deleted.
  namespace: gatekeeper-system

crds:
  # Install and upgrade the features' CRDs. They are always kept on uninstall, and so are their objects.
  install: true

# For every pod of the release. A component's own `pod` has the same keys, and wins.
pod:
  # Added to those that the chart sets.
  labels: {}
  # Added to those that the chart sets.
  annotations: {}
  # As in a Pod's spec.
  nodeSelector: { kubernetes.io/os: linux }
  # As in a Pod's spec.
  tolerations: []
  # As in a Pod's spec.
  affinity: {}
  # Empty spreads each component's pods over nodes and zones where it can.
  topologySpreadConstraints: []
  # As in a Pod's spec.
  priorityClassName: ''
  # Where the platform chooses the ids, as OpenShift does, set the three of them to null.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile: { type: RuntimeDefault }

resourceQuota:
  # A quota for the pods that have a system-* priority class, without which GKE refuses them.
  enabled: true
  # How many such pods the namespace may have.
  pods: 100

watcher:
  # One is active, and the others stand by.
  replicas: 2
  # Kinds to record although no controller asks, such as { apiVersion: apps/v1, kind: Deployment, resource: deployments }.
  # An entry may have a fieldSelector, such as type=Warning.
  record: []
  # How long past versions, run records and violations are kept.
  retention: 24h
  # The size limit of each stream. NATS reserves all four, so together they must fit nats.storage.size.
  streamSizes: { events: 1Gi, requeues: 256Mi, results: 512Mi, violations: 256Mi }
  # The watcher keeps only a few numbers for each object.
  resources: { requests: { cpu: 50m, memory: 192Mi }, limits: { memory: 768Mi } }
  # Further flags, from docs/reference/settings.md.
  args: []
  # Further environment variables, as in a container's spec.
  env: []
  # Further volumes, as in a Pod's spec.
  extraVolumes: []
  # Their mounts, as in a container's spec.
  extraVolumeMounts: []
  # Of its service account, such as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  # See `pod`.
  pod: {}

# The workers of the built-in controllers.
reconcilers:
  # Up to 64 share the work. It is not used while the autoscaler is on.
  replicas: 2
  autoscaling:
    # Scale on CPU, which needs a metrics server.
    enabled: false
    # The fewest workers.
    minReplicas: 2
    # The most workers.
    maxReplicas: 8
    # The average use to aim for, as a percentage of the request.
    cpuPercent: 70
  # Each worker caches every object that its controllers read.
  resources: { requests: { cpu: 200m, memory: 256Mi }, limits: { memory: 1Gi } }
  # Further flags, from docs/reference/settings.md.
  args: []
  # Further environment variables, as in a container's spec.
  env: []
  # Further volumes, as in a Pod's spec.
  extraVolumes: []
  # Their mounts, as in a container's spec.
  extraVolumeMounts: []
  # Of its service account, such as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  # See `pod`.
  pod: {}

statusAggregator:
  # It is not on the path of any request, and a restart loses nothing.
  replicas: 1
  # It caches the policies and their statuses.
  resources: { requests: { cpu: 20m, memory: 192Mi }, limits: { memory: 768Mi } }
  # Further flags, from docs/reference/settings.md.
  args: []
  # Further environment variables, as in a container's spec.
  env: []
  # Further volumes, as in a Pod's spec.
  extraVolumes: []
  # Their mounts, as in a container's spec.
  extraVolumeMounts: []
  # Of its service account, such as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  # See `pod`.
  pod: {}

admission:
  # Keep two or more: they answer the API server.
  replicas: 2
  # The pods' HTTPS port. Private GKE clusters let the API server through to this one, and to few others.
  # On EKS Fargate the kubelet has it on the pod's own address, so set another, such as 10260.
  port: 10250
  # The pods' port for probes and metrics.
  healthPort: 9090
  # For an API server that cannot reach pod addresses. It needs another `port`, since the kubelet has 10250, a node for
  # each replica, and a namespace at the `privileged` Pod Security level.
  hostNetwork: false
  # Namespaces that no webhook sees. Only the witness sees the release's. Name that of an outside NATS, unless its URL does.
  skipNamespaces: []
  # Namespaces that may carry the label admission.gatekeeper.sh/ignore.
  exemptNamespaces: []
  # What becomes of a request when no admission pod answers the validating webhook: Ignore or Fail.
  validationFailurePolicy: Ignore
  # The same for the webhook that guards that label. Under Fail, Namespaces cannot be written without an admission pod.
  labelFailurePolicy: Fail
  # Which requests mutators see. docs/operate/webhook-certificates.md#scope explains each key.
  mutatingWebhook:
    # As in a webhook.
    objectSelector: {}
    # As in a webhook.
    matchConditions: []
    # Skip namespaces by label, such as { tier: [system] }. Whoever may label a Namespace can then exempt it.
    exemptNamespaceLabels: {}
    # In place of every resource, such as [{ apiGroups: [''], resources: [pods, pods/ephemeralcontainers] }].
    rules: []
    # IfNeeded mutates again after a later webhook has changed the object, such as by adding a sidecar. Or Never.
    reinvocationPolicy: Never
  # Which requests constraints see.
  validatingWebhook:
    # As in a webhook.
    objectSelector: {}
    # As in a webhook.
    matchConditions: []
    # As for mutatingWebhook.
    exemptNamespaceLabels: {}
    # As for mutatingWebhook. A rule without `operations` has CREATE, UPDATE and features.constraints.extraOperations.
    rules: []
  # Let policies look values up in Providers.
  externalData: true
  clientCertificate:
    # A ConfigMap whose ca.crt signed the API server's client certificate. With one, every other caller is turned away.
    caConfigMap: ''
    # The common names that this certificate may have.
    names: [kube-apiserver]
  certManager:
    # Have cert-manager issue the webhooks' certificate. Otherwise the pods make and rotate their own.
    enabled: false
    # Such as { kind: ClusterIssuer, name: internal-ca }. It must fill in ca.crt. Empty makes a self-signed Issuer.
    issuerRef: {}
  # One pod uses at most one core.
  resources: { requests: { cpu: 100m, memory: 192Mi }, limits: { memory: 768Mi } }
  # Further flags, from docs/reference/settings.md.
  args: []
  # Further environment variables, as in a container's spec.
  env: []
  # Further volumes, as in a Pod's spec.
  extraVolumes: []
  # Their mounts, as in a container's spec.
  extraVolumeMounts: []
  # Of its service account, such as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  # See `pod`. Writes to the cluster wait for these pods, so they are scheduled first and evicted last.
  pod: { priorityClassName: system-cluster-critical }

# Checks existing objects against the constraints, and exports violations. It runs with features.constraints.
audit:
  # One is active, and any others stand by.
  replicas: 1
  # From the start of one audit to that of the next. 0 turns audits off, and leaves export on.
  intervalSeconds: 60
  # How many violations a constraint's status shows. `tidelog policy violations` shows them all.
  violationsLimit: 20
  # What it may list besides the usual built-in kinds, such as [secrets, certificates.cert-manager.io].
  read: []
  # Let it list every kind, Secrets included.
  readAll: false
  # Where each violation gets an Event: none, release (in its namespace) or object (in the object's).
  events: none
  export:
    # Send violations to the Connection named audit-connection.
    enabled: false
    # The volume at /var/lib/tidelog/violations, such as { persistentVolumeClaim: { claimName: x } }. Empty is an emptyDir.
    volume: {}
  # Containers to run beside it, such as one that mounts the volume `violations` and ships its files.
  sidecars: []
  # It holds the synced objects, one page of those it lists, and opa.
  resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  # Further flags, from docs/policy/audit.md.
  args: []
  # Further environment variables, as in a container's spec.
  env: []
  # Further volumes, as in a Pod's spec.
  extraVolumes: []
  # Their mounts, as in a container's spec.
  extraVolumeMounts: []
  # Of its service account, such as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  # See `pod`.
  pod: {}

# Your own controllers, each a Deployment with its own service account. `tidelog init` writes such an entry.
#
#   - name: greeting
#     image: { repository: registry.example.com/greeting, tag: '1.0' }   # also digest and pullPolicy
#     watch:                     # what the watcher may list and watch for it, in the whole cluster
#       - { apiGroups: [example.com], resources: [greetings] }
#     clusterRules: []           # its own RBAC rules in the whole cluster
#     rules: []                  # and in the release's namespace
#     sets: false                # true if it applies sets of children, whose inventories are ConfigMaps there
#     settings: {}               # what its controllers' `settings` declare
#     envFrom: []                # as in a container's spec
#     ports:                     # each is on the Service RELEASE-worker-NAME; also protocol
#       - { name: http, containerPort: 8080, from: [] }   # from: the peers that may reach it; empty means all
#     sidecars: []               # containers that start before it and stop after it; their own ports stay closed
#     webhooks:
#       enabled: false           # true if its module validates, mutates or converts; networkPolicy.webhooksFrom applies
#       port: 10250              # by default admission.port
#       namespaces: []           # the only ones that its handlers see; empty means all but admission.skipNamespaces
#       crds: []                 # those that it converts, such as caches.example.com; an uninstall keeps them readable
#     shadow:                    # one more pod, which compares another image with these workers and changes nothing
#       image: { tag: '1.1' }    # also settings, resources, args, env, envFrom, extra volumes and pod; see docs/controllers/shadow.md
#
# It also takes every key of `reconcilers` above, such as extraVolumes and extraVolumeMounts, with the same defaults.
workers: []

nats:
  # Run NATS in the release. Turn it off to use `external`.
  enabled: true
  # 1, or 3 to survive the loss of one. Changing it starts a new log.
  replicas: 1
  image:
    # Any image with `nats-server` on its path will do. With TLS it also needs a shell, and with three replicas
    # a shell, `timeout`, `grep`, and `nc` or GNU `wget`.
    repository: nats
    # 2.12 or later commits several times faster than 2.10.
    tag: 2.15.1-alpine
    # Such as sha256:…. It wins over the tag.
    digest: ''
    # Always, IfNotPresent or Never.
    pullPolicy: IfNotPresent
  storage:
    # Of each server's volume. Kubernetes does not let an upgrade change it; see docs/operate/operations.md.
    size: 4Gi
    # Empty means the cluster's default.
    storageClass: ''
  tls:
    # Encrypt every connection to NATS, and those between its servers.
    enabled: false
    # A Secret with ca.crt, and for the release's own NATS tls.crt and tls.key. An outside NATS with a public
    # certificate needs none.
    secretName: ''
  external:
    # Such as nats://nats.messaging.svc:4222, with commas between several and no credentials.
    url: ''
    # How many of its servers hold each stream.
    streamReplicas: 1
    # What the Secrets below hold: `password` for the keys username and password, `creds` for the key nats.creds, or
    # `none` if there are no Secrets.
    auth: password
    # The Secret of each NATS user. `worker` serves all services but the watcher. The last two are for the command
    # line, and may be empty.
    secrets: { watcher: '', worker: '', reader: '', admin: '' }
    # For a NATS that verifies its clients: each user's Secret with tls.crt and tls.key. It needs `tls.enabled`.
    certificates: { watcher: '', worker: '', reader: '', admin: '' }
    # Begin with the TLS handshake, for a NATS with `handshake_first`. It needs `tls.enabled`.
    handshakeFirst: false
  # Its memory grows with the number of objects that are recorded.
  resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  # See `pod`.
  pod: {}

# Who may use the command line on this install, as the subjects of a RoleBinding.
access:
  # They can read all that is recorded, whatever else RBAC allows them.
  readers: []
  # They can also run `tidelog forget`, `pause` and `resume`.
  admins: []

networkPolicy:
  # Limit what may connect to the release's pods. Nothing limits what they connect to.
  enabled: true
  # Peers that may reach the webhooks. Empty means all, because the API server's address differs between clusters.
  webhooksFrom: []
  # Peers that may reach probes and metrics. Empty means all.
  metricsFrom: []
  # Peers that may reach NATS, besides the release's own pods.
  natsFrom: []

monitoring:
  serviceMonitor:
    # For the Prometheus Operator.
    enabled: false
    # How often each pod is scraped.
    interval: 30s
    # Those by which your Prometheus selects it.
    labels: {}
  alerts:
    # A PrometheusRule with the alerts of docs/operate/runbook.md.
    enabled: false
    # Those by which your Prometheus selects it.
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where your people read docs/operate/runbook.md. Each alert then links to its entry.
    runbookUrl: ''
  dashboard:
    # A ConfigMap with a Grafana dashboard.
    enabled: false
    # Those by which Grafana's sidecar selects it.
    labels: { grafana_dashboard: '1' }
