#!/usr/bin/env bash
# Installs SeaweedFS, the S3 server of the recordings' tests, from conda-forge into build/seaweedfs,
# unless it is there. Prints the program's path. Exits with 3 if there is no micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

# A later version may listen on more ports, which the test would have to bind to loopback.
version=4.18
prefix=$PWD/build/seaweedfs/$version

if [[ ! -x $prefix/bin/weed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "SeaweedFS comes from conda-forge: install micromamba and put it on PATH" >&2
    exit 3
  fi
  rm -rf "$prefix"
  micromamba create --yes --quiet --root-prefix "$PWD/build/seaweedfs/cache" --prefix "$prefix" \
    --override-channels --channel conda-forge "seaweedfs=$version" >&2
fi
echo "$prefix/bin/weed"
