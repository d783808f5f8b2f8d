{{- define "stewardry.scaling" -}}
# An empty backlog may only mean that there are just enough workers, so they leave one at a time.
scaleDown:
  stabilizationWindowSeconds: {{ int .scaleDownAfterSeconds }}
  policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}

{{- $scaling := .Values.autoscaling }}
{{- $temporal := .Values.temporal }}
{{- $worker := printf "%s-worker" (include "stewardry.name" .) }}
{{- if eq $scaling.kind "cpu" -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "stewardry.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $worker }}}
  minReplicas: {{ int $scaling.minReplicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        name: cpu
        container: worker
        target: {type: Utilization, averageUtilization: {{ int $scaling.cpuPercent }}}
  behavior: {{- include "stewardry.scaling" $scaling | nindent 4 }}
{{- else if eq $scaling.kind "keda" }}
{{- $secrets := list }}
{{- with (include "stewardry.credentials" . | fromYaml).TEMPORAL_API_KEY }}
{{- $secrets = append $secrets (dict "parameter" "apiKey" "name" .name "key" .key) }}
{{- end }}
{{- with $temporal.tls.clientSecret }}
{{- $secrets = append $secrets (dict "parameter" "cert" "name" . "key" "tls.crt") }}
{{- $secrets = append $secrets (dict "parameter" "key" "name" . "key" "tls.key") }}
{{- end }}
{{- with $temporal.tls.caSecret }}
{{- $secrets = append $secrets (dict "parameter" "ca" "name" . "key" "ca.crt") }}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "stewardry.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $worker }}}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{- include "stewardry.scaling" $scaling | nindent 8 }}
  triggers:
    {{- range prepend $scaling.toolQueues $temporal.taskQueue | uniq }}
    - type: temporal
      metadata:
        endpoint: {{ quote $temporal.address }}
        namespace: {{ quote $temporal.namespace }}
        taskQueue: {{ quote . }}
        queueTypes: workflow,activity
        targetQueueSize: {{ int $scaling.backlog | quote }}
        {{- with $temporal.tls.serverName }}
        tlsServerName: {{ quote . }}
        {{- end }}
        {{- with $.Values.worker.buildId }}
        workerDeploymentName: {{ quote $temporal.taskQueue }}
        workerDeploymentBuildId: {{ quote . }}
        {{- end }}
      {{- if $secrets }}
      authenticationRef: {name: {{ $worker }}}
      {{- end }}
    {{- end }}
{{- with $secrets }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "stewardry.metadata" (list $ "worker") | nindent 2 }}
spec:
  secretTargetRef: {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}
