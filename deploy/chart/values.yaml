# Required: image, temporal.address and database.url.

# No image is published. Build one as docs/how-to/deploy.md says, and give its tag or its digest.
image:
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# A credential is the `key` of a `secret` that you have made. A `value` in its place is kept in Helm's release record.
database:
  url: {secret: "", key: url, value: ""}
  poolSize: 10 # Connections of each pod.
payloadKeys: {secret: "", key: keys, value: ""} # Optional. They encrypt what Temporal stores.
credentialKeys: {secret: "", key: keys, value: ""} # Optional. They encrypt the credentials of tenants and users.
auditKeys: {secret: "", key: keys, value: ""} # Optional. They sign the checkpoints of the audit log.

temporal:
  address: "" # HOST:PORT
  namespace: default
  taskQueue: stewardry
  ui: "" # Where the cockpit's links to Temporal's UI lead.
  apiKey: {secret: "", key: api-key, value: ""}
  tls:
    enabled: false # An API key, or any other key here, turns it on too.
    clientSecret: "" # For mTLS: a Secret with tls.crt and tls.key.
    caSecret: "" # For a private authority: a Secret with ca.crt.
    serverName: ""

agents:
  paths: [/agents] # Agent files, or folders of them.
  # Either of these is mounted at /agents, over what the image has there.
  files: {} # The text of each file, by its name.
  configMap: "" # One that you have made.

publicUrl: "" # Where people reach the cockpit. The default is the ingress's host.
otlpEndpoint: "" # Where traces go, over HTTP.
env: {} # For every pod: `NAME: text`, or `NAME: {secretKeyRef: {name: …, key: …}}`.

worker:
  replicas: 2 # Unused while autoscaling.
  drainSeconds: 30 # Keep it above your slowest write's timeout. Pods get 15 s more.
  maxActivities: 100
  cachedWorkflows: 1000
  buildId: "" # Turns on Temporal's worker versioning. Each new one gets no work until you make it current.
  env: {}
  envFrom: [] # For models' and tools' keys, such as [{secretRef: {name: model}}].
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 1Gi}
  tmpSize: 1Gi
  volumes: []
  volumeMounts: []
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  podAnnotations: {}
  podLabels: {}

autoscaling:
  kind: none # keda: on Temporal's backlog. cpu: with a HorizontalPodAutoscaler.
  minReplicas: 2 # Never 0: workers also deliver events and notifications, and report the metrics.
  maxReplicas: 10
  backlog: 20 # keda: the waiting workflow tasks and activities that call for one worker.
  toolQueues: [] # keda: the `task_queue` of each tool that has its own.
  cpuPercent: 70 # cpu: of the request.
  scaleDownAfterSeconds: 600

cockpit:
  replicas: 2
  trustedProxies: [] # Addresses or CIDRs whose X-Forwarded-* headers are believed.
  env: {}
  envFrom: [] # For the secrets of webhooks, single sign-on and Slack.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  disruptionBudget: {enabled: true, maxUnavailable: 1}
  podAnnotations: {}
  podLabels: {}
  service: {type: ClusterIP, port: 80, annotations: {}}

ingress:
  host: "" # Setting it makes an Ingress.
  className: ""
  tlsSecret: ""
  annotations: {}

migration:
  enabled: true # Before each install and upgrade. Without it, run `stewardry migrate` yourself.
  deadlineSeconds: 3600

prune:
  olderThan: "" # Such as 90d. Setting it makes a CronJob.
  schedule: "17 3 * * *" # In UTC.

jobs: # The migration's and prune's pods.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  podLabels: {}

networkPolicy:
  enabled: true
  # Who may connect, as NetworkPolicy peers. With none, nobody may.
  cockpitFrom: []
  metricsFrom: []
  # Where pods may connect to besides DNS, as NetworkPolicy egress rules. While all three are empty, anywhere.
  egress:
    all: [] # Postgres, Temporal and the trace collector.
    worker: [] # Models, tools and notifications.
    cockpit: [] # The issuer of single sign-on, its UserInfo endpoint, and Slack.

monitoring:
  # The first two need the Prometheus Operator, with the labels that your Prometheus selects by.
  podMonitor: {enabled: false, labels: {}, interval: 30s}
  alerts: {enabled: false, labels: {}, alertLabels: {}, without: []}
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}} # A ConfigMap for Grafana's sidecar.

serviceAccount:
  name: "" # One that you have made. Otherwise the chart makes one. No pod gets its token.
  annotations: {}

# For every pod. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
volumes: [] # Such as Postgres's certificate authority.
volumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
