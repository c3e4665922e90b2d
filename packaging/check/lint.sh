#!/usr/bin/env bash
# lint.sh FOLDER: runs lintian and rpmlint on the packages there.
set -euo pipefail

# The project has no address to give, and its history is in git.
lintian --allow-root --fail-on error,warning --suppress-tags malformed-contact,no-changelog "$1"/*.deb
rpmlint --strict --rpmlintrc "$(dirname "$0")/../rpm/rpmlintrc" "$1"/*.rpm
