# For `trimtab sandbox`, where a Node object is all that a node needs. Apply it, then run `trimtab queue`.
apiVersion: v1
kind: Node
metadata:
  name: sweep-1
  labels: {pool: sweep}
spec:
  taints: [{key: pool, value: sweep, effect: NoSchedule}]
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: sweep
spec:
  nodeSelector: {pool: sweep}
  policy: {shredSweeps: true}
---
# Takes six of the eight cores for about a minute.
apiVersion: batch/v1
kind: Job
metadata:
  name: blocker
  labels: {trimtab.dev/queue: sweep}
spec:
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "55"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: sweep}]
      restartPolicy: Never
      activeDeadlineSeconds: 60
      containers:
        - name: main
          image: busybox
          command: [sleep, "55"]
          resources:
            requests: {cpu: 6}
---
# Would need all eight cores to start whole. Its tasks use the two idle ones meanwhile.
apiVersion: batch/v1
kind: Job
metadata:
  name: scan
  labels: {trimtab.dev/queue: sweep}
  annotations: {trimtab.dev/sweep: "true"}
spec:
  completionMode: Indexed
  parallelism: 8
  completions: 8
  backoffLimit: 0
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "20"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: sweep}]
      restartPolicy: Never
      activeDeadlineSeconds: 25
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources:
            requests: {cpu: 1}
