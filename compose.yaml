# PostgreSQL, its migration and the HTTP server. The project's tests do not run this file: see docs/guides/server.md.
services:
  database:
    image: pgvector/pgvector:pg18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random text of letters and digits}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the image first runs a server on a socket alone, and then restarts it.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postgres"]
      interval: 2s
      retries: 30

  migrate:
    build: .
    command: ["migrate"]
    environment:
      COMIND_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD}@database/postgres
    depends_on:
      database:
        condition: service_healthy

  server:
    build: .
    environment:
      COMIND_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD}@database/postgres
      COMIND_AUDIT_HMAC_SECRET: ${COMIND_AUDIT_HMAC_SECRET:?set it to a long random text, and keep it}
      COMIND_LLM: ${COMIND_LLM:-}
      COMIND_LLM_API_KEY: ${COMIND_LLM_API_KEY:-}
    ports:
      - 127.0.0.1:8700:8700
    volumes:
      # It keeps the embedder's files.
      - home:/home/comind
    stop_grace_period: 40s
    depends_on:
      migrate:
        condition: service_completed_successfully

volumes:
  database:
  home:
