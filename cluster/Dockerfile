# One image for the head and the workers. From the repository's root:
#   docker build -f cluster/Dockerfile -t ml4ray .
FROM python:3.14-slim

# LightGBM needs libgomp. KubeRay's probes call wget. The launcher's autoscaler runs in the head's
# container, from which it sets up each worker with ssh and rsync.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*
COPY requirements.lock requirements-dev.lock /opt/ml4ray/
# AutoGluon declares no Python above 3.13, which pip enforces unless it is told not to.
# Ray Serve is for serve.yaml. Only the development lock pins its libraries.
RUN pip install --no-cache-dir --ignore-requires-python -r /opt/ml4ray/requirements.lock \
    'ray[serve]' --constraint /opt/ml4ray/requirements-dev.lock
COPY pyproject.toml README.md /opt/ml4ray/
COPY ml4ray /opt/ml4ray/ml4ray
COPY spaces /opt/ml4ray/spaces
COPY configs /opt/ml4ray/configs
RUN pip install --no-cache-dir --no-deps /opt/ml4ray

# Time for a stopped job to write its log and release its run folder.
ENV RAY_JOB_STOP_WAIT_TIME_S=15 RAY_USAGE_STATS_ENABLED=0
