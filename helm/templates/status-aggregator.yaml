{{- define "tidelog.aggregatorRules" }}
- { apiGroups: [''], resources: [pods], verbs: [get] }
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "statuses" "verbs" (list "delete")) }}
{{- if .Values.features.constraints.enabled }}
{{- include "tidelog.gatekeeperRules" (dict "root" . "of" "settings" "verbs" (list "get")) }}
{{- end }}
{{- end }}

{{- if include "tidelog.writesStatuses" . }}
{{- $args := list "status-aggregator" }}
{{- range $name := list "mutation" "constraints" }}
{{- if (get $.Values.features $name).enabled }}{{ $args = append $args (print "--features=" $name) }}{{ end }}
{{- end }}
{{- $own := dict "root" . "component" "status-aggregator" }}
{{- include "tidelog.service" (merge (dict "values" .Values.statusAggregator "args" $args "natsUser" "worker") $own) }}
{{- include "tidelog.role" (merge (dict "isClusterScoped" true "rules" (include "tidelog.gatekeeperRules" (dict "root" . "of" "policies" "verbs" (list "get")))) $own) }}
{{- include "tidelog.role" (merge (dict "rules" (include "tidelog.aggregatorRules" .)) $own) }}
{{- end }}
