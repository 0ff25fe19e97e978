{{- if .Values.act.enabled }}
{{- $labels := include "feedsift.labels" (list . "act") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-act
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.act.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9100" }
    spec:
      {{- include "feedsift.pod" . | nindent 6 }}
      containers:
        - name: act
          args: [act]
          {{- $settings := dict "FEEDSIFT_HEALTH_HOST" "0.0.0.0" "FEEDSIFT_HEALTH_PORT" 9100 }}
          {{- include "feedsift.program" (list . (mergeOverwrite $settings .Values.settings) list) | nindent 10 }}
          ports: [{ name: health, containerPort: 9100 }]
          startupProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: health }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: health }, timeoutSeconds: 5 }
          resources: {{ toJson .Values.act.resources }}
      volumes: {{- include "feedsift.volumes" . | nindent 8 }}
{{- end }}
