#!/bin/bash
# Has a released program write a fixture. It needs curl, jq and zip, and for MySQL also mysql and mysqldump.
#
#   make.sh GAOJIAN CONSUMER OUT.zip [PORT]
#
# GAOJIAN and CONSUMER are ./cmd/gaojian and ./docs/examples/consumer, built from the release.
# With PORT, the store is on the local MySQL server there, whose root has no password.
set -euo pipefail
gaojian=$1 consumer=$2 out=$(realpath "$3") port=${4:-}

export GAOJIAN_DATA=/tmp/gaojian-fixture
mkdir "$GAOJIAN_DATA"
cd "$GAOJIAN_DATA"
store=sqlite://$PWD/gaojian.db moved=sqlite://$PWD/gaojian_moved.db
if [ -n "$port" ]; then
  store=mysql://root@127.0.0.1:$port/fixture
  moved=${store}_moved
fi

# Nothing may expire in the years for which the fixture is kept.
"$gaojian" serve --store "$store" --shards 2 --trash-life 876000h --topic-retention 876000h \
  --listen 127.0.0.1:0 --grpc-listen 127.0.0.1:0 --nats-listen 127.0.0.1:0 &
server=$!
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$GAOJIAN_DATA"' EXIT
until "$gaojian" status >/dev/null 2>&1; do sleep 1; done

creator=$("$gaojian" token --role creator --mid 7)
search=$("$gaojian" token --role subscriber --subject search)
admin=$("$gaojian" token --role admin)
call() { curl -fsS -H "Authorization: Bearer $1" -X "$2" "http://$(jq -r .http server.json)/v1/$3" ${4:+-d "$4"}; }
submit() { call "$creator" POST archives '{"request_id": "submit-'"$1"'", "title": "'"$1"'", "parts": [{"filename": "a.mp4"}]}'; }
publish() {
  for title; do
    "$gaojian" archive approve "$(submit "$title" | jq -r .archive.bvid)" --revision 1
  done
}
await() { until call "$admin" GET "$1" | jq -e "$2" >/dev/null; do sleep 1; done; }
lag='[.groups[] | select(.name == "search") | .lag | tonumber] | add'

# A group and a reader of the feed take the first events, and stop at the same place.
publish one two three four
NATS_URL=$(await topics .broker && call "$admin" GET topics | jq -r .broker) GAOJIAN_TOKEN=$search "$consumer" >seen &
until [ "$(wc -l <seen)" = 4 ]; do sleep 1; done
await groups "$lag == 0"
kill -INT $!
wait $! || true
cursor=$(call "$search" GET 'events?topic=archive.public.v1' | jq .cursor)

# The move leaves a spare copy, which lacks what follows.
"$gaojian" shard move 1 --to "$moved" --cutover
publish five six seven eight
submitted=$(submit retried)
edited=$(call "$creator" PATCH "archives/$(jq -r .archive.bvid <<<"$submitted")?request_id=edit" '{"title": "edited"}')
await groups "$lag == 4"

call "$creator" GET "creators/7/archives?consistency_token=$(jq -r .consistency_token <<<"$edited")" >archives.json
jq -n "{cursor: $cursor, submitted: $submitted, edited: $edited}" >replies.json
"$gaojian" backup store.backup
kill $server
wait $server

if [ -n "$port" ]; then
  login=(-h 127.0.0.1 -P "$port" -u root)
  for database in fixture fixture_{public,shard_0,shard_1,moved}; do
    mysqldump "${login[@]}" --compact --hex-blob --set-gtid-purged=OFF "$database" >"$database.sql"
    mysql "${login[@]}" -e "DROP DATABASE $database"
  done
fi
rm -f seen keys.json* passwords.json* "$out"
zip -qrX9 "$out" .
