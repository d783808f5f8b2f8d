{{- with include "stewardry.secretData" . -}}
apiVersion: v1
kind: Secret
metadata: {{- include "stewardry.metadata" (list $ "credentials") | nindent 2 }}
data: {{- trim . | nindent 2 }}
{{- end }}
{{- if not .Values.serviceAccount.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "stewardry.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "stewardry.labels" (list . "credentials") | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
