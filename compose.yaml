# The production set-up on one host. docs/deployment.md shows how to make its .env file.
name: xolo

services:
  xolo:
    build: .
    init: true
    restart: unless-stopped
    # A job that is running is allowed to finish. One that is killed is rolled back.
    stop_grace_period: 1h
    depends_on:
      control:
        condition: service_healthy
      redis:
        condition: service_healthy
    environment:
      XOLO_DATABASE_URL: postgres://xolo:${CONTROL_PASSWORD:?see docs/deployment.md}@control/xolo
      XOLO_REDIS_URL: redis://redis/0
      XOLO_SECRET_KEY: ${XOLO_SECRET_KEY:?see docs/deployment.md}
      XOLO_ENCRYPTION_KEYS: ${XOLO_ENCRYPTION_KEYS:?see docs/deployment.md}
    env_file: .env
    ports:
      # For a proxy on this host, which ends TLS.
      - 127.0.0.1:8000:8000
    volumes:
      - home:/var/lib/xolo

  control:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: xolo
      POSTGRES_PASSWORD: ${CONTROL_PASSWORD:?see docs/deployment.md}
    healthcheck:
      # Over TCP: while it sets itself up, the image answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, xolo]
      interval: 5s
      start_period: 60s
    volumes:
      - control:/var/lib/postgresql/data

  redis:
    image: redis:7
    restart: unless-stopped
    # Audit rows wait here while the control database is down.
    command: [redis-server, --appendonly, "yes"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    volumes:
      - redis:/data

volumes:
  control:
  home:
  redis:
