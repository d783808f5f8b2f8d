{{- define "stewardry.worker.container" -}}
args: {{ concat (list "worker") .Values.agents.paths (list "--no-migrate" "--drain" (int .Values.worker.drainSeconds | toString)) | toJson }}
ports: [{name: metrics, containerPort: 9464}]
# /healthz holds through an outage of Postgres or Temporal, which a restart would not mend.
startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 90}
livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 3}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 10, timeoutSeconds: 5}
{{- end }}

{{- define "stewardry.worker.settings" -}}
STEWARDRY_METRICS_PORT: "9464"
STEWARDRY_MAX_ACTIVITIES: {{ int .maxActivities | quote }}
STEWARDRY_CACHED_WORKFLOWS: {{ int .cachedWorkflows | quote }}
STEWARDRY_BUILD_ID: {{ quote .buildId }}
{{- end }}

{{- $agents := dict }}
{{- with .Values.agents.configMap }}
{{- $agents = pick (lookup "v1" "ConfigMap" $.Release.Namespace .) "data" "binaryData" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stewardry.metadata" (list . "worker") | nindent 2 }}
spec:
  {{- if eq .Values.autoscaling.kind "none" }}
  replicas: {{ int .Values.worker.replicas }}
  {{- end }}
  # A worker that cannot start, as with an invalid agent file, replaces none that runs.
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "stewardry.selector" (list . "worker") | nindent 6 }}
  template:
    {{- include "stewardry.pod" (dict
      "root" . "component" "worker" "values" .Values.worker
      "container" (include "stewardry.worker.container" . | fromYaml)
      "spec" (dict "terminationGracePeriodSeconds" (add .Values.worker.drainSeconds 15))
      "settings" (include "stewardry.worker.settings" .Values.worker | fromYaml)
      "checksum" (toJson $agents)
    ) | nindent 4 }}
{{- with .Values.agents.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stewardry.agentsConfigMap" $ }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "stewardry.labels" (list $ "worker") | nindent 4 }}
immutable: true
data: {{ toJson . }}
{{- end }}
