{{- define "weirgate.name" -}}
{{- ternary .Release.Name (printf "%s-weirgate" .Release.Name) (contains "weirgate" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "weirgate.selector" -}}
app.kubernetes.io/name: weirgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root context and further labels. */}}
{{- define "weirgate.metadata" -}}
{{- $root := first . -}}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "weirgate.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- with last . }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}
