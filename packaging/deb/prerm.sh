#!/bin/sh
set -e

if [ "$1" = remove ] && [ -z "${DPKG_ROOT:-}" ]; then
    if [ -d /run/systemd/system ]; then
        deb-systemd-invoke stop trimtab-agent.service || true
    fi
    # The last chance to undo what a dead run left.
    trimtab restore >/dev/null || true
fi
