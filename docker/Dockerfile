# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu  -t roadeta:cpu  .
#   docker build -f docker/Dockerfile --target cuda -t roadeta:cuda .
FROM python:3.11-slim-bookworm AS base
# DGL needs libgomp and osmium libexpat. KubeRay's health probes use wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*
# Without this file, a Ray head asks the cloud providers' metadata addresses where it is running.
RUN useradd --create-home --uid 1000 roadeta \
    && echo '{}' > /home/roadeta/ray_bootstrap_config.yaml \
    && install -d -o roadeta -g roadeta /state /data
ENV PATH=/opt/venv/bin:$PATH \
    ROADETA_HOME=/state \
    NUMBA_CACHE_DIR=/state/cache/numba \
    DGLBACKEND=pytorch \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    DO_NOT_TRACK=true \
    MLFLOW_MODEL_CATALOG_URI=""
COPY pipelines/nightly.sh /opt/roadeta/
WORKDIR /data
CMD ["roadeta", "--help"]

FROM python:3.11-slim-bookworm AS source
# pymetis has no wheel for Linux on ARM, so pip compiles it there. The compiler stays out of the images.
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/venv
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src

# `ray[default]` adds the job server that KubeRay submits to.
FROM source AS build-cpu
RUN pip install -c constraints.txt --no-deps torch --index-url https://download.pytorch.org/whl/cpu \
    && pip install -c constraints.txt ".[server]" "ray[default]"

# PyPI's torch brings its own CUDA libraries, so the host needs only the NVIDIA driver and container toolkit.
FROM source AS build-cuda
RUN pip install -c constraints.txt ".[server]" "ray[default]"

FROM base AS cuda
COPY --from=build-cuda /opt/venv /opt/venv
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000

FROM base AS cpu
COPY --from=build-cpu /opt/venv /opt/venv
USER 1000
