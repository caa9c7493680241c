{{/* Short enough that every suffix stays within 63 characters. */}}
{{- define "trimtab.name" -}}
{{- ternary .Release.Name (printf "%s-trimtab" .Release.Name) (contains "trimtab" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "trimtab.labels" -}}
{{ include "trimtab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Managed clusters report versions such as v1.33.4-eks-1a2b3c, for which there is no image. */}}
{{- define "trimtab.schedulerImage" -}}
{{- $server := regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{ .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default $server }}
{{- end }}

{{- define "trimtab.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "trimtab.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "trimtab.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The Prometheus credentials that are in use, by the operator's key for the mounted file. */}}
{{- define "trimtab.credentials" -}}
{{- with .Values.usage.prometheus }}
{{- range $key, $secret := dict "bearerTokenFile" .bearerTokenSecret "passwordFile" .passwordSecret "caFile" .caSecret }}
{{- if $secret.name }}
{{ $key }}: {{ toJson $secret }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
