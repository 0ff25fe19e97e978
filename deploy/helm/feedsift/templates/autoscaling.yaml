{{- if .Values.worker.autoscaling.enabled }}
{{- $sasl := contains "SASL" .Values.kafka.securityProtocol }}
{{- $secrets := or $sasl .Values.caSecret }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}-worker
spec:
  scaleTargetRef: { name: {{ .Release.Name }}-worker }
  minReplicaCount: {{ .Values.worker.replicas }}
  maxReplicaCount: {{ .Values.kafka.partitions }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ include "feedsift.qualifiedBrokers" . | quote }}
        consumerGroup: {{ .Values.kafka.group | quote }}
        topic: {{ .Values.kafka.postsTopic | quote }}
        lagThreshold: {{ int .Values.worker.autoscaling.lagPerWorker | quote }}
        offsetResetPolicy: earliest
        tls: {{ ternary "enable" "disable" (contains "SSL" .Values.kafka.securityProtocol) }}
        {{- if $sasl }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") .Values.kafka.saslMechanism }}
        {{- end }}
      {{- if $secrets }}
      authenticationRef: { name: {{ .Release.Name }}-kafka }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ .Release.Name }}-kafka
spec:
  secretTargetRef:
    {{- if $sasl }}
    - { parameter: username, name: {{ .Values.existingSecret | quote }}, key: FEEDSIFT_KAFKA_USERNAME }
    - { parameter: password, name: {{ .Values.existingSecret | quote }}, key: FEEDSIFT_KAFKA_PASSWORD }
    {{- end }}
    {{- with .Values.caSecret }}
    - { parameter: ca, name: {{ quote . }}, key: ca.crt }
    {{- end }}
      {{- end }}
{{- end }}
