#!/bin/sh
set -e

if [ "$1" = remove ] && [ -z "${DPKG_ROOT:-}" ]; then
    if [ -d /run/systemd/system ]; then
        deb-systemd-invoke stop trimtab-agent.service || true
    fi
    if grep -qs '^[^#]*/usr/share/trimtab/slurm/' /etc/slurm/slurm.conf; then
        echo "trimtab: slurm.conf names scripts that this removes, and Slurm drains a node that lacks them" >&2
    fi
    # The last chance to undo what a dead run left.
    trimtab restore >/dev/null || true
fi
