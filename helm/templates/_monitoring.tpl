{{/* One of the files whose queries say $release, narrowed to this release's pods. Takes (list $ PATH). */}}
{{- define "tidelog.monitoring.file" -}}
{{- $root := first . }}
{{- $matchers := printf "namespace=%q, job=%q" $root.Release.Namespace (include "tidelog.fullname" $root) }}
{{- /* The longest that an audit may take to follow the one before. */}}
{{- $auditSeconds := add 600 (mul 2 $root.Values.audit.intervalSeconds) }}
{{- $root.Files.Get (last .) | replace "$release" $matchers | replace "$auditSeconds" (toString $auditSeconds) | replace "$auditWindow" (printf "%ds" $auditSeconds) }}
{{- end }}

{{/* The chart's labels, and the user's over them. Takes (list $ LABELS). */}}
{{- define "tidelog.monitoring.labels" -}}
{{- mergeOverwrite (include "tidelog.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{/* The components that run controllers and are meant to have pods, as a JSON list. */}}
{{- define "tidelog.monitoring.workers" -}}
{{- $deployed := dict }}
{{- if include "tidelog.ownFeatures" . | fromJsonArray }}
{{- $_ := set $deployed "reconcilers" .Values.reconcilers }}
{{- end }}
{{- if include "tidelog.writesStatuses" . }}
{{- $_ := set $deployed "status-aggregator" .Values.statusAggregator }}
{{- end }}
{{- range .Values.workers }}
{{- $_ := set $deployed (print "worker-" .name) . }}
{{- end }}
{{- $expected := list }}
{{- range $component, $values := $deployed }}
{{- if or (dig "replicas" 1 $values) (dig "autoscaling" "enabled" false $values) }}
{{- $expected = append $expected $component }}
{{- end }}
{{- end }}
{{- toJson $expected }}
{{- end }}
