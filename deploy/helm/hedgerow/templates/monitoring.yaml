{{- $labels := merge (include "hedgerow.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.enabled }}
# Pods are scraped whether or not they are ready, so that a restore can be watched.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "hedgerow.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      scheme: {{ include "hedgerow.scheme" . }}
      {{- with .Values.monitoring.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      authorization:
        credentials: { name: {{ .Values.existingSecret | quote }}, key: HEDGEROW_METRICS_KEY }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "hedgerow.name" . }}
  labels: {{ toJson $labels }}
spec: {{ .Files.Get "files/alerts.yml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hedgerow.name" . }}-grafana
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  hedgerow.json: {{ .Files.Get "files/grafana.json" | toJson }}
{{- end }}
