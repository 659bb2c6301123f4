#!/usr/bin/env bash
# Installs the last commit as users do, outside the checkout, and uses it.
#
#   install-check.sh [go_install] [release] [library]
#
# ARCHIVES names a file to import in place of two rows, and PLATFORMS further archives to build.
# Point GOCACHE and GOMODCACHE at empty directories to start as a new machine does.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
module=github.com/gaojian/gaojian
commit=$(git -C "$repo" rev-parse HEAD)
archives=${ARCHIVES:+$(realpath "$ARCHIVES")}

scratch=$(mktemp -d)
server=
stop() { [[ -z $server ]] || { kill "$server" && wait "$server" && server=; }; }
trap 'stop || true; rm -rf "$scratch"' EXIT
cd "$scratch"
die() { echo "install-check: $*" >&2 && exit 1; }

git init --quiet --initial-branch main source
git -C source pull --quiet --update-shallow "$repo" HEAD
# Go fetches this one module with git, which finds it in that copy.
export GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0=url.file://$scratch/source.insteadOf GIT_CONFIG_VALUE_0=https://$module
unset "${!GAOJIAN_@}"
export GAOJIAN_{,GRPC_,NATS_}LISTEN=127.0.0.1:0

# try BINARY VERSION runs the demo and an import, and leaves that server running.
try() {
	gaojian=$1
	[[ $("$gaojian" version) == "gaojian "*"$2 "* ]] || die "want the version $2, got: $("$gaojian" version)"
	stop
	cd "$(mktemp -d "$scratch/user.XXXX")"
	"$gaojian" serve --demo >log 2>&1 &
	server=$!
	local deadline=$((SECONDS + 60))
	until grep -qs 'broker=nats://' log; do
		((SECONDS < deadline)) || die "the demo did not start: $(<log)"
		sleep 0.1
	done
	printf '{"mid": 1001, "title": "%s"}\n' 橘猫的一天 'Another day' >rows.jsonl
	"$gaojian" import "${archives:-rows.jsonl}"
	"$gaojian" verify
	[[ $("$gaojian" archive list 1001) == *BV1* ]] || die "creator 1001's list lacks what was imported"
}

go_install() {
	GOBIN=$scratch/bin go install "$module/cmd/gaojian@$commit"
	try "$scratch/bin/gaojian" "${commit:0:12}"
}

release() {
	local host
	host=$(go env GOOS)/$(go env GOARCH)
	make --silent --no-print-directory -C "$scratch/source" release VERSION=v1.2.3 PLATFORMS="$host ${PLATFORMS:-}"
	(cd "$scratch/source/dist" && shasum --check SHA256SUMS)
	tar -C "$scratch" -xzf "$scratch/source/dist/gaojian-v1.2.3-${host/\//-}.tar.gz"
	try "$scratch/gaojian-v1.2.3-${host/\//-}/gaojian" v1.2.3
}

# library builds another team's program, and runs it against the server of the step before.
library() {
	[[ $server ]] || go_install
	cp -R "$repo/scripts/testdata/library" .
	go -C library mod init example.com/library
	go -C library get "$module@$commit"
	go -C library build -mod=mod -o program
	! go version -m library/program | grep -E 'sqlite|mysql|nats-server|vitess|elastic' || die "the program holds parts of the server"
	library/program "$(grep -o 'grpc=[^ ]*' log | cut -d= -f2)" "$("$gaojian" token --role admin)" \
		"$(grep -o 'nats://[^ ]*' log)" "$("$gaojian" token --role subscriber --subject search)"
}

(($#)) || set -- go_install release library
for step; do
	[[ $step =~ ^(go_install|release|library)$ ]] || die "there is no step $step"
	echo "== $step"
	"$step"
done
stop
