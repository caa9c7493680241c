# Pods opt in with this `spec.schedulerName`.
schedulerName: trimtab

# Pods that each hold a kube-scheduler and an operator. One of each is active; the others stand by.
replicas: 1

# The spec of the SchedulingPolicy named `default`. What is left out takes its default.
# `kubectl explain schedulingpolicy.spec` lists the fields.
policy: {}

usage:
  # `prometheus` gives CPU, memory, disk, network and history. `metrics-api` gives CPU and memory.
  source: metrics-api
  prometheus:
    # For example http://prometheus-operated.monitoring:9090
    url: ""
    # Each credential is a key of a Secret in the release's namespace, mounted as a file.
    bearerTokenSecret: {name: "", key: token}
    username: ""
    passwordSecret: {name: "", key: password}
    caSecret: {name: "", key: ca.crt}
    # For Mimir, Cortex or Thanos: the tenant, and the header that carries it.
    tenant: ""
    tenantHeader: X-Scope-OrgID
    # The label that names a series' node. `instance` is tried where it is missing.
    nodeLabel: node
    timeoutSeconds: 20
    # At least three times the interval at which Prometheus scrapes cAdvisor.
    rateWindowSeconds: 180
    # How much history to read at first start.
    historyDays: 7

# The history that waits are forecast from.
history:
  # A PersistentVolumeClaim in the release's namespace, for one replica. Empty means an emptyDir.
  claimName: ""

operator:
  image:
    # Build it with deploy/Dockerfile, and push it where your nodes can pull it.
    repository: trimtab
    # Empty means the chart's appVersion.
    tag: ""
    pullPolicy: IfNotPresent
  # The budget for background writes to the API server.
  writesPerSecond: 5
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty means the API server's version, which a scheduler must not be ahead of.
    tag: ""
    pullPolicy: IfNotPresent
  # Ranks differ by up to 90 points times this weight. Above 2, they outweigh a preferred affinity (200).
  extenderWeight: 2
  # The share of feasible nodes offered to Trimtab. 0 keeps kube-scheduler's own sampling.
  percentageOfNodesToScore: 0
  # kube-scheduler's limit on API requests. It binds at most `qps` pods a second.
  qps: 50
  burst: 100
  resources:
    requests: {cpu: 100m, memory: 256Mi}

# The webhook that gates batch pods while the Policy defers. It fails open.
webhook:
  # The longest that creating such a pod waits for the operator.
  timeoutSeconds: 2
  # For an API server that cannot reach Services: an https address that leads to the operator's port 9443.
  url: ""

# The API that `trimtab explain` calls.
api:
  # An https address that leads to the operator's port 8443. Empty means through the API server's proxy.
  url: ""

# Both need the Prometheus Operator's custom resources.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # How long the extender may be silent before the alert fires.
    downFor: 2m

imagePullSecrets: []
podAnnotations: {}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
# Empty means that replicas prefer different nodes.
affinity: {}
