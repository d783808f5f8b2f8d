{{- if .Values.prune.olderThan -}}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "stewardry.metadata" (list . "prune") | nindent 2 }}
spec:
  schedule: {{ quote .Values.prune.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # One that hangs would otherwise hold back every later one.
      activeDeadlineSeconds: 21600
      template:
        {{- include "stewardry.pod" (dict
          "root" . "component" "prune" "values" .Values.jobs
          "container" (dict "args" (list "prune" "--older-than" .Values.prune.olderThan))
          "spec" (dict "restartPolicy" "Never")
        ) | nindent 8 }}
{{- end }}
