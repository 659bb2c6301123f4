#!/usr/bin/env bash
# Installs Debian's Chromium for the browser tests, unless one is on the PATH.
set -euo pipefail

command -v chromium >/dev/null && exit
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --no-install-recommends chromium
