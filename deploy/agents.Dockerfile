# Your agents, their tools and what those need. The build's context is the folder of your agent files.
ARG BASE=stewardry
FROM ${BASE}

USER root
# The constraints keep your packages from replacing a version that Stewardry is tested with.
RUN --mount=type=bind,target=/context \
    if [ -f /context/requirements.txt ]; then \
        cd /context && pip install --no-cache-dir --constraint /opt/stewardry/constraints.txt --requirement requirements.txt; \
    fi
COPY . /agents
RUN chmod -R a+rX,go-w /agents
USER 10001:10001

CMD ["worker", "/agents"]
