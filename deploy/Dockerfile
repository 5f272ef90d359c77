# From the repository's root:  docker build -f deploy/Dockerfile -t stream-app .

# numba keeps kernels by processor. Left to itself it would compile for the machine that builds the
# image, and again on every other. x86-64-v3 is any x86 server with AVX2.
FROM python:3.11-slim-bookworm AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3

FROM python:3.11-slim-bookworm AS arm64
ENV NUMBA_CPU_NAME=generic

# hadolint ignore=DL3006
FROM ${TARGETARCH} AS base
ENV NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/var/cache/kernels \
    MPLCONFIGDIR=/tmp/matplotlib \
    PATH=/opt/stream-app/bin:$PATH \
    PYTHONUNBUFFERED=1

FROM base AS build
COPY . /source
RUN python -m venv /opt/stream-app \
    && /opt/stream-app/bin/pip install --no-cache-dir /source \
    && /opt/stream-app/bin/python /source/deploy/compile_kernels.py

FROM base
RUN useradd --uid 10001 --user-group --create-home app
COPY --from=build /opt/stream-app /opt/stream-app
# numba reads only a cache that it could write to.
COPY --from=build --chown=10001:10001 /var/cache/kernels /var/cache/kernels
USER 10001:10001
WORKDIR /home/app
EXPOSE 6066
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 6066); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["stream-app"]
CMD ["worker", "--host=0.0.0.0"]
