#!/usr/bin/env bash
# Installs and runs, on loopback, the real engines that the tests use.
set -euo pipefail

usage='usage: services.sh start|stop|env|install [mysql] [mysql2] [opensearch] [vitess] [s3]

  start    install what is missing, start it and wait until it answers
  stop     stop it and keep its data, except for Vitess and S3, which start empty
  env      print the exports that point the tests at what is running
  install  only install

With no names, a command covers all five.
GAOJIAN_SERVICES_DIR moves the files, and GAOJIAN_SERVICES_PORT the first port.'

repo=$(cd "$(dirname "$0")/.." && pwd)
# Not under $HOME: the servers refuse to run as root, and no other user may enter root's home.
dir=$(realpath -m "${GAOJIAN_SERVICES_DIR:-/var/tmp/gaojian-services-$UID}")
first_port=${GAOJIAN_SERVICES_PORT:-23300}
declare -A port=([mysql]=$first_port [mysql2]=$((first_port + 1)) [opensearch]=$((first_port + 2)) [vitess]=$((first_port + 7)) [s3]=$((first_port + 8)))
opensearch_transport_port=$((first_port + 3))
vitess_first_port=$((first_port + 4)) # vttestserver takes four, and vtgate has the last

mysql_root=$dir/engines/mysql-8.4
opensearch_root=$dir/engines/opensearch-3.5.0
s3_root=$dir/engines/seaweedfs-4.18
vitess_root=$dir/engines/vitess-$(cat "$repo"/tools/vitess/go.{mod,sum} | sha256sum | cut -c1-12)

owner=$UID:$(id -g)
as_owner=()
if ((UID == 0)); then
	owner=$(id -u nobody):$(id -g nobody)
	as_owner=(setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --clear-groups)
fi

say() { echo "services: $*" >&2; }
die() { say "$@" && exit 1; }

# lock NAME keeps other runs of this script out until this one ends or locks something else.
lock() {
	exec 9>"$dir/$1.lock"
	flock 9
}

# conda_install PREFIX PACKAGE...
conda_install() {
	[[ -e $1/.installed ]] && return
	command -v micromamba >/dev/null ||
		die "micromamba is needed to install ${*:2}. Install it, or set GAOJIAN_TEST_* to servers of your own."
	say "installing ${*:2}"
	rm -rf "$1"
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2
	touch "$1/.installed"
}

install_mysql() { conda_install "$mysql_root" mysql-server=8.4 mysql-client=8.4; }
install_mysql2() { install_mysql; }
install_opensearch() { conda_install "$opensearch_root" opensearch=3.5.0; }
install_s3() { conda_install "$s3_root" seaweedfs=4.18; }

# install_vitess lays out $vitess_root as a VTROOT.
install_vitess() {
	install_mysql
	lock vitess
	[[ -e $vitess_root/.installed ]] && return
	say "building Vitess, which takes several minutes"
	rm -rf "$vitess_root"
	CGO_ENABLED=0 go -C "$repo/tools/vitess" build -ldflags='-s -w' -o "$vitess_root/bin/" tool
	cp -r --no-preserve=mode "$(go -C "$repo/tools/vitess" list -m -f '{{.Dir}}' vitess.io/vitess)/config" "$vitess_root"
	touch "$vitess_root/.installed"
}

# running NAME does not trust the recorded pid alone, which after a crash may
# belong to a stranger. Every server has its data directory on its command line.
running() {
	[[ -s $dir/$1.pid && $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"$dir/$1/data"* ]]
}

# launch NAME COMMAND... starts a server that outlives this script.
launch() {
	(cd "$dir/$1" && TMPDIR=$PWD exec setsid "${as_owner[@]}" "${@:2}") </dev/null >"$dir/$1.log" 2>&1 9>&- &
	echo $! >"$dir/$1.pid"
}

fail_with_log() {
	tail -n 20 "$dir/$1.log" >&2
	die "$1 $2; its log is $dir/$1.log"
}

start_mysql() {
	local name=${1:-mysql}
	local state=$dir/$name mysqld=("$mysql_root/bin/mysqld" --no-defaults)
	if [[ ! -d $state/data ]]; then
		# Renamed when complete, so that an interrupted run leaves no half-made store.
		rm -rf "$state/new"
		TMPDIR=$state "${as_owner[@]}" "${mysqld[@]}" --initialize-insecure --datadir="$state/new" >"$dir/$name.log" 2>&1 ||
			fail_with_log "$name" "could not be initialized"
		mv "$state/new" "$state/data"
	fi
	rm -f "$state/mysql.sock.lock"
	launch "$name" "${mysqld[@]}" --datadir="$state/data" --socket="$state/mysql.sock" \
		--bind-address=127.0.0.1 --port="${port[$name]}" --mysqlx=0 --server-id="${port[$name]}" \
		--max-connections=2000 --innodb-buffer-pool-size=1G --innodb-redo-log-capacity=1G \
		--binlog-expire-logs-seconds=3600
}
start_mysql2() { start_mysql mysql2; }

start_opensearch() {
	local home=$opensearch_root/libexec/opensearch
	install -d -o "${owner%:*}" -g "${owner#*:}" "$home"/{config,logs,plugins}
	OPENSEARCH_JAVA_HOME=$opensearch_root/lib/jvm OPENSEARCH_JAVA_OPTS='-Xms2g -Xmx2g' \
		launch opensearch "$home/bin/opensearch" -Epath.data="$dir/opensearch/data" \
		-Ediscovery.type=single-node -Enetwork.host=127.0.0.1 \
		-Ehttp.port="${port[opensearch]}" -Etransport.port="$opensearch_transport_port" \
		-Ecluster.routing.allocation.disk.threshold_enabled=false
}

# start_vitess runs vtgate and eight tablets, with the keyspace "archive" and no tables.
start_vitess() {
	local state=$dir/vitess
	rm -rf "$state/data"
	install -d -o "${owner%:*}" -g "${owner#*:}" "$state"/data{,/schema{,/archive}}
	go -C "$repo" run ./cmd/gaojian schema vschema >"$state/data/schema/archive/vschema.json"
	printf '%s\n' bind-address=127.0.0.1 mysqlx=0 innodb_buffer_pool_size=256M >"$state/data/extra.cnf"
	VTROOT=$vitess_root VTDATAROOT=$state/data VT_MYSQL_ROOT=$mysql_root PATH=$vitess_root/bin:$mysql_root/bin:$PATH \
		launch vitess "$vitess_root/bin/vttestserver" --port "$vitess_first_port" --keyspaces archive --num-shards 8 \
		--schema-dir "$state/data/schema" --extra-my-cnf "$state/data/extra.cnf" --vschema-ddl-authorized-users % \
		--mysql-bind-host 127.0.0.1 --vtcombo-bind-host 127.0.0.1 --grpc-bind-address 127.0.0.1
}

# start_s3 runs SeaweedFS, on eight ports. Its keys are those that print_env gives.
start_s3() {
	local state=$dir/s3 next=${port[s3]} ports=()
	rm -rf "$state/data"
	install -d -o "${owner%:*}" -g "${owner#*:}" "$state/data"
	echo '{"identities": [{"name": "tests", "actions": ["Admin", "Read", "List", "Write"],
		"credentials": [{"accessKey": "gaojian", "secretKey": "gaojian-tests"}]}]}' >"$state/s3.json"
	for part in s3 master volume filer; do
		ports+=("-$part.port=$((next++))" "-$part.port.grpc=$((next++))")
	done
	launch s3 "$s3_root/bin/weed" server -dir="$state/data" -ip=127.0.0.1 -s3 -s3.config="$state/s3.json" -s3.port.iceberg=0 \
		-master.volumeSizeLimitMB=256 -volume.max=256 -volume.preStopSeconds=0 -volume.minFreeSpace=0 "${ports[@]}"
}

ask() { "$mysql_root/bin/mysql" --no-defaults --host=127.0.0.1 --port="${port[$1]}" --user=root --connect-timeout=5 "${@:2}"; }

answers() {
	case $1 in
	mysql*) ask "$1" --execute='DO 1' ;;
	vitess) ask "$1" --execute='SHOW TABLES' archive ;;
	opensearch) curl --fail --noproxy '*' --max-time 5 "http://127.0.0.1:${port[$1]}/_cluster/health?wait_for_status=yellow&timeout=1s" ;;
	s3) curl --fail --noproxy '*' --max-time 5 --aws-sigv4 aws:amz:us-east-1:s3 --user gaojian:gaojian-tests "http://127.0.0.1:${port[$1]}/" ;;
	esac >/dev/null 2>&1
}

start() {
	running "$1" && return
	if (: <"/dev/tcp/127.0.0.1/${port[$1]}") 2>/dev/null; then
		die "port ${port[$1]}, wanted for $1, is taken. Set GAOJIAN_SERVICES_PORT to the first of sixteen free ports."
	fi
	"install_$1"
	install -d -o "${owner%:*}" -g "${owner#*:}" "$dir/$1"
	"${as_owner[@]}" test -w "$dir/$1" || die "user ${owner%:*} cannot reach $dir. Set GAOJIAN_SERVICES_DIR to a place it can."
	"start_$1"
}

await() {
	local deadline=$((SECONDS + 180))
	until answers "$1"; do
		kill -0 "$(<"$dir/$1.pid")" 2>/dev/null || fail_with_log "$1" "exited"
		((SECONDS < deadline)) || fail_with_log "$1" "did not answer in three minutes"
		sleep 0.5
	done
	say "$1 is on 127.0.0.1:${port[$1]}"
}

stop() {
	local deadline=$((SECONDS + 60))
	if running "$1"; then
		kill "$(<"$dir/$1.pid")"
		while running "$1"; do
			((SECONDS < deadline)) || kill -KILL "$(<"$dir/$1.pid")" || true
			sleep 0.2
		done
		say "$1 stopped"
	fi
	rm -f "$dir/$1.pid"
}

print_env() {
	running "$1" || return 0
	[[ $1 != mysql ]] || echo "export PATH=\$PATH:${mysql_root@Q}/bin" # for the benchmarks' mysqldump
	case $1 in
	mysql*) echo "export GAOJIAN_TEST_${1^^}=mysql://root@127.0.0.1:${port[$1]}/" ;;
	vitess) echo "export GAOJIAN_TEST_VITESS=mysql://root@127.0.0.1:${port[$1]}/archive" ;;
	s3) echo "export GAOJIAN_TEST_S3=http://127.0.0.1:${port[$1]} AWS_ACCESS_KEY_ID=gaojian AWS_SECRET_ACCESS_KEY=gaojian-tests" ;;
	opensearch) echo "export GAOJIAN_TEST_SEARCH=http://127.0.0.1:${port[$1]}" ;;
	esac
}

command=${1:-}
names=("${@:2}")
((${#names[@]})) || names=(mysql mysql2 opensearch vitess s3)
for name in "${names[@]}"; do
	if [[ ! "$command $name" =~ ^(start|stop|env|install)\ (mysql2?|opensearch|vitess|s3)$ ]]; then
		echo "$usage" >&2
		exit 2
	fi
done

umask 022
mkdir -p "$dir"
[[ -O $dir ]] || die "$dir belongs to another user. Set GAOJIAN_SERVICES_DIR to a directory of your own."

for name in "${names[@]}"; do
	case $command in
	env) print_env "$name" ;;
	install) lock servers; "install_$name" ;;
	start | stop) lock servers; "$command" "$name" ;;
	esac
done
if [[ $command == start ]]; then
	for name in "${names[@]}"; do await "$name"; done
fi
