{{- $name := include "trimtab.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: monitoring, port: 8080, targetPort: 8080}
    - {name: api, port: 8443, targetPort: 8443}
    - {name: webhook, port: 9443, targetPort: 9443}
{{- if .Values.monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | fromYaml | merge (dict) .Values.monitoring.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  endpoints:
    - port: monitoring
{{- end }}
{{- if .Values.monitoring.prometheusRule.enabled }}
{{- $up := printf "up{job=%q, namespace=%q}" $name .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | fromYaml | merge (dict) .Values.monitoring.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: trimtab
      rules:
        # Metrics come from the extender's own loop, so a frozen extender fails its scrape too.
        - alert: TrimtabExtenderDown
          expr: {{ printf "%s == 0 or absent(%s)" $up $up | quote }}
          for: {{ .Values.monitoring.prometheusRule.downFor }}
          labels:
            severity: warning
          annotations:
            summary: Trimtab's extender does not answer.
            description: >-
              While its kube-scheduler runs, pods still bind, but by their requests alone.
              See `kubectl logs --namespace {{ .Release.Namespace }} deployment/{{ $name }}`.
{{- end }}
