FROM debian:13-slim AS build
# Debian withdraws a package's old version, so a pinned one would stop the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates gcc libc6-dev libmariadb-dev pkgconf python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY requirements.txt ./
RUN python3 -m venv /opt/xolo \
    && /opt/xolo/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . ./
RUN /opt/xolo/bin/pip install --no-cache-dir --no-deps . \
    && /opt/xolo/bin/pip check

FROM debian:13-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates libmariadb3 mariadb-client postgresql-client python3 sqlite3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/xolo --shell /usr/sbin/nologin xolo \
    && install --directory --owner xolo --group xolo --mode 700 /var/lib/xolo
COPY --from=build /opt/xolo /opt/xolo
ENV PATH=/opt/xolo/bin:$PATH XOLO_HOME=/var/lib/xolo
USER 10001
WORKDIR /var/lib/xolo
VOLUME /var/lib/xolo
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
CMD ["xolo", "serve", "--bind", "0.0.0.0:8000"]
