{{- $policy := .Values.networkPolicy }}
{{- $open := dict
  "worker" (dict "from" $policy.metricsFrom "ports" (list (dict "port" 9464)))
  "cockpit" (dict "from" $policy.cockpitFrom "ports" (list (dict "port" 8700)))
}}
{{- $runs := dict "worker" true "cockpit" true "migrate" .Values.migration.enabled "prune" .Values.prune.olderThan }}
{{- range $component, $present := $runs }}
{{- if and $policy.enabled $present }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stewardry.metadata" (list $ $component) | nindent 2 }}
  {{- if eq $component "migrate" }}
  annotations: {{- include "stewardry.beforeRelease" -1 | nindent 4 }}
  {{- end }}
spec:
  podSelector:
    matchLabels: {{- include "stewardry.selector" (list $ $component) | nindent 6 }}
  {{- /* A rule with no peers would admit everyone. */}}
  {{- if dig $component "from" list $open }}
  ingress: [{{ get $open $component | toJson }}]
  {{- end }}
  {{- if $policy.egress.all }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- concat $policy.egress.all (get $policy.egress $component | default list) | toYaml | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
