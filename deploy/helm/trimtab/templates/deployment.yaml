{{- $name := include "trimtab.name" . }}
{{- $credentials := include "trimtab.credentials" . | fromYaml }}
{{- $claim := .Values.history.claimName }}
{{- if and $claim (gt (int .Values.replicas) 1) }}
{{- fail "history.claimName needs replicas: 1, since each replica keeps a history of its own" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $claim }}
  # The old pod must let go of the volume before the new one can mount it.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "trimtab.labels" . | nindent 8 }}
      annotations:
        # Both programs read their configuration only at start.
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        kubectl.kubernetes.io/default-container: operator
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # No schedulerName: this pod must not depend on itself to be placed.
      serviceAccountName: {{ $name }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "trimtab.selector" . | nindent 20 }}
      {{- end }}
      securityContext: {{- include "trimtab.podSecurity" . | nindent 8 }}
      initContainers:
        # A native sidecar: it starts before kube-scheduler and stops after it.
        - name: operator
          restartPolicy: Always
          {{- include "trimtab.operatorImage" . | nindent 10 }}
          args: [operator, --config, /etc/trimtab/config/config.yaml]
          env:
            - name: NUMBA_CACHE_DIR
              value: /var/cache/trimtab
          ports:
            - name: monitoring
              containerPort: 8080
            - name: api
              containerPort: 8443
            - name: webhook
              containerPort: 9443
          # Passes once the operator is ready, or has tried for so long that pods should bind without it.
          startupProbe:
            httpGet: {path: /startupz, port: 8080}
            periodSeconds: 2
            failureThreshold: 150
          # A frozen extender costs every pod two timeouts, and kube-scheduler itself does not notice.
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            timeoutSeconds: 3
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext: {{- include "trimtab.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: operator-config, mountPath: /etc/trimtab/config, readOnly: true}
            - {name: certificate, mountPath: /etc/trimtab/tls, readOnly: true}
            - {name: kernel-cache, mountPath: /var/cache/trimtab}
            - {name: history, mountPath: /var/lib/trimtab}
            - {name: scratch, mountPath: /tmp}
            {{- if $credentials }}
            - {name: prometheus-credentials, mountPath: /etc/trimtab/prometheus, readOnly: true}
            {{- end }}
      containers:
        - name: kube-scheduler
          image: {{ include "trimtab.schedulerImage" . | quote }}
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler, --config=/etc/trimtab/config/config.yaml]
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext: {{- include "trimtab.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: scheduler-config, mountPath: /etc/trimtab/config, readOnly: true}
      volumes:
        - name: operator-config
          configMap: {name: {{ $name }}-operator}
        - name: scheduler-config
          configMap: {name: {{ $name }}-scheduler}
        - name: certificate
          secret: {secretName: {{ $name }}-tls}
        - name: kernel-cache
          emptyDir: {sizeLimit: 256Mi}
        - name: history
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
          {{- else }}
          emptyDir: {sizeLimit: 2Gi}
          {{- end }}
        - name: scratch
          emptyDir: {sizeLimit: 256Mi}
        {{- if $credentials }}
        - name: prometheus-credentials
          projected:
            sources:
              {{- range $file, $secret := $credentials }}
              - secret:
                  name: {{ $secret.name | quote }}
                  items:
                    - {key: {{ $secret.key | quote }}, path: {{ $file }}}
              {{- end }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "trimtab.selector" . | nindent 6 }}
{{- end }}
