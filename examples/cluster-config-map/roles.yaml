# The roles of the watcher and the workers, for running ClusterConfigMap without the chart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidelog-watcher
rules:
  - apiGroups: ['']
    resources: [namespaces, configmaps]
    verbs: [list, watch]
  - apiGroups: [extensions.toolkit.fluxcd.io]
    resources: [clusterconfigmaps]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [tidelog.dev]
    resources: [pausesets]
    resourceNames: [tidelog]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidelog-reconcilers
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [list, create, update, delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [extensions.toolkit.fluxcd.io]
    resources: [clusterconfigmaps]
    verbs: [get, patch]
  - apiGroups: [extensions.toolkit.fluxcd.io]
    resources: [clusterconfigmaps/status, clusterconfigmaps/finalizers]
    verbs: [update]
  - apiGroups: [tidelog.dev]
    resources: [pausesets]
    resourceNames: [tidelog]
    verbs: [get, create, patch]
