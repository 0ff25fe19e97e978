# Unlike a variable, a change to this reaches the workers without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data:
  feedsift.toml: {{ dict "rules" .Values.rules | toToml | quote }}
