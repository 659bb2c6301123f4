#!/usr/bin/env bash
# Regenerates the Go code beside every proto file, and the OpenAPI document.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C

tool() { go -C tools tool -n "$1"; }
plugin() { "$(tool protogen)" -plugin "$(tool "protoc-gen-$1")" -opt "$2" "${@:3}"; }

protos=($(find api events -name '*.proto' | sort))
api=(api/v1/*.proto)

config=$(mktemp)
trap 'rm -f "$config"' EXIT
sed "s|file: ANY_FILE|file: ${api[0]}|" tools/openapi.yaml >"$config"

plugin go paths=source_relative "${protos[@]}"
plugin go-grpc paths=source_relative "${api[@]}"
plugin grpc-gateway paths=source_relative "${api[@]}"
plugin openapiv2 "allow_merge=true,merge_file_name=api/v1/openapi,json_names_for_fields=false,openapi_naming_strategy=simple,openapi_configuration=$config" "${api[@]}"
