{{/* A StatefulSet's name must leave room for the revision hash in its pods' labels. */}}
{{- define "hedgerow.name" -}}
{{- ternary .Release.Name (printf "%s-hedgerow" .Release.Name) (contains "hedgerow" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "hedgerow.selector" -}}
app.kubernetes.io/name: hedgerow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hedgerow.labels" -}}
{{ include "hedgerow.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "hedgerow.settings" -}}
{{ .Values.settings }}
{{- if .Values.monitoring.enabled }}
[[http.keys]]
name = "prometheus"
env = "HEDGEROW_METRICS_KEY"
admin = true
read_only = true
{{- end }}
{{- end }}

{{/* The server speaks HTTPS if its settings name a certificate. */}}
{{- define "hedgerow.scheme" -}}
{{- $settings := include "hedgerow.settings" . | fromToml }}
{{- with $settings.Error }}{{ fail (printf "settings is not TOML: %s" .) }}{{ end }}
{{- ternary "http" "https" (empty (dig "http" "cert_file" "" $settings)) }}
{{- end }}
