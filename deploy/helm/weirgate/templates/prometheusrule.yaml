{{- with .Values.monitoring.rules -}}
{{- $groups := (fromYaml .).groups -}}
{{- if not $groups }}{{ fail "monitoring.rules is not what `weirgate export prometheus-rules` prints; pass it with --set-file" }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weirgate.name" $ }}
  {{- include "weirgate.metadata" (list $ $.Values.monitoring.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
