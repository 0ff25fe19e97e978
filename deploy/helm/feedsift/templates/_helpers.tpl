{{/* Takes (list $ "component"). */}}
{{- define "feedsift.labels" -}}
app.kubernetes.io/name: feedsift
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "feedsift.pod" -}}
automountServiceAccountToken: false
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
