# On a CPU: docker compose -f deploy/compose.yaml --profile cpu up --build --scale worker=3
# On a GPU: docker compose -f deploy/compose.yaml --profile gpu up --build --scale worker=3
name: feedsift

x-settings: &settings
  FEEDSIFT_KAFKA: kafka:19092
  FEEDSIFT_REDIS: redis://redis:6379
  FEEDSIFT_TRITON: http://triton:8000
  FEEDSIFT_MODEL: ${MODEL:-default}
  FEEDSIFT_CONFIG: /config/feedsift.toml

# The folder is mounted, not the file, so that workers see a file that an editor has replaced.
x-config: &config "./config:/config:ro"

x-worker-image: &worker-image
  build: { context: .., dockerfile: deploy/worker.Dockerfile }
  restart: unless-stopped
  volumes: [*config]

x-models-image: &models-image
  build:
    context: ..
    dockerfile: deploy/models.Dockerfile
    args: { MODEL: "${MODEL:-default}" }

x-triton: &triton
  # The Python backend passes tensors through /dev/shm.
  shm_size: 1gb
  restart: unless-stopped
  networks: { default: { aliases: [triton] } }

services:
  kafka:
    image: apache/kafka:3.8.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

  # This Triton is old and has known vulnerabilities, so publish none of its ports.
  triton-cpu:
    <<: [*models-image, *triton]
    profiles: [cpu]

  export-for-gpu:
    <<: *models-image
    profiles: [gpu]
    command: [export, "${MODEL:-default}", matcher, --model-repo, /models, --backend, onnxruntime]
    volumes: ["models:/models"]

  triton-gpu:
    <<: *triton
    profiles: [gpu]
    image: nvcr.io/nvidia/tritonserver:26.12-py3
    user: "10001"
    command:
      - tritonserver
      - --model-repository=/models
      - --model-control-mode=poll
      - --disable-auto-complete-config
      # One broken model, or a folder such as lost+found, must not take the others down.
      - --exit-on-error=false
      - --strict-readiness=false
    volumes: ["models:/models:ro"]
    depends_on: { export-for-gpu: { condition: service_completed_successfully } }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  # Workers and the producer wait for the services themselves.
  worker:
    <<: *worker-image
    command: [worker]
    environment:
      <<: *settings
      FEEDSIFT_HEALTH_HOST: 0.0.0.0
      FEEDSIFT_HEALTH_PORT: 9100
    # The drain takes up to 25 s, and the last commit 5 s.
    stop_grace_period: 40s

  producer:
    <<: *worker-image
    command: [produce, "${SOURCE:-lemmy}"]
    environment: *settings
    volumes: [*config, "cursors:/state"]

  # It refuses to start without a token; see docs/console.md.
  console:
    <<: *worker-image
    profiles: [console]
    command: [console, --host, 0.0.0.0]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      FEEDSIFT_CONSOLE_MODERATORS: ${FEEDSIFT_CONSOLE_MODERATORS:-}

  # It refuses to start without a target; see docs/actions.md.
  act:
    <<: *worker-image
    profiles: [act]
    command: [act]
    environment:
      <<: *settings
      FEEDSIFT_HEALTH_HOST: 0.0.0.0
      FEEDSIFT_HEALTH_PORT: 9100
      FEEDSIFT_TARGETS: ${FEEDSIFT_TARGETS:-}
    stop_grace_period: 40s

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:11.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      # Grafana calls home unless told not to.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"

volumes: { kafka: {}, redis: {}, models: {}, cursors: {}, prometheus: {} }
