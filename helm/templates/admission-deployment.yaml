{{- if include "tidelog.hasAdmission" . }}
{{- $admission := deepCopy .Values.admission }}
{{- $mutation := .Values.features.mutation }}
{{- $name := print (include "tidelog.fullname" .) "-admission" }}
{{- $features := without (include "tidelog.features" . | fromJsonArray) "cluster-config-maps" }}
{{- if include "tidelog.hasWitness" . }}{{ $features = append $features "witness" }}{{ end }}
{{- $args := list "admission"
  (print "--listen=:" (int $admission.port))
  (print "--features=" (join "," $features))
  (print "--exempt-service-account=" $name)
  (print "--mutate-failure-policy=" $mutation.failurePolicy)
  (printf "--mutate-timeout=%ds" (int $mutation.timeoutSeconds))
  (print "--admit-failure-policy=" $admission.validationFailurePolicy)
  (print "--admit-label-failure-policy=" $admission.labelFailurePolicy)
  (print "--mutation-annotations=" $mutation.annotations)
  (print "--log-mutations=" $mutation.log)
  (print "--enable-external-data=" $admission.externalData) }}
{{- $args = concat $args (include "tidelog.webhookArgs" . | fromJsonArray) (include "tidelog.gatekeeperArgs" . | fromJsonArray) }}
{{- /* By this a cut-over waits until the last pod of the step before has gone. */}}
{{- with without (list (include "tidelog.gatekeeperMode" .)) "none" }}
{{- $_ := mergeOverwrite $admission (dict "pod" (dict "labels" (dict "tidelog.dev/gatekeeper-mode" (first .)))) }}
{{- end }}
{{- range $admission.exemptNamespaces }}
{{- $args = append $args (print "--exempt-namespace=" .) }}
{{- end }}
{{- range $route, $webhook := dict "mutate" $admission.mutatingWebhook "admit" $admission.validatingWebhook }}
{{- $scope := dict }}
{{- range $key, $value := omit ($webhook | default dict) "reinvocationPolicy" }}
{{- if $value }}{{ $_ := set $scope $key $value }}{{ end }}
{{- end }}
{{- /* The kubelet would expand $(NAME) and $$ in an expression. */}}
{{- with $scope }}{{ $args = append $args (printf "--%s-scope=%s" $route (toJson . | replace "$" "\\u0024")) }}{{ end }}
{{- end }}
{{- $args = append $args (print "--mutate-reinvocation-policy=" (($admission.mutatingWebhook).reinvocationPolicy | default "Never")) }}
{{- $files := dict }}
{{- with $admission.clientCertificate.caConfigMap }}
{{- $args = concat $args (list "--client-ca=/etc/tidelog/client-ca/ca.crt" (print "--client-name=" (join "," $admission.clientCertificate.names))) }}
{{- $_ := set $files "/etc/tidelog/client-ca" (dict "configMap" (dict "name" .)) }}
{{- end }}
{{- if and (include "tidelog.hasWitness" .) (include "tidelog.authenticatesWitness" .) }}
{{- $args = append $args "--callers-restricted" }}
{{- end }}
{{- $constraints := .Values.features.constraints }}
{{- if $constraints.enabled }}
{{- $args = concat $args (list
  (printf "--admit-timeout=%ds" (int $constraints.timeoutSeconds))
  (print "--admit-operations=" (concat (list "CREATE" "UPDATE") $constraints.extraOperations | join ","))
  (print "--log-denies=" $constraints.log)
  (print "--emit-admission-events=" (ne $constraints.events "none"))
  (print "--admission-events-involved-namespace=" (eq $constraints.events "object"))) }}
{{- end }}
{{- if $admission.certManager.enabled }}
{{- $args = append $args "--cert-dir=/etc/tidelog/certificate" }}
{{- $_ := set $files "/etc/tidelog/certificate" (dict "secret" (dict "secretName" (print $name "-issued"))) }}
{{- else }}
{{- $args = append $args (printf "--cert-secret=%s-cert" $name) }}
{{- end }}
{{- $own := dict "root" . "component" "admission" }}
{{- $port := dict "name" "webhooks" "containerPort" $admission.port }}
{{- include "tidelog.service" (merge (dict "values" $admission "args" $args "natsUser" "worker" "ports" (list $port) "files" $files) $own) }}
---
apiVersion: v1
kind: Service
{{ include "tidelog.metadata" $own }}
spec:
  selector: {{- include "tidelog.componentSelector" $own | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: webhooks }
{{- end }}
