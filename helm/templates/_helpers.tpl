{{/* Short enough that every suffix fits in 63 characters. */}}
{{- define "tidelog.fullname" -}}
{{- $name := contains "tidelog" .Release.Name | ternary .Release.Name (printf "%s-tidelog" .Release.Name) -}}
{{- /* A Service's name must begin with a letter. */ -}}
{{- $name = regexMatch "^[0-9]" $name | ternary (print "tidelog-" $name) $name -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 32 | trimAll "-" -}}
{{- end -}}

{{/* Cluster-scoped names hold the namespace, since two releases may have one name. */}}
{{- define "tidelog.clusterName" -}}
{{ .Release.Namespace }}:{{ include "tidelog.fullname" . }}
{{- end -}}

{{- define "tidelog.selector" -}}
app.kubernetes.io/name: tidelog
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tidelog.labels" -}}
{{ include "tidelog.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" "app.kubernetes.io/component" "helm.sh/chart" }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The annotations in an object's metadata, over the common ones. Takes root, and optionally annotations. */}}
{{- define "tidelog.annotations" -}}
{{- with merge dict (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
{{- end }}
{{- end -}}

{{/* Takes root and component. */}}
{{- define "tidelog.componentSelector" -}}
{{ include "tidelog.selector" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{/* The metadata of an object that is named for its component. Takes root, component, and optionally name or wholeName, isClusterScoped and annotations. */}}
{{- define "tidelog.metadata" -}}
metadata:
  {{- if .isClusterScoped }}
  name: {{ .wholeName | default (printf "%s-%s" (include "tidelog.clusterName" .root) (.name | default .component)) | quote }}
  {{- else }}
  name: {{ include "tidelog.fullname" .root }}-{{ .name | default .component }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "tidelog.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  {{- include "tidelog.annotations" . }}
{{- end -}}

{{/* Takes root and image. */}}
{{- define "tidelog.image" -}}
{{- $version := .image.digest | empty | ternary (printf ":%s" (.image.tag | default .root.Chart.AppVersion)) (printf "@%s" .image.digest) -}}
image: {{ print .image.repository $version | quote }}
imagePullPolicy: {{ .image.pullPolicy | default "IfNotPresent" }}
{{- end -}}

{{/* The features that are on, as a JSON list. The witness is not among them: it has no CRDs, workers or leftovers. */}}
{{- define "tidelog.features" -}}
{{- $on := list -}}
{{- range $name, $feature := omit .Values.features "witness" -}}
{{- if $feature.enabled }}{{ $on = append $on (kebabcase $name) }}{{ end -}}
{{- end -}}
{{- toJson $on -}}
{{- end -}}

{{/* Whether any feature needs the Config, Providers, pod statuses and Gatekeeper's webhook configurations. */}}
{{- define "tidelog.hasGatekeeper" -}}
{{- if or .Values.features.mutation.enabled .Values.features.constraints.enabled }}yes{{ end -}}
{{- end -}}

{{- define "tidelog.hasPolicyWebhooks" -}}
{{- if or (include "tidelog.hasGatekeeper" .) .Values.features.namespacedWebhooks.enabled }}yes{{ end -}}
{{- end -}}

{{/* `helm upgrade --reuse-values` gives a release from an earlier chart no `features.witness`. */}}
{{- define "tidelog.hasWitness" -}}
{{- if (.Values.features.witness).enabled }}yes{{ end -}}
{{- end -}}

{{- define "tidelog.hasAdmission" -}}
{{- if or (include "tidelog.hasPolicyWebhooks" .) (include "tidelog.hasWitness" .) }}yes{{ end -}}
{{- end -}}

{{/* The flags that say how the API server reaches the admission pods and which namespaces it leaves out, as a JSON list. */}}
{{- define "tidelog.webhookArgs" -}}
{{- prepend (include "tidelog.skipArgs" . | fromJsonArray) (printf "--webhook-service=%s-admission" (include "tidelog.fullname" .)) | toJson -}}
{{- end -}}

{{/* The flags for the namespaces that no webhook of the release sees, as a JSON list. */}}
{{- define "tidelog.skipArgs" -}}
{{- $args := list -}}
{{- $skipped := .Values.admission.skipNamespaces -}}
{{- if and (eq (include "tidelog.gatekeeperMode" .) "replace") .Values.gatekeeper.namespace -}}
{{- $skipped = append $skipped .Values.gatekeeper.namespace -}}
{{- end -}}
{{- range regexFindAll "[a-z0-9-]+\\.svc\\b" .Values.nats.external.url -1 -}}
{{- $skipped = append $skipped (trimSuffix ".svc" .) -}}
{{- end -}}
{{- range uniq $skipped -}}
{{- $args = append $args (print "--webhook-skip-namespace=" .) -}}
{{- end -}}
{{- toJson $args -}}
{{- end -}}

{{/* Whether only the API server can call the admission pods. No NetworkPolicy governs a pod on the host's network. */}}
{{- define "tidelog.restrictsCallers" -}}
{{- $policy := .Values.networkPolicy -}}
{{- $admission := .Values.admission -}}
{{- if or $admission.clientCertificate.caConfigMap (and $policy.enabled $policy.webhooksFrom (not $admission.hostNetwork)) }}yes{{ end -}}
{{- end -}}

{{/* Whether the witness's names count as authenticated. A peer that stands for every address or namespace restricts nothing. */}}
{{- define "tidelog.authenticatesWitness" -}}
{{- $isOpen := false -}}
{{- range .Values.networkPolicy.webhooksFrom -}}
{{- $selects := concat (values (.namespaceSelector | default dict)) (values (.podSelector | default dict)) | compact -}}
{{- $isOpen = or $isOpen (hasSuffix "/0" (dig "ipBlock" "cidr" "" .)) (and (hasKey . "namespaceSelector") (not $selects)) -}}
{{- end -}}
{{- if or .Values.admission.clientCertificate.caConfigMap (not $isOpen) }}{{ include "tidelog.restrictsCallers" . }}{{ end -}}
{{- end -}}

{{/* A size such as 512Mi, in MiB. */}}
{{- define "tidelog.mebibytes" -}}
{{- $unit := regexFind "[MGT]i$" . -}}
{{- mul (trimSuffix $unit . | atoi) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) $unit) -}}
{{- end -}}
