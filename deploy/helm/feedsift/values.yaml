# Build these from deploy/*.Dockerfile, and push them to your own registry.
images:
  worker: feedsift-worker:0.1.0
  models: feedsift-models:0.1.0
  triton: nvcr.io/nvidia/tritonserver:26.12-py3
  pullSecrets: []

# A Secret of yours. Each key becomes a variable: FEEDSIFT_REDIS, and for SASL also
# FEEDSIFT_KAFKA_USERNAME and FEEDSIFT_KAFKA_PASSWORD. The console's tokens and Reddit's key go here too.
existingSecret: feedsift
# A Secret of yours with the key ca.crt, if Kafka's certificate is not publicly signed.
caSecret: ""
# A ServiceAccount of yours, if pods need a cloud identity.
serviceAccount: ""

kafka:
  # KEDA connects from its own namespace, so the brokers must advertise names that resolve there.
  servers: kafka:9092
  securityProtocol: PLAINTEXT
  # Or SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.
  saslMechanism: PLAIN
  # For OAUTHBEARER. The user name and password in the Secret are the client's id and secret.
  oauth: { tokenUrl: "", scope: "", extensions: {} }
  # For AWS_MSK_IAM. Pods log in with the role of `serviceAccount`, and KEDA with its own.
  awsRegion: ""
  group: feedsift
  postsTopic: posts
  # Workers create the topics that are missing, with this many partitions.
  partitions: 12
  # How long verdicts are kept. Posts are kept for at least a week.
  retentionSeconds: 604800

model: default
# Any other FEEDSIFT_* variable, such as FEEDSIFT_FLAG_THRESHOLD.
settings: {}
# Such as: [{ name: staff, when: 'post.author == "newsdesk"', action: allow }]
rules: []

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

# It needs FEEDSIFT_CONSOLE_MODERATORS or FEEDSIFT_CONSOLE_READERS in the Secret.
console:
  enabled: false
  replicas: 1
  # The names under which your TLS proxy serves it, such as review.example.org.
  hosts: []
  resources:
    requests: { cpu: 200m, memory: 384Mi }
    limits: { memory: 1Gi }

# It needs FEEDSIFT_TARGETS in the Secret.
act:
  enabled: false
  replicas: 1
  resources:
    requests: { cpu: 100m, memory: 192Mi }
    limits: { memory: 512Mi }

producer:
  # One pod for each, with a small volume for its cursor. `from` is the name unless it is given:
  #   bluesky: {}
  #   pictures: { from: lemmy, community: pics, settings: { FEEDSIFT_LEMMY_URL: https://… } }
  sources: {}
  storageClass: ""
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 512Mi }

triton:
  replicas: 1
  # Or tensorrt.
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
  # Where pods may connect inside private networks, besides the ports in kafka.servers. These are
  # Kafka's and Redis's usual ones, and those that AWS, Azure and Google use for TLS and logins.
  servicePorts: [9092, 9093, 9094, 9096, 9098, 6378, 6379, 6380, 10000, 26379]
  # And where `act` may connect inside private networks.
  targetPorts: [80, 443, 8080, 8536]
  # Who may reach the console, besides this namespace: that of your ingress controller, for example.
  consoleNamespaces: []
  monitoringNamespace: monitoring
