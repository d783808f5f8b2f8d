{{/* Each credential that is set, by its variable. */}}
{{- define "stewardry.credentials" -}}
{{- $all := dict
  "STEWARDRY_DATABASE_URL" .Values.database.url
  "STEWARDRY_PAYLOAD_KEYS" .Values.payloadKeys
  "STEWARDRY_CREDENTIAL_KEYS" .Values.credentialKeys
  "STEWARDRY_AUDIT_KEYS" .Values.auditKeys
  "TEMPORAL_API_KEY" .Values.temporal.apiKey
-}}
{{- $set := dict -}}
{{- range $variable, $credential := $all -}}
{{- if $credential.secret -}}
{{- $_ := set $set $variable (dict "name" $credential.secret "key" $credential.key) -}}
{{- else if $credential.value -}}
{{- $name := printf "%s-credentials" (include "stewardry.name" $) -}}
{{- $_ := set $set $variable (dict "name" $name "key" $variable "value" $credential.value) -}}
{{- end -}}
{{- end -}}
{{ toYaml $set }}
{{- end }}

{{/* The data of the chart's own Secret. Empty if every credential is in one of yours. */}}
{{- define "stewardry.secretData" -}}
{{- range $variable, $credential := include "stewardry.credentials" . | fromYaml }}
{{- with $credential.value }}
{{ $variable }}: {{ b64enc . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "stewardry.usesTls" -}}
{{- with .Values.temporal -}}
{{- if or .tls.enabled .tls.clientSecret .tls.caSecret .tls.serverName .apiKey.secret .apiKey.value }}true{{ end -}}
{{- end -}}
{{- end }}

{{/* What every process that talks to both Postgres and Temporal is told, by variable. */}}
{{- define "stewardry.settings" -}}
{{- range $variable, $credential := include "stewardry.credentials" . | fromYaml }}
{{ $variable }}: {secretKeyRef: {{ omit $credential "value" | toJson }}}
{{- end }}
STEWARDRY_LOG_FORMAT: json
STEWARDRY_POOL_SIZE: {{ int .Values.database.poolSize | quote }}
STEWARDRY_PUBLIC_URL: {{ include "stewardry.publicUrl" . | quote }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote .Values.otlpEndpoint }}
TEMPORAL_TLS: {{ include "stewardry.usesTls" . | quote }}
{{- with .Values.temporal }}
STEWARDRY_TASK_QUEUE: {{ quote .taskQueue }}
STEWARDRY_TEMPORAL_UI: {{ quote .ui }}
TEMPORAL_ADDRESS: {{ quote .address }}
TEMPORAL_NAMESPACE: {{ quote .namespace }}
TEMPORAL_TLS_SERVER_NAME: {{ quote .tls.serverName }}
{{- if .tls.clientSecret }}
TEMPORAL_TLS_CLIENT_CERT_PATH: /etc/temporal/client/tls.crt
TEMPORAL_TLS_CLIENT_KEY_PATH: /etc/temporal/client/tls.key
{{- end }}
{{- if .tls.caSecret }}
TEMPORAL_TLS_SERVER_CA_CERT_PATH: /etc/temporal/ca/ca.crt
{{- end }}
{{- end }}
{{- end }}

{{/* A container's `env`, from a list of maps by variable. A later map wins, and an empty value is left out. */}}
{{- define "stewardry.env" -}}
{{- $env := dict -}}
{{- range . }}{{ range $name, $value := . }}{{ $_ := set $env $name $value }}{{ end }}{{ end -}}
{{- range $name, $value := $env }}
{{- if kindIs "map" $value }}
- name: {{ quote $name }}
  valueFrom: {{ toJson $value }}
{{- else if $value }}
- name: {{ quote $name }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- end }}
