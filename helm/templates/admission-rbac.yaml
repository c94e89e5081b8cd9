{{- /* Takes root and type. Kubernetes cannot limit `create` to a name. */}}
{{- define "tidelog.registrationRules" }}
- { apiGroups: [admissionregistration.k8s.io], resources: [{{ .type }}webhookconfigurations], verbs: [create] }
{{ include "tidelog.gatekeeperWebhookRules" (dict "root" .root "type" .type "verbs" (list "get" "update")) }}
{{- end }}

{{- define "tidelog.admissionClusterRules" }}
- { apiGroups: [''], resources: [namespaces], verbs: [get, list] }
{{ include "tidelog.crdRules" . }}
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "policies" "verbs" (list "list")) }}
{{- include "tidelog.gatekeeperConfigRules" (dict "root" . "verbs" (list "list")) }}
{{- include "tidelog.lastGoodRules" . }}
{{- include "tidelog.syncRules" (dict "root" . "verbs" (list "list")) }}
{{- if and .Values.features.constraints.enabled (eq .Values.features.constraints.events "object") }}
- { apiGroups: [''], resources: [events], verbs: [get, create, patch] }
{{- end }}
{{- end }}

{{- define "tidelog.admissionRules" }}
{{- if include "tidelog.writesStatuses" . }}
- { apiGroups: [''], resources: [pods], verbs: [get] }
- { apiGroups: [config.gatekeeper.sh], resources: [configs], verbs: [list] }
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "statuses" "verbs" (list "create" "update" "delete" "deletecollection")) }}
{{- end }}
{{- if and .Values.features.constraints.enabled (ne .Values.features.constraints.events "none") }}
- { apiGroups: [''], resources: [events], verbs: [get, create, patch] }
{{- end }}
{{- if not .Values.admission.certManager.enabled }}
- { apiGroups: [''], resources: [secrets], resourceNames: [{{ include "tidelog.fullname" . }}-admission-cert], verbs: [get, update] }
{{- end }}
{{- end }}

{{- if include "tidelog.hasAdmission" . }}
{{- $own := dict "root" . "component" "admission" }}
{{- if include "tidelog.hasPolicyWebhooks" . }}
{{- include "tidelog.role" (merge (dict "isClusterScoped" true "rules" (include "tidelog.admissionClusterRules" .)) $own) }}
{{- end }}
{{- if include "tidelog.hasGatekeeper" . }}
{{- include "tidelog.role" (merge (dict "name" "registration" "isClusterScoped" true "rules" (include "tidelog.registrationRules" (dict "root" . "type" "validating"))) $own) }}
{{- end }}
{{- if .Values.features.mutation.enabled }}
{{- include "tidelog.role" (merge (dict "name" "registration-mutation" "isClusterScoped" true "rules" (include "tidelog.registrationRules" (dict "root" . "type" "mutating"))) $own) }}
{{- end }}
{{- with include "tidelog.admissionRules" . | trim }}
{{- include "tidelog.role" (merge (dict "rules" .) $own) }}
{{- end }}
{{- end }}
