FROM python:3.13-slim-bookworm AS build
# Any value adds torch.
ARG GPU=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY chanest chanest
COPY models_store models_store
COPY worker worker
COPY service service
# The constraints file pins every version.
# hadolint ignore=DL3013
RUN python -m venv /opt/chanest \
    && /opt/chanest/bin/pip install --no-cache-dir --constraint constraints.txt ".[files,s3${GPU:+,gpu}]"

FROM python:3.13-slim-bookworm
# LightGBM needs OpenMP, and labels in Chinese, Japanese or Korean a font.
# Debian's mirrors keep only a package's newest version, so it cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-wqy-microhei libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 chanest \
    && install --directory --owner chanest --group chanest --mode 700 /data
COPY --from=build /opt/chanest /opt/chanest
ENV PATH=/opt/chanest/bin:$PATH \
    CHANEST_DATA_DIR=/data \
    MPLCONFIGDIR=/data/matplotlib
USER 10001
WORKDIR /home/chanest
EXPOSE 8000
CMD ["chanest", "serve", "--host", "0.0.0.0"]
