# From the root of a clone: docker build -f deploy/Dockerfile -t driftgate:0.1.0 .
FROM python:3.13-slim

# Kernels for any processor of this architecture, and not only for the one that builds the image.
ENV NUMBA_CPU_NAME=generic
ENV PATH=/opt/driftgate/bin:$PATH

COPY . /usr/src/driftgate
RUN python -m venv /opt/driftgate \
    && pip install --no-cache-dir "/usr/src/driftgate[postgres]" \
    && python -c "from driftgate.ingest.warm_up import warm_up; warm_up()"
RUN mkdir -p /var/lib/driftgate && chown 10001:10001 /var/lib/driftgate

# Beyond loopback, `serve` starts only with a config that has tokens, or with --allow-anyone.
ENV DRIFTGATE_GRPC=0.0.0.0:4317
ENV DRIFTGATE_HTTP=0.0.0.0:4318
EXPOSE 4317 4318

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The default store, ./driftgate.db, is the only thing that is written.
WORKDIR /var/lib/driftgate
ENTRYPOINT ["driftgate"]
CMD ["serve"]
