{{- /* Values that contradict each other stop the render. What one value may be is in values.schema.json. */}}
{{- $nats := .Values.nats }}
{{- $admission := .Values.admission }}

{{- if $nats.enabled }}
  {{- if $nats.external.url }}
    {{- fail "nats.external.url is set, but the release would run its own NATS. Set nats.enabled=false." }}
  {{- end }}
  {{- if and $nats.tls.enabled (not $nats.tls.secretName) }}
    {{- fail "nats.tls.enabled needs nats.tls.secretName, a Secret with tls.crt, tls.key and ca.crt." }}
  {{- end }}
  {{- $reserved := 0 }}
  {{- range .Values.watcher.streamSizes }}
    {{- $reserved = add $reserved (include "tidelog.mebibytes" .) }}
  {{- end }}
  {{- if gt $reserved (include "tidelog.natsStore" . | atoi | int64) }}
    {{- fail (printf "watcher.streamSizes come to %dMi, which is over nine tenths of nats.storage.size. Lower them, or raise it." $reserved) }}
  {{- end }}
{{- else }}
  {{- if not $nats.external.url }}
    {{- fail "nats.enabled is false, so set nats.external.url." }}
  {{- end }}
  {{- if and (ne $nats.external.auth "none") (not (and $nats.external.secrets.watcher $nats.external.secrets.worker)) }}
    {{- fail "Set nats.external.secrets.watcher and nats.external.secrets.worker, or nats.external.auth=none." }}
  {{- end }}
{{- end }}
{{- $certificates := $nats.external.certificates | default dict }}
{{- $hasCertificates := values $certificates | compact }}
{{- if and (or $hasCertificates $nats.external.handshakeFirst) (or $nats.enabled (not $nats.tls.enabled)) }}
  {{- fail "nats.external.certificates and nats.external.handshakeFirst need nats.enabled=false and nats.tls.enabled=true." }}
{{- end }}
{{- if and $hasCertificates (not (and $certificates.watcher $certificates.worker)) }}
  {{- fail "Set both nats.external.certificates.watcher and nats.external.certificates.worker." }}
{{- end }}
{{- if and $nats.tls.secretName (not $nats.tls.enabled) }}
  {{- fail "nats.tls.secretName has no effect without nats.tls.enabled=true." }}
{{- end }}

{{- if and $admission.hostNetwork (eq (int $admission.port) 10250) }}
  {{- fail "With admission.hostNetwork the kubelet has port 10250. Set admission.port to one that is free on the nodes, such as 10260." }}
{{- end }}
{{- if eq (int $admission.port) (int $admission.healthPort) }}
  {{- fail "admission.port and admission.healthPort must differ." }}
{{- end }}
{{- if and $admission.certManager.issuerRef (not $admission.certManager.enabled) }}
  {{- fail "admission.certManager.issuerRef has no effect without admission.certManager.enabled=true." }}
{{- end }}

{{- if and .Values.recorderOnly (or (include "tidelog.features" . | fromJsonArray) .Values.workers) }}
  {{- fail "recorderOnly allows no feature but the witness, and no workers. Start from presets/recorder.yaml, or set recorderOnly=false." }}
{{- end }}
{{- if include "tidelog.isBeside" . }}
  {{- if not .Values.gatekeeper.namespace }}
    {{- fail "Beside Gatekeeper, set gatekeeper.namespace to the namespace of its pods and its Config." }}
  {{- end }}
  {{- if eq .Values.gatekeeper.namespace .Release.Namespace }}
    {{- fail "Install Tidelog in another namespace than Gatekeeper's, which Gatekeeper's manifest owns and would delete." }}
  {{- end }}
  {{- if and (eq .Values.gatekeeper.mode "report") (ne .Values.features.constraints.events "none") }}
    {{- fail "Events would tell of denials that gatekeeper.mode=report withholds. Set features.constraints.events=none." }}
  {{- end }}
{{- end }}
{{- /* The preset says report, so an upgrade with the files of the install would stop all enforcement. */}}
{{- if and .Release.IsUpgrade (eq (include "tidelog.gatekeeperMode" .) "report") }}
  {{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (print (include "tidelog.fullname" .) "-admission") }}
  {{- if and $running (ne (dig "spec" "template" "metadata" "labels" "tidelog.dev/gatekeeper-mode" "" $running) "report") }}
    {{- $isGatekeeperCalled := false }}
    {{- range $kind := list "ValidatingWebhookConfiguration" "MutatingWebhookConfiguration" }}
      {{- range (lookup "admissionregistration.k8s.io/v1" $kind "" "").items }}
        {{- $isGatekeeperCalled = or $isGatekeeperCalled (dig "metadata" "labels" "gatekeeper.sh/system" "" .) }}
      {{- end }}
    {{- end }}
    {{- if not $isGatekeeperCalled }}
      {{- fail "Gatekeeper has no webhooks, so under gatekeeper.mode=report nothing would enforce the policies. Keep the mode that the release has, or start Gatekeeper first." }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if eq (include "tidelog.gatekeeperMode" .) "replace" }}
  {{- $generated := list }}
  {{- range $policy := (lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "").items }}
    {{- range $policy.metadata.ownerReferences }}
      {{- if hasPrefix "templates.gatekeeper.sh/" .apiVersion }}{{ $generated = append $generated $policy.metadata.name }}{{ end }}
    {{- end }}
  {{- end }}
  {{- with $generated }}
    {{- fail (printf "Gatekeeper generated ValidatingAdmissionPolicies that would go on enforcing old versions of their templates: %s. While Tidelog runs with gatekeeper.mode=enforce, stop Gatekeeper and delete them with their bindings. Step 3 of docs/policy/from-gatekeeper.md has the command." (join ", " .)) }}
  {{- end }}
{{- end }}

{{- $seen := dict }}
{{- range .Values.workers }}
  {{- if hasKey $seen .name }}
    {{- fail (printf "Two entries of workers are named %s." .name) }}
  {{- end }}
  {{- $_ := set $seen .name true }}
  {{- if and (.webhooks).enabled $admission.hostNetwork }}
    {{- fail (printf "admission.hostNetwork is for an API server that cannot reach pod addresses, so it could not call the webhooks of the worker %s, and would refuse the writes that they cover." .name) }}
  {{- end }}
{{- end }}
