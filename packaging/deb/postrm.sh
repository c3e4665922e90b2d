#!/bin/sh
set -e

if [ "$1" = purge ]; then
    deb-systemd-helper purge trimtab-agent.service >/dev/null || true
    # This may be a folder that other nodes share, so only this node's results go.
    results=${DPKG_ROOT:-}/var/lib/trimtab/results
    node=$(uname -n)
    rm -rf "${results:?}/${node:?}"
    rmdir "$results" "${results%/*}" 2>/dev/null || true
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl --system daemon-reload || true
fi
