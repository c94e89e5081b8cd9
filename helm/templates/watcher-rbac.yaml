{{- /* These rules are the allow-list of what can be recorded. */}}
{{- define "tidelog.watcherClusterRules" }}
{{ include "tidelog.crdRules" . }}
- { apiGroups: [tidelog.dev], resources: [pausesets], resourceNames: [{{ quote .Values.instance }}], verbs: [list, watch] }
{{- if .Values.features.clusterConfigMaps.enabled }}
- { apiGroups: [''], resources: [namespaces, configmaps], verbs: [list, watch] }
- { apiGroups: [extensions.toolkit.fluxcd.io], resources: [clusterconfigmaps], verbs: [list, watch] }
{{- end }}
{{- if include "tidelog.hasGatekeeper" . }}
- { apiGroups: [''], resources: [namespaces], verbs: [list, watch] }
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "policies" "verbs" (list "list" "watch")) }}
{{- include "tidelog.gatekeeperConfigRules" (dict "root" . "verbs" (list "list" "watch")) }}
{{- end }}
{{- if .Values.features.constraints.enabled }}
- { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [watch] }
{{- include "tidelog.syncRules" (dict "root" . "verbs" (list "list" "watch")) }}
{{- end }}
{{- if .Values.features.namespacedWebhooks.enabled }}
- { apiGroups: [''], resources: [namespaces, services], verbs: [list, watch] }
- { apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, watch] }
{{ include "tidelog.gesherRules" (list "list" "watch") }}
{{- end }}
{{- range .Values.watcher.record }}
- { apiGroups: [{{ regexReplaceAll "/?[^/]*$" .apiVersion "" | quote }}], resources: [{{ quote .resource }}], verbs: [list, watch] }
{{- end }}
{{- range .Values.workers }}
{{- range .watch }}
- { apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list, watch] }
{{- end }}
{{- end }}
{{- end }}

{{- define "tidelog.watcherRules" }}
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "settings" "verbs" (list "list" "watch")) }}
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "statuses" "verbs" (list "list" "watch")) }}
{{- $hasSets := false }}
{{- range .Values.workers }}{{ $hasSets = or $hasSets .sets }}{{ end }}
{{- if $hasSets }}
- { apiGroups: [''], resources: [configmaps], verbs: [list, watch] }
{{- end }}
{{- end }}

{{- include "tidelog.role" (dict "root" . "component" "watcher" "isClusterScoped" true "rules" (include "tidelog.watcherClusterRules" .)) }}
{{- with include "tidelog.watcherRules" . | trim }}
{{- include "tidelog.role" (dict "root" $ "component" "watcher" "rules" .) }}
{{- end }}
