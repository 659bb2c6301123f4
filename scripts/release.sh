#!/usr/bin/env bash
# Builds a release archive for each OS/ARCH given, with checksums, in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf dist
mkdir dist
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=gaojian-$version-$os-$arch binary=$scratch/gaojian format=tar.gz
	[[ $os != windows ]] || binary+=.exe format=zip
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$binary" ./cmd/gaojian
	# Git writes both formats alike on every system, with no trace of the builder's account.
	git -c tar.umask=022 archive --output "dist/$name.$format" --prefix "$name/" --add-file "$binary" HEAD \
		README.md CHANGELOG.md LICENSE docs deploy/{alerts.yml,dashboard.json,ffmpeg.sh,ffmpeg.yaml,flows.yaml,prometheus.yml}
	echo "dist/$name.$format"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum gaojian-*; else shasum -a 256 gaojian-*; fi >SHA256SUMS
