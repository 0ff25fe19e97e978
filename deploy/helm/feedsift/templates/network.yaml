{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $policy := . }}
{{- $monitoring := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .monitoringNamespace)) | toJson }}
{{- $ports := toStrings .servicePorts }}
{{- range splitList "," (include "feedsift.qualifiedBrokers" $) }}
{{- $ports = append $ports (regexFind "[0-9]+$" .) }}
{{- end }}
{{- range $component := list "worker" "console" "producer" "act" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
spec:
  podSelector:
    matchLabels: {{- include "feedsift.labels" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if has $component (list "worker" "act") }}
  ingress:
    - { from: [{{ $monitoring }}], ports: [{ port: 9100 }] }
  {{- else if eq $component "console" }}
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ append $policy.consoleNamespaces $.Release.Namespace | toJson }}
      ports: [{ port: 8080 }]
  {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }]
    - ports:
        {{- range uniq $ports }}
        - port: {{ . }}
        {{- end }}
    {{- if and (eq $component "act") $policy.targetPorts }}
    - ports:
        {{- range $policy.targetPorts }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- if has $component (list "worker" "console") }}
    - to:
        - podSelector:
            matchLabels: {{- include "feedsift.labels" (list $ "triton") | nindent 14 }}
      ports: [{ port: 8000 }, { port: 8001 }]
    {{- end }}
    # Public addresses, on any port: images, sources, and managed services that choose their own.
    # feedsift refuses an image at a private address itself; this is a second wall.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: "2000::/3" }
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-triton
spec:
  podSelector:
    matchLabels: {{- include "feedsift.labels" (list $ "triton") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - { from: [{{ $monitoring }}], ports: [{ port: 8002 }] }
    - from:
        {{- range list "worker" "console" }}
        - podSelector:
            matchLabels: {{- include "feedsift.labels" (list $ .) | nindent 14 }}
        {{- end }}
      ports: [{ port: 8000 }, { port: 8001 }]
{{- end }}
{{- end }}
