# shellcheck shell=bash
# A throwaway cluster with the extension installed, for the scripts and bench/run.
#
# Call need_postgres, make_workspace, install_extension and start_cluster, in that order.  All
# that they make is in one temporary directory, which goes when the script ends, however it ends:
#
#   $WORK/source   a copy of the checkout that the cluster's owner can read
#   $WORK/NAME     a copy of a PostgreSQL installation, with the extension built and installed
#   $RUN           the owner's own: data, socket, log, and its TMPDIR

CHECKOUT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)

# shellcheck source=scripts/lib/packages.sh
source "$CHECKOUT/scripts/lib/packages.sh"

# The server refuses to run as root.
OWNER=
if ((EUID == 0)); then
	if id postgres &>/dev/null; then OWNER=postgres; else OWNER=nobody; fi
fi

as_owner() {
	if [[ -n $OWNER ]]; then
		setpriv --reuid="$OWNER" --regid="$(id -g "$OWNER")" --clear-groups -- "$@"
	else
		"$@"
	fi
}

# Runs a command as the cluster's owner, in the copy of the checkout.
in_workspace() {
	(cd "$WORK/source" && as_owner env HOME="$RUN" TMPDIR="$RUN/tmp" "$@")
}

# Prints the log of a step only if it fails.
quietly() {
	"$@" </dev/null >"$WORK/step.log" 2>&1 || {
		cat "$WORK/step.log" >&2
		return 1
	}
}

# Nothing of the caller's may point a client at another server, or change what the tests print.
forget_callers_settings() {
	local name
	for name in "${!PG@}"; do
		[[ $name == PG_CONFIG ]] || unset "$name"
	done
	unset LANGUAGE MAKEFLAGS MAKELEVEL PYTHONHOME PYTHONPATH
	export LC_ALL=C.UTF-8 PSQLRC=/dev/null PYTHONDONTWRITEBYTECODE=1
}

# TMPDIR, unless the owner cannot reach it or its name would not suit a socket or make.
temporary_directory() {
	if [[ ${TMPDIR-} =~ ^/[[:alnum:]_./-]{1,40}$ ]] && as_owner test -x "$TMPDIR"; then
		echo "${TMPDIR%/}"
	else
		echo /tmp
	fi
}

stop_descendants() {
	local child
	for child in $(ps -o pid= --ppid "$1"); do
		stop_descendants "$child"
		kill "$child" 2>/dev/null
	done
}

# Tests start servers of their own in the workspace.  A pid file can outlive a killed server, so
# it is believed only if that process is working in the same directory.
remove_workspace() {
	local file data
	while IFS= read -r -d '' file; do
		data=${file%/*}
		if as_owner test "/proc/$(head -n 1 "$file")/cwd" -ef "$data"; then
			in_workspace pg_ctl stop --silent --mode=immediate --pgdata="$data"
		fi
	done < <(find "$RUN" -name postmaster.pid -print0 2>/dev/null)
	rm -rf "$WORK" 2>/dev/null || { sleep 1 && chmod -R u+rwx "$WORK" && rm -rf "$WORK"; }
}

clean_up() {
	set +e
	trap '' HUP INT PIPE TERM
	stop_descendants $$
	remove_workspace
}

# SIGKILL cannot be trapped, so a process outside our process group cleans up after that.
start_watchdog() (
	set -m +e
	{
		while [[ -d $WORK ]] && kill -0 $$; do sleep 1; done
		[[ ! -d $WORK ]] || PATH=$(cat "$WORK/bindir"):$PATH remove_workspace
	} </dev/null &>/dev/null &
)

make_workspace() {
	local part
	forget_callers_settings
	[[ -z $OWNER ]] || need_programs setpriv:util-linux
	umask 022
	WORK=$(mktemp -d "$(temporary_directory)/hudimerge.XXXXXX")
	RUN=$WORK/run
	# bash runs this trap on a fatal signal too, and without waiting for the foreground command.
	trap clean_up EXIT
	trap 'exit 131' QUIT
	start_watchdog

	chmod 755 "$WORK"
	mkdir "$WORK/source"
	install -d -m 700 ${OWNER:+-o "$OWNER"} "$RUN" "$RUN/tmp"
	for part in Makefile hudimerge.control LICENSE README.md docs expected sql src test; do
		[[ ! -e $CHECKOUT/$part ]] || cp -RL "$CHECKOUT/$part" "$WORK/source"
	done
	chmod -R u+w,a+rX "$WORK/source"
	find "$WORK/source" -name '*.o' -delete
}

# PostgreSQL finds its files relative to its programs, so a copy that keeps the layout just works.
# Not so conda's: its installer has overwritten a longer path in the programs, which defeats that
# search.  The padding that it left makes room for us to overwrite the path once more.
rewrite_prefix() {
	local prefix=$1 root=$2
	need_programs perl:perl-base
	# shellcheck disable=SC2016
	find "$root$prefix/bin" -type f -exec env PREFIX="$prefix" ROOT="$root" perl -0777 -pi -e '
		my $room = length $ENV{ROOT};
		s{(?<![[:graph:]])(\Q$ENV{PREFIX}\E/[[:graph:]]*\0)\0{$room}}{$ENV{ROOT}$1}g' {} +
}

finds_own_files() {
	[[ $("$1$2/pg_config" --sharedir) -ef $1$("$2/pg_config" --sharedir) ]]
}

# copy_postgres PG_CONFIG ROOT
copy_postgres() {
	local root=$2 bindir
	bindir=$("$1" --bindir)
	mkdir -p "$root$bindir"
	cp -L "$bindir"/{postgres,psql,pgbench,pg_*,*db,*user} "$root$bindir"
	# An installed hudimerge stays behind, so that it cannot stand in for the one under test.
	tar -C / -ch --ignore-failed-read --no-wildcards-match-slash --exclude='*.a' \
		--exclude=hudimerge.so --exclude=hudimerge.control --exclude='hudimerge--*.sql' \
		-f - ".$("$1" --pkglibdir)" ".$("$1" --sharedir)" | tar -C "$root" -xf - --no-same-owner
	chmod -R u+w,a+rX "$root"

	finds_own_files "$root" "$bindir" || rewrite_prefix "${bindir%/*}" "$root"
	finds_own_files "$root" "$bindir" || die "the PostgreSQL in $bindir does not run from a copy"
}

# install_from SOURCE NAME PG_CONFIG [MAKE_ARGUMENT...]
# Builds the extension into a new private copy of that PostgreSQL, and sets BINDIR to the copy's.
install_from() {
	local source=$1 root=$WORK/$2 pg_config
	pg_config=$("$3" --bindir)/pg_config
	shift 3
	say "Building hudimerge for $("$pg_config" --version)"
	copy_postgres "$pg_config" "$root"
	mkdir "$root/build"
	cp -R "$source"/{Makefile,hudimerge.control,src} "$root/build"
	quietly make -s -C "$root/build" -j "$(nproc)" PG_CONFIG="$pg_config" DESTDIR="$root" "$@" \
		install || die "the build failed"
	BINDIR=$root$("$pg_config" --bindir)
}

# install_extension NAME PG_CONFIG [MAKE_ARGUMENT...]: the same, from the checkout.
install_extension() {
	install_from "$WORK/source" "$@"
}

# Puts the programs in BINDIR first, for the watchdog too.
use_bindir() {
	echo "$BINDIR" >"$WORK/bindir"
	export PATH=$BINDIR:$PATH
}

# start_cluster [SETTING=VALUE...]
# Starts a server from BINDIR that listens only on a socket in $RUN, and points all clients at it.
start_cluster() {
	use_bindir
	export PGHOST=$RUN PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	quietly in_workspace initdb --pgdata="$RUN/data" --username=postgres --auth=trust \
		--encoding=UTF8 --locale=C.UTF-8 --no-sync || die "initdb failed"
	printf '%s\n' "listen_addresses=''" "unix_socket_directories='$RUN'" "port=$PGPORT" \
		max_prepared_transactions=10 wal_level=logical "$@" |
		as_owner tee -a "$RUN/data/postgresql.conf" >/dev/null
	quietly in_workspace pg_ctl start --wait --pgdata="$RUN/data" --log="$RUN/server.log" || {
		cat "$RUN/server.log" >&2
		die "the server did not start"
	}
}

# Makes way for another start_cluster.
remove_cluster() {
	in_workspace pg_ctl stop --silent --mode=immediate --pgdata="$RUN/data"
	rm -rf "$RUN/data"
}
