{{- if eq (empty .Values.broker) (not .Values.embedded) }}
{{- fail "set either broker=HOST:PORT or embedded=true" }}
{{- end }}
{{- $scheme := include "hedgerow.scheme" . | upper }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "hedgerow.name" . }}-pods
  # Embedded pods share nothing, so a second would learn from half of the events.
  replicas: {{ ternary (min 1 .Values.replicas) .Values.replicas .Values.embedded }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "hedgerow.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hedgerow.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "hedgerow.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hedgerow.selector" . | nindent 14 }}
      containers:
        - name: hedgerow
          image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/hedgerow/settings.toml
            {{- with .Values.broker }}
            - {{ printf "--broker=%s" . | quote }}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ required "set existingSecret to a Secret that holds HEDGEROW_ADMIN_KEY" .Values.existingSecret | quote }}
          ports:
            - { name: http, containerPort: 8080 }
          # A restore makes a worker unready, not unhealthy, so a long one is never cut short.
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            preStop: # Requests keep coming until the Service has dropped the pod.
              exec: { command: [sleep, "5"] }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: settings, mountPath: /etc/hedgerow, readOnly: true }
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: settings, configMap: { name: {{ include "hedgerow.name" . }} } }
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
{{- if not .Values.embedded }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "hedgerow.selector" . | nindent 6 }}
{{- end }}
