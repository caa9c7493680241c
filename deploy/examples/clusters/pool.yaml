# For `trimtab sandbox --clusters 2`. Apply it in each context: a Queue with one node of four cores.
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
spec:
  taints: [{key: pool, value: shared, effect: NoSchedule}]  # keeps the sandbox's services away
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: shared
spec:
  nodeSelector: {pool: shared}
