# PostgreSQL and two replicas, on ports 8000 and 8001. docs/operations.md shows how to start it.
name: peekproof

x-replica: &replica
  build: .
  restart: unless-stopped
  depends_on:
    database:
      condition: service_healthy
  environment:
    PEEKPROOF_DATABASE_URL: postgresql://peekproof@database/peekproof
    # Outside the URL, a password needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to a long random secret}
    PEEKPROOF_ADMIN_KEY: ${PEEKPROOF_ADMIN_KEY:?set it in .env, to a long random secret}
    PEEKPROOF_CORS_ORIGINS: ${PEEKPROOF_CORS_ORIGINS:-}
  # Requests in progress get 20 seconds to finish, and the process 27.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  peekproof:
    <<: *replica
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8000:8000"]

  peekproof-2:
    <<: *replica
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8001:8000"]

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: peekproof
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to a long random secret}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new volume listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=peekproof]
      interval: 2s
      retries: 30

volumes:
  database:
