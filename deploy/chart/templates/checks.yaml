{{- /* What values.schema.json cannot say in words that help. Nothing is rendered. */ -}}
{{- $wrong := list -}}
{{- with .Values -}}
{{- if not (and .image.repository (or .image.tag .image.digest)) -}}
{{- $wrong = append $wrong "Set image.repository, and image.tag or image.digest. No image is published: docs/how-to/deploy.md says how to build one." -}}
{{- end -}}
{{- if not .temporal.address -}}
{{- $wrong = append $wrong "Set temporal.address to Temporal's HOST:PORT." -}}
{{- end -}}
{{- if not (or .database.url.secret .database.url.value) -}}
{{- $wrong = append $wrong "Set database.url.secret to a Secret that holds Postgres's URL." -}}
{{- end -}}
{{- range $name, $credential := dict "database.url" .database.url "payloadKeys" .payloadKeys "credentialKeys" .credentialKeys "auditKeys" .auditKeys "temporal.apiKey" .temporal.apiKey -}}
{{- if and $credential.secret $credential.value -}}
{{- $wrong = append $wrong (printf "%s has both a secret and a value; keep one." $name) -}}
{{- end -}}
{{- end -}}
{{- if and .agents.files .agents.configMap -}}
{{- $wrong = append $wrong "agents has both files and a configMap; keep one." -}}
{{- end -}}
{{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) -}}
{{- $wrong = append $wrong "autoscaling.minReplicas is above maxReplicas." -}}
{{- end -}}
{{- if and (eq .autoscaling.kind "cpu") (not (dig "requests" "cpu" "" .worker.resources)) -}}
{{- $wrong = append $wrong "Scaling on CPU needs worker.resources.requests.cpu." -}}
{{- end -}}
{{- if and (eq .autoscaling.kind "keda") (include "stewardry.usesTls" $) (not .temporal.tls.clientSecret) -}}
{{- if or .temporal.tls.caSecret (not (or .temporal.apiKey.secret .temporal.apiKey.value)) -}}
{{- $wrong = append $wrong "KEDA uses TLS only with a client certificate, or with an API key and a public authority. Set temporal.tls.clientSecret, or scale on cpu." -}}
{{- end -}}
{{- end -}}
{{- if and .monitoring.alerts.enabled (not .monitoring.podMonitor.enabled) -}}
{{- $wrong = append $wrong "monitoring.alerts selects the job that monitoring.podMonitor makes; enable that too." -}}
{{- end -}}
{{- if .networkPolicy.enabled -}}
{{- if and (or .ingress.host (ne .cockpit.service.type "ClusterIP")) (not .networkPolicy.cockpitFrom) -}}
{{- $wrong = append $wrong "The network policy lets nobody reach the cockpit; add your ingress controller or load balancer to networkPolicy.cockpitFrom." -}}
{{- end -}}
{{- if and .monitoring.podMonitor.enabled (not .networkPolicy.metricsFrom) -}}
{{- $wrong = append $wrong "The network policy lets nobody read the metrics; add Prometheus to networkPolicy.metricsFrom." -}}
{{- end -}}
{{- if and (or .networkPolicy.egress.worker .networkPolicy.egress.cockpit) (not .networkPolicy.egress.all) -}}
{{- $wrong = append $wrong "The network policy lets no pod reach Postgres and Temporal; add them to networkPolicy.egress.all." -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with $wrong }}{{ fail (printf "\n%s" (join "\n" .)) }}{{ end -}}
