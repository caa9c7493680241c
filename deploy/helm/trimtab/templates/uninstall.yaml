{{/*
Frees everything that is held. It runs before the deletion, while the scheduler can still bind what is freed,
and again after it, for whatever an operator took back in between. All of this exists only while it runs.
*/}}
{{- $name := printf "%s-release" (include "trimtab.name" .) }}
{{- define "trimtab.hook" -}}
labels: {{- include "trimtab.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete,post-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- $first := list "release" "--remove-webhook" (include "trimtab.name" .) }}
{{- range $hook, $arguments := dict "pre-delete" $first "post-delete" (list "release") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "trimtab.name" $ }}-{{ $hook }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    # One that fails stays for a day, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      # Not the replicas' labels, or their Services would send calls here.
      labels:
        app.kubernetes.io/name: trimtab-release
        app.kubernetes.io/instance: {{ $.Release.Name | quote }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      priorityClassName: {{ $name }}
      {{- range $key, $value := pick $.Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext: {{- include "trimtab.podSecurity" $ | nindent 8 }}
      containers:
        - name: release
          {{- include "trimtab.operatorImage" $ | nindent 10 }}
          args: {{ toJson $arguments }}
          env: {{- include "trimtab.operatorEnv" $ | nindent 12 }}
          # Work is held when the cluster is full, so this must fit where nothing else would.
          resources:
            requests: {cpu: "0", memory: "0"}
          securityContext: {{- include "trimtab.containerSecurity" $ | nindent 12 }}
          volumeMounts:
            - {name: scratch, mountPath: /var/cache/trimtab}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 256Mi}
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  {{- include "trimtab.hook" . | nindent 2 }}
description: Trimtab's uninstall hook goes ahead of the pods that it frees, and evicts none.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "trimtab.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "trimtab.hook" . | nindent 2 }}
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
    resourceNames: [{{ include "trimtab.name" . }}]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- include "trimtab.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "trimtab.hook" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: trimtab-release, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson .Values.networkPolicy.egress }}
{{- end }}
