{{- $name := include "trimtab.name" . }}
# Any replica can answer on any of these ports.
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
---
# Resolves to every replica, so that one can ask the others what they decided.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # An operator may lead while the kube-scheduler beside it keeps their pod unready.
  publishNotReadyAddresses: true
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8443}
{{- if not .Values.scheduler.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-extender
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  # A replica books the pods that it ranks, so a scheduler should keep to one.
  sessionAffinity: ClientIP
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: extender, port: 8444, targetPort: 8444}
{{- end }}
