# For `trimtab sandbox`, where a Node object is all that a node needs. Apply it, then run `trimtab queue`.
apiVersion: v1
kind: Node
metadata:
  name: rack-a-1
  labels: {pool: racks, rack: a}
spec:
  taints: [{key: pool, value: racks, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-a-2
  labels: {pool: racks, rack: a}
spec:
  taints: [{key: pool, value: racks, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-b-1
  labels: {pool: racks, rack: b}
spec:
  taints: [{key: pool, value: racks, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: rack-b-2
  labels: {pool: racks, rack: b}
spec:
  taints: [{key: pool, value: racks, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 32Gi, pods: 110}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: racks
spec:
  nodeSelector: {pool: racks}
  policy:
    allocation: {scheme: buddy, topologyKeys: [rack]}
---
# Takes one node of rack a for about a minute.
apiVersion: batch/v1
kind: Job
metadata:
  name: on-a
  labels: {trimtab.dev/queue: racks}
spec:
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "55"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: racks}]
      nodeSelector: {rack: a}
      restartPolicy: Never
      activeDeadlineSeconds: 60
      containers:
        - name: main
          image: busybox
          command: [sleep, "55"]
          resources:
            requests: {cpu: 4}
---
# Takes one node of rack b for half a minute.
apiVersion: batch/v1
kind: Job
metadata:
  name: on-b
  labels: {trimtab.dev/queue: racks}
spec:
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "30"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: racks}]
      nodeSelector: {rack: b}
      restartPolicy: Never
      activeDeadlineSeconds: 35
      containers:
        - name: main
          image: busybox
          command: [sleep, "30"]
          resources:
            requests: {cpu: 4}
---
# Two nodes are free, but in different racks. It waits, and then gets the whole of rack b.
apiVersion: batch/v1
kind: Job
metadata:
  name: pair
  labels: {trimtab.dev/queue: racks}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: racks}]
      restartPolicy: Never
      activeDeadlineSeconds: 30
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 4}
