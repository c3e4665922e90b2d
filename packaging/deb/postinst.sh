#!/bin/sh
# The agent is left off until an operator enables it. An upgrade restarts one that is running.
set -e

case $1 in
configure | abort-upgrade | abort-deconfigure | abort-remove)
    # Records the links that enabling makes, so that a purge can remove them.
    deb-systemd-helper update-state trimtab-agent.service >/dev/null || true
    if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
        systemctl --system daemon-reload || true
        if [ -n "${2:-}" ]; then
            deb-systemd-invoke try-restart trimtab-agent.service || true
        fi
    fi
    ;;
esac
