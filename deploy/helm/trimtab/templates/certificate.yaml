apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "trimtab.name" . }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
data: {{- include "trimtab.certificate" . | nindent 2 }}
