# For `trimtab submit`. It takes three of a cluster's four cores for five minutes.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
  labels: {trimtab.dev/queue: shared}
spec:
  activeDeadlineSeconds: 360
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "300"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: shared}]
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "300"]
          resources:
            requests: {cpu: 3}
