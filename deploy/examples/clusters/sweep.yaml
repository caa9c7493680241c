# For `trimtab submit`. Sixteen tasks of one core, which it splits into eight Jobs.
apiVersion: batch/v1
kind: Job
metadata:
  name: scan
  labels: {trimtab.dev/queue: shared}
  annotations: {trimtab.dev/sweep: "true"}
spec:
  completionMode: Indexed
  completions: 16
  parallelism: 8
  template:
    metadata:
      annotations: {sandbox.trimtab.dev/duration-seconds: "1"}
    spec:
      schedulerName: trimtab
      tolerations: [{key: pool, value: shared}]
      restartPolicy: Never
      activeDeadlineSeconds: 10
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'echo "task $(expr $TRIMTAB_INDEX_OFFSET + $JOB_COMPLETION_INDEX)"']
          env:
            - {name: TRIMTAB_INDEX_OFFSET, value: "0"}  # each part gets its first index here
          resources:
            requests: {cpu: 1}
