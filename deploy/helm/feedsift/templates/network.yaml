{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $monitoring := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .monitoringNamespace)) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-worker
spec:
  podSelector:
    matchLabels: {{- include "feedsift.labels" (list $ "worker") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - { from: [{{ $monitoring }}], ports: [{ port: 9100 }] }
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }]
    - ports:
        {{- range .servicePorts }}
        - port: {{ . }}
        {{- end }}
    - to:
        - podSelector:
            matchLabels: {{- include "feedsift.labels" (list $ "triton") | nindent 14 }}
      ports: [{ port: 8000 }, { port: 8001 }]
    # Images. The worker refuses private addresses itself; this is a second wall.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: "2000::/3" }
      ports: [{ port: 80 }, { port: 443 }]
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
        - podSelector:
            matchLabels: {{- include "feedsift.labels" (list $ "worker") | nindent 14 }}
      ports: [{ port: 8000 }, { port: 8001 }]
{{- end }}
{{- end }}
