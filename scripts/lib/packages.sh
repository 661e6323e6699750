# shellcheck shell=bash
# Finds PostgreSQL and the other prerequisites, and installs those that Debian's apt can supply.

# Debian's own, which sees Debian's python3-* packages whatever comes first on PATH.
PYTHON=/usr/bin/python3

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 2
}

have() {
	command -v "$1" >/dev/null
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

can_install() {
	have apt-get || return
	((EUID == 0)) || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120 "$@" \
		</dev/null >/dev/null
}

refresh_package_lists() {
	# One unreachable source fails the update, and the others may still have what we need.
	[[ -n ${package_lists_fresh-} ]] || apt_get update || true
	package_lists_fresh=1
}

try_install() {
	can_install || return
	say "Installing $*"
	refresh_package_lists
	apt_get install --no-install-recommends --no-upgrade "$@"
}

install_or_die() {
	(($# == 0)) || try_install "$@" ||
		die "install these first (the names are Debian's), then run this again: $*"
}

# need_programs PROGRAM:PACKAGE...
need_programs() {
	local pair missing=()
	for pair; do
		have "${pair%:*}" || missing+=("${pair#*:}")
	done
	install_or_die "${missing[@]}"
}

# need_python_modules MODULE:PACKAGE...
need_python_modules() {
	local pair missing=()
	for pair; do
		"$PYTHON" -I -c "import ${pair%:*}" 2>/dev/null || missing+=("${pair#*:}")
	done
	install_or_die "${missing[@]}"
}

need_clients() {
	need_python_modules django:python3-django psycopg2:python3-psycopg2 sqlalchemy:python3-sqlalchemy
	PATH=$PATH:/usr/sbin need_programs javac:default-jdk-headless npm:npm pgbouncer:pgbouncer
	[[ -f /usr/share/java/postgresql.jar ]] || install_or_die libpostgresql-jdbc-java
}

# extension_version FOLDER: of the source tree there.
extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p" "$1/hudimerge.control"
}

major_version() {
	"$1" --version 2>/dev/null | sed -nE 's/^PostgreSQL ([0-9]+).*/\1/p'
}

is_debians() {
	[[ $("$1" --bindir) == /usr/lib/postgresql/* ]]
}

has_server() {
	[[ -x $("$1" --bindir 2>/dev/null)/postgres ]]
}

has_server_headers() {
	[[ -f $("$1" --includedir-server 2>/dev/null)/postgres.h ]]
}

check_postgres() {
	local major
	major=$(major_version "$1") || die "cannot run $1, which should be a pg_config"
	((major >= 15 && major <= 18)) ||
		die "$1 is not PostgreSQL 15 to 18: set PG_CONFIG to the pg_config of one that is"
	has_server "$1" || die "the PostgreSQL of $1 has no server: install it"
	has_server_headers "$1" || die "the PostgreSQL of $1 has no server headers: install them"
}

# Debian's server package would also create and start a cluster, which nobody asked for.
install_server_without_cluster() {
	local settings=/etc/postgresql-common/createcluster.d/hudimerge.conf status=0
	can_install || install_or_die "$@"
	install_or_die postgresql-common
	as_root mkdir -p "${settings%/*}"
	echo 'create_main_cluster = false' | as_root tee "$settings" >/dev/null
	try_install "$@" || status=$?
	as_root rm -f "$settings"
	((status == 0)) || die "could not install $*"
}

# Installs what is missing of the newest Debian server here, or else Debian's default version.
install_debian_postgres() {
	local major
	major=$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | grep -oE '[0-9]+' | sort -n |
		tail -n 1) || true
	if [[ -z $major ]] && can_install; then
		refresh_package_lists
		major=$(apt-cache depends postgresql | sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p')
	fi
	[[ -n $major ]] || die "install PostgreSQL 15 to 18 with its server headers" \
		"(in Debian: postgresql postgresql-server-dev-all), or set PG_CONFIG"

	PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
	if [[ ! -x ${PG_CONFIG%/*}/postgres ]]; then
		install_server_without_cluster "postgresql-$major" "postgresql-server-dev-$major"
	elif ! has_server_headers "$PG_CONFIG"; then
		install_or_die "postgresql-server-dev-$major"
	fi
}

# Leaves PG_CONFIG naming a PostgreSQL that can be built against and run.
need_postgres() {
	need_programs cc:gcc make:make ps:procps
	cc -E -include stdio.h - </dev/null &>/dev/null || install_or_die libc6-dev
	if [[ -z ${PG_CONFIG-} ]]; then
		PG_CONFIG=pg_config
		{ has_server pg_config && has_server_headers pg_config; } || install_debian_postgres
	fi
	check_postgres "$PG_CONFIG"
}
