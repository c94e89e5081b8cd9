{{- $features := .Values.features }}
{{- $own := include "tidelog.ownFeatures" . | fromJsonArray }}
{{- $args := list }}
{{- if $features.clusterConfigMaps.enabled }}
{{- $args = append $args "--built-in=cluster-config-map" }}
{{- range $features.clusterConfigMaps.excludeNamespaces }}
{{- $args = append $args (print "--exclude-namespaces=" .) }}
{{- end }}
{{- end }}
{{- if has "mutation" $own }}
{{- $args = append $args "--built-in=policy-status" }}
{{- end }}
{{- if $features.namespacedWebhooks.enabled }}
{{- $args = concat $args (list "--built-in=namespaced-webhooks") (include "tidelog.webhookArgs" . | fromJsonArray) }}
{{- end }}
{{- if has "constraints" $own }}
{{- $args = append $args "--built-in=constraints" }}
{{- end }}
{{- if $args }}
{{- include "tidelog.service" (dict "root" . "component" "reconcilers" "values" .Values.reconcilers "args" (prepend $args "reconcilers") "natsUser" "worker") }}
{{- end }}
