{{- range $name, $source := .Values.producer.sources }}
{{- $labels := printf "%s\nfeedsift/source: %q" (include "feedsift.labels" (list $ "producer")) $name }}
---
# A StatefulSet keeps the cursor across restarts, and never runs two producers for one source.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-producer-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $.Release.Name }}-producer-{{ $name }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "feedsift.pod" $ | nindent 6 }}
      containers:
        - name: producer
          args:
            - produce
            - {{ $source.from | default $name | quote }}
            {{- with $source.community }}
            - {{ printf "--community=%s" . | quote }}
            {{- end }}
          {{- $state := dict "name" "state" "mountPath" "/state" }}
          {{- include "feedsift.program" (list $ ($source.settings | default dict) (list $state)) | nindent 10 }}
          resources: {{ toJson $.Values.producer.resources }}
      volumes: {{- include "feedsift.volumes" $ | nindent 8 }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
        {{- with $.Values.producer.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}
