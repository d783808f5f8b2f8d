{{- if .Values.migration.enabled }}
{{- $url := omit (include "stewardry.credentials" . | fromYaml | dig "STEWARDRY_DATABASE_URL" dict) "value" }}
{{- with .Values.database.url.value }}
{{- $_ := set $url "name" (printf "%s-migrate" (include "stewardry.name" $)) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "stewardry.metadata" (list $ "migrate") | nindent 2 }}
  annotations: {{- include "stewardry.beforeRelease" -1 | nindent 4 }}
data:
  STEWARDRY_DATABASE_URL: {{ b64enc . | quote }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "stewardry.metadata" (list . "migrate") | nindent 2 }}
  annotations: {{- include "stewardry.beforeRelease" 0 | nindent 4 }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    {{- include "stewardry.pod" (dict
      "root" . "component" "migrate" "values" .Values.jobs
      "container" (dict "args" (list "migrate"))
      "spec" (dict "restartPolicy" "Never")
      "settings" (dict "STEWARDRY_DATABASE_URL" (dict "secretKeyRef" $url))
    ) | nindent 4 }}
{{- end }}
