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

# node-with-oidc-provider is a Node.js whose scripts can require that package. Debian's is too old for it.
from_conda_forge node nodejs=24
provider=oidc-provider@9.16.1
modules=$prefix/lib/$provider/node_modules
if ! grep -qsF "$modules" "$prefix/bin/node-with-oidc-provider"; then
	PATH=$prefix/bin:$PATH npm install --loglevel error --ignore-scripts --no-audit --no-fund --prefix "$prefix/lib/$provider" "$provider" >&2
	printf '#!/bin/sh\nNODE_PATH="%s" exec "%s" "$@"\n' "$modules" "$prefix/bin/node" >"$prefix/bin/node-with-oidc-provider"
	chmod +x "$prefix/bin/node-with-oidc-provider"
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
