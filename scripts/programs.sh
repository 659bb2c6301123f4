#!/usr/bin/env bash
# Installs the programs that some tests need, and prints a directory to add to the PATH.
set -euo pipefail
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gaojian-programs

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

missing=()
for program in chromium curl jq; do
	command -v "$program" >/dev/null || missing+=("$program")
done
if ((${#missing[@]})); then
	"${as_root[@]}" apt-get update -qq >&2
	"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
fi

if [[ ! -x $prefix/bin/docker-compose ]]; then
	rm -rf "$prefix"
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" docker-compose >&2
fi

# Only Debian's package has it, and installing that would start a server.
if [[ ! -x $prefix/bin/promtool ]]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	"${as_root[@]}" apt-get update -qq >&2
	(cd "$scratch" && apt-get download -qq prometheus && dpkg-deb --extract ./*.deb .) >&2
	cp "$scratch/usr/bin/promtool" "$prefix/bin/"
fi
echo "$prefix/bin"
