{{- range list "worker" "triton" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "feedsift.labels" (list $ .) | nindent 6 }}
{{- end }}
