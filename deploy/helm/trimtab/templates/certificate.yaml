{{- $made := include "trimtab.certificate" . | fromYaml }}
{{- $secrets := dict "tls" $made.server }}
{{- if not .Values.scheduler.enabled }}
{{- $_ := set $secrets "client" $made.client }}
{{- end }}
{{- range $suffix, $data := $secrets }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "trimtab.name" $ }}-{{ $suffix }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
