# One image for the monitor, Prefect and Dask, so that their versions agree.
# In the repository's root: docker build -f deployments/Dockerfile -t driftline .
FROM python:3.11-slim

RUN --mount=type=bind,target=/source,rw \
    cd /source && pip install --no-cache-dir ".[postgres,s3]"

RUN useradd --create-home --uid 1000 driftline \
    && install -d -o driftline -m 700 /var/lib/driftline /var/lib/prefect
USER driftline
WORKDIR /home/driftline

ENV DRIFTLINE_HOME=/var/lib/driftline \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1

CMD ["driftline", "--help"]
