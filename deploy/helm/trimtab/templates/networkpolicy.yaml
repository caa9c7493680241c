{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "trimtab.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "trimtab.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # Pods of any namespace report progress here. The API checks each caller itself.
    - ports: [{port: 8443}]
    - ports: [{port: 9443}{{ if not $.Values.scheduler.enabled }}, {port: 8444}{{ end }}]
      {{- with .controlPlaneFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 8080}{{ if $.Values.scheduler.enabled }}, {port: 10259}{{ end }}]
      {{- with .monitoringFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports: [{port: 8443}]
      to:
        - podSelector:
            matchLabels: {{- include "trimtab.selector" $ | nindent 14 }}
    {{- range .egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
