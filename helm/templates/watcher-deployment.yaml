{{- $watcher := .Values.watcher }}
{{- $nats := .Values.nats }}
{{- $args := list "watcher" (print "--retention=" $watcher.retention) (print "--replicas=" ($nats.enabled | ternary $nats.replicas $nats.external.streamReplicas)) }}
{{- range $stream, $size := $watcher.streamSizes }}
{{- $args = append $args (printf "--%s-size=%s" $stream $size) }}
{{- end }}
{{- range $watcher.record }}
{{- $source := list (print .apiVersion "/" .kind) (.fieldSelector | default "" | replace "," "&") | compact }}
{{- $args = append $args (print "--record=" (join ":" $source)) }}
{{- end }}
{{- include "tidelog.service" (dict "root" . "component" "watcher" "values" $watcher "args" $args "natsUser" "watcher") }}
