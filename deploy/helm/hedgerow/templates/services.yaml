# Any worker answers for any tenant.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
spec:
  selector: {{- include "hedgerow.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hedgerow.name" . }}-pods
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "hedgerow.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
