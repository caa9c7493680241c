apiVersion: trimtab.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: default
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec: {{- toYaml .Values.policy | nindent 2 }}
