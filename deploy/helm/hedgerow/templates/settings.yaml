apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{- include "hedgerow.labels" . | nindent 4 }}
data:
  settings.toml: {{ include "hedgerow.settings" . | toJson }}
