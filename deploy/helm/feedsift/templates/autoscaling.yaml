{{- if .Values.worker.autoscaling.enabled }}
{{- $sasl := contains "SASL" .Values.kafka.securityProtocol }}
{{- $oauth := and $sasl (eq .Values.kafka.saslMechanism "OAUTHBEARER") }}
{{- $aws := and $sasl (eq .Values.kafka.saslMechanism "AWS_MSK_IAM") }}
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
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") .Values.kafka.saslMechanism | default "oauthbearer" }}
        {{- end }}
        {{- if $aws }}
        saslTokenProvider: aws_msk_iam
        awsRegion: {{ required "AWS_MSK_IAM needs kafka.awsRegion" .Values.kafka.awsRegion | quote }}
        {{- end }}
      {{- if $secrets }}
      authenticationRef: { name: {{ .Release.Name }}-kafka }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ .Release.Name }}-kafka
spec:
  {{- if $aws }}
  podIdentity: { provider: aws }
  {{- end }}
  {{- if $oauth }}
  configMapTargetRef:
    {{- range list "oauthTokenEndpointUri" "scopes" "oauthExtensions" }}
    - { parameter: {{ . }}, name: {{ $.Release.Name }}-oauth, key: {{ . }} }
    {{- end }}
  {{- end }}
  secretTargetRef:
    {{- if and $sasl (not $aws) }}
    - { parameter: username, name: {{ .Values.existingSecret | quote }}, key: FEEDSIFT_KAFKA_USERNAME }
    - { parameter: password, name: {{ .Values.existingSecret | quote }}, key: FEEDSIFT_KAFKA_PASSWORD }
    {{- end }}
    {{- with .Values.caSecret }}
    - { parameter: ca, name: {{ quote . }}, key: ca.crt }
    {{- end }}
      {{- end }}
{{- if $oauth }}
{{- $extensions := list }}
{{- range $key, $value := .Values.kafka.oauth.extensions }}
{{- $extensions = append $extensions (printf "%s=%s" $key $value) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-oauth
data:
  oauthTokenEndpointUri: {{ required "OAUTHBEARER needs kafka.oauth.tokenUrl" .Values.kafka.oauth.tokenUrl | quote }}
  scopes: {{ replace " " "," .Values.kafka.oauth.scope | quote }}
  oauthExtensions: {{ join "," $extensions | quote }}
{{- end }}
{{- end }}
