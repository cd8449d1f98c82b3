#!/bin/sh
# numba ignores a cache that it cannot write to, so each container works on a copy of the compiled kernels.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"
exec hedgerow "$@"
