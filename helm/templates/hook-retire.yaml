{{- /* For `tidelog retire`, which undoes what features have left outside the release. Takes root and features. */}}
{{- define "tidelog.retireRules" }}
{{- $both := and (has "mutation" .features) (has "constraints" .features) }}
{{- $roles := list }}
{{- range .features }}
{{- $roles = append $roles (printf "%s-reconcilers-%s" (include "tidelog.clusterName" $.root) .) }}
{{- end }}
{{- if has "mutation" .features }}{{ $roles = append $roles (print (include "tidelog.clusterName" .root) "-registration-mutation") }}{{ end }}
{{- if $both }}{{ $roles = append $roles (print (include "tidelog.clusterName" .root) "-registration") }}{{ end }}
- { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: {{ toJson $roles }}, verbs: [get] }
{{- if not .root.Values.recorderOnly }}
- { apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: {{ toJson $roles }}, verbs: [delete] }
{{- if has "cluster-config-maps" .features }}
- { apiGroups: [extensions.toolkit.fluxcd.io], resources: [clusterconfigmaps], verbs: [list, patch] }
{{- end }}
{{- $webhooks := dict "root" .root "anyName" true "verbs" (list "get" "delete") }}
{{- if has "mutation" .features }}
{{ include "tidelog.gatekeeperWebhookRules" (merge (dict "type" "mutating") $webhooks) }}
{{- end }}
{{- if $both }}
{{ include "tidelog.gatekeeperWebhookRules" (merge (dict "type" "validating") $webhooks) }}
{{- end }}
{{- if not (include "tidelog.isBeside" .root) }}
{{- if has "mutation" .features }}
{{- include "tidelog.byPodRules" "mutation" }}
{{- end }}
{{- if has "constraints" .features }}
{{- include "tidelog.gatekeeperRules" (dict "features" (list "constraints") "of" "settings" "verbs" (list "list")) }}
{{- include "tidelog.byPodRules" "constraints" }}
{{- end }}
{{- include "tidelog.gatekeeperRules" (dict "features" .features "of" "policies" "verbs" (list "list")) }}
{{- end }}
{{- if has "namespaced-webhooks" .features }}
{{ include "tidelog.proxyWebhookRules" (list "get" "delete") }}
{{ include "tidelog.gesherRules" (list "list" "patch") }}
- { apiGroups: [app.redislabs.com], resources: [namespacedvalidatingtypes/status, namespacedvalidatingrules/status], verbs: [patch] }
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes root, component, hooks and features. */}}
{{- define "tidelog.retire" }}
{{- if .features }}
{{- $args := list "retire" (print "--features=" (join "," .features)) (print "--role-prefix=" (include "tidelog.clusterName" .root)) }}
{{- with without (list (include "tidelog.gatekeeperMode" .root)) "none" }}{{ $args = append $args (print "--gatekeeper-mode=" (first .)) }}{{ end }}
{{- /* A recorder has no right to retire anything, so it refuses to follow a revision that has a feature. */}}
{{- if .root.Values.recorderOnly }}{{ $args = append $args "--check" }}{{ end }}
{{- include "tidelog.hook" (merge (dict "args" $args "clusterRules" (include "tidelog.retireRules" .)) .) }}
{{- end }}
{{- end }}

{{- $on := include "tidelog.features" . | fromJsonArray }}
{{- /* What these two share goes only when both are named. Naming one that is off does nothing. */}}
{{- if include "tidelog.hasGatekeeper" . }}{{ $on = concat $on (list "constraints" "mutation") | uniq }}{{ end }}
{{- $off := list }}
{{- range $name, $feature := omit .Values.features "witness" }}
{{- if not $feature.enabled }}{{ $off = append $off (kebabcase $name) }}{{ end }}
{{- end }}
{{- include "tidelog.retire" (dict "root" . "component" "uninstall" "hooks" "pre-delete" "features" $on) }}
{{- include "tidelog.retire" (dict "root" . "component" "retire" "hooks" "pre-upgrade,pre-rollback" "features" $off) }}
