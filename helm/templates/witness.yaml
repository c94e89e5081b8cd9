{{- if include "tidelog.hasWitness" . }}
{{- $name := print "tidelog-witness-" .Release.Namespace }}
{{- $own := dict "root" . "component" "admission" "isClusterScoped" true }}
{{- $owner := dict "tidelog.dev/installation" (printf "%s/%s" .Release.Namespace .Values.instance) }}
# The pods fill it in. It is made here so that Helm removes it, and so that they need no right to put it back.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "tidelog.metadata" (merge (dict "wholeName" $name "annotations" $owner) $own) }}
{{- $rules := printf "- { apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [%q], verbs: [get, update] }" $name }}
{{- include "tidelog.role" (merge (dict "name" "witness" "rules" $rules) $own) }}
{{- end }}
