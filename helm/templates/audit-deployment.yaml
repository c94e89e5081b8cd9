{{- if .Values.features.constraints.enabled }}
{{- $audit := .Values.audit }}
{{- $args := list "audit"
  (printf "--audit-interval=%ds" (int $audit.intervalSeconds))
  (print "--constraint-violations-limit=" (int $audit.violationsLimit))
  (print "--emit-audit-events=" (ne $audit.events "none"))
  (print "--audit-events-involved-namespace=" (eq $audit.events "object"))
  (print "--enable-violation-export=" $audit.export.enabled)
  (print "--mutate-resultants=" .Values.features.mutation.enabled)
  (print "--enable-external-data=" .Values.admission.externalData) }}
{{- $args = concat $args (include "tidelog.gatekeeperArgs" . | fromJsonArray) }}
{{- $files := dict }}
{{- if .Values.admission.externalData }}
{{- /* A Provider knows one client certificate. The authority's key, which is in the same Secret, stays out. */}}
{{- $secret := printf "%s-admission-%s" (include "tidelog.fullname" .) (.Values.admission.certManager.enabled | ternary "issued" "cert") }}
{{- $items := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") }}
{{- $_ := set $files "/etc/tidelog/certificate" (dict "secret" (dict "secretName" $secret "optional" true "items" $items)) }}
{{- $args = append $args "--client-cert-dir=/etc/tidelog/certificate" }}
{{- end }}
{{- if $audit.export.enabled }}
{{- $_ := set $files "/var/lib/tidelog/violations" ($audit.export.volume | default (dict "emptyDir" dict)) }}
{{- end }}
{{- $service := dict "root" . "component" "audit" "values" $audit "args" $args "natsUser" "worker" "files" $files }}
{{- include "tidelog.service" $service }}
{{- end }}
