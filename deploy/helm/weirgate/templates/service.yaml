apiVersion: v1
kind: Service
metadata:
  name: {{ include "weirgate.name" . }}
  {{- include "weirgate.metadata" (list . dict) | nindent 2 }}
spec:
  # The status page matters most when a gate cannot start.
  publishNotReadyAddresses: true
  # Some of the page's counts are one replica's.
  sessionAffinity: ClientIP
  selector:
    {{- include "weirgate.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
