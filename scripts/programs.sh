#!/usr/bin/env bash
# Installs the programs that some tests need, and prints a directory to add to the PATH.
set -euo pipefail
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gaojian-programs

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

missing=()
for program in chromium curl ffmpeg jq; do
	command -v "$program" >/dev/null || missing+=("$program")
done
# conda-forge's Firefox uses the system's libraries, even when it is headless.
for library in libasound2 libgtk-3-0 libx11-xcb1; do
	[[ $(dpkg-query --show --showformat '${db:Status-Status}' "$library" 2>/dev/null) == installed ]] || missing+=("$library")
done
if ((${#missing[@]})); then
	"${as_root[@]}" apt-get update -qq >&2
	"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >&2
fi

# from_conda_forge PROGRAM PACKAGE
from_conda_forge() {
	[[ ! -x $prefix/bin/$1 ]] || return 0
	local action=install
	if [[ ! -d $prefix/conda-meta ]]; then
		rm -rf "$prefix"
		action=create
	fi
	micromamba "$action" --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "$2" >&2
}
from_conda_forge docker-compose docker-compose
from_conda_forge firefox firefox
# The package's own launcher is a shell that stays Firefox's parent, so killing it would leave Firefox running.
ln -sf FirefoxApp/firefox "$prefix/bin/firefox"

# node_with PACKAGE VERSION makes node-with-PACKAGE, a Node.js whose scripts can require that package.
node_with() {
	local home=$prefix/lib/$1@$2 launcher=$prefix/bin/node-with-$1
	! grep -qsF "$home/node_modules" "$launcher" || return 0
	PATH=$prefix/bin:$PATH npm install --loglevel error --ignore-scripts --no-audit --no-fund --prefix "$home" "$1@$2" >&2
	printf '#!/bin/sh\nNODE_PATH="%s" exec "%s" "$@"\n' "$home/node_modules" "$prefix/bin/node" >"$launcher"
	chmod +x "$launcher"
}
from_conda_forge node nodejs=24 # Debian's is too old for oidc-provider.
node_with oidc-provider 9.16.1
node_with tus-js-client 4.3.1

# Only Debian's package has it, and installing that would start a server.
if [[ ! -x $prefix/bin/promtool ]]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	"${as_root[@]}" apt-get update -qq >&2
	(cd "$scratch" && apt-get download -qq prometheus && dpkg-deb --extract ./*.deb .) >&2
	cp "$scratch/usr/bin/promtool" "$prefix/bin/"
fi
echo "$prefix/bin"
