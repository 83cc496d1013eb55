{{- with .Values.monitoring.dashboard -}}
{{- if not (fromJson .).panels }}{{ fail "monitoring.dashboard is not what `weirgate export grafana-dashboard` prints; pass it with --set-file" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "weirgate.name" $ }}-dashboard
  {{- include "weirgate.metadata" (list $ $.Values.monitoring.dashboardLabels) | nindent 2 }}
data:
  # Grafana's sidecar puts the files of all namespaces in one folder.
  {{ $.Release.Namespace }}-{{ include "weirgate.name" $ }}.json: {{ fromJson . | toJson | quote }}
{{- end }}
