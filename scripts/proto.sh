#!/usr/bin/env bash
# The chores on proto files.
#
#   proto.sh generate      write the Go code beside every proto, and the OpenAPI and AsyncAPI documents
#   proto.sh breaking REF  fail if the protos are incompatible with those of a git commit
#   proto.sh contract      fail if the topics' payloads break their baseline, or have outgrown it
#   proto.sh baseline      add compatible changes of those payloads to the baseline
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

protogen=$(go -C tools tool -n protogen)
topics=events/topicv1
protos() { find api command events -name '*.proto' | sort; }

# plugin NAME OPTIONS FILE...
plugin() {
	local path
	path=$(go -C tools tool -n "protoc-gen-$1")
	"$protogen" -plugin "$path" -opt "$2" "${@:3}" >>"$scratch/written"
}

generate() {
	local api=(api/v1/*.proto)
	sed "s|file: ANY_FILE|file: ${api[0]}|" tools/openapi.yaml >"$scratch/openapi.yaml"
	plugin go paths=source_relative $(protos)
	plugin go-grpc paths=source_relative "${api[@]}"
	plugin grpc-gateway paths=source_relative "${api[@]}"
	plugin openapiv2 "allow_merge=true,merge_file_name=api/v1/openapi,json_names_for_fields=false,openapi_naming_strategy=simple,openapi_configuration=$scratch/openapi.yaml" "${api[@]}"
	# What was not just written came from a proto or a service that is gone.
	find api command events \( -name '*.pb.go' -o -name '*.pb.gw.go' \) | sort | comm -23 - <(sort "$scratch/written") | xargs -r rm
	"$protogen" $topics/topic.proto | go run $topics/asyncapi.go >"$scratch/asyncapi.json"
	cp "$scratch/asyncapi.json" docs/asyncapi.json
}

buf() { "$(go -C tools/lint tool -n buf)" "$@"; }

breaking() {
	git archive "$1" api command events | tar -x -C "$scratch"
	(cd "$scratch" && "$protogen" $(protos)) >"$scratch/old.binpb"
	"$protogen" $(protos) >"$scratch/new.binpb"
	buf breaking "$scratch/new.binpb" --against "$scratch/old.binpb" --config buf.yaml
}

# compatible leaves the topics' next baseline in the scratch directory, unless it breaks the present one.
compatible() {
	"$protogen" $topics/topic.proto >"$scratch/topic.binpb"
	buf breaking "$scratch/topic.binpb" --against $topics/baseline.binpb --config buf.yaml
}

contract() {
	compatible
	# What the baseline lacks would break the other way round, and is not yet protected.
	buf breaking $topics/baseline.binpb --against "$scratch/topic.binpb" --config buf.yaml >/dev/null || {
		echo "$topics/topic.proto has grown: run scripts/proto.sh baseline" >&2
		exit 1
	}
}

baseline() {
	compatible
	cp "$scratch/topic.binpb" $topics/baseline.binpb
}

case ${1:-}:$# in
generate:1 | breaking:2 | contract:1 | baseline:1) "$@" ;;
*) echo 'usage: proto.sh generate | breaking REF | contract | baseline' >&2 && exit 2 ;;
esac
