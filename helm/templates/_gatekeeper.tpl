{{/* Whether Gatekeeper may be running. The CRDs and every status are then its own, and no role may write them. */}}
{{- define "tidelog.isBeside" -}}
{{- if has (include "tidelog.gatekeeperMode" .) (list "report" "enforce") }}yes{{ end -}}
{{- end -}}

{{/* `helm upgrade --reuse-values` gives a release from an earlier chart no `gatekeeper`. */}}
{{- define "tidelog.gatekeeperMode" -}}
{{ (.Values.gatekeeper).mode | default "none" }}
{{- end -}}

{{/* The features whose CRDs and controllers are the release's, as a JSON list. */}}
{{- define "tidelog.ownFeatures" -}}
{{- $features := include "tidelog.features" . | fromJsonArray -}}
{{- if include "tidelog.isBeside" . }}{{ $features = without $features "mutation" "constraints" }}{{ end -}}
{{- toJson $features -}}
{{- end -}}

{{- define "tidelog.writesStatuses" -}}
{{- if and (include "tidelog.hasGatekeeper" .) (not (include "tidelog.isBeside" .)) }}yes{{ end -}}
{{- end -}}

{{/* The flags of admission and audit, as a JSON list. */}}
{{- define "tidelog.gatekeeperArgs" -}}
{{- $args := list -}}
{{- with without (list (include "tidelog.gatekeeperMode" .)) "none" }}{{ $args = list (print "--gatekeeper-mode=" (first .)) }}{{ end -}}
{{- if include "tidelog.isBeside" . }}{{ $args = append $args (print "--gatekeeper-namespace=" .Values.gatekeeper.namespace) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/*
The right to read Gatekeeper's Config. Takes root and verbs. A Role would be an object in Gatekeeper's namespace, which
may be deleted. It lasts into `replace`, since the pods of the step before still read that Config during the rollout.
*/}}
{{- define "tidelog.gatekeeperConfigRules" -}}
{{- if ne (include "tidelog.gatekeeperMode" .root) "none" }}
- { apiGroups: [config.gatekeeper.sh], resources: [configs], verbs: {{ toJson .verbs }} }
{{- end }}
{{- end -}}

{{/* A rule on our webhook configuration. Takes root, type (mutating or validating), verbs, and optionally anyName. */}}
{{- define "tidelog.gatekeeperWebhookRules" -}}
{{- $prefixes := list (eq (include "tidelog.gatekeeperMode" .root) "none" | ternary "gatekeeper" "tidelog") -}}
{{- if and .anyName (not (include "tidelog.isBeside" .root)) }}{{ $prefixes = list "gatekeeper" "tidelog" }}{{ end -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [{{ .type }}webhookconfigurations]
  resourceNames: [{{ range $prefixes }} {{ . }}-{{ $.type }}-webhook-configuration,{{ end }} ]
  verbs: {{ toJson .verbs }}
{{- end }}
