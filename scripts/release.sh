#!/usr/bin/env bash
# Builds a release archive for each OS/ARCH given, with checksums, in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
rm -rf dist
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=gaojian-$version-$os-$arch
	mkdir -p "dist/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.release=$version" -o "dist/$name/" ./cmd/gaojian
	cp -R README.md CHANGELOG.md LICENSE docs deploy "dist/$name/"
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/${name:?}"
	echo "dist/$name.tar.gz"
done
cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
