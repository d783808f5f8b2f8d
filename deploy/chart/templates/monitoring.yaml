{{- $job := include "stewardry.job" . }}
{{- with .Values.monitoring }}
{{- if .podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "stewardry.metadata" (list $ "worker" .podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "stewardry.selector" (list $ "worker") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .podMonitor.interval }}
      relabelings: [{action: replace, targetLabel: job, replacement: {{ quote $job }}}]
{{- end }}
{{- if .alerts.enabled }}
{{- $alerts := .alerts }}
{{- $file := $.Files.Get "files/alerts.yaml" | replace `job="stewardry"` (printf "job=%q" $job) | fromYaml }}
{{- $rules := list }}
{{- $unknown := $alerts.without }}
{{- range (first $file.groups).rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $alerts.without) }}
{{- $_ := mergeOverwrite .labels (dict "namespace" $.Release.Namespace) $alerts.alertLabels }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "monitoring.alerts.without names %s, which is no alert." (first .)) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "stewardry.metadata" (list $ "alerts" $alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: stewardry
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "stewardry.metadata" (list $ "dashboard" .dashboard.labels) | nindent 2 }}
data:
  stewardry.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
