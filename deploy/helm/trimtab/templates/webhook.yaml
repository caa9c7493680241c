{{/* What every webhook has in common. If the operator does not answer, the object is admitted as it is. */}}
{{- define "trimtab.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      {{- /* The cluster's own pods name the default scheduler without having opted in. */}}
      values: [{{ .Release.Namespace | quote }}{{ if eq .Values.schedulerName "default-scheduler" }}, kube-system{{ end }}]
clientConfig:
  caBundle: {{ include "trimtab.authority" . }}
  {{- if .Values.webhook.url }}
  url: {{ printf "%s/mutate" (trimSuffix "/" .Values.webhook.url) | quote }}
  {{- else }}
  service: {name: {{ include "trimtab.name" . }}, namespace: {{ .Release.Namespace | quote }}, port: 9443, path: /mutate}
  {{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "trimtab.name" . }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
webhooks:
  - name: pods.trimtab.dev
    {{- include "trimtab.webhook" . | nindent 4 }}
    # A later webhook may be the one that names this scheduler.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # The API server checks these itself, so no other pod ever waits for Trimtab.
    matchConditions:
      - name: ours
        expression: has(object.spec.schedulerName) && object.spec.schedulerName == '{{ .Values.schedulerName }}'
      - name: unplaced
        expression: "!has(object.spec.nodeName) || object.spec.nodeName == ''"
      - name: batch
        expression: has(object.spec.restartPolicy) && object.spec.restartPolicy != 'Always'
  - name: jobs.trimtab.dev
    {{- include "trimtab.webhook" . | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: trimtab.dev/queue, operator: Exists}
        - {key: kueue.x-k8s.io/queue-name, operator: DoesNotExist}
  - name: progress.trimtab.dev
    {{- include "trimtab.webhook" . | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}
    matchConditions:
      - name: asked
        expression: >-
          (has(object.metadata.annotations) && 'trimtab.dev/report-progress' in object.metadata.annotations)
          || (has(object.spec.template.metadata) && has(object.spec.template.metadata.annotations)
          && 'trimtab.dev/report-progress' in object.spec.template.metadata.annotations)
