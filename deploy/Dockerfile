# From the root of the checkout: docker build --file deploy/Dockerfile --tag hedgerow:0.1.0 .

# Kernels are cached by processor. By default numba takes the build machine's, and any other would compile again.
ARG CPU=generic

# This image has a C compiler, which arm64 needs: Faust has no wheel for it.
FROM python:3.11 AS build
ARG CPU
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/hedgerow/kernels PATH=/opt/hedgerow/bin:$PATH
# The learners to compile now, with `paging` as one. By default all. Any other compiles in each container.
ARG LEARNERS=""
# More Python packages, such as a plug-in learner or MSK's IAM signer.
ARG PACKAGES=""
COPY . /src
RUN python -m venv /opt/hedgerow && pip install --no-cache-dir --constraint /src/constraints.txt /src $PACKAGES
RUN python /src/deploy/precompile.py $LEARNERS
RUN chmod -R a+rX /opt/hedgerow && install -m 644 /src/deploy/healthcheck.py /opt/hedgerow/

FROM python:3.11-slim
ARG CPU
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/opt/hedgerow/kernels PATH=/opt/hedgerow/bin:$PATH
COPY --from=build /opt/hedgerow /opt/hedgerow
RUN install -d -o 10001 -g 10001 -m 700 /data
USER 10001:10001
# Only /data and /tmp are written. On this address the server refuses to start without an API key.
ENV HOME=/tmp HEDGEROW_SERVE_DATA=/data HEDGEROW_SERVE_HOST=0.0.0.0
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --start-period=60s CMD ["python", "/opt/hedgerow/healthcheck.py"]
ENTRYPOINT ["hedgerow"]
CMD ["serve"]
