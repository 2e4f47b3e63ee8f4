#!/usr/bin/env bash
# system-packages.sh install|check: install what vmtune needs of the system, and print the Python to use.
# Standard input is the checkout's scripts/lib as a tar in base64, so that check mode leaves nothing on the host.
set -euo pipefail
library=$(mktemp -d)
trap 'rm -rf "$library"' EXIT
base64 -d | tar -x --no-same-owner -C "$library"
# shellcheck source=scripts/lib/packages.sh
. "$library/packages.sh"
# shellcheck source=scripts/lib/python.sh
. "$library/python.sh"

mapfile -t packages < <(missing_packages run)
if [ ${#packages[@]} != 0 ]; then
    say "Missing: ${packages[*]}"
    [ "$1" = check ] || install_packages "${packages[@]}"
fi
if ! find_python; then
    say "Missing: Python 3.11 or later, with venv and headers"
    [ "$1" != check ] || exit 0
    install_python
    find_python || fail "there is still no Python 3.11 with venv and headers" "Put one on PATH."
fi
