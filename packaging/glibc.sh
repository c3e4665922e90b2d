#!/usr/bin/env bash
# glibc.sh FILE: prints the oldest glibc that has every symbol version which a program or library asks for.
set -euo pipefail

LC_ALL=C readelf --version-info --wide "$1" | sed -n 's/.*Name: GLIBC_\([0-9][0-9.]*\) .*/\1/p' | sort -V | tail -n 1 | grep .
