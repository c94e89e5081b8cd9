{{- if .Values.crds.install }}
{{- $seen := dict }}
{{- range $feature := include "tidelog.ownFeatures" . | fromJsonArray }}
{{- range $path, $_ := $.Files.Glob (printf "files/crds/%s/*.yaml" $feature) }}
{{- /* Two features may bring the same CRD. */}}
{{- if not (hasKey $seen (base $path)) }}
{{- $_ := set $seen (base $path) true }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* Deleting a CRD would delete the user's objects with it. */}}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $_ := merge $crd.metadata (dict "labels" (include "tidelog.labels" $ | fromYaml) "annotations" $kept) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
