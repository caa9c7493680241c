# For `trimtab sandbox --trace deploy/examples/desks`, which has two nodes that report usage.
# Ada is away from her desk. To bring her back:
#   kubectl annotate pod ada --overwrite sandbox.trimtab.dev/usage=cpu=4
apiVersion: v1
kind: Pod
metadata:
  name: ada
  annotations: {sandbox.trimtab.dev/usage: cpu=100m}
spec:
  nodeName: desk-1
  containers:
    - name: notebook
      image: jupyter/base-notebook
      resources:
        requests: {cpu: 2}
---
# Grace is at work, although her node has just as much unrequested room.
apiVersion: v1
kind: Pod
metadata:
  name: grace
  annotations: {sandbox.trimtab.dev/usage: cpu=4}
spec:
  nodeName: desk-2
  containers:
    - name: notebook
      image: jupyter/base-notebook
      resources:
        requests: {cpu: 2}
---
apiVersion: trimtab.dev/v1alpha1
kind: Queue
metadata:
  name: desks
spec:
  nodeSelector: {pool: desks}
  policy:
    harvest: {enabled: true, idleSeconds: 2}  # short, so that there is no waiting to see it
---
# Opts in, so it runs only on an idle node, and yields.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  labels: {trimtab.dev/queue: desks}
  annotations: {trimtab.dev/harvest: "true", trimtab.dev/estimate-seconds: "600"}
spec:
  backoffLimit: 0  # yielding is no failure
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/usage: cpu=5, sandbox.trimtab.dev/duration-seconds: "600"}
    spec:
      schedulerName: trimtab
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "600"]
          resources:
            requests: {cpu: 5}
---
# Does not opt in, so it is never stopped, and its usage counts as an owner's.
apiVersion: batch/v1
kind: Job
metadata:
  name: backup
  labels: {trimtab.dev/queue: desks}
  annotations: {trimtab.dev/estimate-seconds: "600"}
spec:
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/usage: cpu=100m, sandbox.trimtab.dev/duration-seconds: "600"}
    spec:
      schedulerName: trimtab
      nodeSelector: {kubernetes.io/hostname: desk-1}
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "600"]
          resources:
            requests: {cpu: 500m}
