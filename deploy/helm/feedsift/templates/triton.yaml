{{- if not (has .Values.triton.backend (list "onnxruntime" "tensorrt")) }}
{{- fail "triton.backend must be onnxruntime or tensorrt" }}
{{- end }}
{{- $labels := include "feedsift.labels" (list . "triton") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-triton
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.triton.replicas }}
  {{- if not .Values.triton.existingClaim }}
  # Two releases' shipped weights are both version 1, so they must never answer side by side.
  # Workers wait meanwhile.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8002" }
    spec:
      {{- include "feedsift.pod" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.triton.nodeSelector }}
      tolerations: {{ toJson .Values.triton.tolerations }}
      {{- if not .Values.triton.existingClaim }}
      initContainers:
        - name: export
          image: {{ .Values.images.models | quote }}
          args: [export, {{ .Values.model | quote }}, {{ .Values.settings.FEEDSIFT_MATCHER | default "matcher" | replace "none" "matcher" | quote }}, --model-repo, /models, --backend, {{ .Values.triton.backend | quote }}]
          securityContext: {{- include "feedsift.container" . | nindent 12 }}
          volumeMounts: [{ name: models, mountPath: /models }]
      {{- end }}
      containers:
        - name: triton
          image: {{ .Values.images.triton | quote }}
          args:
            - tritonserver
            - --model-repository=/models
            - --model-control-mode=poll
            - --disable-auto-complete-config
            # One broken model, or a folder such as lost+found, must not take the others down.
            - --exit-on-error=false
            - --strict-readiness=false
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          startupProbe: { httpGet: { path: /v2/health/live, port: http }, failureThreshold: 90 }
          livenessProbe: { httpGet: { path: /v2/health/live, port: http } }
          # Ready means that every part of the live model is loaded, whatever became of the others.
          readinessProbe:
            timeoutSeconds: 5
            exec:
              command:
                - python3
                - -c
                - |
                  import pathlib, sys, urllib.request
                  model, repository, server = sys.argv[1:]
                  opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                  for part in ("card", "title", "image"):
                      if part != "image" or pathlib.Path(repository, f"{model}_image").exists():
                          opener.open(f"{server}/v2/models/{model}_{part}/ready")
                - {{ .Values.model | quote }}
                - /models
                - http://127.0.0.1:8000
          resources: {{ toJson .Values.triton.resources }}
          securityContext: {{- include "feedsift.container" . | nindent 12 }}
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 1Gi } }
        - name: models
          {{- with .Values.triton.existingClaim }}
          persistentVolumeClaim: { claimName: {{ quote . }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-triton
  labels: {{- $labels | nindent 4 }}
spec:
  # Headless, so that a worker finds every pod. Behind one address a worker would stick to one.
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: http, port: 8000 }, { name: grpc, port: 8001 }]
