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
{{- with .Values.scheduler.image -}}
image: {{ printf "%s:%s@%s" .repository (.tag | default $server) .digest | trimSuffix "@" | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{/* Only a StatefulSet gives each pod a claim. A Deployment is quicker to replace a pod on a lost node. */}}
{{- define "trimtab.kind" -}}
{{ ternary "StatefulSet" "Deployment" .Values.history.persistence.enabled }}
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

{{- define "trimtab.operatorImage" -}}
{{- with .Values.operator.image -}}
image: {{ printf "%s:%s@%s" .repository (.tag | default $.Chart.AppVersion) .digest | trimSuffix "@" | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{- define "trimtab.operatorEnv" -}}
- {name: NUMBA_CACHE_DIR, value: /var/cache/trimtab}
{{- range .Values.operator.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "trimtab.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{/*
The data of two Secrets from one authority: `server` for the operator, and `client` for a scheduler elsewhere.
An upgrade keeps those in the cluster, unless one is missing or other hosts must be named. They are kept in
.Values, so that every template gets the same ones.
*/}}
{{- define "trimtab.certificate" -}}
{{- if not (hasKey .Values "certificate") }}
{{- $name := include "trimtab.name" . }}
{{- $hosts := list (printf "%s.%s.svc" $name .Release.Namespace) "localhost" "127.0.0.1" }}
{{- range compact (list .Values.api.url .Values.webhook.url) }}
{{- $hosts = append $hosts (urlParse .).hostname | uniq }}
{{- end }}
{{- $named := join "," $hosts | b64enc }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data | default dict }}
{{- $client := (lookup "v1" "Secret" .Release.Namespace (printf "%s-client" $name)).data | default dict }}
{{- if or (ne (get $data "hosts") $named) (not (or .Values.scheduler.enabled $client)) }}
{{- $addresses := list }}
{{- range $hosts }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- $hosts = without $hosts . }}
{{- end }}
{{- end }}
{{- $authority := genCA (printf "%s-ca" $name) 3650 }}
{{- $leaf := genSignedCert $name $addresses $hosts 3650 $authority }}
{{- $data = dict "hosts" $named "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- if not .Values.scheduler.enabled }}
{{- $caller := genSignedCert "kube-scheduler" nil nil 3650 $authority }}
{{- $client = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $caller.Cert) "tls.key" (b64enc $caller.Key) }}
{{- end }}
{{- end }}
{{- $_ := set .Values "certificate" (dict "server" $data "client" $client) }}
{{- end }}
{{- toYaml .Values.certificate }}
{{- end }}

{{- define "trimtab.authority" -}}
{{ get (include "trimtab.certificate" . | fromYaml).server "ca.crt" }}
{{- end }}
