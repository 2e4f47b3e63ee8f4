#!/usr/bin/env bash
# build-wheel.sh CHECKOUT FOLDER build|check: print the path of the wheel for these sources, and build it if it is new.
set -euo pipefail
checkout=$1 wheels=$2 mode=$3

sources() {
    (cd "$checkout" && find vmtune templates profiles benches README.md setup.cfg setup.py pyproject.toml MANIFEST.in \
        \( -name __pycache__ -o -path vmtune/bin -o -path benches/build \) -prune -o -type f -print0 | LC_ALL=C sort -z)
}

checksum=$(sources | (cd "$checkout" && xargs -0 sha256sum) | sha256sum)
folder=$wheels/${checksum:0:16}

if [ ! -d "$folder" ]; then
    echo "Building a wheel in $folder" >&2
    [ "$mode" = build ] || { echo "$folder/vmtune.whl" && exit; }
    mkdir -p "$wheels"
    # In a copy, since setuptools leaves files in the tree that it builds, and ships stale ones.
    work=$(mktemp -d)
    trap 'rm -rf "$work" "$folder.$$"' EXIT
    sources | tar -c -C "$checkout" --null -T - | tar -x -C "$work"
    python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$folder.$$" "$work" >&2
    if ! grep -q vmtune/bin/vmtune-bench "$folder.$$"/*.whl; then
        echo "error: the benchmark program was not built. Install a C compiler, make and the static libc here." >&2
        exit 3
    fi
    mv -T "$folder.$$" "$folder"
fi
printf '%s\n' "$folder"/*.whl
