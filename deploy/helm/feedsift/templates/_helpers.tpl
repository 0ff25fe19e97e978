{{/* Takes (list $ "component"). */}}
{{- define "feedsift.labels" -}}
app.kubernetes.io/name: feedsift
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "feedsift.pod" -}}
automountServiceAccountToken: false
{{- with .Values.serviceAccount }}
serviceAccountName: {{ quote . }}
{{- end }}
# Kubernetes would otherwise add variables such as FEEDSIFT_TRITON_PORT.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.images.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "feedsift.container" -}}
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
{{- end }}

{{/* What every container of the worker's image has: its settings, its secret and its mounts.
     Takes (list $ (dict of its own variables) (list of its own mounts)). */}}
{{- define "feedsift.program" -}}
{{- $values := (first .).Values }}
{{- $kafka := $values.kafka }}
{{- $settings := dict
  "FEEDSIFT_CONFIG" "/config/feedsift.toml"
  "FEEDSIFT_KAFKA" $kafka.servers
  "FEEDSIFT_KAFKA_SECURITY_PROTOCOL" $kafka.securityProtocol
  "FEEDSIFT_KAFKA_SASL_MECHANISM" $kafka.saslMechanism
  "FEEDSIFT_KAFKA_CA_FILE" (ternary "/ca/ca.crt" "" (ne $values.caSecret ""))
  "FEEDSIFT_KAFKA_OAUTH_TOKEN_URL" $kafka.oauth.tokenUrl
  "FEEDSIFT_KAFKA_OAUTH_SCOPE" $kafka.oauth.scope
  "FEEDSIFT_KAFKA_OAUTH_EXTENSIONS" (empty $kafka.oauth.extensions | ternary "" (toJson $kafka.oauth.extensions))
  "FEEDSIFT_GROUP" $kafka.group
  "FEEDSIFT_POSTS_TOPIC" $kafka.postsTopic
  "FEEDSIFT_PARTITIONS" (int $kafka.partitions)
  "FEEDSIFT_TTL_SECONDS" (int $kafka.retentionSeconds)
  "FEEDSIFT_TRITON" (printf "grpc://%s-triton:8001" (first .).Release.Name)
  "FEEDSIFT_MODEL" $values.model }}
{{- with $kafka.awsRegion }}
{{- $_ := set $settings "AWS_DEFAULT_REGION" . }}
{{- end -}}
image: {{ $values.images.worker | quote }}
envFrom: [{ secretRef: { name: {{ $values.existingSecret | quote }} } }]
env:
  {{- range $name, $value := mergeOverwrite $settings $values.settings (index . 1) }}
  - { name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }} }
  {{- end }}
securityContext:
  {{- include "feedsift.container" . | nindent 2 }}
  readOnlyRootFilesystem: true
volumeMounts:
  - { name: tmp, mountPath: /tmp }
  - { name: config, mountPath: /config, readOnly: true }
  {{- if $values.caSecret }}
  - { name: ca, mountPath: /ca, readOnly: true }
  {{- end }}
  {{- range last . }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* The volumes that "feedsift.program" mounts. */}}
{{- define "feedsift.volumes" -}}
- { name: tmp, emptyDir: {} }
- { name: config, configMap: { name: {{ .Release.Name }}-config } }
{{- with .Values.caSecret }}
- { name: ca, secret: { secretName: {{ quote . }} } }
{{- end }}
{{- end }}

{{/* KEDA connects from its own namespace, where a Service's short name means nothing. */}}
{{- define "feedsift.qualifiedBrokers" -}}
{{- $brokers := list }}
{{- range splitList "," (nospace .Values.kafka.servers) }}
{{- $host := regexReplaceAll ":[0-9]+$" . "" }}
{{- $port := trimPrefix $host . | default ":9092" }}
{{- $suffix := ternary "" (printf ".%s.svc" $.Release.Namespace) (regexMatch "[.:]" $host) }}
{{- $brokers = append $brokers (print $host $suffix $port) }}
{{- end }}
{{- join "," $brokers }}
{{- end }}
