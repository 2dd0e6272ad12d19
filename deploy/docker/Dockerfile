# Built from the repository's root: docker build -f deploy/docker/Dockerfile -t gateway .

FROM python:3.12-slim AS build
COPY . /source
# The `claude` extra brings Claude Code's binary with it.
ARG EXTRAS=claude
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM python:3.12-slim
# Add the tools that your agents need here.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client ripgrep tini \
    && rm -rf /var/lib/apt/lists/*
# The same id as the owner of the folder that is mounted at /workspace.
ARG UID=1000
RUN useradd --create-home --uid "${UID}" --shell /bin/bash gateway \
    && install --directory --owner gateway /workspace
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH
USER gateway
WORKDIR /workspace
# The config, the secrets, the database, and the agents' logins and transcripts.
VOLUME /home/gateway

# No agent outlives its container, so stop as Ctrl-C does: cleanly, and telling the chats.
STOPSIGNAL SIGINT
HEALTHCHECK --interval=60s --timeout=30s --start-period=30s CMD ["gateway", "status"]
# tini reaps the host, which detaches itself, and the agents' orphans.
ENTRYPOINT ["tini", "--", "gateway"]
CMD ["run"]
