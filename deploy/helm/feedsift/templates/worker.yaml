{{- $labels := include "feedsift.labels" (list . "worker") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not .Values.worker.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9100" }
    spec:
      {{- include "feedsift.pod" . | nindent 6 }}
      # The drain, the last commit, and some to spare.
      terminationGracePeriodSeconds: {{ add .Values.worker.drainSeconds 15 }}
      containers:
        - name: worker
          args: [worker]
          {{- $settings := dict
            "FEEDSIFT_DRAIN_SECONDS" .Values.worker.drainSeconds
            "FEEDSIFT_HEALTH_HOST" "0.0.0.0"
            "FEEDSIFT_HEALTH_PORT" 9100 }}
          {{- include "feedsift.program" (list . (mergeOverwrite $settings .Values.settings) list) | nindent 10 }}
          ports: [{ name: health, containerPort: 9100 }]
          startupProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: health }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: health }, timeoutSeconds: 5 }
          resources: {{ toJson .Values.worker.resources }}
      volumes: {{- include "feedsift.volumes" . | nindent 8 }}
