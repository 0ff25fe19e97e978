{{- if .Values.console.enabled }}
{{- $labels := include "feedsift.labels" (list . "console") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-console
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.console.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "feedsift.pod" . | nindent 6 }}
      containers:
        - name: console
          args: [console, --host, 0.0.0.0]
          {{- $service := printf "%s-console" .Release.Name }}
          {{- $inCluster := list $service (printf "%s.%s" $service .Release.Namespace) (printf "%s.%s.svc" $service .Release.Namespace) }}
          {{- $settings := dict "FEEDSIFT_CONSOLE_HOSTS" (concat .Values.console.hosts $inCluster | join ",") }}
          {{- include "feedsift.program" (list . (mergeOverwrite $settings .Values.settings) list) | nindent 10 }}
          ports: [{ name: http, containerPort: 8080 }]
          # The page itself needs no token.
          startupProbe: { httpGet: { path: /, port: http }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /, port: http }, timeoutSeconds: 5 }
          resources: {{ toJson .Values.console.resources }}
      volumes: {{- include "feedsift.volumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-console
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: http, port: 8080 }]
{{- end }}
