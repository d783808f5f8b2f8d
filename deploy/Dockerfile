# Stewardry with no agents. Build it from the repository's root; agents.Dockerfile adds yours.
ARG PYTHON_IMAGE=python:3.11-slim-trixie

FROM ${PYTHON_IMAGE} AS build
# "[embeddings]" adds local embedding models.
ARG EXTRAS=""
WORKDIR /source
COPY . .
# As constraints, the pins leave out what only the tests need.
RUN python -m venv /opt/stewardry \
    && /opt/stewardry/bin/pip install --no-cache-dir --constraint requirements.txt ".${EXTRAS}" \
    && /opt/stewardry/bin/pip freeze --exclude stewardry > /opt/stewardry/constraints.txt

FROM ${PYTHON_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 stewardry \
    && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home stewardry \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /opt/stewardry /opt/stewardry
# Only /tmp has to be writable.
ENV PATH=/opt/stewardry/bin:$PATH \
    HOME=/tmp \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    STEWARDRY_LOG_FORMAT=json
WORKDIR /agents
USER 10001:10001
EXPOSE 8700 9464
# tini passes SIGTERM to Stewardry alone, so that MCP servers last through the drain, and reaps what they leave.
ENTRYPOINT ["tini", "--", "stewardry"]
CMD ["--help"]
