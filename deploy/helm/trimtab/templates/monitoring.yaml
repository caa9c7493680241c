{{- $name := include "trimtab.name" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "trimtab.selector" $ | nindent 6 }}
  endpoints:
    - port: monitoring
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $ours := printf "job=%q, namespace=%q" $name $.Release.Namespace }}
{{- $all := (first ($.Files.Get "files/alerts.yaml" | replace `job="trimtab"` $ours | fromYaml).groups).rules }}
{{- $unwanted := .disabledAlerts }}
{{- if eq $.Values.usage.source "none" }}
{{- $unwanted = concat $unwanted (list "TrimtabUsageStale" "TrimtabNodesUnmeasured") }}
{{- end }}
{{- $rules := list }}
{{- range $rule := $all }}
{{- if has $rule.alert $unwanted }}
{{- $unwanted = without $unwanted $rule.alert }}
{{- else }}
{{- $labels := merge (dict "namespace" $.Release.Namespace) $.Values.monitoring.prometheusRule.alertLabels $rule.labels }}
{{- $rules = append $rules (set $rule "labels" $labels) }}
{{- end }}
{{- end }}
{{- with $unwanted }}
{{- fail (printf "monitoring.prometheusRule.disabledAlerts: there is no alert %s" (first .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: trimtab
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
data:
  trimtab.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
