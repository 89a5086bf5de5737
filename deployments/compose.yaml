# PostgreSQL, Prefect, Dask and the monitor on one machine. See docs/operations.md.
#   POSTGRES_PASSWORD=… MONITORS=/srv/monitors docker compose -f deployments/compose.yaml up --build
# MONITORS is a folder with the monitor files, and the data files that they name.
name: driftline

x-driftline: &driftline
  build:
    context: ..
    dockerfile: deployments/Dockerfile
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: driftline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "driftline"]
      interval: 5s
      retries: 20

  prefect:
    <<: *driftline
    command: ["prefect", "server", "start", "--host", "0.0.0.0"]
    environment:
      PREFECT_HOME: /var/lib/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /var/lib/prefect/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/var/lib/prefect"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  # Whoever reaches the scheduler can run code on the workers, so its port is not published.
  scheduler:
    <<: *driftline
    command: ["dask", "scheduler", "--port", "8786", "--no-dashboard"]

  worker:
    <<: *driftline
    command: ["dask", "worker", "tcp://scheduler:8786", "--nthreads", "1", "--no-dashboard"]
    depends_on: [scheduler]
    deploy:
      replicas: 2
    volumes: ["home:/var/lib/driftline"]

  monitor:
    <<: *driftline
    command: ["sh", "-c", "exec driftline serve /monitors/*.toml"]
    env_file:
      - path: monitor.env # the warehouse's URL, the webhook's, the model's key
        required: false
    environment:
      DRIFTLINE_DB_URL: postgresql://driftline@postgres/driftline
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      DRIFTLINE_DASK_ADDRESS: tcp://scheduler:8786
      PREFECT_API_URL: http://prefect:4200/api
    depends_on:
      postgres: { condition: service_healthy }
      prefect: { condition: service_healthy }
      worker: { condition: service_started }
    stop_grace_period: 1m
    volumes:
      - home:/var/lib/driftline
      - ${MONITORS:?set MONITORS to the folder of monitor files}:/monitors:ro

volumes:
  home:
  prefect:
  store:
