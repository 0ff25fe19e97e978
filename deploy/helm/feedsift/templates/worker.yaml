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
          image: {{ .Values.images.worker | quote }}
          args: [worker]
          envFrom: [{ secretRef: { name: {{ .Values.existingSecret | quote }} } }]
          env:
            {{- $kafka := .Values.kafka }}
            {{- $settings := dict
              "FEEDSIFT_KAFKA" $kafka.servers
              "FEEDSIFT_KAFKA_SECURITY_PROTOCOL" $kafka.securityProtocol
              "FEEDSIFT_KAFKA_SASL_MECHANISM" $kafka.saslMechanism
              "FEEDSIFT_KAFKA_CA_FILE" (ternary "/ca/ca.crt" "" (ne .Values.caSecret ""))
              "FEEDSIFT_GROUP" $kafka.group
              "FEEDSIFT_POSTS_TOPIC" $kafka.postsTopic
              "FEEDSIFT_PARTITIONS" (int $kafka.partitions)
              "FEEDSIFT_TTL_SECONDS" (int $kafka.retentionSeconds)
              "FEEDSIFT_TRITON" (printf "grpc://%s-triton:8001" .Release.Name)
              "FEEDSIFT_MODEL" .Values.model
              "FEEDSIFT_DRAIN_SECONDS" .Values.worker.drainSeconds
              "FEEDSIFT_HEALTH_HOST" "0.0.0.0"
              "FEEDSIFT_HEALTH_PORT" 9100 }}
            {{- range $name, $value := mergeOverwrite $settings .Values.settings }}
            - { name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }} }
            {{- end }}
          ports: [{ name: health, containerPort: 9100 }]
          startupProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: health }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: health }, timeoutSeconds: 5 }
          resources: {{ toJson .Values.worker.resources }}
          securityContext:
            {{- include "feedsift.container" . | nindent 12 }}
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.caSecret }}
            - { name: ca, mountPath: /ca, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if .Values.caSecret }}
        - { name: ca, secret: { secretName: {{ .Values.caSecret | quote }} } }
        {{- end }}
