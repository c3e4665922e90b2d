#!/bin/sh
# Stands in for ssh: runs a command with a fresh environment, its own host name and its own /tmp.
# Only the folder that the launcher runs in is shared, as if over a network file system.
set -eu
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
# shellcheck disable=SC2016
exec env -i PATH="$PATH" HOME="$PWD" unshare --mount --uts sh -euc '
    hostname "$0"
    mount -t tmpfs tmpfs /tmp
    mkdir -p "$HOME"
    mount --no-canonicalize --bind . "$HOME"
    cd /
    exec sh -c "$1"' "$host" "$*"
