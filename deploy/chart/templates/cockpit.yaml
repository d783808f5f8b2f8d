{{- define "stewardry.cockpit.container" -}}
args: [serve, --host, 0.0.0.0, --port, "8700", --no-migrate]
ports: [{name: http, containerPort: 8700}]
# /healthz fails without Postgres, which a restart would not mend.
startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, failureThreshold: 90}
livenessProbe: {tcpSocket: {port: http}, periodSeconds: 20, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
# Proxies go on sending for a moment after a pod is told to stop.
lifecycle: {preStop: {sleep: {seconds: 5}}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stewardry.metadata" (list . "cockpit") | nindent 2 }}
spec:
  replicas: {{ int .Values.cockpit.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  selector:
    matchLabels: {{- include "stewardry.selector" (list . "cockpit") | nindent 6 }}
  template:
    {{- include "stewardry.pod" (dict
      "root" . "component" "cockpit" "values" .Values.cockpit
      "container" (include "stewardry.cockpit.container" . | fromYaml)
      "spec" (dict "terminationGracePeriodSeconds" 30)
      "settings" (dict "FORWARDED_ALLOW_IPS" (join "," .Values.cockpit.trustedProxies))
    ) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stewardry.metadata" (list . "cockpit") | nindent 2 }}
  {{- with .Values.cockpit.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.cockpit.service.type }}
  selector: {{- include "stewardry.selector" (list . "cockpit") | nindent 4 }}
  ports: [{name: http, port: {{ int .Values.cockpit.service.port }}, targetPort: http}]
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "stewardry.metadata" (list $ "cockpit") | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "stewardry.name" $ }}-cockpit, port: {name: http}}
{{- end }}
{{- end }}
