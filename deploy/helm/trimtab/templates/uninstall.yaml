{{- $name := include "trimtab.name" . }}
# Frees everything that is held before the operator goes, as nothing else would.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-release
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-release
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext: {{- include "trimtab.podSecurity" . | nindent 8 }}
      containers:
        - name: release
          {{- include "trimtab.operatorImage" . | nindent 10 }}
          args: [release, --remove-webhook, {{ $name }}]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext: {{- include "trimtab.containerSecurity" . | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-release
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-release
  labels: {{- include "trimtab.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, patch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-release
  labels: {{- include "trimtab.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-release}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-release, namespace: {{ .Release.Namespace | quote }}}
