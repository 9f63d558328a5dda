# Two copies of the sample app on one Redis and one PostgreSQL:
#   echo "ORDER_ID_KEYS=$(openssl rand -hex 32)" >> sample-app/.env    (once)
#   docker compose -f sample-app/compose.yaml up --build
name: nestjs-idgen-sample

x-app: &app
  build:
    context: ..
    dockerfile: sample-app/Dockerfile
  init: true
  environment:
    REDIS_URL: redis://redis:6379
    DATABASE_URL: postgres://sample:sample@postgres:5432/sample
    ORDER_ID_KEYS: ${ORDER_ID_KEYS:?put a key in sample-app/.env, as the top of this file shows}
  depends_on:
    redis:
      condition: service_healthy
    postgres:
      condition: service_healthy

services:
  app-1:
    <<: *app
    ports: ['127.0.0.1:3001:3000']

  app-2:
    <<: *app
    ports: ['127.0.0.1:3002:3000']

  # Redis keeps nothing on disk: restart it while the apps work, and no ID or invoice number repeats.
  redis:
    image: redis:8-alpine
    command: ['redis-server', '--save', '']
    healthcheck:
      test: ['CMD', 'redis-cli', 'ping']
      interval: 2s
      retries: 30

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: sample
      POSTGRES_PASSWORD: sample
    volumes: ['orders:/var/lib/postgresql/data']
    healthcheck:
      # Over TCP: the server that initialises a new volume answers on the socket, and then stops.
      test: ['CMD', 'pg_isready', '--host', '127.0.0.1', '--username', 'sample']
      interval: 2s
      retries: 30

volumes:
  orders:
