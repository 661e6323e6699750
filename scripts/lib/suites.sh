# shellcheck shell=bash
# Runs each kind of test suite on the cluster that cluster.sh started, and keeps the totals.

passed=0 failed=0 skipped=0

# count PASSED FAILED [SKIPPED]
count() {
	passed=$((passed + $1)) failed=$((failed + $2)) skipped=$((skipped + ${3:-0}))
}

# Fails if any test did.
print_totals() {
	local totals="$passed passed, $failed failed"
	((skipped == 0)) || totals+=", $skipped skipped"
	echo "$totals"
	((failed == 0))
}

# test/update/ is not among them: it needs the builds that scripts/test-update makes.
all_suites() {
	local folder
	printf '%s\n' regress isolation pgtap
	for folder in "$CHECKOUT"/test/*/; do
		[[ -z $(find "$folder" -name 'test_*.py') ]] || basename "$folder"
	done | grep -vx update
}

# The clients take many more packages, and Citus is built apart.
default_suites() {
	all_suites | grep -vxE 'clients|citus'
}

has_pgtap() {
	[[ -f $("$PG_CONFIG" --sharedir)/extension/pgtap.control ]]
}

# want_addon NAME FILE: tries to install Debian's package.  Tests that miss it are skipped.
want_addon() {
	if [[ ! -f $2 ]] && is_debians "$PG_CONFIG"; then
		try_install "postgresql-$(major_version "$PG_CONFIG")-$1" || true
	fi
}

need_tools_for() {
	case $1 in
	regress | isolation) need_programs patch:patch ;;
	pgtap) ;;
	*) need_python_modules pytest:python3-pytest psycopg:python3-psycopg ;;
	esac
	case $1 in
	pgtap) want_addon pgtap "$("$PG_CONFIG" --sharedir)/extension/pgtap.control" ;;
	maintenance) want_addon partman "$("$PG_CONFIG" --sharedir)/extension/pg_partman.control" ;;
	streams) want_addon wal2json "$("$PG_CONFIG" --pkglibdir)/wal2json.so" ;;
	clients) need_clients ;;
	esac
}

# list_tests FOLDER EXTENSION [NAME]: sets 'tests' to the names of the files to run.
list_tests() {
	mapfile -t tests < <(find "$WORK/source/$1" -maxdepth 1 -name "${3:-*}.$2" -printf '%f\n' |
		sed "s/\.$2\$//" | sort)
	if ((${#tests[@]} == 0)); then
		echo "no test matches $1/${3:-*}.$2"
		count 0 1
		return 1
	fi
}

# expect_layout FOLDER: applies the patches in it that say what this layout gives instead.
expect_layout() {
	local file
	for file in "$WORK/source/$1/$HUDIMERGE_LAYOUT"/*.diff; do
		[[ -f $file ]] || continue
		patch --silent --no-backup-if-mismatch "${file%/*/*}/$(basename "$file" .diff).out" "$file"
		rm "$file"
	done
}

# run_driver SUITE PROGRAM INPUT_FOLDER DATABASE: runs 'tests' under pg_regress or its twin.
run_driver() {
	local output=$RUN/$1 status=0 good bad
	as_owner mkdir -p "$output"
	expect_layout "$3/expected"
	in_workspace "$(dirname "$(pg_config --pgxs)")/../test/$1/$2" --bindir="$BINDIR" \
		--inputdir="$3" --outputdir="$output" --dbname="$4" --load-extension=hudimerge \
		"${tests[@]}" </dev/null 2>&1 | tee "$WORK/suite.log" |
		grep --line-buffered -vE '^(=====|[A-Z ]+$|1\.\.|$)' || status=$?

	# PostgreSQL 16 changed this output to TAP.
	good=$(grep -cE '^ok |\.\.\. ok ' "$WORK/suite.log") || true
	bad=$((${#tests[@]} - good))
	count "$good" $((bad == 0 && status != 0 ? 1 : bad))
	[[ ! -s $output/regression.diffs ]] || cat "$output/regression.diffs"
}

# Each file gets a new database, and each of its assertions counts as a test.
run_pgtap_file() {
	local log=$WORK/suite.log status=0 good bad planned
	{
		psql -Xq -c 'SET client_min_messages = warning' -c 'DROP DATABASE IF EXISTS pgtap (FORCE)' \
			-c 'CREATE DATABASE pgtap' &&
			in_workspace psql -XAtq -v ON_ERROR_STOP=1 -d pgtap -c 'CREATE EXTENSION hudimerge' \
				-c 'CREATE EXTENSION pgtap' -f "test/pgtap/$1.sql"
	} </dev/null >"$log" 2>&1 || status=$?

	good=$(grep -c '^ok ' "$log") || true
	bad=$(grep -c '^not ok ' "$log") || true
	planned=$(sed -n 's/^1\.\.//p' "$log")
	if ((status != 0)) || [[ $planned != $((good + bad)) ]]; then
		echo "$1: stopped by an error, or ran $((good + bad)) tests against a plan of ${planned:-none}"
		bad=$((bad + 1))
	fi
	((bad == 0)) || grep -v '^ok ' "$log" || true
	printf '%-32s %d ok, %d not ok\n' "$1" "$good" "$bad"
	count "$good" "$bad"
}

run_pgtap() {
	local name
	if has_pgtap; then
		for name in "${tests[@]}"; do run_pgtap_file "$name"; done
	else
		echo "skipped: pgTAP is not installed for this PostgreSQL"
		count 0 0 ${#tests[@]}
	fi
}

# pytest_total PATTERN: adds up the figures with that label in pytest's closing line.
pytest_total() {
	tail -n 1 "$WORK/suite.log" | { grep -oE "[0-9]+ ($1)" || true; } |
		awk '{ total += $1 } END { print total + 0 }'
}

run_pytest() {
	local status=0 bad
	in_workspace "$PYTHON" -m pytest -q -rfEs --tb=short --color=no -p no:cacheprovider \
		--basetemp="$RUN/tmp/$1" ${2:+-k "$2"} "test/$1" </dev/null 2>&1 |
		tee "$WORK/suite.log" || status=$?
	bad=$(pytest_total 'failed|error')
	count "$(pytest_total passed)" $((bad == 0 && status != 0 ? 1 : bad)) \
		"$(pytest_total 'skipped|xfailed')"
}

# A crash in one suite should not fail the next while the server recovers.
wait_for_server() {
	local attempt
	for ((attempt = 0; attempt < 60; attempt++)); do
		pg_isready --quiet && return
		sleep 0.5
	done
}

# run_suite SUITE [NAME]
run_suite() {
	wait_for_server
	case $1 in
	regress)
		list_tests sql sql "$2" || return 0
		run_driver regress pg_regress . contrib_regression
		;;
	isolation)
		list_tests test/isolation/specs spec "$2" || return 0
		run_driver isolation pg_isolation_regress test/isolation isolation_regression
		;;
	pgtap)
		list_tests test/pgtap sql "$2" || return 0
		run_pgtap
		;;
	clients)
		# Debian's node-pg cannot be installed beside any Node.js but Debian's.
		quietly npm install --prefix "$WORK/source/docs/examples/node" --no-package-lock \
			--ignore-scripts --no-audit --no-fund || die "npm could not install node-postgres"
		run_pytest "$1" "$2"
		;;
	*) run_pytest "$1" "$2" ;;
	esac
}
