{{/*
A pod template. Takes a dict of:
  root, component
  values      the component's own, such as .Values.worker
  container   what only this container has: its arguments, ports and probes
  spec        what only this pod has
  settings    its variables besides the shared ones
  checksum    of whatever else should roll it
*/}}
{{- define "stewardry.pod" -}}
{{- $ := .root -}}
{{- $migration := eq .component "migrate" -}}
{{- $volumes := concat (list (dict "name" "tmp" "emptyDir" (dict "sizeLimit" (.values.tmpSize | default "64Mi")))) $.Values.volumes (.values.volumes | default list) -}}
{{- $mounts := concat (list (dict "name" "tmp" "mountPath" "/tmp")) $.Values.volumeMounts (.values.volumeMounts | default list) -}}
{{- $shared := dict -}}
{{- if not $migration -}}
{{- $shared = include "stewardry.settings" $ | fromYaml -}}
{{- with $.Values.temporal.tls.clientSecret -}}
{{- $volumes = append $volumes (dict "name" "temporal-client" "secret" (dict "secretName" . "defaultMode" 0440)) -}}
{{- $mounts = append $mounts (dict "name" "temporal-client" "mountPath" "/etc/temporal/client" "readOnly" true) -}}
{{- end -}}
{{- with $.Values.temporal.tls.caSecret -}}
{{- /* Only the certificate: the Secret of an authority may hold its key too. */ -}}
{{- $volumes = append $volumes (dict "name" "temporal-ca" "secret" (dict "secretName" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) -}}
{{- $mounts = append $mounts (dict "name" "temporal-ca" "mountPath" "/etc/temporal/ca" "readOnly" true) -}}
{{- end -}}
{{- end -}}
{{- if eq .component "worker" -}}
{{- with include "stewardry.agentsConfigMap" $ -}}
{{- $volumes = append $volumes (dict "name" "agents" "configMap" (dict "name" .)) -}}
{{- $mounts = append $mounts (dict "name" "agents" "mountPath" "/agents" "readOnly" true) -}}
{{- end -}}
{{- end -}}
{{- $checksum := dict "checksum/settings" (print (include "stewardry.secretData" $) (.checksum | default "") | sha256sum) -}}
metadata:
  labels: {{- merge (include "stewardry.labels" (list $ .component) | fromYaml) .values.podLabels | toYaml | nindent 4 }}
  annotations: {{- merge $checksum .values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- toYaml .spec | nindent 2 }}
  {{- if or $.Values.serviceAccount.name (not $migration) }}
  serviceAccountName: {{ $.Values.serviceAccount.name | default (include "stewardry.name" $) | quote }}
  {{- end }}
  automountServiceAccountToken: false
  {{- /* A Service named stewardry-metrics would otherwise set STEWARDRY_METRICS_PORT to its URL. */}}
  enableServiceLinks: false
  securityContext: {{- toYaml $.Values.podSecurityContext | nindent 4 }}
  {{- with $.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := pick $.Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if has .component (list "worker" "cockpit") }}
  topologySpreadConstraints:
    {{- $selector := include "stewardry.selector" (list $ .component) }}
    {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- $selector | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- with $.Values.image }}
      image: "{{ .repository }}{{ with .tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}"
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      {{- toYaml .container | nindent 6 }}
      env: {{- include "stewardry.env" (list $shared (.settings | default dict) $.Values.env (.values.env | default dict)) | trim | nindent 8 }}
      {{- with .values.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      resources: {{- toYaml .values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts: {{- toYaml $mounts | nindent 8 }}
  volumes: {{- toYaml $volumes | nindent 4 }}
{{- end }}
