# One service on port 8000:               docker compose up
# Two replicas behind nginx on port 8080: docker compose --profile replicas up nginx

x-scoreline: &scoreline
  build: .
  # The server divides this memory among its requests. See "Sizing" in docs/operations.md.
  mem_limit: ${CONTAINER_MEMORY:-2g}
  # Equal to the memory, so that uploads are never swapped to disk.
  memswap_limit: ${CONTAINER_MEMORY:-2g}
  cpus: ${CONTAINER_CPUS:-2}
  # Each is passed on only when it is set, in the shell or in a file named .env.
  environment:
    - SCORELINE_WORKERS
    - SCORELINE_ROOT_PATH
    - SCORELINE_API_KEY
    - SCORELINE_CORS_ORIGINS
    - SCORELINE_LOG_LEVEL
    - SCORELINE_MAX_CONCURRENT
    - SCORELINE_MAX_QUEUE
    - SCORELINE_MAX_BYTES_IN_FLIGHT
    - SCORELINE_MAX_MEMORY_BYTES
    - SCORELINE_MAX_SECONDS
    - SCORELINE_QUEUE_TIMEOUT
    - SCORELINE_STALL_TIMEOUT
    - SCORELINE_UPLOAD_TIMEOUT
    - SCORELINE_DRAIN_SECONDS
    - SCORELINE_SHUTDOWN_TIMEOUT
    - SCORELINE_MAX_BODY_BYTES
    - SCORELINE_MAX_DECOMPRESSED_BYTES
    - SCORELINE_MAX_PARQUET_BYTES
    - SCORELINE_MAX_DEPTH
    - SCORELINE_MAX_JSON_VALUES
    - SCORELINE_MAX_ROWS
    - SCORELINE_MAX_CELLS
    - SCORELINE_MAX_CLASSES
    - SCORELINE_MAX_SLICES
    - SCORELINE_MAX_MODELS
    - SCORELINE_MAX_CHECKS
    - SCORELINE_MAX_LABEL_LENGTH
    - SCORELINE_MAX_BOOTSTRAP
    - SCORELINE_MAX_ANSWER_VALUES
  read_only: true
  tmpfs: ["/tmp:size=64m"]
  # Collects any process whose parent was killed.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than SCORELINE_DRAIN_SECONDS plus SCORELINE_SHUTDOWN_TIMEOUT, so that running requests can finish.
  stop_grace_period: 25s

services:
  scoreline:
    <<: *scoreline
    ports: ["127.0.0.1:8000:8000"]

  replica-1:
    <<: *scoreline
    profiles: [replicas]

  replica-2:
    <<: *scoreline
    profiles: [replicas]

  nginx:
    image: nginx:1.28-alpine
    profiles: [replicas]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    # nginx holds each body so that it can retry it. Here that is in memory, never on disk.
    # This holds four of the largest bodies, and counts towards the container's memory.
    tmpfs: ["/tmp:size=1g"]
    mem_limit: 1280m
    memswap_limit: 1280m
    cpus: 1
    restart: unless-stopped
    depends_on:
      # nginx looks the replicas up once, so it restarts when they are replaced.
      replica-1: { condition: service_healthy, restart: true }
      replica-2: { condition: service_healthy, restart: true }
