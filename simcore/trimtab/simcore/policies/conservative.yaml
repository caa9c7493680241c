# Every job is given a start on arrival, and no later job may delay it.
apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: default
spec:
  queue:
    discipline: conservative
  simulation:
    queueBatchPods: true
