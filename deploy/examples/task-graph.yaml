# For `trimtab sandbox`, where a Node object is all that a node needs. Apply it, then run `trimtab queue`.
apiVersion: v1
kind: Node
metadata:
  name: graph-1
  labels: {pool: graph}
spec:
  taints: [{key: pool, value: graph, effect: NoSchedule}]
status:
  allocatable: {cpu: 4, memory: 32Gi, pods: 110}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: graph
spec:
  nodeSelector: {pool: graph}
  policy: {order: upward-rank}
---
# Each of these Jobs fills the node. They are created suspended, so their order never hangs on the webhook.
apiVersion: batch/v1
kind: Job
metadata:
  name: fetch
  labels: {trimtab.dev/queue: graph}
spec:
  suspend: true
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: graph}]
      restartPolicy: Never
      activeDeadlineSeconds: 30
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 4}
---
# Ready after `fetch`. Nothing long follows it, so it goes after `clean` and `train`.
apiVersion: batch/v1
kind: Job
metadata:
  name: plot
  labels: {trimtab.dev/queue: graph}
  annotations: {trimtab.dev/after: fetch}
spec:
  suspend: true
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "10"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: graph}]
      restartPolicy: Never
      activeDeadlineSeconds: 20
      containers:
        - name: main
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: 4}
---
# Younger than `plot`, but it begins the longest chain. It is deleted as soon as it completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: clean
  labels: {trimtab.dev/queue: graph}
  annotations: {trimtab.dev/after: fetch}
spec:
  suspend: true
  ttlSecondsAfterFinished: 0
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "10"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: graph}]
      restartPolicy: Never
      activeDeadlineSeconds: 20
      containers:
        - name: main
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: 4}
---
# The longest step.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {trimtab.dev/queue: graph}
  annotations: {trimtab.dev/after: clean}
spec:
  suspend: true
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: graph}]
      restartPolicy: Never
      activeDeadlineSeconds: 40
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 4}
---
# Waits for three Jobs, one of which has gone by then.
apiVersion: batch/v1
kind: Job
metadata:
  name: publish
  labels: {trimtab.dev/queue: graph}
  annotations: {trimtab.dev/after: "plot, clean, train"}
spec:
  suspend: true
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "5"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: graph}]
      restartPolicy: Never
      activeDeadlineSeconds: 20
      containers:
        - name: main
          image: busybox
          command: [sleep, "5"]
          resources:
            requests: {cpu: 4}
