# For `trimtab sandbox`, where a Node object is all that a node needs. Apply it, then run `trimtab queue`.
apiVersion: v1
kind: Node
metadata:
  name: batch-1
  labels: {pool: batch}
spec:
  taints: [{key: pool, value: batch, effect: NoSchedule}]  # keeps the sandbox's services away
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: batch
spec:
  nodeSelector: {pool: batch}
  policy: sjbf
---
# Takes six of the eight cores for about a minute.
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  labels: {trimtab.dev/queue: batch}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "55"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: batch}]
      restartPolicy: Never
      activeDeadlineSeconds: 60
      containers:
        - name: main
          image: busybox
          command: [sleep, "55"]
          resources:
            requests: {cpu: 6}
---
# Needs all eight, and gets a reservation.
apiVersion: batch/v1
kind: Job
metadata:
  name: large
  labels: {trimtab.dev/queue: batch}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: batch}]
      restartPolicy: Never
      activeDeadlineSeconds: 30
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 4}
---
# Would fit now, but nobody knows for how long.
apiVersion: batch/v1
kind: Job
metadata:
  name: undeclared
  labels: {trimtab.dev/queue: batch}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: batch}]
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 2}
---
# Ends before the reservation, so it starts at once.
apiVersion: batch/v1
kind: Job
metadata:
  name: short
  labels: {trimtab.dev/queue: batch}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: batch}]
      restartPolicy: Never
      activeDeadlineSeconds: 30
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 2}
