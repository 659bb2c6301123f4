#!/usr/bin/env bash
# Fails when a package imports one that is not in a lower layer, or is in no
# layer at all. Test files are exempt.
set -euo pipefail
cd "$(dirname "$0")/.."

# Lowest first. Test support is on top, where no product code can import it;
# a package whose name ends in "test" is above even that.
layers='idgen events events/topicv1 api/v1 migrations/schema internal/fault internal/diff internal/wake internal/retry internal/alarm
api/client events/subscriber command/flow internal/replymem internal/auth internal/sqldb internal/tracing
command/archive dbproxy/control api/rpc
dbproxy events/topics events/broker dbproxy/job ingest/rowfile
command ingest/download projections projections/list projections/public command/counts projections/stats
query events/feed projections/elastic events/relay ingest migrations migrations/legacy/mapping migrations/legacy/sample server/site migrations/backup migrations/salvage migrations/rollout migrations/inspect projections/rebuild
migrations/legacy migrations/verify
api web server/load server/worker server/demo
server
cmd/gaojian docs/examples/consumer
internal/testenv'

# The imports allowed within a layer, as "importer imported".
allowed='^((idgen|events) (internal/fault|idgen)|projections/(list|public|counts|stats) projections|events/relay events/feed|server/doctest server/servertest)$'

go list -f '{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}' ./... |
	layers=$layers awk -v module="$(go list -m)/" -v allowed="$allowed" '
	function own(path) { return index(path, module) == 1 ? substr(path, length(module) + 1) : "" }
	function layer(pkg) { return pkg in table ? table[pkg] : pkg ~ /test$/ ? top : -1 }
	function fail(message) { print "scripts/layers.sh: " message; failed = 1 }
	BEGIN {
		top = split(ENVIRON["layers"], rows, "\n")
		for (n = 1; n <= top; n++) for (i = split(rows[n], names); i; i--) table[names[i]] = n - 1
	}
	!NF { next }
	{ from = own($1) }
	layer(from) < 0 { fail($1 " is in no layer; add it to the table"); next }
	{
		for (i = 2; i <= NF; i++)
			if ((to = own($i)) != "" && layer(to) >= layer(from) && (from " " to) !~ allowed)
				fail(from " (layer " layer(from) ") must not import " to " (layer " layer(to) ")")
	}
	END { exit failed }' >&2
