FROM python:3.12.8-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY streamdrift streamdrift
RUN python -m venv /opt/streamdrift \
    && /opt/streamdrift/bin/pip install --no-cache-dir -c constraints.txt '.[fast,formats,postgres]'

FROM python:3.12.8-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home streamdrift \
    && install -d -o streamdrift -g streamdrift /data
COPY --from=build /opt/streamdrift /opt/streamdrift
ENV PATH=/opt/streamdrift/bin:$PATH
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 9731
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9731/healthz', timeout=5)"]
ENTRYPOINT ["streamdrift"]
CMD ["run", "-c", "/etc/streamdrift/config.yaml"]
