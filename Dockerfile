FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY requirements/run.txt requirements/run.txt
RUN python -m venv --without-pip /opt/gatehouse \
    && python -m pip --python /opt/gatehouse/bin/python install --no-cache-dir --no-deps -r requirements/run.txt
COPY . .
# The image installs nothing at run time. Add parts now: --build-arg EXTRAS=mcp,web
ARG EXTRAS=""
RUN python -m pip --python /opt/gatehouse/bin/python install --no-cache-dir -c requirements/dev.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
# Debian drops a package's version once it has a security fix, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl git iproute2 nftables tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10000 --user-group --home-dir /data --no-create-home gatehouse
RUN install -d -o 10000 -g 10000 -m 700 /data /data/.gatehouse /data/workspace
COPY --from=build /opt/gatehouse /opt/gatehouse
# The second safe root holds the private workspaces of people who are not owners.
ENV PATH=/opt/gatehouse/bin:$PATH \
    HOME=/data \
    GATEHOUSE_HOME=/data/.gatehouse \
    TERMINAL_CWD=/data/workspace \
    GATEHOUSE_WRITE_SAFE_ROOT=/data/workspace:/data/.local/share/gatehouse-workspaces \
    GATEHOUSE_DISABLE_LAZY_INSTALLS=1
USER 10000:10000
WORKDIR /data
VOLUME /data
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s CMD ["gatehouse", "gateway", "status"]
ENTRYPOINT ["tini", "--", "gatehouse"]
CMD ["gateway", "run"]
