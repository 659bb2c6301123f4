#!/usr/bin/env bash
# Installs the programs that some tests need, and prints a directory to add to the PATH.
set -euo pipefail

missing=()
for program in chromium curl jq; do
	command -v "$program" >/dev/null || missing+=("$program")
done
if ((${#missing[@]})); then
	as_root=(env DEBIAN_FRONTEND=noninteractive)
	((EUID == 0)) || as_root=(sudo "${as_root[@]}")
	"${as_root[@]}" apt-get update -qq >&2
	"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
fi

# Debian's packages of these two would bring a running server with them.
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gaojian-programs
if [[ ! -x $prefix/bin/promtool || ! -x $prefix/bin/docker-compose ]]; then
	rm -rf "$prefix"
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" prometheus docker-compose >&2
fi
echo "$prefix/bin"
