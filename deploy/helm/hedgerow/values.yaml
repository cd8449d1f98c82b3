image:
  # Required. Build deploy/Dockerfile and push it to a registry of your own.
  repository: ""
  tag: "" # By default the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: Kafka's HOST:PORT, several with commas. Or set `embedded`, for one pod whose volume is the only copy.
broker: ""
embedded: false
# Workers. More than kafka.partitions (4 by default) only serve HTTP.
replicas: 2

# Required: the name of a Secret. Each of its entries becomes an environment variable:
#   HEDGEROW_ADMIN_KEY       the admin's API key
#   HEDGEROW_METRICS_KEY     a read-only key for Prometheus, if monitoring.enabled
#   HEDGEROW_KAFKA_PASSWORD  for SASL, or HEDGEROW_KAFKA_CLIENT_SECRET for OAuth
# and any other that an [[http.keys]] table names as its `env`.
existingSecret: ""

# The pods' service account, for one that is tied to a cloud role, as MSK's IAM access control needs.
serviceAccountName: ""

# The settings file, in TOML. The pods restart when it changes.
settings: ""

# For example Kafka's certificates, which [kafka] in the settings then names by path.
extraVolumes: []
extraVolumeMounts: []

storage:
  size: 10Gi
  className: "" # By default the cluster's.

# A worker uses about one core. A limit on CPU would only add latency.
resources:
  requests: { cpu: "1", memory: 1Gi }
  limits: { memory: 3Gi }

service:
  port: 8080

monitoring:
  # A PodMonitor and the alert rules, for the Prometheus Operator.
  enabled: false
  labels: {} # Those by which your Prometheus selects them.
  tlsConfig: {} # The PodMonitor's, if the settings turn on HTTPS.
  # A ConfigMap that Grafana's sidecar loads as a dashboard.
  grafana: false

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
