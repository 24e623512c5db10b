# One service on port 8000:               docker compose up
# Two replicas behind nginx on port 8080: docker compose --profile replicas up nginx

x-scoreline: &scoreline
  build: .
  environment:
    # Passed on only when it is set.
    - SCORELINE_API_KEY
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than SCORELINE_SHUTDOWN_TIMEOUT, so that running requests can finish.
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
    tmpfs: [/tmp]
    restart: unless-stopped
    depends_on:
      # nginx looks the replicas up once, so it restarts when they are replaced.
      replica-1: { condition: service_healthy, restart: true }
      replica-2: { condition: service_healthy, restart: true }
