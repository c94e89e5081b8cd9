# The watcher and NATS, with no right to change your objects. See docs/start/recorder.md.
recorderOnly: true

features:
  clusterConfigMaps: { enabled: false }
  mutation: { enabled: false }
  constraints: { enabled: false }
  namespacedWebhooks: { enabled: false }
  # To learn who made each change, add --set features.witness.enabled=true.

crds: { install: false }

watcher:
  # Helm replaces a list whole: to add a kind, copy this one into your own values.
  record:
    - { apiVersion: v1, kind: ConfigMap, resource: configmaps }
    - { apiVersion: v1, kind: Event, resource: events, fieldSelector: type=Warning }
    - { apiVersion: v1, kind: Namespace, resource: namespaces }
    - { apiVersion: v1, kind: Node, resource: nodes }
    - { apiVersion: v1, kind: PersistentVolumeClaim, resource: persistentvolumeclaims }
    - { apiVersion: v1, kind: Pod, resource: pods }
    - { apiVersion: v1, kind: Service, resource: services }
    - { apiVersion: v1, kind: ServiceAccount, resource: serviceaccounts }
    - apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      resource: mutatingwebhookconfigurations
    - apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      resource: validatingwebhookconfigurations
    - { apiVersion: apps/v1, kind: DaemonSet, resource: daemonsets }
    - { apiVersion: apps/v1, kind: Deployment, resource: deployments }
    - { apiVersion: apps/v1, kind: ReplicaSet, resource: replicasets }
    - { apiVersion: apps/v1, kind: StatefulSet, resource: statefulsets }
    - { apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, resource: horizontalpodautoscalers }
    - { apiVersion: batch/v1, kind: CronJob, resource: cronjobs }
    - { apiVersion: batch/v1, kind: Job, resource: jobs }
    - { apiVersion: networking.k8s.io/v1, kind: Ingress, resource: ingresses }
    - { apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, resource: networkpolicies }
    - { apiVersion: policy/v1, kind: PodDisruptionBudget, resource: poddisruptionbudgets }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, resource: clusterroles }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, resource: clusterrolebindings }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: Role, resource: roles }
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, resource: rolebindings }
  # If a week does not fit, the oldest history goes first, and "tidelog status" says what a week needs.
  retention: 7d
  # Nothing runs, so the volume goes to the objects' history. The witness's records are in `violations`.
  streamSizes: { events: 3Gi, requeues: 64Mi, results: 64Mi, violations: 384Mi }
