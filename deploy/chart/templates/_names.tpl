{{/* Short enough for the longest suffix: a CronJob's name has at most 52 characters. */}}
{{- define "stewardry.name" -}}
{{- $name := contains "stewardry" .Release.Name | ternary .Release.Name (printf "%s-stewardry" .Release.Name) -}}
{{- if gt (len $name) 44 -}}
{{- printf "%s-%s" (trunc 37 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end }}

{{/* This and the next take (list $ COMPONENT). */}}
{{- define "stewardry.selector" -}}
app.kubernetes.io/name: stewardry
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "stewardry.labels" -}}
{{- $ := first . -}}
{{ include "stewardry.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ COMPONENT), and optionally more labels. The component is the name's suffix. */}}
{{- define "stewardry.metadata" -}}
{{- $ := first . -}}
{{- $labels := include "stewardry.labels" (slice . 0 2) | fromYaml -}}
name: {{ include "stewardry.name" $ }}-{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- merge $labels (slice . 2 | first | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* Named for its content, so that a change rolls the workers and never alters the files of one that runs. */}}
{{- define "stewardry.agentsConfigMap" -}}
{{- if .Values.agents.files -}}
{{ include "stewardry.name" . }}-agents-{{ toJson .Values.agents.files | sha256sum | trunc 10 }}
{{- else -}}
{{ .Values.agents.configMap }}
{{- end -}}
{{- end }}

{{/* The `job` label of this release's metrics. */}}
{{- define "stewardry.job" -}}
{{ .Release.Namespace }}/{{ include "stewardry.name" . }}
{{- end }}

{{- define "stewardry.publicUrl" -}}
{{- if .Values.publicUrl -}}
{{ .Values.publicUrl }}
{{- else if .Values.ingress.host -}}
https://{{ .Values.ingress.host }}
{{- end -}}
{{- end }}

{{/* Takes a weight. The migration runs before the release's own objects exist, so what it needs is a hook too. */}}
{{- define "stewardry.beforeRelease" -}}
helm.sh/hook: pre-install,pre-upgrade
helm.sh/hook-weight: {{ quote . }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
