{{- range $component := list "worker" "cockpit" }}
{{- $budget := (get $.Values $component).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stewardry.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  # Without Postgres no pod is ready, and that must not keep nodes from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stewardry.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
