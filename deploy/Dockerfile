# From the root of the checkout: docker build --file deploy/Dockerfile --tag hedgerow:0.1.0 .
FROM python:3.11-slim AS base
# numba keys its cache by processor. By default it takes the build machine's, and any other would compile again.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" PATH=/opt/hedgerow/bin:$PATH

FROM base AS build
# The learners to compile now, with `paging` as one. By default all. Any other compiles when it is first used.
ARG LEARNERS=""
COPY . /src
# From 0.68 on, numba knows a source file by its content, not by its time, which image layers do not keep exactly.
RUN python -m venv /opt/hedgerow && pip install --no-cache-dir --only-binary :all: /src "numba>=0.68"
RUN NUMBA_CACHE_DIR=/opt/hedgerow/kernels python /src/deploy/precompile.py $LEARNERS
RUN chmod -R a+rX /opt/hedgerow && install -m 755 /src/deploy/entrypoint.sh /opt/hedgerow/bin/entrypoint

FROM base
COPY --from=build /opt/hedgerow /opt/hedgerow
RUN install -d -o 10001 -g 10001 -m 700 /data
USER 10001:10001
# Only /data and /tmp are written. On this address the server refuses to start without an API key.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels HEDGEROW_SERVE_DATA=/data HEDGEROW_SERVE_HOST=0.0.0.0
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"]
ENTRYPOINT ["entrypoint"]
CMD ["serve"]
