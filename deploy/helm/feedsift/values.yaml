# Build these from deploy/*.Dockerfile, and push them to your own registry.
images:
  worker: feedsift-worker:0.1.0
  models: feedsift-models:0.1.0
  triton: nvcr.io/nvidia/tritonserver:24.10-py3
  pullSecrets: []

# A Secret of yours. Each key becomes a variable: FEEDSIFT_REDIS, and for SASL also
# FEEDSIFT_KAFKA_USERNAME and FEEDSIFT_KAFKA_PASSWORD.
existingSecret: feedsift
# A Secret of yours with the key ca.crt, if Kafka's certificate is not publicly signed.
caSecret: ""

kafka:
  servers: kafka:9092
  securityProtocol: PLAINTEXT
  saslMechanism: PLAIN
  group: feedsift
  postsTopic: posts
  # Workers create the topics that are missing, with this many partitions and this retention.
  partitions: 12
  retentionSeconds: 604800

model: default
# Any other FEEDSIFT_* variable, such as FEEDSIFT_FLAG_THRESHOLD.
settings: {}

worker:
  replicas: 2
  drainSeconds: 25
  resources:
    requests: { cpu: "1", memory: 512Mi }
    limits: { memory: 1Gi }
  # Needs KEDA. It scales from `replicas` up to the number of partitions.
  autoscaling:
    enabled: true
    lagPerWorker: 1000

triton:
  replicas: 1
  backend: onnxruntime
  # A volume of yours that `feedsift export` adds versions to; Triton then loads them by itself.
  # If empty, each pod exports the shipped `model` when it starts.
  existingClaim: ""
  nodeSelector: { nvidia.com/gpu.present: "true" }
  tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  resources:
    requests: { cpu: "2", memory: 8Gi }
    limits: { nvidia.com/gpu: 1 }

networkPolicy:
  enabled: true
  # Where workers may connect inside private networks: Kafka and Redis.
  servicePorts: [9092, 9093, 6379, 26379]
  monitoringNamespace: monitoring
